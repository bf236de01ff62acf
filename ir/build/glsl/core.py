"""GLSL's built-in functions that SPIR-V has as core instructions, on scalars."""

from __future__ import annotations

import math
from collections.abc import Callable

from ir.build.scalars import Scalar, Scalars
from ir.identities import Number, Truth
from ir.operands import Imm
from ir.types import Type, u32


def is_nan(s: Scalars, a: Number) -> Truth:
    return s.test("un", a, a)


def is_infinite(s: Scalars, a: Number) -> Truth:
    return s.test("eq", s.absolute(a), math.inf)


def add_with_carry(s: Scalars, a: Number, b: Number) -> tuple[Number, Number]:
    total = s.op("add", a, b)
    return total, _is_below(s, total, a)


def subtract_with_borrow(s: Scalars, a: Number, b: Number) -> tuple[Number, Number]:
    return s.op("sub", a, b), _is_below(s, a, b)


def _is_below(s: Scalars, a: Number, b: Number) -> Number:
    return s.select(s.test("lt", a, b), Imm(1, a.type), 0)


def bit_field(formula: Callable[..., Number]) -> Callable[..., Number]:
    """An operation whose last operands are a field's offset and its count of bits."""
    return lambda s, *operands: s.within("bit_field", formula(s, *operands), *operands[-2:])


def float_remainder(rounding: str) -> Callable[..., Scalar]:
    def apply(s: Scalars, a: Number, b: Number) -> Number:
        rest = s.op("sub", a, s.op("mul", b, s.op(rounding, s.op("div", a, b))))
        return s.within("float_remainder", rest, b)

    return apply


def _low_bits(s: Scalars, count: Number, type: Type) -> Number:
    """A mask of the lowest `count` bits, which may be all of the type's."""
    mask = s.op("not", s.op("shl", Imm.of(-1, type), count))
    return s.select(s.test("ge", count, type.bits), Imm.of(-1, type), mask)


def insert_field(s: Scalars, base: Number, field: Number, start: Number, count: Number) -> Number:
    mask = s.op("shl", _low_bits(s, count, base.type), start)
    return s.op("xor", base, s.op("and", s.op("xor", base, s.op("shl", field, start)), mask))


def extract_unsigned(s: Scalars, base: Number, start: Number, count: Number) -> Number:
    return s.op("and", s.op("shr", base, start), _low_bits(s, count, base.type))


def extract_signed(s: Scalars, base: Number, start: Number, count: Number) -> Number:
    spare = s.op("sub", base.type.bits, s.convert(count, u32))
    field = s.op("asr", s.op("shl", s.op("shr", base, start), spare), spare)
    return s.select(s.test("eq", count, 0), 0, field)
