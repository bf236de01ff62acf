"""The GLSL.std.450 instructions that work on each component alone.

The formulas for powers, logarithms and angles are good for f32. Modf, Frexp and Ldexp are correctly
rounded. No step overflows or gives a NaN where the operands and the result are finite, even on the
side that a select discards, because `sim.check` would report it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ir.build.glsl.signatures import (
    SHORT_FLOATS,
    Formula,
    Instruction,
    Tree,
    common_type,
    convert_all,
    each,
    floats,
    integers,
    map_leaves,
    opcode,
    partial,
    widened,
    within,
)
from ir.build.term import Term
from ir.types import FLOAT_TYPES, INTEGER_TYPES, Type, f16, f32, f64, i32

# Rounding, signs, extremes, interpolation and bit searches


def _float_sign(x: Term) -> Term:
    return (x > 0).choose(1, (x < 0).choose(-1, 0))


# The IR's min and max pass over a NaN already, but do not put -0 below +0.
def _least(x: Term, y: Term) -> Term:
    return x.compare("eq", y).choose((x.bits() | y.bits()).view(x.type), x.op("min", y))


def _greatest(x: Term, y: Term) -> Term:
    return x.compare("eq", y).choose((x.bits() & y.bits()).view(x.type), x.op("max", y))


def _float_clamp(x: Term, low: Term, high: Term) -> Term:
    """Clamps a float. A limit of +0 comes first, so that -0 gives +0, as in a saturation."""
    return (low.max(x) if low.known_bits == 0 else x.max(low)).min(high)


def _mix(x: Term, y: Term, a: Term) -> Term:
    """Interpolates linearly. Unlike x + (y - x) * a, this is exact at both ends."""
    return y.fma(a, x * (1 - a))


def _smooth_step(low: Term, high: Term, x: Term) -> Term:
    # With the zero first, this is a saturation. The square hides the sign of a zero.
    ratio = (x - low) / (high - low)
    t = ratio.constant(0).op("max", ratio).min(1)
    return t * t * t.fma(-2, 3)


def _lowest_bit(x: Term) -> Term:
    return x.compare("eq", 0).choose(-1, x.op("trailing_zeros"))


def _highest_bit(x: Term) -> Term:
    return x.type.bits - 1 - x.op("leading_zeros")


def _highest_bit_unlike_sign(x: Term) -> Term:
    return _highest_bit(x ^ x >> x.type.bits - 1)


def _search(formula: Formula) -> Instruction:
    """An instruction that gives a bit's number, or -1, in a type that need not be the operand's."""
    search = integers(each(formula), signed=True)

    def instruction(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
        return convert_all(search(operands, result_types), result_types[0].signed)

    return instruction


_LIMITS = slice(1, None)
_CLAMP = partial("clamp", Term.clamp, _LIMITS)
_COMMON: dict[str, Instruction] = {
    "Round": floats(opcode("round_even")),
    "RoundEven": floats(opcode("round_even")),
    "Trunc": floats(opcode("trunc")),
    "Floor": floats(opcode("floor")),
    "Ceil": floats(opcode("ceil")),
    "Fract": floats(opcode("fract")),
    "FAbs": floats(each(abs)),
    "SAbs": integers(each(abs), signed=True),
    "FSign": floats(each(_float_sign)),
    "SSign": integers(each(lambda x: x.clamp(-1, 1)), signed=True),
    "FMin": floats(opcode("min")),
    "NMin": floats(each(_least)),
    "UMin": integers(opcode("min"), signed=False),
    "SMin": integers(opcode("min"), signed=True),
    "FMax": floats(opcode("max")),
    "NMax": floats(each(_greatest)),
    "UMax": integers(opcode("max"), signed=False),
    "SMax": integers(opcode("max"), signed=True),
    "FClamp": floats(partial("clamp", _float_clamp, _LIMITS)),
    "NClamp": floats(
        partial("clamp", lambda x, low, high: _least(_greatest(x, low), high), _LIMITS)
    ),
    "UClamp": integers(_CLAMP, signed=False),
    "SClamp": integers(_CLAMP, signed=True),
    "FMix": widened(each(_mix)),
    "Step": floats(each(lambda edge, x: (x < edge).choose(0, 1))),
    "SmoothStep": widened(partial("smoothstep", _smooth_step, slice(2))),
    "Fma": floats(opcode("fma")),
    "FindILsb": _search(_lowest_bit),
    "FindUMsb": _search(_highest_bit),
    "FindSMsb": _search(_highest_bit_unlike_sign),
}


# Powers, logarithms and the hyperbolic functions

_LN2 = math.log(2)
_LN2_REST = _LN2 - f32.from_bits(f32.to_bits(_LN2))
_UNDERFLOW = -128  # from here down, the exponential is 0, and its power might overflow
_HUGE = 2.0**26  # from here on, adding 1 changes nothing
_SATURATION = 10  # from here on, tanh is 1
_SINH_SERIES = [1 / math.factorial(n) for n in (3, 5, 7, 9, 11)]


def _exp(x: Term, *, halved: bool = False) -> Term:
    """The exponential, or half of it.

    Halving comes first, so that sinh and cosh overflow no sooner than they must.
    """
    if not halved:  # sinh and cosh give no negative number
        x = x.replaced(x < _UNDERFLOW, _UNDERFLOW)
    power = x * (1 / _LN2)
    rough = (power - 1 if halved else power).op("exp2")
    # What the rounding of `power` lost is so small that its exponential is 1 + lost.
    lost = power.fma(-_LN2_REST, power.fma(-_LN2, x))
    mended = rough.fma(lost, rough)
    # It is NaN where `rough` is infinite.
    return mended.compare("ge", 0).choose(mended, rough)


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
    whole = abs(x)
    size = whole.min(_SATURATION)
    square = size * size
    # Lambert's continued fraction x / (1 + x² / (3 + x² / (5 + ...))), cut off after 9.
    shortfall = square.polynomial((-315, -14)) / square.polynomial((945, 420, 15))
    near_zero = (size * square).fma(shortfall, whole)
    far = 1 - (size * (2 / _LN2)).op("exp2").fma(0.5, 0.5).op("rcp")
    # `min` passes over a NaN, which only `near_zero` keeps.
    return whole.compare("ge", 0.75).choose(far, near_zero).with_sign_of(x)


def _log_of_sum(x: Term, excess: Term) -> Term:
    """Computes ln(1 + excess), where 1 + excess tends to 2x. For a huge x, `excess` is not used."""
    huge = x > _HUGE
    return _log_of_one_plus(huge.choose(x, excess)) + huge.choose(_LN2, 0)


def _asinh(x: Term) -> Term:
    size = abs(x)
    modest = size.min(_HUGE)
    excess = modest.fma(modest / (modest.fma(modest, 1).op("sqrt") + 1), size)
    return _log_of_sum(size, excess).with_sign_of(x)


def _acosh(x: Term) -> Term:
    modest = x.min(_HUGE)
    excess = x - 1 + modest.fma(modest, -1).op("sqrt")
    return (x < 1).choose(math.nan, _log_of_sum(x, excess))


def _atanh(x: Term) -> Term:
    size = abs(x)
    return (_log_of_one_plus((size + size) / (1 - size)) * 0.5).with_sign_of(x)


_EXPONENTIAL: dict[str, Instruction] = {
    "Sqrt": floats(partial("sqrt", opcode("sqrt"))),
    "InverseSqrt": floats(partial("inversesqrt", opcode("rsqrt"))),
    "Pow": floats(partial("pow", opcode("pow")), SHORT_FLOATS),
    "Exp2": floats(opcode("exp2"), SHORT_FLOATS),
    "Log2": floats(partial("log", opcode("log2")), SHORT_FLOATS),
    "Exp": widened(each(_exp), SHORT_FLOATS),
    "Log": widened(partial("log", _log), SHORT_FLOATS),
    "Sinh": widened(each(_sinh), SHORT_FLOATS),
    "Cosh": widened(each(_cosh), SHORT_FLOATS),
    "Tanh": widened(each(_tanh), SHORT_FLOATS),
    "Asinh": widened(each(_asinh), SHORT_FLOATS),
    "Acosh": widened(partial("acosh", _acosh), SHORT_FLOATS),
    "Atanh": widened(partial("atanh", _atanh), SHORT_FLOATS),
}


# Angles, and the circular functions and their inverses

# (atan(x) / x - 1) / x² as a polynomial in x², interpolated at the Chebyshev points of [0, 1].
_ATAN_SERIES = (
    -0.3333333,
    0.1999974,
    -0.14278568,
    0.110337645,
    -0.0865688,
    0.06250169,
    -0.03587154,
    0.013507771,
    -0.0023869972,
)


def _atan_to_one(x: Term) -> Term:
    square = x * x
    return (x * square).fma(square.polynomial(_ATAN_SERIES), x)


def _first_quadrant(y: Term, x: Term) -> Term:
    """The angle of a point with no negative coordinate."""
    steep = y > x
    slope = steep.choose(x, y) / steep.choose(y, x)
    # 0 / 0 counts as 0, and the quotient of two infinities as 1.
    angle = _atan_to_one(y.compare("eq", x).choose((y > 0).choose(1, 0), slope))
    return steep.choose(math.pi / 2 - angle, angle)


def _upper_half(y: Term, x: Term) -> Term:
    """The angle of a point whose y is not negative. An x of -0 lies to the left."""
    angle = _first_quadrant(y, abs(x))
    return (x.view(x.type.signed) < 0).choose(math.pi - angle, angle)


def _atan(x: Term) -> Term:
    size = abs(x)
    steep = size > 1
    angle = _atan_to_one(steep.choose(1 / size.max(1), size))
    return steep.choose(math.pi / 2 - angle, angle).with_sign_of(x)


def _other_leg(x: Term) -> Term:
    """Computes sqrt(1 - x²). Fusing keeps it exact near 1."""
    return (-x).fma(x, 1).op("sqrt")


def _asin(x: Term) -> Term:
    return _first_quadrant(abs(x), _other_leg(x)).with_sign_of(x)


_TRIGONOMETRY: dict[str, Instruction] = {
    "Radians": widened(each(lambda x: x * (math.pi / 180)), SHORT_FLOATS),
    "Degrees": widened(each(lambda x: x * (180 / math.pi)), SHORT_FLOATS),
    "Sin": floats(opcode("sin"), SHORT_FLOATS),
    "Cos": floats(opcode("cos"), SHORT_FLOATS),
    "Tan": widened(each(lambda x: x.op("sin") / x.op("cos")), SHORT_FLOATS),
    "Asin": widened(partial("asin", _asin), SHORT_FLOATS),
    "Acos": widened(partial("acos", lambda x: _upper_half(_other_leg(x), x)), SHORT_FLOATS),
    "Atan": widened(each(_atan), SHORT_FLOATS),
    "Atan2": widened(
        partial("atan2", lambda y, x: _upper_half(abs(y), x).with_sign_of(y)), SHORT_FLOATS
    ),
}


# The parts of a float

_FRACTION_BITS = {f16: 10, f32: 23, f64: 52}
_BIAS = {f16: 15, f32: 127, f64: 1023}


def _fraction_and_whole(x: Term) -> tuple[Term, Term]:
    whole = x.op("trunc")
    return x.compare("eq", whole).choose(0, x - whole).with_sign_of(x), whole


def _significand_and_exponent(x: Term) -> tuple[Term, Term]:
    """Splits a float as frexp does.

    Zeros, infinities and NaN come back as they are, with an exponent of 0.
    """
    fraction_bits, bias = _FRACTION_BITS[x.type], _BIAS[x.type]
    field_mask = 2 * bias + 1
    denormal = abs(x) < 2.0 ** (1 - bias)
    bits = (x * denormal.choose(2.0**fraction_bits, 1)).bits()
    field = (bits >> fraction_bits).convert(i32) & field_mask
    exponent = field - denormal.choose(field.constant(bias - 1 + fraction_bits), bias - 1)
    significand = bits & ~(field_mask << fraction_bits) | x.type.to_bits(0.5)
    ordinary = (field - 1).bits() < field_mask - 1
    return (
        within("frexp", ordinary.choose(significand.view(x.type), x), x),
        within("frexp", ordinary.choose(exponent, 0), x),
    )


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
    product = x
    for step in (first, middle, last):
        field = (step + bias).convert(x.type.signed)
        product *= (field << _FRACTION_BITS[x.type]).view(x.type)
    return within("ldexp", product, x, exponent.view(exponent.type.signed), product)


def _split(formula: Callable[[Term], tuple[Term, Term]], x: Tree) -> tuple[Tree, ...]:
    """A pair of vectors, from a formula that gives a pair of scalars."""
    common_type(x, FLOAT_TYPES)
    return tuple(zip(*map(formula, x), strict=True)) if isinstance(x, tuple) else formula(x)


def _modf(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
    return _split(_fraction_and_whole, *operands)


def _frexp(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
    significand, exponent = _split(_significand_and_exponent, *operands)
    return significand, convert_all(exponent, result_types[-1].signed)


def _ldexp(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
    x, exponent = operands
    common_type(x, FLOAT_TYPES)
    common_type(exponent, INTEGER_TYPES)
    return map_leaves(_scale, x, exponent)


_FLOAT_PARTS: dict[str, Instruction] = {"ModfStruct": _modf, "FrexpStruct": _frexp, "Ldexp": _ldexp}

INSTRUCTIONS = _COMMON | _EXPONENTIAL | _TRIGONOMETRY | _FLOAT_PARTS
