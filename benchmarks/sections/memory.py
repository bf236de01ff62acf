"""A process's peak memory beyond its buffers, at one grid and at 100 times that grid."""

from __future__ import annotations

from benchmarks import probes
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings
from benchmarks.workloads import SMALL

# Their grids grow in step with their work: a plain kernel, one with barriers, one with atomics.
WORKLOADS = ("saxpy", "reduction", "histogram")
SCALES = (0.04, 4.0)
# Two runs of one grid differ by a few MB, and each buffer may round up to a huge page.
GROWTH_ALLOWED_MB = 10


def measure(settings: Settings) -> Table:
    rows: list[list[Cell]] = []
    peaks, growths = [], []
    for engine in ("native", "interpreter"):
        # The interpreter's one compile for each install is no part of a run.
        probes.run("peak_memory", WORKLOADS[0], engine, SMALL)
        for name in WORKLOADS:
            settings.progress(f"memory: {name}, {engine}")
            (few, before), (many, after) = (
                probes.run("peak_memory", name, engine, scale * settings.scale) for scale in SCALES
            )
            rows.append([f"{name}, {engine}", few, before, many, after])
            peaks += [before, after]
            growths.append(after - before)
    return Table(
        "Peak memory beyond the buffers",
        ["workload", "groups", "MB", "100 times the groups", "MB"],
        rows,
        [
            Target("peak MB beyond the buffers", max(peaks), "at most", 400),
            Target("MB more at 100 times the grid", max(growths), "at most", GROWTH_ALLOWED_MB),
        ],
    )
