"""Each engine beside its peers, on the same problems."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks.contestants import Contestant, OnEngine, OnPeer, race
from benchmarks.peers import Lavapipe, Oclgrind, Peer, Pocl
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings
from benchmarks.workloads import FULL, REDUCED


def native(settings: Settings) -> Table:
    return _compare(settings, "native", FULL, [Lavapipe, Pocl], speedup=1)


def interpreter(settings: Settings) -> Table:
    return _compare(settings, "interpreter", REDUCED, [Oclgrind], speedup=100)


def _compare(
    settings: Settings, engine: str, scale: float, kinds: Sequence[type[Peer]], speedup: float
) -> Table:
    """`speedup` is the target against the first kind of peer."""
    scale *= settings.scale
    widths = {f"SIMD{width}": width for width in settings.widths}
    times = []
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(peer) for kind in kinds if (peer := settings.start(kind))]
        for workload in settings.workloads:
            settings.progress(f"{engine}: {workload.name}")
            problem = workload.problem(scale)
            contestants: dict[str, Contestant] = {
                name: OnEngine(workload.build(width), problem, engine)
                for name, width in widths.items()
            }
            contestants |= {peer.name: OnPeer(peer, workload, problem) for peer in peers}
            times.append(race(contestants, settings.repeats))

    names = list(times[0])
    pairs = [(peer.name, ours) for peer in peers for ours in widths]
    means = {name: geometric_mean(row[name] for row in times) for name in names}
    labels = [*(workload.name for workload in settings.workloads), "geometric mean"]
    rows: list[list[Cell]] = [
        [label, *(1e3 * row[name] for name in names), *(row[a] / row[b] for a, b in pairs)]
        for label, row in zip(labels, [*times, means], strict=True)
    ]
    rival = kinds[0].name
    targets = [
        Target(
            f"{engine} {ours}: times as fast as {rival}",
            means[rival] / means[ours] if rival in means else None,
            "at least",
            speedup,
        )
        for ours in widths
    ]
    return Table(
        f"The {engine} engine, at scale {scale:g}",
        ["workload", *(f"{name} ms" for name in names), *(f"{a} / {b}" for a, b in pairs)],
        rows,
        targets,
    )
