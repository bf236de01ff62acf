"""What the rules of constant folding share."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from ir.analysis.bounds import Bound, Bounds
from ir.analysis.lanes import key_of
from ir.analysis.loops import loops_of
from ir.instruction import Instruction
from ir.opcodes import OPCODES
from ir.operands import Imm, Operand, VReg
from ir.passes.rewrite import seen_as
from ir.passes.walk import Walk
from ir.program import Program
from ir.types import Type


class Form(NamedTuple):
    """A rule's answer: the operation that should give the result instead."""

    name: str
    sources: tuple[Any, ...]


def form(name: str, *sources: Any) -> Form:
    return Form(name, sources)


class Folder(Walk):
    """A rule takes it, the result's type and the sources. It gives an operand, a `Form` or None."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.steps: dict[int, Instruction] = {}  # what now gives each value from stable sources
        self.homes = dict(self.values.homes)
        self.reads = dict(self.values.reads)  # it guides choices, and need not be exact
        self.scalings: dict[tuple[int, int, int], int] = {}  # the block that has each product

    def step(self, operand: Operand, *names: str) -> Instruction | None:
        """The bare instruction that gives a value, if it is one of these and of a like type."""
        step = self.steps.get(key_of(operand))
        if step is None or step.opcode.name not in names:
            return None
        if isinstance(operand, VReg) and operand.type.is_float != step.results[0].type.is_float:  # type: ignore[union-attr]
            return None
        return step

    def with_constant(self, operand: Any, *names: str) -> tuple[str, Any, Imm] | None:
        """The opcode, first source and constant that give an integer value."""
        step = self.step(operand, *names)
        if step is None or not isinstance(step.sources[1], Imm):
            return None
        return step.opcode.name, seen_as(step.sources[0], operand.type), step.sources[1]

    def is_read_once(self, operand: Operand) -> bool:
        return self.reads.get(key_of(operand), 1) <= 1

    def is_here(self, operand: Operand) -> bool:
        return self.homes.get(key_of(operand)) == self.block

    def is_in_this_loop(self, operand: Operand) -> bool:
        head = self._loop_heads[self.block]
        return head is None or self.graph.dominates(head, self.homes.get(key_of(operand), 0))

    @functools.cached_property
    def _loop_heads(self) -> list[int | None]:
        return loops_of(self.graph).innermost

    def bound(self, operand: Operand) -> Bound:
        return Bounds(self.program).of(operand, self.block)

    def compute(self, name: str, type: Type, *sources: Any) -> Any:
        """A new value, folded in its turn. Registers are seen as `type`, as are Python numbers."""
        result = self.register(type, self.width)
        operands = [Imm.of(s, type) if isinstance(s, int) else seen_as(s, type) for s in sources]
        self.homes[result.index] = self.block
        self.visit(
            Instruction(OPCODES[name], [result], operands, self.width, location=self.location)
        )
        return self.current(result)
