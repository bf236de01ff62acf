"""Code whose instructions can be changed in place, through the values that they give."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ir.analysis.lanes import key_of
from ir.analysis.values import PURE, Values
from ir.instruction import Instruction
from ir.operands import Operand
from ir.passes.rewrite import with_blocks, with_code
from ir.program import Program

Place = tuple[int, int]  # a block, and a position in it


class Draft:
    def __init__(self, program: Program) -> None:
        self._program, self.values = program, Values(program)
        self.code: list[list[Instruction | None]] = [list(b.instructions) for b in program.blocks]
        self._reads = dict(self.values.reads)
        self._places: dict[int, Place] = {}
        for place, step in self.steps():
            self._note(place, step)

    def steps(self) -> Iterator[tuple[Place, Instruction]]:
        """Each follows the definitions of the values that it reads."""
        for block in self.values.graph.order:
            for position, step in enumerate(self.code[block]):
                if step is not None:
                    yield (block, position), step

    def place(self, value: Operand) -> Place:
        return self._places[key_of(value)]

    def producer(self, operand: Operand) -> Any:
        """The instruction whose one result is this value, if there is one."""
        place = self._places.get(key_of(operand))
        return place and self.code[place[0]][place[1]]

    def uses(self, value: Operand) -> int:
        return self._reads[key_of(value)]

    def put(self, place: Place, step: Instruction | None) -> None:
        """A producer whose value this leaves unread goes too, unless it does more."""
        old, self.code[place[0]][place[1]] = self.code[place[0]][place[1]], step
        assert old is not None
        for result in old.results:
            if self._places.get(key_of(result)) == place:
                del self._places[key_of(result)]
        if step is not None:
            self._note(place, step)
            self._count(step.sources, 1)
        self._count(old.sources, -1)
        for source in old.sources:
            producer = self.producer(source)
            if (
                producer
                and not self.uses(source)
                and producer.opcode in PURE
                and not producer.modifier
            ):
                self.put(self.place(source), None)

    def finish(self) -> Program:
        pairs = zip(self._program.blocks, self.code, strict=True)
        blocks = [with_code(block, [*filter(None, code)]) for block, code in pairs]
        return with_blocks(self._program, blocks)

    def _note(self, place: Place, step: Instruction) -> None:
        if len(step.results) == 1 and self.values.is_value(step.results[0]):
            self._places[key_of(step.results[0])] = place

    def _count(self, operands: Iterable[Operand], change: int) -> None:
        for key in map(key_of, operands):
            self._reads[key] = self._reads.get(key, 0) + change
