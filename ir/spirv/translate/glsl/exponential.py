"""Powers, logarithms and the hyperbolic functions. The formulas are good for f32."""

from __future__ import annotations

import math

from ir.build.term import Term
from ir.spirv.translate.glsl.signatures import (
    SHORT_FLOATS,
    Instruction,
    each,
    floats,
    opcode,
    widened,
)
from ir.types import f32

_LN2 = math.log(2)
_LN2_REST = _LN2 - f32.from_bits(f32.to_bits(_LN2))
_HUGE = 2.0**26  # from here on, adding 1 changes nothing
_SINH_SERIES = [1 / math.factorial(n) for n in (3, 5, 7, 9, 11)]


def _exp(x: Term, *, halved: bool = False) -> Term:
    """Halving comes first, so that sinh and cosh overflow no sooner than they must."""
    power = x * (1 / _LN2)
    rough = (power - 1 if halved else power).op("exp2")
    # What the rounding of `power` lost is so small that its exponential is 1 + lost.
    lost = power.fma(-_LN2_REST, power.fma(-_LN2, x))
    mended = rough.fma(lost, rough)
    return mended.compare("un", mended).choose(rough, mended)


def _log(x: Term) -> Term:
    return x.op("log2") * _LN2


def _log_of_one_plus(x: Term) -> Term:
    rounded = x + 1
    lost = (x < _HUGE).choose((x - (rounded - 1)) / rounded, 0)
    return rounded.op("log2").fma(_LN2, lost)


def _sinh(x: Term) -> Term:
    size, square = abs(x), x * x
    near_zero = (size * square).fma(square.polynomial(_SINH_SERIES), size)
    half = _exp(size, halved=True)
    return (size < 1).choose(near_zero, half - 0.25 / half).with_sign_of(x)


def _cosh(x: Term) -> Term:
    half = _exp(abs(x), halved=True)
    return half + 0.25 / half


def _tanh(x: Term) -> Term:
    size, square = abs(x), x * x
    # Lambert's continued fraction x / (1 + x² / (3 + x² / (5 + ...))), cut off after 9.
    shortfall = square.polynomial((-315, -14)) / square.polynomial((945, 420, 15))
    near_zero = (size * square).fma(shortfall, size)
    far = 1 - 2 / ((size * (2 / _LN2)).op("exp2") + 1)
    return (size < 0.75).choose(near_zero, far).with_sign_of(x)


def _log_of_sum(x: Term, excess: Term) -> Term:
    """ln(1 + excess), where 1 + excess tends to 2x and may have overflowed on the way."""
    huge = x > _HUGE
    return _log_of_one_plus(huge.choose(x, excess)) + huge.choose(_LN2, 0)


def _asinh(x: Term) -> Term:
    size = abs(x)
    excess = size.fma(size / (size.fma(size, 1).op("sqrt") + 1), size)
    return _log_of_sum(size, excess).with_sign_of(x)


def _acosh(x: Term) -> Term:
    excess = x - 1 + x.fma(x, -1).op("sqrt")
    return (x < 1).choose(math.nan, _log_of_sum(x, excess))


def _atanh(x: Term) -> Term:
    size = abs(x)
    return (_log_of_one_plus((size + size) / (1 - size)) * 0.5).with_sign_of(x)


INSTRUCTIONS: dict[str, Instruction] = {
    "Sqrt": floats(opcode("sqrt")),
    "InverseSqrt": floats(opcode("rsqrt")),
    "Pow": floats(opcode("pow"), SHORT_FLOATS),
    "Exp2": floats(opcode("exp2"), SHORT_FLOATS),
    "Log2": floats(opcode("log2"), SHORT_FLOATS),
    "Exp": widened(each(_exp), SHORT_FLOATS),
    "Log": widened(each(_log), SHORT_FLOATS),
    "Sinh": widened(each(_sinh), SHORT_FLOATS),
    "Cosh": widened(each(_cosh), SHORT_FLOATS),
    "Tanh": widened(each(_tanh), SHORT_FLOATS),
    "Asinh": widened(each(_asinh), SHORT_FLOATS),
    "Acosh": widened(each(_acosh), SHORT_FLOATS),
    "Atanh": widened(each(_atanh), SHORT_FLOATS),
}
