"""From SPIR-V to a first result: what that costs beyond a later run, here and on lavapipe."""

from __future__ import annotations

import tempfile
from collections import defaultdict

import numpy as np

from benchmarks import probes
from benchmarks.contestants import OnPeer
from benchmarks.peers import Lavapipe, compile_glsl
from benchmarks.probes.first_run import WARM_UP
from benchmarks.report import Table, Target
from benchmarks.sections.settings import Settings
from benchmarks.times import Times
from benchmarks.workloads import SMALL

_READ, _COMPILE, _TOTAL, _CACHED = "from_spirv", "compile", "both", "from the cache"


def measure(settings: Settings) -> Table:
    names = [workload.name for workload in settings.workloads]
    samples: dict[str, list[list[float]]] = defaultdict(list)
    for turn in range(settings.repeats):
        settings.progress(f"compile: turn {turn + 1} of {settings.repeats}")
        # The first process finds the cache folder empty, and the second as the first left it.
        with tempfile.TemporaryDirectory() as folder:
            cold, warm = (
                probes.run("first_run", *names, GEN9SIM_CACHE_DIR=folder) for _ in range(2)
            )
        samples[_READ].append([reading for reading, _ in cold])
        samples[_COMPILE].append([compiling for _, compiling in cold])
        samples[_TOTAL].append([reading + compiling for reading, compiling in cold])
        samples[_CACHED].append([loading for _, loading in warm])
        if lavapipe := settings.start(Lavapipe):
            with lavapipe:
                samples[lavapipe.name].append(_first_dispatches(lavapipe, settings))

    times = Times(
        (name, {part: min(turn[index] for turn in turns) for part, turns in samples.items()})
        for index, name in enumerate(names)
    )
    rival, hit = (_TOTAL, Lavapipe.name), (_CACHED, _COMPILE)
    targets = [
        Target("compile time / lavapipe's", times.ratio(*rival), "at most", 2),
        Target("compile time / lavapipe's: the worst", times.ratio(*rival, max), "at most", 2),
        Target("from the cache / compile: the worst", times.ratio(*hit, max), "at most", 0.5),
    ]
    return times.table("Compile time", [(_COMPILE, Lavapipe.name), rival, hit], targets)


def _first_dispatches(lavapipe: Lavapipe, settings: Settings) -> list[float]:
    lavapipe.run(compile_glsl(WARM_UP % 1), {0: np.zeros(8, np.uint32)}, groups=1)
    seconds = []
    for workload in settings.workloads:
        twin = OnPeer(lavapipe, workload, workload.problem(SMALL))
        seconds.append(twin.pipeline_seconds + twin.run() - min(twin.run(), twin.run()))
        twin.check()
    return seconds
