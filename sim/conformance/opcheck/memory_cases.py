"""Cases for loads, stores, atomics and every kind of surface message, in every kind of memory."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import attrs
import numpy as np

import ir
from gen9.machine.instruction import GRF_BYTES
from ir import opcodes
from ir.message import BLOCK_DWORDS, Message, MessageKind
from ir.opcodes import Opcode, Role, Trait
from ir.operands import SCALAR, Operand, takes_addresses
from ir.types import INTEGER_TYPES, Type, u8, u16, u32, u64
from sim.conformance.opcheck.sheet import (
    ROW_PER_LANE,
    Grid,
    OpcodeCase,
    Sheet,
    constant,
    source_table,
)
from sim.reference import memory
from sim.reference.numbers import Array
from sim.reference.samples import edge_values, mixed_values

_GRID = Grid.flat(5, 40)  # the last thread is partial at SIMD16 and SIMD32
_ADDRESS_GRID = Grid((5, 1, 1), (20, 2, 1))  # other kernels must not lose their paths for buffers
_PRIVATE_LENGTH = 2
_NARROWEST_THREAD = 8


@attrs.frozen
class _AccessForm:
    """The memory that an access reaches, and the pattern of its addresses."""

    space: str
    addresses: str
    masked: bool = False
    components: int = 1
    discards: bool = False

    def __str__(self) -> str:
        words = [self.space, f"{self.addresses} addresses"]
        words += [f"{self.components} dwords"] * (self.components > 1)
        return ", ".join(words + ["masked"] * self.masked + ["result unused"] * self.discards)


_PLAIN = (
    _AccessForm("buffer", "stepping"),
    _AccessForm("buffer", "stepping", masked=True),
    _AccessForm("buffer", "scattered"),
    _AccessForm("buffer", "uniform", masked=True),
    _AccessForm("surface", "scattered", masked=True),
    _AccessForm("shared", "scattered", masked=True),
    _AccessForm("private", "scattered"),
    _AccessForm("private", "uniform", masked=True),
)
_SURFACE = (
    _AccessForm("surface", "stepping"),
    _AccessForm("surface", "scattered", components=2, masked=True),
    _AccessForm("surface", "uniform", components=3),
    _AccessForm("surface", "scattered", components=4),
)
_ATOMIC = (
    _AccessForm("buffer", "contended"),
    _AccessForm("buffer", "contended", masked=True, discards=True),
    _AccessForm("surface", "uniform", masked=True),
    _AccessForm("shared", "contended", masked=True),
)
# By 64-bit address: in a mapping, by a pointer to a buffer, and in a buffer chosen by position.
_BY_ADDRESS = (
    _AccessForm("mapping", "stepping"),
    _AccessForm("mapping", "scattered", masked=True),
    _AccessForm("pointer", "uniform", masked=True),
    _AccessForm("chosen buffer", "scattered"),
)
_VECTORS_BY_ADDRESS = (
    _AccessForm("mapping", "scattered", components=4),
    _AccessForm("chosen buffer", "scattered", components=3, masked=True),
)
_ATOMIC_BY_ADDRESS = (
    _AccessForm("mapping", "contended", masked=True),
    _AccessForm("chosen buffer", "contended", discards=True),
)
_GLOBAL_SPACES = ("buffer", "surface", "mapping", "pointer", "chosen buffer")


def cases() -> Iterator[OpcodeCase]:
    families: dict[Opcode, tuple[_AccessForm, ...]] = {
        opcodes.LOAD: (
            *_PLAIN,
            _AccessForm("uniform", "scattered"),
            _AccessForm("buffer", "constant"),
        ),
        opcodes.STORE: _PLAIN,
        opcodes.SURFACE_READ: _SURFACE,
        opcodes.SURFACE_WRITE: _SURFACE,
    }
    atomics = [opcodes.ATOMIC_LOAD, opcodes.ATOMIC_STORE, opcodes.ATOMIC_EXCHANGE]
    atomics += [opcodes.ATOMIC_COMPARE_EXCHANGE, *opcodes.ATOMIC_UPDATES.values()]
    for opcode, accesses in (families | dict.fromkeys(atomics, _ATOMIC)).items():
        for type in opcode.types:
            for access in accesses:
                write = functools.partial(_write_access, opcode, type, access)
                yield OpcodeCase(opcode, type, str(access), _GRID, write)
            if opcode in atomics:
                write = functools.partial(_write_atomic_pairs, opcode, type)
                yield OpcodeCase(opcode, type, "all pairs", ROW_PER_LANE, write)
    for type in opcodes.UNIFORM.types:
        yield OpcodeCase(
            opcodes.UNIFORM, type, "edges", _GRID, functools.partial(_write_uniform, type)
        )
    yield OpcodeCase(opcodes.ARRAY_LENGTH, None, "starts and strides", _GRID, _write_array_length)
    for type in INTEGER_TYPES:
        yield OpcodeCase(opcodes.INDEX, type, "edges", _GRID, functools.partial(_write_index, type))
    yield from _message_cases()
    yield from _address_cases(atomics)


def _address_cases(atomics: list[Opcode]) -> Iterator[OpcodeCase]:
    families = {
        **dict.fromkeys((opcodes.LOAD, opcodes.STORE), _BY_ADDRESS),
        **dict.fromkeys((opcodes.SURFACE_READ, opcodes.SURFACE_WRITE), _VECTORS_BY_ADDRESS),
        **dict.fromkeys(atomics, _ATOMIC_BY_ADDRESS),
    }
    for opcode, accesses in families.items():
        for type, access in itertools.product(opcode.types, accesses):
            write = functools.partial(_write_access, opcode, type, access)
            yield OpcodeCase(opcode, type, str(access), _ADDRESS_GRID, write)
    yield OpcodeCase(opcodes.BUFFER_LENGTH, None, "positions", _ADDRESS_GRID, _write_buffer_length)
    write = functools.partial(_write_access, opcodes.LOAD, u32, _AccessForm("pointer", "scattered"))
    yield OpcodeCase(opcodes.BUFFER_ADDRESS, None, "loaded from", _ADDRESS_GRID, write)


class _Memory:
    """A buffer or array with known contents: a copy for each owner, kept beside the kernel's."""

    def __init__(self, sheet: Sheet, space: str, type: Type) -> None:
        self.sheet, self.space, self.type = sheet, space, type
        everyone = np.zeros(sheet.rows, int)
        self.owner_of_row, self.length = {
            "shared": (sheet.group_of_row, sheet.invocations),
            "private": (np.arange(sheet.rows), _PRIVATE_LENGTH),
            "uniform": (everyone, 3),
        }.get(space, (everyone, sheet.rows))
        count = (self.owner_of_row[-1] + 1) * self.length
        self.copies = mixed_values(type, count, sheet.rng).reshape(-1, self.length)
        self.operand: Operand
        if space in ("buffer", "surface"):
            self.symbol, surface = sheet.buffer(self.copies[0])
            self.operand = surface if space == "surface" else self.symbol
        elif space == "mapping":
            (self.symbol, self.start), self.operand = sheet.mapping(self.copies[0]), ir.MEMORY
        elif space in _GLOBAL_SPACES:
            self.symbol, surface = sheet.buffer(self.copies[0])
            self.start = surface.index << u32.bits
            self.operand = ir.MEMORY if space == "pointer" else ir.BUFFERS
        elif space == "uniform":
            self.operand = sheet.uniform(self.copies[0])
        else:
            builder = sheet.builder
            declare = builder.add_shared_array if space == "shared" else builder.add_private_array
            self.operand = declare(sheet.name(space), type, self.length)
            for offset, values in self._elements():
                sheet.emit("store", (), self.operand, offset, sheet.per_lane(values))
            self._wait()

    def by_address(self, offset: Operand, offsets: Array, *, strays: bool) -> tuple[Operand, Array]:
        """The u64s for some offsets, and the offsets they mean. With `strays`, some are wild."""
        sheet = self.sheet
        start: Operand = ir.Imm.of(self.start, u64)
        if self.space == "pointer":
            start = sheet.compute("buffer_address", u64, self.symbol)
        elif strays:
            wild = np.array([0, self.start - 2**32, self.start + 2**62, 2**64 - 2**32], np.uint64)
            wild = wild if self.space == "mapping" else wild[2:]
            starts = sheet.rng.choice([*wild, *[np.uint64(self.start)] * 20], sheet.rows)
            start, offsets = (
                sheet.per_lane(starts),
                memory.offsets_from(self.start, starts + offsets),
            )
        return sheet.compute("add", u64, start, sheet.compute("convert", u64, offset)), offsets

    def _wait(self) -> None:
        if self.space == "shared":
            self.sheet.emit("barrier", ())

    def _elements(self) -> Iterator[tuple[Operand, Array]]:
        """Addresses that between them cover an array, and what each row has there."""
        if self.space == "shared":
            size = ir.Imm.of(self.type.size)
            yield self.sheet.compute("mul", u32, self.sheet.local_index, size), self.copies.ravel()
        else:
            for index in range(self.length):
                yield ir.Imm.of(index * self.type.size), self.copies[:, index].copy()

    def expect_contents(self) -> None:
        if self.space in _GLOBAL_SPACES:
            self.sheet.expect_buffer(self.symbol, self.copies[0])
            return
        self._wait()
        for offset, values in self._elements():
            self.sheet.expect(self.sheet.compute("load", self.type, self.operand, offset), values)


def _scattered_offsets(sheet: Sheet, length: int, size: int, reach: int) -> Array:
    """Chooses unaligned byte offsets into `length` elements, for accesses of `reach` bytes.

    Some are out of bounds or astride the end. Accesses overlap only within one thread.
    """
    rng, end = sheet.rng, length * size
    window = min(_NARROWEST_THREAD * size, end)
    first = np.arange(sheet.rows) // _NARROWEST_THREAD * window % end
    last_window = first + window == end
    offsets = first + rng.integers(0, np.where(last_window, window + 1, window - reach + 1))
    far = rng.choice([end, end + 1, 2**31 - 1, 2**31, 2**32 - reach], sheet.rows)
    if reach == size:
        far[::2] = 2**32 - 1
    return np.where(rng.random(sheet.rows) < 0.15, far, offsets).astype(np.uint32)


def _contended_offsets(sheet: Sheet, length: int, size: int) -> Array:
    """A few addresses for all to share, among them a misaligned and two out-of-bounds ones."""
    places = [*range(0, 6 * size, size), (length - 1) * size, length * size, 2, 2**32 - size]
    return sheet.rng.choice(places, sheet.rows).astype(np.uint32)


def _addresses(
    sheet: Sheet, target: _Memory, access: _AccessForm, stores: bool
) -> tuple[Operand, Array]:
    size, length = target.type.size, target.length
    # Compiled, a qword by address is two dwords, of which just one could be mapped.
    is_aligned = size == 8 and target.operand == ir.MEMORY
    if access.addresses == "stepping":  # the last lanes run off the end
        start = 2 * size + (not is_aligned)
        operand = sheet.compute("add", u32, sheet.row_offset(target.type), ir.Imm.of(start))
        return operand, (np.arange(sheet.rows) * size + start).astype(np.uint32)
    if access.addresses == "constant":
        last = (length - 1) * size
        return ir.Imm.of(last), np.full(sheet.rows, last, np.uint32)
    if access.addresses == "uniform":
        places = np.array([0, (length - 1) * size, length * size, 8 * size + 1, 16 * size])
        offsets = places[sheet.group_of_row].astype(np.uint32)
        return sheet.per_group(offsets), offsets
    if access.addresses == "contended":
        offsets = _contended_offsets(sheet, length, size)
    else:
        offsets = _scattered_offsets(sheet, length, size, size * access.components)
        if is_aligned:
            offsets = offsets // 8 * 8
        elif stores and size == 8 and access.space != "private":
            # Compiled, it is two dwords, and lanes that overlap in part may interleave them.
            offsets = offsets // 8 * 8 + 3
    return sheet.per_lane(offsets), offsets


def _write_access(opcode: Opcode, type: Type, access: _AccessForm, sheet: Sheet) -> None:
    target = _Memory(sheet, access.space, type)
    address, offsets = _addresses(sheet, target, access, stores=opcode is opcodes.STORE)
    if takes_addresses(target.operand):
        strays = access.addresses in ("scattered", "contended")
        address, offsets = target.by_address(address, offsets, strays=strays)
    enabled = sheet.some_rows() if access.masked else np.ones(sheet.rows, bool)
    writes = opcode.has(Trait.WRITES_MEMORY)
    races = writes and access.addresses == "uniform" and access.space != "private"
    if races and not opcode.has(Trait.ATOMIC):
        enabled &= sheet.index_of_row < _NARROWEST_THREAD
    count = opcode.sources.count(Role.VALUE) * access.components
    data = [mixed_values(type, sheet.rows, sheet.rng) for _ in range(count)]
    if opcode is opcodes.ATOMIC_COMPARE_EXCHANGE:  # few values, so that many compare equal
        data = [sheet.rng.choice(target.copies[0, :3], sheet.rows) for _ in data]
    types = [type] * (len(opcode.results) * access.components)
    expected = [mixed_values(type, sheet.rows, sheet.rng) for _ in types]
    results = [ir.Null(type) if access.discards else sheet.variable(old) for old in expected]
    operands = [sheet.per_lane(values) for values in data]
    with sheet.only(enabled):
        sheet.emit(opcode, results, target.operand, address, *operands)

    for owner, copy in enumerate(target.copies):
        rows = enabled & (target.owner_of_row == owner)
        sent = [values[rows] for values in data]
        found = memory.access(opcode, types, copy.view(np.uint8), offsets[rows], sent)
        for values, part in zip(expected, found, strict=True):
            values[rows] = part
    if not access.discards:
        for result, values in zip(results, expected, strict=True):
            sheet.expect(result, values, [offsets, *data])
    if writes or access.discards:
        target.expect_contents()


def _write_atomic_pairs(opcode: Opcode, type: Type, sheet: Sheet) -> None:
    before, *data = source_table((type,) * 3, sheet.seed)
    data = data[: opcode.sources.count(Role.VALUE)]
    buffer, _ = sheet.buffer(before)
    results = [sheet.builder.add_register(type) for _ in opcode.results]
    sheet.emit(opcode, results, buffer, sheet.row_offset(type), *map(sheet.per_lane, data))
    after = before.copy()
    offsets = np.arange(sheet.rows) * type.size
    old = memory.atomic(opcode, type, after.view(np.uint8), offsets, data)
    for result in results:
        sheet.expect(result, old, [before, *data])
    sheet.expect_buffer(buffer, after)


def _write_uniform(type: Type, sheet: Sheet) -> None:
    for length in (1, 1, 2):
        values = sheet.rng.choice(edge_values(type)[1:], length)
        result = sheet.compute("uniform", type, sheet.uniform(values))
        sheet.expect(result, np.full(sheet.rows, values[0]))


def _write_index(type: Type, sheet: Sheet) -> None:
    """Writes `index` with each of the base, the length and the stride a constant or not."""
    rng, most = sheet.rng, u32.all_ones
    indices = rng.choice(edge_values(type), sheet.rows)
    indices[::2] = rng.integers(0, 9, len(indices[::2]))
    choices = (0, 20, most - 24, most), (0, 5, most), (0, 1, 4, 12, 1 << 31)
    for kinds in itertools.product((True, False), repeat=len(choices)):
        constants = [rng.choice(c) if k else None for c, k in zip(choices, kinds, strict=True)]
        columns = [
            rng.choice(each if fixed is None else [fixed], sheet.rows).astype(np.uint32)
            for each, fixed in zip(choices, constants, strict=True)
        ]
        base, *rest = (
            sheet.per_lane(column) if fixed is None else ir.Imm.of(int(fixed))
            for column, fixed in zip(columns, constants, strict=True)
        )
        result = sheet.compute("index", u32, base, sheet.per_lane(indices), *rest)
        inputs = columns[0], indices, *columns[1:]
        sheet.expect(result, memory.index(*inputs), inputs)


def _write_array_length(sheet: Sheet) -> None:
    for size in (0, 37):
        content = np.zeros(size, u8.dtype)
        for place, (start, stride) in enumerate([(0, 1), (0, 4), (5, 12), (37, 1), (40, 4)]):
            bounds = (constant(np.uint32(number)) for number in (start, stride))
            result = sheet.compute("array_length", u32, sheet.buffer(content)[place % 2], *bounds)
            length = memory.array_length(content, start, stride)
            sheet.expect(result, np.full(sheet.rows, length, np.uint32))


def _write_buffer_length(sheet: Sheet) -> None:
    contents = [np.zeros(size, u8.dtype) for size in (0, 37, 64)]
    positions = [sheet.buffer(content)[1].index for content in contents]
    picks = sheet.rng.integers(0, len(contents) + 2, sheet.rows)
    chosen = sheet.per_lane(np.array([*positions, 1 << 16, u32.all_ones], np.uint32)[picks])
    for start, stride in [(0, 1), (5, 12), (40, 4)]:
        result = sheet.compute("buffer_length", u32, chosen, ir.Imm.of(start), ir.Imm.of(stride))
        lengths = [*(memory.array_length(content, start, stride) for content in contents), 0, 0]
        sheet.expect(result, np.array(lengths, np.uint32)[picks])


def _messages(lanes: int, headers: Iterator[bool]) -> Iterator[Message]:
    for kind in (MessageKind.read, MessageKind.write):
        for components in (0b0001, 0b1010, 0b0111, 0b1111):
            yield Message(kind, lanes, components, header=next(headers))
    for kind in (MessageKind.byte_read, MessageKind.byte_write):
        for type in (u8, u16, u32):
            yield Message(kind, lanes, type=type, header=next(headers))
    for opcode in opcodes.OPCODES.values():
        for type in opcode.types if opcode in opcodes.ATOMICS else ():
            if type.size == 4 or lanes == 8:
                kind, header = MessageKind.atomic, type.size == 4 and next(headers)
                yield Message(kind, lanes, type=type, atomic=opcode.name, header=header)


def _message_cases() -> Iterator[OpcodeCase]:
    headers = itertools.cycle((False, False, True, False, True))
    for lanes in (8, 16):
        for message in _messages(lanes, headers):
            name = message.atomic or f"{message.kind.value} {message.components:04b}"
            form = f"{name}, {lanes} lanes{', header' * message.header}"
            write = functools.partial(_write_message, message)
            yield OpcodeCase(opcodes.SURFACE_MESSAGE, message.type, form, _GRID, write)
    for lanes in BLOCK_DWORDS:
        write = functools.partial(
            _write_block_read, Message(MessageKind.block_read, lanes, header=True)
        )
        yield OpcodeCase(opcodes.SURFACE_MESSAGE, u32, f"block_read, {lanes} lanes", _GRID, write)


def _write_block_read(message: Message, sheet: Sheet) -> None:
    """Reads a block inside a buffer, and one astride its end."""
    content, length = mixed_values(u32, 20, sheet.rng), message.response_length(GRF_BYTES)
    surface = sheet.buffer(content)[1]
    for offset in (4, content.nbytes - 8):
        header, response = _registers(sheet, 1), _registers(sheet, length)
        sheet.emit("mov", header, ir.Imm.of(offset), exec_size=8, no_mask=True)
        results, sources = (
            ir.Span(response, length),
            (surface, message, ir.Span(header, 1), ir.Null()),
        )
        sheet.emit("surface_message", results, *sources, exec_size=message.lanes, no_mask=True)
        payload, lanes = np.full(8, offset, np.uint32), np.arange(message.lanes)
        (dwords,) = memory.send(message, content.view(np.uint8), payload, lanes)
        for lane in (0, 1, 2, message.lanes - 1):
            found = sheet.compute("mov", u32, response.view(offset=4 * lane, region=SCALAR))
            sheet.expect(found, np.full(sheet.rows, dwords[lane]))


def _registers(sheet: Sheet, count: int) -> ir.VReg:
    return sheet.builder.add_register(u32, lanes=8 * count, alignment=GRF_BYTES)


def _write_message(message: Message, sheet: Sheet) -> None:
    rng, length = sheet.rng, sheet.rows
    type = message.type if message.atomic else u32
    element = type.unsigned  # of the addresses, the data and the response
    content = mixed_values(type, length, rng)
    buffer, surface = sheet.buffer(content)
    if message.atomic:
        offsets = _contended_offsets(sheet, length, type.size)
    else:
        offsets = _scattered_offsets(sheet, length, 4, 16)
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
    """Emits one message for `lanes` channels, between the moves that pack and unpack it."""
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
