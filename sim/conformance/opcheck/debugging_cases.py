"""Cases for `print` and `assert`.

Compiling removes both, so the kernel that every column runs holds only those that stay silent.
The lines and the failures come from a kernel apart, which runs on both engines.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import attrs
import numpy as np

import ir
import sim
from ir import opcodes
from ir.opcodes import Opcode
from ir.types import ALL_TYPES, Type
from sim.conformance.opcheck.sheet import Expectation, Grid, OpcodeCase, Sheet
from sim.reference.debugging import lines
from sim.reference.numbers import Array
from sim.reference.samples import mixed_values
from sim.runtime.printing import printing_to

_GRID = Grid.flat(10, 67)


@attrs.frozen(eq=False, kw_only=True)
class _Said(Expectation):
    """An expectation of what a kernel prints, as a checksum for each line."""

    said: Array

    def found_in(self, arguments: dict[str, Any]) -> Array:
        return self.said


def cases() -> Iterator[OpcodeCase]:
    for opcode in (opcodes.PRINT, opcodes.ASSERT):
        form = "silent here; its text from the engines alone"
        yield OpcodeCase(opcode, None, form, _GRID, partial(_write, opcode))


def _write(opcode: Opcode, sheet: Sheet) -> None:
    _write_silent(opcode, sheet)
    # More values than one hook takes, and few enough for native code.
    for types in (ALL_TYPES, ALL_TYPES[:6], ALL_TYPES[6:]):
        program, arguments, expected = _speaking(opcode, sheet, types)
        for engine in ("interpreter", "native"):
            said = _run(program, arguments, engine)
            values, found = (_checksums(text, len(expected) + 1) for text in (expected, said))
            sheet.expectations.append(_Said(sheet.case, "", 0, values, said=found))


def _write_silent(opcode: Opcode, sheet: Sheet) -> None:
    """Writes an assert that is false only in disabled lanes, or a print that no lane reaches."""
    values, enabled = mixed_values(ir.u32, sheet.rows, sheet.rng), sheet.some_rows()
    register = sheet.variable(values)
    condition = [sheet.flag(enabled)] if opcode is opcodes.ASSERT else []
    with sheet.only(enabled & bool(condition)):
        sheet.emit(opcode, (), *condition, ir.Format("{}"), register)
    sheet.expect(register, values)


def _speaking(
    opcode: Opcode, main: Sheet, types: tuple[Type, ...]
) -> tuple[ir.Program, dict[str, Any], list[str]]:
    """Builds a kernel that prints or fails, with its arguments and the lines that it should say."""
    sheet, rng = Sheet(Grid.flat(2, 37), main.width, main.seed), main.rng
    enabled, truths = rng.random((2, sheet.rows)) < [[0.5], [0.8]]
    enabled[-1], truths[-1] = True, False
    columns = [truths, *(mixed_values(type, sheet.rows, rng) for type in types)]
    operands = [sheet.flag(truths), *map(sheet.per_lane, columns[1:])]
    fields = (f"{{{n}}} {{{n}:{'+.3e' if t.is_float else '#06x'}}}" for n, t in enumerate(types, 1))
    format = "{{{0}}} " + " ".join(fields)
    with sheet.only(enabled):
        condition = operands[:1] if opcode is opcodes.ASSERT else []
        sheet.emit(opcode, (), *condition, ir.Format(format), *operands)
    expected = lines(format, columns, np.flatnonzero(enabled))
    if opcode is opcodes.ASSERT:
        row = int(np.flatnonzero(enabled & ~truths)[0])
        group, index = divmod(row, sheet.invocations)
        expected = [*lines(format, columns, [row]), f"{(group, 0, 0)} {(index, 0, 0)}"]
    return sheet.finish(), sheet.fresh_arguments(), expected


def _run(
    program: ir.Program, arguments: dict[str, Any], engine: Literal["interpreter", "native"]
) -> list[str]:
    said: list[str] = []
    try:
        with printing_to(said.append):
            sim.run(program, arguments, 2, engine=engine)
    except sim.KernelAssertionError as error:
        said += error.message, f"{error.workgroup} {error.invocation}"
    return said


def _checksums(said: list[str], count: int) -> Array:
    sums = [zlib.crc32(line.encode()) for line in said]
    return np.array((sums + [0] * count)[:count], np.uint32)
