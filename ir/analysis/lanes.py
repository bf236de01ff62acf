"""Finds the virtual registers and flags that each channel uses for itself alone.

Those behave as a scalar program's variables do, so passes can reason about them one lane at a time.
"""

from __future__ import annotations

from collections.abc import Iterable

from ir.analysis.values import NO_KEY, key_of, storage_key
from ir.blocks import Branch
from ir.instruction import Instruction, Predicate, PredicateMode
from ir.operands import PACKED, Operand, VFlag, VReg
from ir.program import Program


def is_plain(instruction: Instruction, width: int) -> bool:
    """Whether its lanes are just the channels that run its block."""
    return instruction.exec_size == width and not instruction.channel_offset | instruction.no_mask


class LaneVariables:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._others = {NO_KEY}  # the keys of what is no lane variable
        payload = program.payload
        self._note(filter(None, (payload.header, payload.uniforms, *payload.local_ids)), False)
        self._note((value.register for value in payload.values), False)
        for block in program.all_blocks():
            self._note(block.parameters, plain=True)
            for instruction in block.instructions:
                plain = is_plain(instruction, program.width)
                self._note((*instruction.reads(), *instruction.writes()), plain)
                self._note_predicate(instruction.predicate)
            self._note(block.terminator.reads() if block.terminator else (), plain=True)
            if isinstance(block.terminator, Branch):
                self._note_predicate(block.terminator.predicate)

    def key(self, operand: Operand) -> int | None:
        """A number for the variable that an operand names, or None if it names none."""
        key = key_of(operand)
        return None if key in self._others else key

    def keys(self, operands: Iterable[Operand]) -> list[int]:
        return [key for operand in operands if (key := self.key(operand)) is not None]

    def _note(self, operands: Iterable[Operand], plain: bool) -> None:
        for operand in operands:
            if not (plain and self._is_own_lane(operand)):
                self._others.add(storage_key(operand))

    def _note_predicate(self, predicate: Predicate | None) -> None:
        if predicate is not None and predicate.mode is not PredicateMode.lane:
            self._note((predicate.flag,), plain=False)

    def _is_own_lane(self, operand: Operand) -> bool:
        if not isinstance(operand, VReg):
            return isinstance(operand, VFlag)
        if operand.offset or operand.type.size != self._program.registers[operand.index].type.size:
            return False
        region = operand.region
        return region is PACKED or all(region.element(i) == i for i in range(self._program.width))
