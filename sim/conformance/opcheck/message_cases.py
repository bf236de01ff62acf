"""Cases for `surface_message`: every kind, both sizes, headers and split payloads."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import numpy as np

import ir
from gen9.machine.instruction import GRF_BYTES
from ir import opcodes
from ir.message import Message, MessageKind
from ir.opcode import Trait
from ir.types import u8, u16, u32
from sim.conformance.opcheck.memory_cases import GRID, contended_offsets, scattered_offsets
from sim.conformance.opcheck.sheet import Case, Sheet
from sim.reference import memory
from sim.reference.samples import mixed_values


def _messages(lanes: int, headers: Iterator[bool]) -> Iterator[Message]:
    for kind in (MessageKind.read, MessageKind.write):
        for components in (0b0001, 0b1010, 0b0111, 0b1111):
            yield Message(kind, lanes, components, header=next(headers))
    for kind in (MessageKind.byte_read, MessageKind.byte_write):
        for type in (u8, u16, u32):
            yield Message(kind, lanes, type=type, header=next(headers))
    for opcode in opcodes.OPCODES.values():
        for type in opcode.types if opcode.has(Trait.ATOMIC) else ():
            if type.size == 4 or lanes == 8:
                kind, header = MessageKind.atomic, type.size == 4 and next(headers)
                yield Message(kind, lanes, type=type, atomic=opcode.name, header=header)


def cases() -> Iterator[Case]:
    headers = itertools.cycle((False, False, True, False, True))
    for lanes in (8, 16):
        for message in _messages(lanes, headers):
            name = message.atomic or f"{message.kind.value} {message.components:04b}"
            form = f"{name}, {lanes} lanes{', header' * message.header}"
            write = functools.partial(_write, message)
            yield Case(opcodes.SURFACE_MESSAGE, message.type, form, GRID, write)


def _registers(sheet: Sheet, count: int) -> ir.VReg:
    return sheet.builder.add_register(u32, lanes=8 * count, alignment=GRF_BYTES)


def _write(message: Message, sheet: Sheet) -> None:
    rng, length = sheet.rng, sheet.rows
    type = message.type if message.atomic else u32
    element = type.unsigned  # of the addresses, the data and the response
    content = mixed_values(type, length, rng)
    buffer, surface = sheet.buffer(content)
    if message.atomic:
        offsets = contended_offsets(sheet, length, type.size)
    else:
        offsets = scattered_offsets(sheet, length, 4, 16)
    columns = [offsets.astype(element.dtype)]
    columns += [
        rng.choice(content[:8], length).view(element.dtype) for _ in range(message.data_components)
    ]
    expected = [mixed_values(element, length, rng) for _ in range(message.response_components)]
    results = [sheet.variable(old) for old in expected]
    sources = [sheet.per_lane(column) for column in columns]
    enabled, lanes = sheet.some_rows(), min(message.lanes, sheet.width)
    with sheet.only(enabled):
        for channel in range(0, sheet.width, lanes):
            _emit_send(sheet, message, surface, sources, results, lanes, channel)

    row_numbers = sheet.by_thread(np.arange(length)).reshape(-1, lanes)
    for rows, acts in zip(row_numbers, sheet.by_thread(enabled).reshape(-1, lanes), strict=True):
        parts = [np.resize(column[rows], message.lanes).view(np.uint32) for column in columns]
        payload = np.concatenate([np.zeros(8 * message.header, np.uint32), *parts])
        response = memory.send(message, content.view(np.uint8), payload, np.flatnonzero(acts))
        for values, part in zip(expected, response, strict=True):
            values[rows[acts]] = part
    for result, values in zip(results, expected, strict=True):
        sheet.expect(result.view(type), values.view(type.dtype), columns)
    sheet.expect_buffer(buffer, content)


def _emit_send(
    sheet: Sheet,
    message: Message,
    surface: ir.Surface,
    sources: list[ir.VReg],
    results: list[ir.VReg],
    lanes: int,
    channel: int,
) -> None:
    """One message for `lanes` channels, between the moves that pack and unpack it."""
    emit = functools.partial(sheet.emit, exec_size=lanes, channel_offset=channel)
    length, element = message.payload_length(GRF_BYTES), sources[0].type
    component_bytes, start = element.size * message.lanes, element.size * channel
    payload = _registers(sheet, length)
    if message.header:
        sheet.emit("mov", payload, ir.Imm.of(0xDEADBEEF), exec_size=8, no_mask=True)
    for number, source in enumerate(sources):
        offset = GRF_BYTES * message.header + number * component_bytes
        emit("mov", payload.view(element, offset=offset), source.view(offset=start))
    split = int(sheet.rng.integers(1, length + 1))
    rest = ir.Span(payload.view(offset=split * GRF_BYTES), length - split)
    spans = (ir.Span(payload, split), rest if rest.length else ir.Null())
    if not results:
        emit("surface_message", ir.Null(), surface, message, *spans)
        return
    response = _registers(sheet, message.response_length(GRF_BYTES))
    span = ir.Span(response, message.response_length(GRF_BYTES))
    emit("surface_message", span, surface, message, *spans)
    for number, result in enumerate(results):
        component = response.view(element, offset=number * component_bytes)
        emit("mov", result.view(offset=start), component)
