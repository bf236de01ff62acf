"""The registers and scratch memory that machine code uses, worked out from its bytes alone."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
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
from gen9.machine.messages import Kind, Lengths, lengths, message_of
from gen9.machine.opcodes import FORMS, Form
from ir.operands import PACKED

_WHOLE_FILE = (1 << GRF_COUNT * GRF_BYTES) - 1
_BASE_BYTE = 20  # dword 5 of a header is the base of scratch memory
_BASE_ALIGNMENT = 1024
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
    return Statistics(len(instructions), len(used), len(set(_spill_slots(instructions))))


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


def _spill_slots(instructions: Sequence[Instruction]) -> Iterator[int]:
    """Yields each register-sized slot of scratch memory that a scratch block message writes.

    A descriptor's offset stops at 128 KiB, so code moves the header's base to reach further.
    """
    moved: dict[int, int] = {}  # by register, what has been added to the base in it
    for instruction in instructions:
        if instruction.send is None:
            _follow_bases(instruction, moved)
            continue
        message = message_of(instruction)
        if message and message.kind is Kind.scratch and message.writes:
            for header in _span(instruction.sources[0], 1):
                start = moved.get(header, 0) & -_BASE_ALIGNMENT
                first = (start + message.offset) // GRF_BYTES
                yield from range(first, first + message.component_length)
        for number in registers_in(bytes_written(instruction)) if moved else ():
            moved.pop(number, None)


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
