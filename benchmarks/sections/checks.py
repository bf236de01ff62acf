"""`sim.check`: its speed beside Oclgrind's own checks, and its memory beside a plain run's."""

from __future__ import annotations

import contextlib
from statistics import geometric_mean
from typing import Any

import gen9
import ir
import sim
from benchmarks import probes
from benchmarks.contestants import Contestant, InProcess, OnPeer, race
from benchmarks.peers import Oclgrind, PeerMissingError, compile_opencl
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings
from benchmarks.workloads import FULL, REDUCED, SMALL, Problem

_SPEEDUP = 50
_TWIN = "ocloc twin"
# Their bytes grow in step with their work.
_MEMORY_WORKLOADS = ("saxpy", "reduction", "histogram", "stencil")
_GROWTH = 10
_GROWTH_ALLOWED = 11
# Else glibc gives the checks freed memory that is still resident, and the peak does not show it.
_FRESH_PAGES = {"MALLOC_MMAP_THRESHOLD_": "65536"}


class _Checked(InProcess):
    """Times the whole of `sim.check`. A workload is clean, so a finding is a wrong result."""

    def __init__(self, kernel: ir.Program | gen9.Binary, problem: Problem, **options: Any) -> None:
        super().__init__(problem)
        self.kernel, self.options = kernel, options

    def dispatch(self) -> None:
        self.report = sim.check(self.kernel, self.args, self.problem.groups, **self.options)

    def check(self) -> None:
        assert not self.report.findings, str(self.report)
        super().check()


def speed(settings: Settings) -> Table:
    scale = REDUCED * settings.scale
    widths = {f"SIMD{width}": width for width in settings.widths}
    try:
        twins = {w.name: gen9.load_ocloc(compile_opencl(w.opencl)) for w in settings.workloads}
    except PeerMissingError as error:
        settings.versions["ocloc"], twins = str(error), {}
    times = []
    peer = settings.start(Oclgrind, "--data-races", "--uninitialized")
    with peer or contextlib.nullcontext():
        for workload in settings.workloads:
            settings.progress(f"checks: {workload.name}")
            problem, size = workload.problem(scale), workload.workgroup_size
            contestants: dict[str, Contestant] = {
                name: _Checked(workload.build(width), problem) for name, width in widths.items()
            }
            if twins:
                contestants[_TWIN] = _Checked(twins[workload.name], problem, workgroup_size=size)
            if peer:
                contestants[peer.name] = OnPeer(peer, workload, problem)
            times.append(race(contestants, settings.repeats))
            # Printing findings would be part of its time.
            assert not (peer and peer.output), f"Oclgrind finds faults in {workload.name}"

    names, rival = list(times[0]), Oclgrind.name
    ours = [name for name in names if name != rival] if peer else []
    means = {name: geometric_mean(row[name] for row in times) for name in names}
    labels = [*(workload.name for workload in settings.workloads), "geometric mean"]
    rows: list[list[Cell]] = [
        [label, *(1e3 * row[name] for name in names), *(row[rival] / row[name] for name in ours)]
        for label, row in zip(labels, [*times, means], strict=True)
    ]
    return Table(
        f"sim.check beside Oclgrind's checks, at scale {scale:g}",
        ["workload", *(f"{name} ms" for name in names), *(f"{rival} / {name}" for name in ours)],
        rows,
        [
            Target(
                f"checks {name}: times as fast as {rival}",
                means[rival] / means[name] if peer else None,
                "at least",
                _SPEEDUP,
            )
            for name in widths
        ],
    )


def memory(settings: Settings) -> Table:
    rows: list[list[Cell]] = []
    growths = []
    for name in _MEMORY_WORKLOADS:
        settings.progress(f"check-memory: {name}")
        probes.run("check_memory", name, SMALL)  # compiles the hooks, which is once for an install
        (few, before), (many, after) = (
            probes.run("check_memory", name, FULL * settings.scale * size, **_FRESH_PAGES)
            for size in (1, _GROWTH)
        )
        rows.append([name, few, before, before / few, many, after, after / many])
        growths.append(after / max(before, 1))  # less than a megabyte is noise
    columns = ["MB touched", "checks' MB", "factor"]
    return Table(
        "The peak memory of sim.check beyond that of a plain run",
        ["workload", *columns, *(f"{column}, {_GROWTH} times the size" for column in columns)],
        rows,
        [
            Target(
                f"checks: times the memory at {_GROWTH} times the size",
                max(growths),
                "at most",
                _GROWTH_ALLOWED,
            )
        ],
    )
