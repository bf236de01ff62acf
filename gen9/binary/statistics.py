"""The registers and scratch memory that machine code uses, worked out from its bytes alone."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import ir
from gen9.binary.arguments import PayloadField
from gen9.machine.align1 import as_align1
from gen9.machine.codec import decode
from gen9.machine.instruction import (
    GRF_BYTES,
    GRF_COUNT,
    Instruction,
    Register,
    Source,
    is_direct_grf,
)
from gen9.machine.messages import Kind, Lengths, Message, lengths, message_of
from gen9.machine.messages.message import STATELESS_SURFACES
from gen9.machine.opcodes import FORMS, Form
from ir.operands import PACKED

_WHOLE_FILE = (1 << GRF_COUNT * GRF_BYTES) - 1
_BASE_BYTE = 20  # dword 5 of a header is the base of scratch memory
_BASE_ALIGNMENT = 1024
_OFFSET_BYTE, _OWORD_BYTES = 8, 16  # dword 2 of a block's header is its offset, in OWords
_FIRST_REGISTERS = Lengths(payload=1, second_payload=1, response=1)  # if a0 has the descriptor


class Statistics(NamedTuple):
    instruction_count: int
    grf_count: int
    spills: int


@functools.lru_cache(maxsize=256)
def measure(code: bytes, payload: tuple[PayloadField, ...], width: int) -> Statistics:
    instructions = decode(code)
    named = union(bytes_written(each) | bytes_read(each) for each in set(instructions))
    used = registers_in(named | bytes_at_start(payload, width))
    spilled = {slot for each in spill_messages(code).values() if each.writes for slot in each.slots}
    return Statistics(len(instructions), len(used), len(spilled))


def _registers(start: int, size: int) -> range:
    end = (start + size - 1) // GRF_BYTES + 1 if size > 0 else 0
    return range(max(start // GRF_BYTES, 0), min(end, GRF_COUNT))


def _start(operand: Source | None) -> int | None:
    """The byte of the register file at which a direct general register starts."""
    if is_direct_grf(operand):
        return operand.number * GRF_BYTES + operand.offset
    return None


def _span(operand: Source | None, length: int) -> range:
    start = _start(operand)
    return range(0) if start is None else _registers(start, length * GRF_BYTES)


def _elements(operand: Source | None, instruction: Instruction) -> list[int]:
    """The byte of the register file at which each lane's element starts."""
    start = _start(operand)
    if start is None or not isinstance(operand, Register):
        return []
    lanes = 1 if FORMS.get(instruction.opcode) is Form.BRANCH else instruction.exec_size
    region = PACKED if instruction.align16 else operand.region
    return [start + region.element(lane) * operand.type.size for lane in range(lanes)]


def _bytes(start: int, size: int) -> int:
    return ((1 << size) - 1 << start) & _WHOLE_FILE if start >= 0 else 0


def _touched(operand: Source | None, instruction: Instruction) -> int:
    size = operand.type.size if isinstance(operand, Register) else 0
    return union(_bytes(start, size) for start in _elements(operand, instruction))


def _spanned(operand: Source | None, length: int) -> int:
    span = _span(operand, length)
    return _bytes(span.start * GRF_BYTES, len(span) * GRF_BYTES)


def union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)


def registers_in(mask: int) -> list[int]:
    """The general registers that hold any of the bytes in a mask."""
    numbers = []
    while mask:
        numbers.append((mask.bit_length() - 1) // GRF_BYTES)
        mask &= (1 << numbers[-1] * GRF_BYTES) - 1
    return numbers


def bytes_at_start(payload: Iterable[PayloadField], width: int) -> int:
    """The bytes that hold something when a thread starts, as a mask over the register file."""
    spans = [range(1), *(_registers(field.offset, field.size_at(width)) for field in payload)]
    return union(_bytes(span.start * GRF_BYTES, len(span) * GRF_BYTES) for span in spans)


def bytes_written(instruction: Instruction) -> int:
    """The bytes that an instruction writes by name, as a mask over the register file."""
    if instruction.send:
        stated = lengths(instruction) or _FIRST_REGISTERS
        return _spanned(instruction.destination, stated.response)
    plain = as_align1(instruction) or instruction
    return _touched(plain.destination, plain)


def bytes_read(instruction: Instruction) -> int:
    """The bytes that an instruction reads by name, as a mask over the register file."""
    if instruction.send:
        stated = lengths(instruction) or _FIRST_REGISTERS
        return union(map(_spanned, instruction.sources, (stated.payload, stated.second_payload)))
    plain = as_align1(instruction) or instruction
    return union(_touched(source, plain) for source in plain.sources)


class SpillMessage(NamedTuple):
    """A spill or a fill, with the register-sized slots of scratch memory that it moves."""

    writes: bool
    slots: range


@functools.lru_cache(maxsize=64)
def spill_messages(code: bytes) -> Mapping[int, SpillMessage]:
    """The spills and fills of some code, by byte offset.

    Ours and IGC's are scratch block messages. Their offset stops at 128 KiB, so code moves the
    header's base to reach further. Mesa's are stateless blocks with a constant in the header.
    """
    moved: dict[int, int] = {}  # by register, what has been added to the base in it
    constants: dict[int, int] = {}  # by register, the offset that was last put in it
    found, at = {}, 0
    for instruction in decode(code):
        if instruction.send is None:
            _follow_bases(instruction, moved)
        elif (message := message_of(instruction)) and message.is_block:
            for header in _span(instruction.sources[0], 1):
                start = None
                if message.kind is Kind.scratch:
                    start = (moved.get(header, 0) & -_BASE_ALIGNMENT) + message.offset
                elif header in constants and _is_stateless(message):
                    start = constants[header] * _OWORD_BYTES
                if start is not None:
                    slots = range(start // GRF_BYTES, start // GRF_BYTES + message.component_length)
                    found[at] = SpillMessage(message.writes, slots)
        if instruction.send and moved:
            for number in registers_in(bytes_written(instruction)):
                moved.pop(number, None)
        _follow_offsets(instruction, constants)
        at += instruction.size
    return found


def _is_stateless(message: Message) -> bool:
    return message.surface in STATELESS_SURFACES and message.aligned and not message.a64


def _follow_offsets(instruction: Instruction, constants: dict[int, int]) -> None:
    if constants:
        written = bytes_written(instruction)
        for number in [n for n in constants if written >> n * GRF_BYTES + _OFFSET_BYTE & 0xF]:
            del constants[number]
    if instruction.opcode == "mov" and instruction.exec_size == 1 and not instruction.predicate:
        start, source = _start(instruction.destination), instruction.sources[0]
        if start is not None and start % GRF_BYTES == _OFFSET_BYTE and isinstance(source, ir.Imm):
            constants[start // GRF_BYTES] = source.bits


def _follow_bases(instruction: Instruction, moved: dict[int, int]) -> None:
    if not moved and instruction.opcode != "add":
        return
    bases = {
        start // GRF_BYTES: _base_in_lane(instruction, lane, moved)
        for lane, start in enumerate(_elements(instruction.destination, instruction))
        if start % GRF_BYTES == _BASE_BYTE
    }
    for number, base in bases.items():
        if base:
            moved[number] = base
        else:
            moved.pop(number, None)


def _base_in_lane(instruction: Instruction, lane: int, moved: dict[int, int]) -> int:
    if instruction.opcode not in ("mov", "add", "and"):  # `and` clears the bits below the base
        return 0
    base = 0
    for source in instruction.sources:
        if isinstance(source, ir.Imm):
            if instruction.opcode == "add" and source.type.is_integer:
                base += int(source.value)
        elif starts := _elements(source, instruction):
            number, byte = divmod(starts[lane], GRF_BYTES)
            base += moved.get(number, 0) if byte == _BASE_BYTE else 0
    return base & ir.u32.all_ones
