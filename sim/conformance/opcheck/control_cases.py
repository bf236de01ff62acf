"""Cases for system values, flags, predicates, copies, synchronization and calls."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

import ir
from ir import opcodes
from ir.instruction import PredicateMode
from ir.opcodes import Opcode, Trait, opcode_named
from ir.operands import Flag, Operand
from ir.types import ALL_TYPES, Type, u32
from sim.conformance.opcheck.sheet import Grid, OpcodeCase, Sheet, constant
from sim.reference import arithmetic
from sim.reference.numbers import Array
from sim.reference.samples import mixed_values
from sim.reference.system import system_values

_GRID = Grid.flat(10, 67)
_SYSTEM_GRIDS = (
    Grid.flat(3, 64),
    Grid.flat(2, 1),
    Grid((2, 3, 4), (5, 3, 7)),
    Grid((3, 1, 2), (32, 2, 2)),
    Grid((1, 2, 1), (4, 16, 1)),
)


def cases() -> Iterator[OpcodeCase]:
    for grid, opcode in itertools.product(_SYSTEM_GRIDS, opcodes.OPCODES.values()):
        if opcode.has(Trait.SYSTEM_VALUE):
            form = f"{grid.groups} groups of {grid.workgroup_size}"
            yield OpcodeCase(opcode, None, form, grid, partial(_write_system_value, opcode))
    for opcode in map(opcode_named, arithmetic.FLAG_DEFINITIONS):
        for form in ("per-lane", "uniform", "constant", "physical", "masked"):
            yield OpcodeCase(opcode, None, form, _GRID, partial(_write_flags, opcode, form))
    for mode, group in itertools.product((PredicateMode.any, PredicateMode.all), (2, 4, 8, 16, 32)):
        write = partial(_write_group_predicate, mode, group)
        yield OpcodeCase(opcodes.MOV, u32, f"predicate {mode.value}{group}", _GRID, write)
    for type in (*ALL_TYPES, None):
        kind = "values" if type else "flags"
        yield OpcodeCase(opcodes.UNDEF, type, kind, _GRID, partial(_write_undef, type))
        for opcode in (opcodes.FORGET, opcodes.DOMAIN) if type else (opcodes.FORGET,):
            yield OpcodeCase(opcode, type, kind, _GRID, partial(_write_annotation, opcode, type))
        yield OpcodeCase(opcodes.PARALLEL_COPY, type, kind, _GRID, partial(_write_copy, type))
        yield OpcodeCase(opcodes.CALL, type, kind, _GRID, partial(_write_call, type))
    yield OpcodeCase(opcodes.FORGET_ARRAY, None, "private", _GRID, _write_forget_array)
    for opcode in (opcodes.BARRIER, opcodes.SUBGROUP_BARRIER, opcodes.FENCE):
        for space in ("shared", "buffer"):
            yield OpcodeCase(opcode, None, space, _GRID, partial(_write_exchange, opcode, space))


def _write_system_value(opcode: Opcode, sheet: Sheet) -> None:
    grid = sheet.grid
    values = system_values(
        grid.groups, grid.workgroup_size, sheet.width, sheet.group_of_row, sheet.index_of_row
    )
    for component, expected in enumerate(values[opcode.name]):
        sources = [ir.Imm.of(component) for _ in opcode.sources]
        sheet.expect(sheet.compute(opcode, u32, *sources), expected)


def _item(sheet: Sheet, type: Type | None) -> tuple[ir.VReg | Flag, Array]:
    """A new register with random rows, or a flag for no type."""
    if type is None:
        bits = sheet.rng.random(sheet.rows) < 0.5
        return sheet.flag(bits), bits
    values = mixed_values(type, sheet.rows, sheet.rng)
    return sheet.variable(values), values


def _write_flags(opcode: Opcode, form: str, sheet: Sheet) -> None:
    inputs = [sheet.rng.random(sheet.rows) < 0.5 for _ in opcode.sources]
    if form == "uniform":
        inputs = [(sheet.group_of_row >> n) % 2 == 1 for n in range(len(inputs))]
    physical_flags: list[Flag | None] = [None, None]
    if form == "physical":
        physical_flags = [ir.PhysicalFlag(0), ir.PhysicalFlag(1, int(sheet.width < 32))]
    operands: list[Operand] = [
        sheet.flag(bits, uniform=form == "uniform", into=physical)
        for bits, physical in zip(inputs, physical_flags, strict=False)
    ]
    enabled = sheet.some_rows() if form == "masked" else np.ones(sheet.rows, bool)
    for value in (False, True) if form == "constant" else (None,):
        if value is not None:
            operands[-1], inputs[-1] = ir.FlagImm(value), np.full(sheet.rows, value)
        result, old = _item(sheet, None)
        with sheet.only(enabled):
            sheet.emit(opcode, result, *operands)
        expected = arithmetic.FLAG_DEFINITIONS[opcode.name](*inputs)
        sheet.expect(result, np.where(enabled, expected, old), list(inputs))


def _write_group_predicate(mode: PredicateMode, group: int, sheet: Sheet) -> None:
    bits, enabled = sheet.some_rows(1), sheet.some_rows()
    flag = sheet.flag(bits)
    for invert in (False, True):
        predicate = ir.Predicate(flag, invert, mode, min(group, sheet.width))
        result, old = _item(sheet, u32)
        with sheet.only(enabled):
            sheet.emit("mov", result, ir.Imm.of(7), predicate=predicate)
        chosen = sheet.by_row(arithmetic.chosen(predicate, sheet.by_thread(bits)))
        sheet.expect(result, np.where(enabled & chosen, np.uint32(7), old), [bits])


def _write_undef(type: Type | None, sheet: Sheet) -> None:
    result, old = _item(sheet, type)
    enabled = sheet.some_rows()
    with sheet.only(enabled):
        sheet.emit("undef", result)
    sheet.expect(result, np.where(enabled, np.zeros_like(old), old))


def _write_annotation(opcode: Opcode, type: Type | None, sheet: Sheet) -> None:
    """Writes an annotation, which copies its source whatever it tells the checks."""
    (result, old), (source, new) = _item(sheet, type), _item(sheet, type)
    enabled = sheet.some_rows()
    rest = (ir.Format("shift"), sheet.local_index) if opcode is opcodes.DOMAIN else ()
    with sheet.only(enabled):
        sheet.emit(opcode, result, source, *rest)
    sheet.expect(result, np.where(enabled, new, old))


def _write_forget_array(sheet: Sheet) -> None:
    array = sheet.builder.add_private_array(sheet.name("private"), u32, 1)
    register, values = _item(sheet, u32)
    sheet.emit("store", (), array, ir.Imm.of(0), register)
    sheet.emit("forget_array", (), array)
    sheet.expect(sheet.compute("load", u32, array, ir.Imm.of(0)), values)


def _write_copy(type: Type | None, sheet: Sheet) -> None:
    """Writes a copy with a cycle of three, a second reader of one of them, and a constant."""
    items, old = zip(*(_item(sheet, type) for _ in range(5)), strict=True)
    fixed = constant(old[4][0]) if type else ir.FlagImm(bool(old[4][0]))
    origins = (1, 2, 0, 0)
    enabled = sheet.some_rows()
    with sheet.only(enabled):
        sheet.emit("parallel_copy", items, *(items[n] for n in origins), fixed)
    new = [*(old[n] for n in origins), np.full(sheet.rows, old[4][0])]
    for item, before, after in zip(items, old, new, strict=True):
        sheet.expect(item, np.where(enabled, after, before))


def _write_call(type: Type | None, sheet: Sheet) -> None:
    """Writes a function that swaps its arguments in some lanes, and calls it on its results."""
    builder = sheet.builder
    function = builder.add_function(sheet.name("swap_if"), (type, type))
    condition = builder.add_flag()
    x, y = (builder.add_register(type) if type else builder.add_flag() for _ in range(2))
    entry = builder.add_block("test", (condition, x, y), function=function)
    swap, keep = (builder.add_block(name, function=function) for name in ("swap", "keep"))
    builder.set_terminator(entry, ir.Branch(condition, swap, keep))
    builder.set_terminator(swap, ir.Return((y, x)))
    builder.set_terminator(keep, ir.Return((x, y)))

    (first, a), (second, b) = _item(sheet, type), _item(sheet, type)
    for enabled in (np.ones(sheet.rows, bool), sheet.some_rows()):
        flag, bits = _item(sheet, None)
        with sheet.only(enabled):
            sheet.emit("call", (first, second), function, flag, first, second)
        a, b = np.where(enabled & bits, b, a), np.where(enabled & bits, a, b)
    sheet.expect(first, a)
    sheet.expect(second, b)


def _write_exchange(opcode: Opcode, space: str, sheet: Sheet) -> None:
    """Has each lane store, then read from the farthest lane that the opcode orders it with."""
    index = sheet.index_of_row
    if opcode is opcodes.BARRIER:
        partner = sheet.invocations - 1 - index
    elif opcode is opcodes.SUBGROUP_BARRIER:
        partner = np.minimum(index ^ (sheet.width - 1), sheet.invocations - 1)
    else:
        partner = index
    first_row = sheet.group_of_row * sheet.invocations
    if space == "shared":
        memory = sheet.builder.add_shared_array(sheet.name("shared"), u32, sheet.invocations)
    else:
        memory, _ = sheet.buffer(np.zeros(sheet.rows, np.uint32))
    start = 0 if space == "shared" else first_row
    own, other = (sheet.per_lane((4 * (start + i)).astype(np.uint32)) for i in (index, partner))
    for _ in range(2):
        values = mixed_values(u32, sheet.rows, sheet.rng)
        sheet.emit("store", (), memory, own, sheet.per_lane(values))
        sheet.emit(opcode, ())
        sheet.expect(sheet.compute("load", u32, memory, other), values[first_row + partner])
        sheet.emit(opcode, ())
