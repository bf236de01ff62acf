"""The ways to run a kernel. Each is a column of the report, and all must give the same bits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import gen9
import ir
import sim

# Runs a program on its arguments, in place, over a grid. Worker processes get it by pickle.
Runner: TypeAlias = Callable[[ir.Program, dict[str, Any], tuple[int, int, int]], None]


class NotCompiledError(ir.Error):
    """The compiler refused a kernel, or crashed on it."""


def _run_on(
    engine: Any, program: ir.Program, arguments: dict[str, Any], groups: tuple[int, int, int]
) -> None:
    sim.run(program, arguments, groups=groups, engine=engine)


def _compile_and_run(
    program: ir.Program, arguments: dict[str, Any], groups: tuple[int, int, int]
) -> None:
    try:
        binary = gen9.compile(program)
    except Exception as error:
        reason = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", [])]
        raise NotCompiledError("; ".join(reason)) from error
    # The interpreter starts at once; the native engine would take longer to compile than to run.
    sim.run(binary, arguments, groups=groups, engine="interpreter")


COLUMNS: dict[str, Runner] = {
    "interpreter": partial(_run_on, "interpreter"),
    "native": partial(_run_on, "native"),
    "compiled": _compile_and_run,
}
