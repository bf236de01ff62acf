"""Replaces logic on flags by what the EU has.

Afterwards a conditional modifier is the only way to write a flag, a predicate or a `select` the
only way to read one, and no instruction names two. A truth value has one of three forms:

- another flag, perhaps inverted, which costs nothing;
- a *chain*: a `cmp`, then more into the same flag, each in the lanes that are still undecided;
- a *mask*: a u32 of all ones or zero, which a `cmp` turns into a flag where one is needed.
"""

from __future__ import annotations

from gen9.compiler.flag_logic.plan import FlagPlan, needs_lowering
from gen9.compiler.flag_logic.writer import FlagWriter
from ir.passes.base import Pass
from ir.program import Program, Property


def _lower(program: Program) -> Program:
    return FlagWriter(program, FlagPlan(program)).write() if needs_lowering(program) else program


lower_flag_logic = Pass("lower-flag-logic", _lower, needs=Property.CALLS)
