"""Finds the virtual registers and flags that each channel uses for itself alone.

Those behave as a scalar program's variables do, so passes can reason about them one lane at a time.
"""

from __future__ import annotations

from collections.abc import Iterable

from ir.blocks import Branch
from ir.instruction import Instruction, Predicate, PredicateMode
from ir.operands import PACKED, Operand, Span, VFlag, VReg
from ir.program import Program
from ir.types import Type

NO_KEY = 1 << 62


def key_of(operand: Operand) -> int:
    """An operand's key: a virtual register's index, a virtual flag's complement, or `NO_KEY`."""
    if type(operand) is VReg:
        return operand.index
    return ~operand.index if type(operand) is VFlag else NO_KEY


def storage_key(operand: Operand) -> int:
    """The same number as `key_of` gives, but a span counts as the register that it starts in."""
    return key_of(operand.start if type(operand) is Span else operand)


def is_plain(instruction: Instruction, width: int) -> bool:
    """Whether an instruction's lanes are just the channels that run its block."""
    return instruction.exec_size == width and not instruction.channel_offset | instruction.no_mask


def lanes_of(instruction: Instruction) -> tuple[int, int, bool]:
    """What two instructions have in common if they run in the same lanes."""
    return instruction.exec_size, instruction.channel_offset, instruction.no_mask


def is_own_element(operand: VReg, declared: Type, channel: int = 0, lanes: int = 0) -> bool:
    """Whether each lane touches just its channel's element of a register of the `declared` type.

    The first lane belongs to `channel`. The region must be the packed one or, if `lanes` is given,
    may be any that acts as the packed one does on so many lanes.
    """
    size, region = declared.size, operand.region
    if operand.type.size != size or operand.offset != channel * size:
        return False
    if region is PACKED or region == PACKED:
        return True
    return lanes > 0 and all(region.element(lane) == lane for lane in range(lanes))


class LaneVariables:
    """The virtual registers and flags of a program that each channel uses for itself alone."""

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
        program = self._program
        return is_own_element(operand, program.registers[operand.index].type, 0, program.width)
