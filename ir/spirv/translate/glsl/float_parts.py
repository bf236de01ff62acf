"""Takes floats apart and puts them together: Modf, Frexp and Ldexp. All are correctly rounded."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ir.build.term import Term
from ir.spirv.translate.glsl.signatures import (
    Instruction,
    Tree,
    common_type,
    converted,
    map_leaves,
)
from ir.types import FLOAT_TYPES, INTEGER_TYPES, Type, f16, f32, f64, i32

_FRACTION_BITS = {f16: 10, f32: 23, f64: 52}
_BIAS = {f16: 15, f32: 127, f64: 1023}


def _fraction_and_whole(x: Term) -> tuple[Term, Term]:
    whole = x.op("trunc")
    return x.compare("eq", whole).choose(0, x - whole).with_sign_of(x), whole


def _significand_and_exponent(x: Term) -> tuple[Term, Term]:
    """Zeros, infinities and NaN come back as they are, with an exponent of 0."""
    fraction_bits, bias = _FRACTION_BITS[x.type], _BIAS[x.type]
    field_mask = 2 * bias + 1
    denormal = abs(x) < 2.0 ** (1 - bias)
    bits = denormal.choose(x * 2.0**fraction_bits, x).bits()
    field = (bits >> fraction_bits).convert(i32) & field_mask
    exponent = field - denormal.choose(field.constant(bias - 1 + fraction_bits), bias - 1)
    significand = bits & ~(field_mask << fraction_bits) | x.type.to_bits(0.5)
    ordinary = (field - 1).bits() < field_mask - 1
    return ordinary.choose(significand.view(x.type), x), ordinary.choose(exponent, 0)


def _scale(x: Term, exponent: Term) -> Term:
    """Multiplies by three normal powers of two, which together span the type's whole range.

    The most extreme comes last. So if an earlier product is rounded, the result is zero anyway.
    """
    bias = _BIAS[x.type]
    rest = exponent.view(exponent.type.signed)
    if rest.type.size > i32.size:
        rest = rest.clamp(i32.lowest, i32.highest)
    rest = rest.convert(i32)
    last = rest.clamp(1 - bias, bias)
    rest -= last
    middle = rest.clamp(1 - bias, bias)
    first = (rest - middle).clamp(1 - bias, bias)
    for step in (first, middle, last):
        field = (step + bias).convert(x.type.signed)
        x *= (field << _FRACTION_BITS[x.type]).view(x.type)
    return x


def _split(formula: Callable[[Term], tuple[Term, Term]], x: Tree) -> tuple[Tree, ...]:
    """A pair of vectors, from a formula that gives a pair of scalars."""
    common_type(x, FLOAT_TYPES)
    return tuple(zip(*map(formula, x), strict=True)) if isinstance(x, tuple) else formula(x)


def _modf(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
    return _split(_fraction_and_whole, *operands)


def _frexp(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
    significand, exponent = _split(_significand_and_exponent, *operands)
    return significand, converted(exponent, result_types[-1].signed)


def _ldexp(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
    x, exponent = operands
    common_type(x, FLOAT_TYPES)
    common_type(exponent, INTEGER_TYPES)
    return map_leaves(_scale, x, exponent)


INSTRUCTIONS: dict[str, Instruction] = {"ModfStruct": _modf, "FrexpStruct": _frexp, "Ldexp": _ldexp}
