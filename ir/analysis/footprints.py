"""Which bytes of which virtual registers an instruction touches, and from which channels."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ir.blocks import Branch, Terminator
from ir.instruction import Instruction, Predicate, PredicateMode
from ir.message import BLOCK_OFFSET_BYTE, DWORD_BYTES, Message, MessageKind
from ir.opcodes import SURFACE_MESSAGE
from ir.operands import Span, VFlag, VReg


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
    lanes = instruction.exec_size
    for spans, found in ((payload, reads), (instruction.results, writes)):
        row = 0
        for span in spans:
            if type(span) is not Span:
                continue
            if type(start := span.start) is VReg:
                shape = start.offset, range(row, row + span.length), found is reads
                touched, channels = _rows(message, *shape, lanes, first, grf_bytes)
                if touched:
                    found.append(Footprint(start.index, touched, channels))
            row += span.length


@functools.lru_cache(maxsize=1024)
def _rows(
    message: Message,
    offset: int,
    rows: range,
    is_payload: bool,
    lanes: int,
    first: int | None,
    grf_bytes: int,
) -> tuple[int, int | None]:
    """The bytes and channels of some registers of a payload or a response, from `offset` on."""
    header, addresses = (
        (message.header, message.address_registers(grf_bytes)) if is_payload else (0, 0)
    )
    per_row = message.registers_per_component(grf_bytes)
    touched, channels = 0, None if first is None else 0
    for n, position in enumerate(range(rows.start - header, rows.stop - header)):
        slot, row = message.address_bytes, position
        if row >= addresses:
            slot, row = message.lane_bytes, (row - addresses) % per_row
        per_grf = grf_bytes // slot
        lane, start = row * per_grf, offset + n * grf_bytes
        if position < 0 and message.kind is MessageKind.block_read:
            touched, channels = byte_range(start + BLOCK_OFFSET_BYTE, DWORD_BYTES), None
        elif message.moves_registers or position < 0:
            touched, channels = touched | byte_range(start, grf_bytes), None
        elif lane < lanes:
            # A byte write ignores the rest of each dword.
            is_data = message.kind is MessageKind.byte_write and position >= addresses
            size = message.type.size if is_data else slot
            shape = start, slot // size, 1, 0, size
            more, owners = _elements(*shape, min(per_grf, lanes - lane), (first or 0) + lane)
            touched |= more
            channels = None if channels is None or owners is None else channels | owners
    return touched, channels
