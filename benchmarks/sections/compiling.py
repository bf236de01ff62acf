"""What a kernel's first run costs beyond a later one, on the native engine and on lavapipe."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from statistics import geometric_mean

import numpy as np

from benchmarks import probes
from benchmarks.contestants import OnPeer
from benchmarks.peers import Lavapipe, compile_glsl
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings
from benchmarks.workloads import SMALL

WARM_UP = """#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() { data[gl_GlobalInvocationID.x] = 1u; }
"""


def measure(settings: Settings) -> Table:
    names = [workload.name for workload in settings.workloads]
    samples: dict[str, list[list[float]]] = defaultdict(list)
    # Every sample has a new process and an empty cache folder, so nothing is compiled already.
    for turn in range(settings.repeats):
        settings.progress(f"compile: turn {turn + 1} of {settings.repeats}")
        for width in settings.widths:
            with tempfile.TemporaryDirectory() as empty:
                seconds = probes.run("first_run", width, *names, GEN9SIM_CACHE_DIR=empty)
            samples[f"SIMD{width}"].append(seconds)
        if lavapipe := settings.start(Lavapipe):
            with lavapipe:
                samples[lavapipe.name].append(_first_dispatches(lavapipe, settings))

    best = {name: np.min(turns, axis=0).tolist() for name, turns in samples.items()}
    columns = {f"{name} ms": [1e3 * s for s in seconds] for name, seconds in best.items()}
    targets = []
    for width in settings.widths:
        ours, mean = f"SIMD{width}", None
        if Lavapipe.name in best:
            ratios = np.divide(best[ours], best[Lavapipe.name]).tolist()
            columns[f"{ours} / lavapipe"], mean = ratios, geometric_mean(ratios)
        targets.append(Target(f"native {ours} compile / lavapipe's", mean, "at most", 3))
    rows: list[list[Cell]] = [list(row) for row in zip(names, *columns.values(), strict=True)]
    rows.append(["geometric mean", *map(geometric_mean, columns.values())])
    return Table("Compile time", ["workload", *columns], rows, targets)


def _first_dispatches(lavapipe: Lavapipe, settings: Settings) -> list[float]:
    lavapipe.run(compile_glsl(WARM_UP), {0: np.zeros(8, np.uint32)}, groups=1)
    seconds = []
    for workload in settings.workloads:
        twin = OnPeer(lavapipe, workload, workload.problem(SMALL))
        seconds.append(twin.pipeline_seconds + twin.run() - min(twin.run(), twin.run()))
        twin.check()
    return seconds
