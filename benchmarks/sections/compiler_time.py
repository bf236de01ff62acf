"""The CPU time of `gen9.compile` on each workload, beside an ocloc run on its OpenCL twin."""

from __future__ import annotations

import resource
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks import probes
from benchmarks.peers import PeerMissingError, compile_opencl
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings

WIDTH = 16
_RATIO_ALLOWED = 3
_OURS, _INTELS = ("warm", "first", "process"), "ocloc"


def measure(settings: Settings) -> Table:
    turns = []
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode, which a checkout may lack; this run writes it.
        bytecode = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        probe = partial(probes.run, "first_compile", WIDTH, **bytecode)
        probe("warm")
        for turn in range(settings.repeats):
            settings.progress(f"compiler: turn {turn + 1} of {settings.repeats}")
            turns.append(_turn(settings, probe))
    best = {name: np.min([turn[name] for turn in turns], axis=0) for name in turns[0]}

    columns = {f"{name} ms": (1e3 * seconds).tolist() for name, seconds in best.items()}
    if _INTELS in best:
        columns |= {f"{name} / ocloc": (best[name] / best[_INTELS]).tolist() for name in _OURS}
    means = {name: geometric_mean(figures) for name, figures in columns.items()}
    names = [workload.name for workload in settings.workloads]
    rows: list[list[Cell]] = [list(row) for row in zip(names, *columns.values(), strict=True)]
    rows.append(["geometric mean", *means.values()])
    if _INTELS in best:
        fixed = 1e3 * min(_ocloc_on_nothing() for _ in range(settings.repeats))
        rows.append(["an empty kernel", *(fixed if c == "ocloc ms" else None for c in columns)])
    targets = [
        Target(
            f"{name} gen9.compile / ocloc", means.get(f"{name} / ocloc"), "at most", _RATIO_ALLOWED
        )
        for name in _OURS
    ]
    return Table(f"Compiling to machine code at SIMD{WIDTH}", ["workload", *columns], rows, targets)


def _turn(settings: Settings, probe: Callable[..., Any]) -> dict[str, list[float]]:
    names = [workload.name for workload in settings.workloads]
    cold = [probe("cold", name) for name in names]
    seconds = {
        "warm": probe("warm", *names)["compiles"],
        "first": [sample["compiles"][0] for sample in cold],
        "process": [sample["process"] for sample in cold],
    }
    try:
        seconds[_INTELS] = [_ocloc_seconds(workload.opencl) for workload in settings.workloads]
    except PeerMissingError as error:
        settings.versions[_INTELS] = str(error)
    return seconds


def _ocloc_seconds(source: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    compile_opencl(source, WIDTH)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _ocloc_on_nothing() -> float:
    """How much of an ocloc run is not spent on the kernel."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "empty.cl")
        source.write_text("kernel void empty() {}\n")
        return _ocloc_seconds(source)
