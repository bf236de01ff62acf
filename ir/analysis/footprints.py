"""Which bytes of which virtual registers an instruction touches, and from which channels."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ir.blocks import Branch, Terminator
from ir.instruction import Instruction, Predicate, PredicateMode
from ir.message import BLOCK_OFFSET_BYTE, DWORD_BYTES, Message, MessageKind
from ir.opcodes import SURFACE_MESSAGE
from ir.operands import Operand, Span, VFlag, VReg


class Footprint(NamedTuple):
    """The bytes of one register or flag that an operand touches, and the channels that do.

    `bytes` and `channels` have a byte for each of the register's. A flag's bit counts as a byte.
    """

    key: int  # a register's index, or the complement of a flag's
    bytes: int  # 0xFF where it is touched
    channels: int | None  # the channel that touches each; None under NoMask, or if several do


def footprints_of(
    instruction: Instruction, grf_bytes: int = 32
) -> tuple[list[Footprint], list[Footprint]]:
    """The footprints of what an instruction reads, and those of what it writes."""
    lanes = instruction.exec_size
    first = None if instruction.no_mask else instruction.channel_offset
    reads: list[Footprint] = []
    writes: list[Footprint] = []
    if instruction.opcode is SURFACE_MESSAGE:
        _message(instruction, first, grf_bytes, reads, writes)
    for operands, found in ((instruction.sources, reads), (instruction.results, writes)):
        for operand in operands:
            if type(operand) is VReg:
                r = operand.region
                shape = operand.offset, r.vstride, r.width, r.hstride, operand.type.size
                found.append(Footprint(operand.index, *_elements(*shape, lanes, first)))
            elif type(operand) is VFlag:
                found.append(_flag(operand, lanes, instruction.channel_offset, first))
    if instruction.predicate is not None:
        reads += _predicate(instruction.predicate, lanes, instruction.channel_offset, first)
    if instruction.modifier is not None and type(flag := instruction.modifier.flag) is VFlag:
        writes.append(_flag(flag, lanes, instruction.channel_offset, first))
    return reads, writes


def terminator_reads(terminator: Terminator | None, width: int) -> list[Footprint]:
    """The footprints of what a terminator with no edge arguments reads."""
    return _predicate(terminator.predicate, width, 0, 0) if isinstance(terminator, Branch) else []


def byte_range(start: int, size: int) -> int:
    """A run of bytes, in the form of `Footprint.bytes`."""
    return (1 << 8 * size) - 1 << 8 * start


def extent_of(bytes: int) -> tuple[int, int]:
    """The first byte of a `Footprint.bytes`, and the one past its last."""
    return ((bytes & -bytes).bit_length() - 1) // 8, bytes.bit_length() // 8


@functools.lru_cache(maxsize=4096)
def _elements(
    offset: int, vstride: int, width: int, hstride: int, size: int, lanes: int, first: int | None
) -> tuple[int, int | None]:
    touched = channels = 0
    element, is_shared = byte_range(0, size), first is None
    for lane in range(lanes):
        place = element << 8 * (offset + (lane // width * vstride + lane % width * hstride) * size)
        is_shared |= bool(touched & place)
        touched |= place
        channels |= place // 0xFF * ((first or 0) + lane)
    return touched, None if is_shared else channels


def _flag(flag: VFlag, lanes: int, offset: int, first: int | None) -> Footprint:
    return Footprint(~flag.index, *_elements(offset, 1, 1, 0, 1, lanes, first))


def _predicate(predicate: Predicate, lanes: int, offset: int, first: int | None) -> list[Footprint]:
    flag, group = predicate.flag, predicate.group
    if not isinstance(flag, VFlag):
        return []
    if predicate.mode is PredicateMode.lane:
        return [_flag(flag, lanes, offset, first)]
    if predicate.mode is PredicateMode.first:
        return [_flag(flag, 1, 0, None)]
    start, end = offset - offset % group, offset + lanes
    return [_flag(flag, end + -end % group - start, start, None)]


def _message(
    instruction: Instruction,
    first: int | None,
    grf_bytes: int,
    reads: list[Footprint],
    writes: list[Footprint],
) -> None:
    _, message, *payload = instruction.sources
    assert isinstance(message, Message)
    is_block, per_row = message.moves_registers, message.registers_per_component(grf_bytes)

    def add(spans: list[Operand], found: list[Footprint], position: int, addresses: int) -> None:
        for span in spans:
            if not isinstance(span, Span):
                continue
            touched, channels = 0, None if first is None else 0
            for n in range(span.length):
                slot, row = message.address_bytes, position + n
                if row >= addresses:
                    slot, row = message.lane_bytes, (row - addresses) % per_row
                per_grf = grf_bytes // slot
                lane, start = row * per_grf, span.start.offset + n * grf_bytes
                if position + n < 0 and message.kind is MessageKind.block_read:
                    touched, channels = byte_range(start + BLOCK_OFFSET_BYTE, DWORD_BYTES), None
                elif is_block or position + n < 0:
                    touched, channels = touched | byte_range(start, grf_bytes), None
                elif lane < instruction.exec_size:
                    count = min(per_grf, instruction.exec_size - lane)
                    # A byte write ignores the rest of each dword.
                    is_data = message.kind is MessageKind.byte_write and position + n >= addresses
                    size = message.type.size if is_data else slot
                    shape = start, slot // size, 1, 0, size
                    more, owners = _elements(*shape, count, (first or 0) + lane)
                    touched |= more
                    channels = None if channels is None or owners is None else channels | owners
            position += span.length
            if isinstance(span.start, VReg) and touched:
                found.append(Footprint(span.start.index, touched, channels))

    add(payload, reads, -message.header, message.address_registers(grf_bytes))
    add(list(instruction.results), writes, 0, 0)
