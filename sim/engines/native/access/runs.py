"""Sees through the guards on an offset, so that one range check can stand for them too."""

from __future__ import annotations

from typing import NamedTuple

from ir.addresses import OUTSIDE
from ir.types import i32, u32
from sim.engines.native.vectors import Code, Vec
from sim.lir import opcodes as lir

FOLLOWED = frozenset((lir.SELECT, lir.CMP_LT, lir.MIN, lir.AND, lir.ADD, lir.SHL, lir.MUL))
_OFFSETS = 1 << 32
_DEEPEST = 8
_GREATEST_FACTOR = 1 << 20  # so that nothing overflows 64 bits


class Run(NamedTuple):
    """Lanes hold `indices * factor + constant` wherever that, computed exactly, is below `end`."""

    indices: Vec  # they have a shape, which may be only likely
    factor: int
    constant: int
    end: int

    def offset(self, code: Code, index: str) -> str:
        """The exact offset of one index, as an i64."""
        wide = code.emit(f"zext i32 {index} to i64")
        wide = code.emit(f"mul i64 {wide}, {self.factor}")
        return code.emit(f"add i64 {wide}, {self.constant}") if self.constant else wide

    @property
    def ends_where_it_wraps(self) -> bool:
        return self.constant >= 0 and self.end - self.factor < _OFFSETS <= self.end


def bounding(offsets: Vec) -> tuple[Vec | None, Vec]:
    """If a select puts some lanes `OUTSIDE`: the other lanes, and the offsets before it."""
    opcode, args = offsets.maker or (None, ())
    if opcode is lir.SELECT and args[2].type is u32 and args[2].shape.constant == OUTSIDE.bits:
        return args[0], args[1]
    return None, offsets


def guarded_run(offsets: Vec) -> Run | None:
    """For offsets that rise evenly, or are uniform, up to where a guard steps in."""
    run = _run(offsets, None, _DEEPEST)
    if run is None or run.factor > _GREATEST_FACTOR or (stride := run.indices.shape.stride) is None:
        return None
    return run if stride >= 0 and stride * run.factor == offsets.shape.stride else None


def _run(value: Vec, compared: Run | None, depth: int) -> Run | None:
    """`compared` is the index that an enclosing select has tested."""
    if compared and value[:2] == compared.indices[:2]:
        return compared
    if not depth or value.maker is None or value.type not in (u32, i32):
        return None
    opcode, args = value.maker
    if opcode is lir.SELECT:
        test, sides = args[0].maker or (None, ())
        index = _below(*sides) if test is lir.CMP_LT and not compared else None
        return index and _run(args[1], index, depth - 1)
    if opcode is lir.MIN:
        return None if compared else _below(*args)
    number = args[1].shape.constant
    run = None if number is None else _run(args[0], compared, depth - 1)
    if run is None or number is None:
        return None
    if opcode is lir.ADD:
        number = int(i32.from_bits(number))
        return run._replace(constant=run.constant + number, end=run.end + number)
    if opcode is lir.AND:
        first_cleared = ~number & number + 1
        is_outermost = not compared and run.constant >= 0
        return run._replace(end=min(run.end, first_cleared)) if is_outermost else None
    times = 1 << number % u32.bits if opcode is lir.SHL else number
    return Run(run.indices, *(part * times for part in run[1:])) if times else None


def _below(index: Vec, limit: Vec) -> Run | None:
    end = limit.shape.constant
    return Run(index, 1, 0, end) if index.type is u32 and end is not None else None
