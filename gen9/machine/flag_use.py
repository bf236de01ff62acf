"""Which flag words an instruction reads and writes. Bits 0 to 3 are f0.0, f0.1, f1.0 and f1.1."""

from __future__ import annotations

from typing import NamedTuple

from gen9.machine.instruction import ArfKind, Instruction, Register, Source, sets_flag

FLAG_REGISTERS = (0b0011, 0b1100)  # the words of f0 and of f1

_WORD_BYTES, _WORD_CHANNELS = 2, 16


class FlagUse(NamedTuple):
    """The flag words that an instruction reads, and those that it then writes."""

    read: int
    written: int


def flag_use(instruction: Instruction) -> FlagUse:
    """The flag words that an instruction's predicate, conditional modifier and operands use."""
    lanes = instruction.exec_size
    read, written = 0, _as_operand(instruction.destination, lanes)
    for source in instruction.sources:
        read |= _as_operand(source, lanes)
    if instruction.predicate in ("anyv", "allv"):
        read |= sum(FLAG_REGISTERS)
    elif instruction.predicate in ("any32h", "all32h"):
        read |= _words(instruction.flag.register, 0, 1)
    elif instruction.predicate is not None:
        read |= _of_channels(instruction)
    if sets_flag(instruction):
        written |= _of_channels(instruction)
    return FlagUse(read, written)


def _of_channels(instruction: Instruction) -> int:
    flag, first = instruction.flag, instruction.channel_offset
    last = first + instruction.exec_size - 1
    words = (flag.half + channel // _WORD_CHANNELS for channel in (first, last))
    return _words(flag.register, *words)


def _as_operand(operand: Source | None, lanes: int) -> int:
    if not isinstance(operand, Register) or operand.arf is not ArfKind.f:
        return 0
    further = lanes > 1 and (operand.region.vstride or operand.region.hstride)
    last = operand.offset + operand.type.size * (lanes if further else 1) - 1
    return _words(operand.number, operand.offset // _WORD_BYTES, last // _WORD_BYTES)


def _words(register: int, first: int, last: int) -> int:
    return ((2 << last) - (1 << first) & FLAG_REGISTERS[0]) << 2 * register
