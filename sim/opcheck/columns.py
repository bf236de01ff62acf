"""The ways to run a kernel. Each is a column of the report, and all must give the same bits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import ir
import sim

# Runs a program on its arguments, in place, over a grid. Worker processes get it by pickle.
Runner: TypeAlias = Callable[[ir.Program, dict[str, Any], tuple[int, int, int]], None]


def _run_on(
    engine: Any, program: ir.Program, arguments: dict[str, Any], groups: tuple[int, int, int]
) -> None:
    sim.run(program, arguments, groups=groups, engine=engine)


COLUMNS: dict[str, Runner] = {
    "interpreter": partial(_run_on, "interpreter"),
    "native": partial(_run_on, "native"),
}
