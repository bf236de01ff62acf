"""Which tests an `index` instruction needs, given the ranges of its sources."""

from __future__ import annotations

from typing import Any, NamedTuple

from ir.analysis.bounds import Bounds
from ir.analysis.lanes import key_of
from ir.analysis.values import Values, is_bare
from ir.instruction import Instruction
from ir.opcodes import INDEX
from ir.operands import Imm, Operand
from ir.program import Program
from ir.types import i32, u32

OFFSETS = 1 << 32


class Reach(NamedTuple):
    """What an offset can be, in the lanes whose indices are all in bounds."""

    least: int
    greatest: int
    zeros: int  # low bits


class Tests(NamedTuple):
    """What must hold for `base + index * stride`, computed in 32 bits, to be the result.

    They take the index as a u32: a narrow one is extended, and a 64-bit one is saturated.
    """

    limit: int | None  # the index is below this constant
    length: bool  # the index is below the length, which is not a constant
    product: bool  # index * stride does not overflow
    sum: bool  # nor does adding the base
    reach: Reach

    @property
    def are_needed(self) -> bool:
        return self.limit is not None or self.length or self.product or self.sum


class Indices:
    def __init__(self, program: Program) -> None:
        self._values, self._bounds = Values(program), Bounds(program)

    def chain(self, offset: Operand) -> tuple[Operand, list[Instruction]]:
        """The base of an offset, and the `index` instructions that lead from it, first to last.

        Their sources can be read wherever the offset can.
        """
        steps: list[Instruction] = []
        while (step := self._values.definition(offset)) and step.opcode is INDEX:
            if not (is_bare(step) and all(map(self._values.is_stable, step.sources))):
                break
            steps.append(step)
            offset = step.sources[0]
        return offset, steps[::-1]

    def is_written_once(self, result: Operand) -> bool:
        return self._values.is_value(result)

    def reach(self, base: Operand) -> Reach:
        """Of an operand that is taken as it is."""
        return Reach(base.bits if isinstance(base, Imm) else 0, *self._bounds.of(base))

    def greatest_index(self, step: Instruction) -> int:
        """As the tests take it."""
        index: Any = step.sources[1]
        greatest = self._bounds.of(index, self._values.homes.get(key_of(step.results[0]))).greatest
        return u32.all_ones if greatest > index.type.highest else min(greatest, u32.all_ones)

    def tests(self, step: Instruction, base: Reach, end: int = OFFSETS) -> Tests:
        """They may also refuse any result from `end` on."""
        sources: Any = step.sources
        index, length, stride = sources[1:4]
        limit = self._bounds.of(length).greatest
        if index.type.is_signed and index.type.size <= i32.size:
            limit = min(limit, int(i32.highest) + 1)
        if isinstance(stride, Imm) and stride.bits:
            limit = min(limit, max(-((base.least - end) // stride.bits), 0))
        greatest, (widest, zeros) = self.greatest_index(step), self._bounds.of(stride)
        furthest = max(min(greatest, limit - 1), 0) * widest
        zeros = min(base.zeros, self._bounds.of(index).zeros + zeros)
        return Tests(
            limit=limit if greatest >= limit else None,
            length=not isinstance(length, Imm),
            product=furthest >= OFFSETS,
            sum=base.greatest > 0 and base.greatest + furthest >= OFFSETS,
            reach=Reach(base.least, min(base.greatest + furthest, u32.all_ones), zeros),
        )

    def chain_tests(self, offset: Operand, end: int = OFFSETS) -> tuple[list[Tests], Reach]:
        """For each step of an offset's `chain`, and the reach of the whole."""
        base, steps = self.chain(offset)
        found, reach = [], self.reach(base)
        for step in steps:
            found.append(self.tests(step, reach, end))
            reach = found[-1].reach
        return found, reach
