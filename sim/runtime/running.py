"""`sim.run`, and the steps that every run takes around its engine."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import gen9
import ir
from sim.engines.abi import NOTHING_TO_REPORT, Words
from sim.errors import ArgumentError, MemoryFor
from sim.runtime.binaries import Grid
from sim.runtime.binding.names import Arguments
from sim.runtime.engine_choice import ENGINES
from sim.runtime.launch import Launch
from sim.runtime.outcome import conclude


def run(
    kernel: ir.Program | gen9.Binary,
    args: Arguments | None = None,
    groups: Grid = 1,
    *,
    engine: Literal["auto", "native", "interpreter"] = "auto",
    threads: int | None = None,
    max_steps: int | None = None,
    push_constants: bytes | None = None,
    workgroup_size: Grid | None = None,
) -> None:
    """Runs a kernel over a grid of `groups` workgroups. Arrays in `args` are updated in place.

    A key of `args` is a name, a binding number in set 0, a `(set, binding)` pair or, for an OpenCL
    kernel, the argument's position. `workgroup_size` is for a binary that leaves it open. `threads`
    is the number of host threads, all cores by default. `max_steps` limits the instructions that
    one workgroup may issue. `push_constants` gives the uniforms that `args` does not, as bytes.

    The kernel runs at its own dispatch width; `ir.with_width` gives a program at another.
    """
    if not isinstance(engine, str) or engine not in ENGINES:
        raise ArgumentError(f"engine is {engine!r}; give one of {', '.join(map(repr, ENGINES))}")
    launch = Launch(kernel, args, groups, threads, max_steps, push_constants, workgroup_size)
    execute(launch, ENGINES[engine])


def execute(launch: Launch, engine: Callable[[Launch], Words]) -> Words:
    if not launch.group_count:
        return NOTHING_TO_REPORT
    try:
        report = engine(launch)
    except MemoryError:
        with MemoryFor("running the kernel"):
            raise
    finally:
        launch.buffers.write_back()
    conclude(launch, report)
    return report
