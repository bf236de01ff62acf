"""Each OpenCL twin as Intel's machine code on the native engine, beside Oclgrind on its source."""

from __future__ import annotations

import contextlib
from statistics import geometric_mean

import gen9
from benchmarks.contestants import Contestant, OnEngine, OnPeer, race
from benchmarks.peers import Oclgrind, PeerMissingError, compile_opencl
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings
from benchmarks.workloads import FULL

# Enough for our fixed costs not to count, while Oclgrind still ends in seconds.
_SCALE = FULL / 4
_SPEEDUP = 300
_OURS = "machine code"


def measure(settings: Settings) -> Table:
    scale = _SCALE * settings.scale
    try:
        binaries = [gen9.load_ocloc(compile_opencl(w.opencl)) for w in settings.workloads]
    except PeerMissingError as error:
        settings.versions["ocloc"] = str(error)
        return _table(scale, [], [])

    rows: list[list[Cell]] = []
    times = []
    with settings.start(Oclgrind) or contextlib.nullcontext() as peer:
        for workload, binary in zip(settings.workloads, binaries, strict=True):
            settings.progress(f"machine: {workload.name}")
            problem = workload.problem(scale)
            contestants: dict[str, Contestant] = {
                _OURS: OnEngine(binary, problem, "native", workgroup_size=workload.workgroup_size)
            }
            if peer:
                contestants[peer.name] = OnPeer(peer, workload, problem)
            times.append(race(contestants, settings.repeats))
            rows.append([workload.name, binary.width, *_figures(times[-1])])

    means = {name: geometric_mean(row[name] for row in times) for name in times[0]}
    rows.append(["geometric mean", None, *_figures(means)])
    return _table(scale, rows, [row[peer.name] / row[_OURS] for row in times] if peer else [])


def _figures(seconds: dict[str, float]) -> list[Cell]:
    ours, theirs = seconds[_OURS], seconds.get(Oclgrind.name)
    return [1e3 * ours, theirs and 1e3 * theirs, theirs and theirs / ours]


def _table(scale: float, rows: list[list[Cell]], speedups: list[float]) -> Table:
    figures = {
        "machine code": geometric_mean(speedups) if speedups else None,
        "machine code, the worst twin": min(speedups, default=None),
    }
    return Table(
        f"Intel's machine code on the native engine, at scale {scale:g}",
        ["workload", "SIMD", f"{_OURS} ms", "Oclgrind ms", f"Oclgrind / {_OURS}"],
        rows,
        [
            Target(f"{name}: times as fast as Oclgrind", figure, "at least", _SPEEDUP)
            for name, figure in figures.items()
        ],
    )
