"""Exact values: integers as Python ints in object arrays, floats of any type as float64."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import attrs
import numpy as np
import numpy.typing as npt

from ir.types import Type

Array: TypeAlias = npt.NDArray[Any]

_TYPE_OF_DTYPE = {type.dtype: type for type in Type}


def type_of(values: Array) -> Type:
    return _TYPE_OF_DTYPE[values.dtype]


def bits_of(values: Array) -> Array:
    return values.view(type_of(values).unsigned.dtype)


@attrs.frozen(eq=False)
class Source:
    """An operand's lanes, with its modifiers still to apply."""

    values: Array
    negate: bool = False
    absolute: bool = False

    @property
    def type(self) -> Type:
        return type_of(self.values)

    def exact(self, *, negate_inverts: bool = False) -> Array:
        values = exact(self.values)
        if self.absolute:
            values = np.abs(values)
        if self.negate:
            values = ~values if negate_inverts else -values
        if self.type.is_integer and self.type.bits == 64:
            values = wrapped(values, self.type)
        return values


def exact(values: Array) -> Array:
    """Widens an array to exact values: Python ints, or float64."""
    if type_of(values).is_integer:
        return values.astype(object)
    with np.errstate(invalid="ignore"):
        # C's pow treats a signalling NaN apart, and the IR has one kind of NaN.
        return np.where(np.isnan(values), np.nan, values.astype(np.float64))


def wrapped(integers: Array, type: Type) -> Array:
    """The value of `type` that has the same low bits."""
    result: Array = (integers - type.lowest) % (1 << type.bits) + type.lowest
    return result


def nearest(numerator: int, denominator: int, type: Type) -> float:
    """Rounds a fraction with a positive denominator once to a float type, ties to even."""
    if numerator == 0:
        return 0.0
    limits = np.finfo(type.dtype)
    sign, top, bottom = -1.0 if numerator < 0 else 1.0, abs(numerator), denominator
    exponent = top.bit_length() - bottom.bit_length()
    if top << max(-exponent, 0) < bottom << max(exponent, 0):
        exponent -= 1
    last_place = max(exponent, limits.minexp) - limits.nmant
    top, bottom = top << max(-last_place, 0), bottom << max(last_place, 0)
    units, rest = divmod(top, bottom)
    if 2 * rest > bottom or (2 * rest == bottom and units % 2):
        units += 1
    if units.bit_length() + last_place > limits.maxexp:
        return sign * math.inf
    return sign * math.ldexp(units, last_place)


def to_type(values: Array, type: Type, *, saturate: bool = False) -> Array:
    """Converts exact values to what a destination of `type` holds."""
    from_integers = values.dtype == object
    if type.is_integer:
        if not from_integers:
            whole = np.nan_to_num(values).tolist()
            values = np.array([int(value) for value in whole], object)
        if saturate or not from_integers:
            values = np.maximum(np.minimum(values, type.highest), type.lowest)
        return wrapped(values, type).astype(type.dtype)
    if from_integers:
        values = np.array([nearest(value, 1, type) for value in values], np.float64)
    if saturate:
        values = np.where(values > 0, np.minimum(values, 1.0), 0.0)
    with np.errstate(all="ignore"):
        return values.astype(type.dtype)


def ulp_distance(a: Array, b: Array) -> Array:
    """How many values of their type lie from a to b, as float64.

    Two NaNs are 0 apart, a NaN is infinitely far from a number, and -0 is 1 from +0.
    """
    type = type_of(a)
    ranks = []
    for values in (a, b):
        bits = bits_of(values)
        sign = bits.dtype.type(1 << type.bits - 1)
        if type.is_float:
            bits = np.where(bits & sign, ~bits, bits | sign)
        ranks.append(bits ^ sign if type.is_signed else bits)
    distance: Array = (np.maximum(*ranks) - np.minimum(*ranks)).astype(np.float64)
    if type.is_float:
        distance[np.isnan(a) != np.isnan(b)] = np.inf
        distance[np.isnan(a) & np.isnan(b)] = 0
    return distance
