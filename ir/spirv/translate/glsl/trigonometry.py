"""Angles, and the circular functions and their inverses. The formulas are good for f32."""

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
    angle = _atan_to_one(steep.choose(1 / size, size))
    return steep.choose(math.pi / 2 - angle, angle).with_sign_of(x)


def _other_leg(x: Term) -> Term:
    """sqrt(1 - x²). Fusing keeps it exact near 1."""
    return (-x).fma(x, 1).op("sqrt")


def _asin(x: Term) -> Term:
    return _first_quadrant(abs(x), _other_leg(x)).with_sign_of(x)


INSTRUCTIONS: dict[str, Instruction] = {
    "Radians": widened(each(lambda x: x * (math.pi / 180)), SHORT_FLOATS),
    "Degrees": widened(each(lambda x: x * (180 / math.pi)), SHORT_FLOATS),
    "Sin": floats(opcode("sin"), SHORT_FLOATS),
    "Cos": floats(opcode("cos"), SHORT_FLOATS),
    "Tan": widened(each(lambda x: x.op("sin") / x.op("cos")), SHORT_FLOATS),
    "Asin": widened(each(_asin), SHORT_FLOATS),
    "Acos": widened(each(lambda x: _upper_half(_other_leg(x), x)), SHORT_FLOATS),
    "Atan": widened(each(_atan), SHORT_FLOATS),
    "Atan2": widened(each(lambda y, x: _upper_half(abs(y), x).with_sign_of(y)), SHORT_FLOATS),
}
