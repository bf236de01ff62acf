"""Keeps an analysis for as long as its program lives, so that passes share it."""

from __future__ import annotations

from typing import Any

from ir.garbage import forget_with
from ir.program import Program

# By identity: hashing a program costs more than analysing it.
_ANALYSES: dict[int, dict[type, Any]] = {}


class PerProgram(type):
    """`Analysis(program)` gives one object for each program object.

    An analysis must not refer to its program, or neither would ever be freed.
    """

    def __call__(cls, program: Program) -> Any:
        known = _ANALYSES.get(id(program))
        if known is None:
            forget_with(program, _ANALYSES)
            known = _ANALYSES[id(program)] = {}
        if cls not in known:
            known[cls] = super().__call__(program)
        return known[cls]
