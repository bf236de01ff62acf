"""Both engines beside numba's CUDA simulator, on problems small enough for it."""

from __future__ import annotations

from benchmarks import probes
from benchmarks.contestants import OnEngine, race
from benchmarks.report import Table
from benchmarks.sections.settings import Settings
from benchmarks.times import Times
from benchmarks.workloads import named

_WORKLOADS = ("saxpy", "matmul", "reduction")
_ENGINES = ("native", "interpreter")
_SCALE = 1 / 4096


def measure(settings: Settings) -> Table:
    scale, times = _SCALE * settings.scale, Times()
    settings.progress("cudasim")
    theirs = probes.run("cudasim", scale, settings.repeats, *_WORKLOADS, NUMBA_ENABLE_CUDASIM="1")
    for workload, seconds in zip(map(named, _WORKLOADS), theirs, strict=True):
        problem = workload.problem(scale)
        ours = {engine: OnEngine(workload.build(), problem, engine) for engine in _ENGINES}
        times[workload.name] = race(ours, settings.turns) | {"cudasim": seconds}
    pairs = [("cudasim", engine) for engine in _ENGINES]
    return times.table(f"Numba's CUDA simulator, at scale 1/{1 / scale:,.0f}", pairs, [])
