"""The interpreter at each width, beside Oclgrind on the same problems."""

from __future__ import annotations

import contextlib

from benchmarks.contestants import Contestant, OnEngine, OnPeer, race
from benchmarks.peers import Oclgrind
from benchmarks.report import Table, Target
from benchmarks.sections.settings import Settings
from benchmarks.times import Times
from benchmarks.workloads import REDUCED


def measure(settings: Settings) -> Table:
    scale = REDUCED * settings.scale
    widths = {f"SIMD{width}": width for width in settings.widths}
    times = Times()
    with settings.start(Oclgrind) or contextlib.nullcontext() as peer:
        for workload in settings.workloads:
            settings.progress(f"interpreter: {workload.name}")
            problem = workload.problem(scale)
            contestants: dict[str, Contestant] = {
                name: OnEngine(workload.build(width), problem, "interpreter")
                for name, width in widths.items()
            }
            if peer:
                contestants[peer.name] = OnPeer(peer, workload, problem)
            times[workload.name] = race(contestants, settings.repeats)
    pairs = [(Oclgrind.name, ours) for ours in widths]
    targets = [
        Target(
            f"interpreter {ours}: times as fast as {rival}",
            times.ratio(rival, ours),
            "at least",
            100,
        )
        for rival, ours in pairs
    ]
    return times.table(f"The interpreter engine, at scale {scale:g}", pairs, targets)
