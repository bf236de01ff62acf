"""exp2, log2, pow, sin and cos of f32, within 2 ULP: a range reduction, then a Taylor series.

The host's C library would be one call for each lane, and would differ from host to host.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from ir.types import f32, f64, i32, u32, u64
from sim.engines.llvm.text import Lanes, Vector
from sim.lir import opcodes as lir

_LN2 = math.log(2)
_FRACTION_BITS = {f32: 23, f64: 52}
_SIGN_BIT = 1 << 31
_RARELY = '!prof !{!"branch_weights", i32 1, i32 2000}'

_PI_BITS = 256
_HUGE_ANGLE = 2.0**30  # two doubles of pi are ample below this
_PIECE_BITS = 26  # of 1 / pi, so that a piece times an f32 is an exact f64
_PIECES = 8  # an f32's 128 integer bits, and 80 more


def _polynomial(v: Lanes, x: Vector, coefficients: Sequence[float]) -> Vector:
    """A polynomial in x, whose constant term is the first coefficient."""
    total = v.number(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = v.intrinsic("fma", total, x, coefficient)
    return total


def _clamp(v: Lanes, x: Vector, limit: float) -> Vector:
    """x, held between -limit and limit. A NaN stays one."""
    x = v.select(v.test("fcmp ogt", x, limit), limit, x)
    return v.select(v.test("fcmp olt", x, -limit), -limit, x)


def _nearest(v: Lanes, x: Vector) -> tuple[Vector, Vector]:
    """The nearest integer as a float, and as the low bits of an integer."""
    shifter = 1.5 * 2.0 ** _FRACTION_BITS[x.numeric]  # floats near it are 1 apart
    shifted = v.binary("fadd", x, shifter)
    return v.binary("fsub", shifted, shifter), v.view(shifted, x.numeric.signed)


def _power_of_two(v: Lanes, like: Vector, exponent: Vector) -> Vector:
    """2^exponent, in the type of `like`. Only the bits that fit its sign and exponent count."""
    own = like.numeric
    field = v.binary("shl", exponent, _FRACTION_BITS[own])
    return v.view(v.binary("add", field, own.to_bits(1.0)), own)


def _exp2_near_zero(v: Lanes, x: Vector, degree: int) -> Vector:
    return _polynomial(v, x, [_LN2**n / math.factorial(n) for n in range(degree + 1)])


def _exp2(v: Lanes, x: Vector) -> Vector:
    x = _clamp(v, x, 160)
    whole, exponent = _nearest(v, x)
    result = _exp2_near_zero(v, v.binary("fsub", x, whole), 7)
    # Two factors, since one f32 cannot hold 2^128 or 2^-149 as a normal number.
    half = v.binary("ashr", exponent, 1)
    for part in (half, v.binary("sub", exponent, half)):
        result = v.binary("fmul", result, _power_of_two(v, x, part))
    return result


def _split(v: Lanes, x: Vector) -> tuple[Vector, Vector]:
    """f and e such that a positive x is (1 + f) * 2^e, with 1 + f within a factor √2 of 1."""
    tiny = v.test("fcmp olt", x, 2.0**-126)
    bits = v.view(v.select(tiny, v.binary("fmul", x, 2.0**24), x), i32)
    exponent = v.binary("ashr", v.binary("sub", bits, f32.to_bits(math.sqrt(0.5))), 23)
    mantissa = v.view(v.binary("sub", bits, v.binary("shl", exponent, 23)), f32)
    exponent = v.select(tiny, v.binary("sub", exponent, 24), exponent)
    return v.binary("fsub", mantissa, 1), v.cast("sitofp", exponent, f32)


def _log2_near_one(v: Lanes, f: Vector, terms: int) -> Vector:
    """log2(1 + f), for a small f.

    With s = f / (2 + f), ln(1 + f) = 2 atanh s = f - s (f - 2s²/3 - 2s⁴/5 - ...). The exact f
    leads, so the rounding of s touches only a small correction.
    """
    s = v.binary("fdiv", f, v.binary("fadd", f, 2))
    square = v.binary("fmul", s, s)
    series = _polynomial(v, square, [-2 / (2 * n + 3) for n in range(terms)])
    correction = v.binary("fmul", s, v.intrinsic("fma", square, series, f))
    scale = f.numeric.from_bits(f.numeric.to_bits(1 / _LN2))
    rest = v.intrinsic("fma", f, 1 / _LN2 - scale, v.binary("fmul", correction, -scale))
    return v.intrinsic("fma", f, scale, rest)


def _log2_edges(v: Lanes, x: Vector, result: Vector) -> Vector:
    result = v.select(v.test("fcmp oeq", x, math.inf), math.inf, result)
    result = v.select(v.test("fcmp oeq", x, 0), -math.inf, result)
    return v.select(v.test("fcmp ult", x, 0), math.nan, result)


def _log2(v: Lanes, x: Vector) -> Vector:
    f, exponent = _split(v, x)
    return _log2_edges(v, x, v.binary("fadd", _log2_near_one(v, f, 4), exponent))


def _pow(v: Lanes, x: Vector, y: Vector) -> Vector:
    size = v.intrinsic("fabs", x)
    f, exponent = _split(v, size)
    f, exponent, wide_y = (v.cast("fpext", a, f64) for a in (f, _log2_edges(v, size, exponent), y))
    logarithm = v.binary("fadd", _log2_near_one(v, f, 6), exponent)
    power = _clamp(v, v.binary("fmul", logarithm, wide_y), 160)
    whole, scale = _nearest(v, power)
    wide = _exp2_near_zero(v, v.binary("fsub", power, whole), 8)
    result = v.cast("fptrunc", v.binary("fmul", wide, _power_of_two(v, wide, scale)), f32)

    # C's special cases. An infinite y counts as an even integer.
    def has_fraction(a: Vector) -> Vector:
        return v.test("fcmp one", v.intrinsic("trunc", a), a)

    is_one = v.binary("and", v.test("fcmp oeq", size, 1), v.test("fcmp ord", y, y))
    for gives_one in (is_one, v.test("fcmp oeq", x, 1), v.test("fcmp oeq", y, 0)):
        result = v.select(gives_one, 1, result)
    fractional = has_fraction(y)
    is_integer = v.test("fcmp oeq", v.intrinsic("trunc", y), y)
    odd = v.binary("and", is_integer, has_fraction(v.binary("fmul", y, 0.5)))
    result = v.select(odd, v.intrinsic("copysign", result, x), result)
    negative = v.binary("and", v.test("fcmp olt", x, 0), v.test("fcmp ogt", x, -math.inf))
    return v.select(v.binary("and", negative, fractional), math.nan, result)


@functools.cache
def _scaled_pi() -> int:
    """pi * 2^_PI_BITS but for the last few bits, by Machin's formula."""

    def arccot(n: int) -> int:
        terms = ((1 << _PI_BITS) // (k * n**k) for k in range(1, _PI_BITS // 2, 2))
        return sum(-term if i % 2 else term for i, term in enumerate(terms))

    return 16 * arccot(5) - 4 * arccot(239)


def _reduce(v: Lanes, x: Vector, phase: float) -> tuple[Vector, Vector]:
    """r and n such that x + phase * pi = r + n * pi, with r within about pi / 2 of 0."""
    whole, half_turns = _nearest(v, v.intrinsic("fma", x, 1 / math.pi, phase))
    multiple = v.binary("fsub", whole, phase)
    pi_rest = (_scaled_pi() - int(math.ldexp(math.pi, _PI_BITS))) / (1 << _PI_BITS)
    for part in (math.pi, pi_rest):
        x = v.intrinsic("fma", multiple, -part, x)
    return x, half_turns


def _reduce_huge(v: Lanes, x: Vector, phase: float) -> tuple[Vector, Vector]:
    """Does what `_reduce` does, for any f32.

    It multiplies by 1 / pi piece by piece, dropping whole turns as it goes.
    """
    inverse = (1 << 2 * _PI_BITS) // _scaled_pi()
    fraction, half_turns = v.number(f64, phase), v.number(u64, 0)
    for end in range(_PIECE_BITS, (_PIECES + 1) * _PIECE_BITS, _PIECE_BITS):
        piece = (inverse >> _PI_BITS - end) % (1 << _PIECE_BITS)
        turns = v.binary("fmul", x, math.ldexp(piece, -end - 1))
        turns = v.binary("fsub", turns, v.intrinsic("rint", turns))
        fraction = v.intrinsic("fma", turns, 2, fraction)
        whole, count = _nearest(v, fraction)
        fraction, half_turns = v.binary("fsub", fraction, whole), v.binary("add", half_turns, count)
    return v.binary("fmul", fraction, math.pi), half_turns


def _sine_of_reduced(v: Lanes, r: Vector, half_turns: Vector) -> Vector:
    series = [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)]
    sine = v.binary("fmul", r, _polynomial(v, v.binary("fmul", r, r), series))
    signed = v.binary("xor", v.view(sine, u64), v.binary("shl", half_turns, 63))
    return v.cast("fptrunc", v.view(signed, f64), f32)


def _shifted_sine(v: Lanes, x: Vector, phase: float) -> Vector:
    """sin(|x| + phase * pi). It branches, so it needs a function of its own."""
    size = v.intrinsic("fabs", x)
    wide = v.cast("fpext", size, f64)
    usual = _sine_of_reduced(v, *_reduce(v, wide, phase))
    huge = v.test("fcmp oge", size, _HUGE_ANGLE)
    before = v.body.label
    v.body.do(f"br i1 {v.any(huge)}, label %huge, label %done, {_RARELY}")
    v.body.start("huge")
    mended = v.select(huge, _sine_of_reduced(v, *_reduce_huge(v, wide, phase)), usual)
    v.body.jump("done")
    v.body.start("done")
    merged = f"phi {v.spell(f32)} [{usual.text}, %{before}], [{mended.text}, %huge]"
    return Vector(f32, v.body.emit(merged))


def _sin(v: Lanes, x: Vector) -> Vector:
    result = v.view(_shifted_sine(v, x, 0), u32)
    return v.view(v.binary("xor", result, v.binary("and", v.view(x, u32), _SIGN_BIT)), f32)


def _cos(v: Lanes, x: Vector) -> Vector:
    return _shifted_sine(v, x, 0.5)


EMITTERS: dict[lir.Opcode, Callable[..., Vector]] = {
    lir.EXP2: lambda v, a: v.outlined(_exp2, f32, a),
    lir.LOG2: lambda v, a: v.outlined(_log2, f32, a),
    lir.SIN: lambda v, a: v.outlined(_sin, f32, a),
    lir.COS: lambda v, a: v.outlined(_cos, f32, a),
    lir.POW: lambda v, a, b: v.outlined(_pow, f32, a, b),
}
