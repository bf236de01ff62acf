"""A new process's time to its first result, with warm caches, beside that of importing numba."""

from __future__ import annotations

import time

from benchmarks import probes
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings

ENGINES = ("auto", "native", "interpreter")


def measure(settings: Settings) -> Table:
    commands = {"import numba": ["-c", "import numba"]} | {
        f"first result, {engine}": ["-m", "benchmarks.probes.first_result", engine]
        for engine in ENGINES
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for turn in range(1 + settings.repeats):
        settings.progress(f"startup: turn {turn} of {settings.repeats}")
        for name, arguments in commands.items():
            start = time.perf_counter()
            probes.python(*arguments)
            if turn:  # the first turn warms the caches
                times[name].append(time.perf_counter() - start)
    best = {name: min(seconds) for name, seconds in times.items()}
    ratios = {name: seconds / best["import numba"] for name, seconds in best.items()}
    rows: list[list[Cell]] = [[name, 1e3 * best[name], ratios[name]] for name in commands]
    targets = [
        Target(f"{name} / import numba", ratio, "at most", 3)
        for name, ratio in ratios.items()
        if name != "import numba"
    ]
    return Table("A new process", ["process", "ms", "/ import numba"], rows, targets)
