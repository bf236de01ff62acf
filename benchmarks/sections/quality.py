"""Our machine code for each workload and its GLSL twin, beside ocloc's for its OpenCL twin."""

from __future__ import annotations

from statistics import geometric_mean
from typing import Any

import gen9
import sim
from benchmarks.peers import PeerError, PeerMissingError, compile_opencl
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings
from benchmarks.workloads import FULL, SMALL, Problem, Workload

WIDTH = 16
_RATIO_ALLOWED = 1.3
_OURS, _INTELS = ("builder", "GLSL"), "ocloc"
_SOURCES = (*_OURS, _INTELS)


def instructions(settings: Settings) -> Table:
    scale = FULL * settings.scale
    rows: list[list[Cell]] = []
    ratios: dict[str, list[float]] = {source: [] for source in _OURS}
    for workload, _, binaries in _compiled(settings, [WIDTH]):
        problem = workload.problem(scale)
        issued = {name: _issued(name, binaries[name], workload, problem) for name in _SOURCES}
        for source in _OURS:
            ratios[source].append(issued[source] / issued[_INTELS])
        rows.append([workload.name, *issued.values(), *(column[-1] for column in ratios.values())])
    means = {source: geometric_mean(ratios[source]) if rows else None for source in _OURS}
    return Table(
        f"Instructions issued at SIMD{WIDTH}, at scale {scale:g}",
        ["workload", *_SOURCES, *(f"{source} / {_INTELS}" for source in _OURS)],
        [*rows, ["geometric mean", *[None] * len(_SOURCES), *means.values()]],
        [
            Target(f"instructions issued: {source} / {_INTELS}", mean, "at most", _RATIO_ALLOWED)
            for source, mean in means.items()
        ],
    )


def registers(settings: Settings) -> Table:
    rows: list[list[Cell]] = []
    needless = 0
    for workload, width, binaries in _compiled(settings, settings.widths):
        problem = workload.problem(SMALL)
        for source, binary in binaries.items():  # the registers of wrong code mean nothing
            _issued(source, binary, workload, problem)
        grfs = [binary.grf_count for binary in binaries.values()]
        rows.append([workload.name, width, *grfs, *(b.spills for b in binaries.values())])
        if not binaries[_INTELS].spills:
            needless += sum(binaries[source].spills > 0 for source in _OURS)
    figures = [f"{source} {figure}" for figure in ("GRFs", "spills") for source in _SOURCES]
    name = f"binaries that spill where {_INTELS}'s does not"
    return Table(
        "Registers and spills",
        ["workload", "SIMD", *figures],
        rows,
        [Target(name, needless if rows else None, "at most", 0)],
    )


def _compiled(
    settings: Settings, widths: list[int]
) -> list[tuple[Workload, int, dict[str, gen9.Binary]]]:
    """Nothing, if ocloc is missing."""
    found = []
    for workload in settings.workloads:
        settings.progress(f"quality: {workload.name}")
        try:
            found += [(workload, width, _binaries(workload, width)) for width in widths]
        except PeerMissingError as error:
            settings.versions[_INTELS] = str(error)
            return []
    return found


def _binaries(workload: Workload, width: int) -> dict[str, gen9.Binary]:
    intels = gen9.load_ocloc(compile_opencl(workload.opencl, width))
    if intels.width != width:
        raise PeerError(f"ocloc built {workload.name} at SIMD{intels.width}, not SIMD{width}")
    programs = workload.build(width), workload.from_spirv(width)
    return dict(zip(_SOURCES, (*map(gen9.compile, programs), intels), strict=True))


def _issued(source: str, binary: gen9.Binary, workload: Workload, problem: Problem) -> int:
    """Counts a run, and checks its result."""
    args = problem.fresh_args()
    options: dict[str, Any] = (
        {"workgroup_size": workload.workgroup_size} if source == _INTELS else {}
    )
    profile = sim.profile(binary, args, problem.groups, **options)
    try:
        problem.check(args)
    except AssertionError as error:
        raise AssertionError(
            f"{source} at SIMD{binary.width} gave a wrong result: {error}"
        ) from None
    return profile.instructions
