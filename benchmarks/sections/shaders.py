"""Each GLSL twin, read by `ir.from_spirv`, beside its builder version."""

from __future__ import annotations

import ir
from benchmarks.contestants import OnEngine, race
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings
from benchmarks.workloads import FULL
from sim.shader_tools import compile_glsl

# The two are close and quick, so it takes many turns for noise not to decide the ratio.
_TURNS_PER_REPEAT = 10


def measure(settings: Settings) -> Table:
    rows: list[list[Cell]] = []
    ratios = []
    for workload in settings.workloads:
        settings.progress(f"shaders: {workload.name}")
        problem = workload.problem(FULL * settings.scale)
        programs = {"builder": workload.build(), "GLSL": ir.from_spirv(compile_glsl(workload.glsl))}
        times = race(
            {name: OnEngine(program, problem, "native") for name, program in programs.items()},
            settings.repeats * _TURNS_PER_REPEAT,
        )
        ratios.append(times["GLSL"] / times["builder"])
        rows.append([workload.name, 1e3 * times["builder"], 1e3 * times["GLSL"], ratios[-1]])
    return Table(
        "Shaders on the native engine",
        ["workload", "builder ms", "GLSL ms", "GLSL / builder"],
        rows,
        [Target("the slowest GLSL twin: times its builder version", max(ratios), "at most", 1.2)],
    )
