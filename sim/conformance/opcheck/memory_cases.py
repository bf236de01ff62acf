"""Cases for loads, stores, surface accesses and atomics, in every kind of memory."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import attrs
import numpy as np

import ir
from ir import opcodes
from ir.opcode import Opcode, Role, Trait
from ir.operands import Operand
from ir.types import INTEGER_TYPES, Type, u8, u32
from sim.conformance.opcheck.sheet import Case, Grid, Sheet, constant
from sim.conformance.opcheck.tables import ROW_PER_LANE, source_table
from sim.reference import memory
from sim.reference.numbers import Array
from sim.reference.samples import edge_values, mixed_values

GRID = Grid.flat(5, 40)  # the last thread is partial at SIMD16 and SIMD32
_PRIVATE_LENGTH = 2
_NARROWEST_THREAD = 8


@attrs.frozen
class _Access:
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
    _Access("buffer", "stepping"),
    _Access("buffer", "stepping", masked=True),
    _Access("buffer", "scattered"),
    _Access("buffer", "uniform", masked=True),
    _Access("surface", "scattered", masked=True),
    _Access("shared", "scattered", masked=True),
    _Access("private", "scattered"),
    _Access("private", "uniform", masked=True),
)
_SURFACE = (
    _Access("surface", "stepping"),
    _Access("surface", "scattered", components=2, masked=True),
    _Access("surface", "uniform", components=3),
    _Access("surface", "scattered", components=4),
)
_ATOMIC = (
    _Access("buffer", "contended"),
    _Access("buffer", "contended", masked=True, discards=True),
    _Access("surface", "uniform", masked=True),
    _Access("shared", "contended", masked=True),
)


def cases() -> Iterator[Case]:
    families: dict[Opcode, tuple[_Access, ...]] = {
        opcodes.LOAD: (*_PLAIN, _Access("uniform", "scattered"), _Access("buffer", "constant")),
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
                yield Case(opcode, type, str(access), GRID, write)
            if opcode in atomics:
                write = functools.partial(_write_atomic_pairs, opcode, type)
                yield Case(opcode, type, "all pairs", ROW_PER_LANE, write)
    for type in opcodes.UNIFORM.types:
        yield Case(opcodes.UNIFORM, type, "edges", GRID, functools.partial(_write_uniform, type))
    yield Case(opcodes.ARRAY_LENGTH, None, "starts and strides", GRID, _write_array_length)
    for type in INTEGER_TYPES:
        yield Case(opcodes.INDEX, type, "edges", GRID, functools.partial(_write_index, type))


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
        elif space == "uniform":
            self.operand = sheet.uniform(self.copies[0])
        else:
            builder = sheet.builder
            declare = builder.add_shared_array if space == "shared" else builder.add_private_array
            self.operand = declare(sheet.name(space), type, self.length)
            for offset, values in self._elements():
                sheet.emit("store", (), self.operand, offset, sheet.per_lane(values))
            self._wait()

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
        if self.space in ("buffer", "surface"):
            self.sheet.expect_buffer(self.symbol, self.copies[0])
            return
        self._wait()
        for offset, values in self._elements():
            self.sheet.expect(self.sheet.compute("load", self.type, self.operand, offset), values)


def scattered_offsets(sheet: Sheet, length: int, size: int, reach: int) -> Array:
    """Unaligned byte offsets into `length` elements, for accesses of `reach` bytes.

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


def contended_offsets(sheet: Sheet, length: int, size: int) -> Array:
    """A few addresses for all to share, among them a misaligned and two out-of-bounds ones."""
    places = [*range(0, 6 * size, size), (length - 1) * size, length * size, 2, 2**32 - size]
    return sheet.rng.choice(places, sheet.rows).astype(np.uint32)


def _addresses(
    sheet: Sheet, target: _Memory, access: _Access, stores: bool
) -> tuple[Operand, Array]:
    size, length = target.type.size, target.length
    if access.addresses == "stepping":  # the last lanes run off the end
        start = 2 * size + 1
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
        offsets = contended_offsets(sheet, length, size)
    else:
        offsets = scattered_offsets(sheet, length, size, size * access.components)
        if stores and size == 8 and access.space != "private":
            # Compiled, it is two dwords, and lanes that overlap in part may interleave them.
            offsets = offsets // 8 * 8 + 3
    return sheet.per_lane(offsets), offsets


def _write_access(opcode: Opcode, type: Type, access: _Access, sheet: Sheet) -> None:
    target = _Memory(sheet, access.space, type)
    address, offsets = _addresses(sheet, target, access, stores=opcode is opcodes.STORE)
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
    """Each of the base, the length and the stride is a constant or not."""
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
