"""Values worth trying: the edges of each type, the places where conversions turn, random ones."""

from __future__ import annotations

import functools
import math

import numpy as np

from ir.types import FLOAT_TYPES, Type
from sim.reference.numbers import Array, bits_of, to_type


def _from_bits(patterns: list[int], type: Type) -> Array:
    return np.array(patterns, type.unsigned.dtype).view(type.dtype)


def _distinct(values: Array) -> Array:
    _, first = np.unique(bits_of(values), return_index=True)
    distinct = values[np.sort(first)]
    distinct.flags.writeable = False
    return distinct


@functools.cache
def edge_values(type: Type) -> Array:
    """At most 32 values at the edges of a type, the plainest first."""
    if type.is_integer:
        top, root = 1 << type.bits - 1, 1 << type.bits // 2
        small = [0, 1, 2, 3, -1, -2, -3, 7, 10, -128]
        counts = [8, 15, 16, 31, 32, 33, 63, 64, 65, 255, 256]
        limits = [top, top - 1, top + 1, top // 2, root, root - 1, type.all_ones // 3]
        return _distinct(to_type(np.array(small + counts + limits, object), type))
    info = np.finfo(type.dtype)
    eps, tiny, least = float(info.eps), float(info.tiny), float(info.smallest_subnormal)
    both_signs = [0.0, 1.0, 2.0, 0.5, 3.0, 2.5, math.inf, float(info.max), tiny, least]
    others = [math.nan, 1.5, 1 + eps, 1 - eps / 2, 0.5 - eps / 4, tiny - least, 1 / eps + 1]
    others += [0.5 / eps + 0.5, math.pi, -eps / 8]
    numbers = [sign * value for value in both_signs for sign in (1, -1)] + others
    signalling_and_negative_nan = _from_bits([type.to_bits(math.inf) + 1, type.all_ones], type)
    return _distinct(np.concatenate([np.array(numbers, type.dtype), signalling_and_negative_nan]))


@functools.cache
def turning_points(type: Type) -> Array:
    """Values on and beside the limits and rounding ties of the other types."""
    if type.is_integer:
        points = [1 << n for n in range(type.bits)] + [65504, 65520]
        for precision in (np.finfo(t.dtype).nmant + 1 for t in FLOAT_TYPES):
            tops = {n for n in (precision, 14, 30, 31, 62, 63) if precision <= n < type.bits}
            points += [(1 << n) + (odd << n - precision) for n in sorted(tops) for odd in (1, 3)]
        near = [sign * point + step for point in points for sign in (1, -1) for step in (-1, 0, 1)]
        return _distinct(to_type(np.array(near, object), type))
    centres = [2.0**n + step for n in (0, 7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, -0.5, 0)]
    centres += [n * math.pi / 2 for n in (1, 2, 3, 4, 1001, 10**6)] + [24, 25, 126, 149, 150]
    for info in (np.finfo(np.float16), np.finfo(np.float32)):
        eps, least = float(info.eps), float(info.smallest_subnormal)
        overflow = 2.0**info.maxexp * (1 - eps / 4)
        centres += [1 + eps / 2, 1 + 3 * eps / 2, least / 2, 3 * least / 2, overflow]
    values = to_type(np.array(centres + [-centre for centre in centres]), type)
    with np.errstate(all="ignore"):
        beside = [np.nextafter(values, type.dtype.type(way)) for way in (-math.inf, math.inf)]
    return _distinct(np.concatenate([values, *beside]))


def random_values(type: Type, count: int, rng: np.random.Generator) -> Array:
    """Random values. Half are random bits, and half are modest, as are their sums and powers."""
    patterns = np.frombuffer(rng.bytes(count * type.size), type.dtype)
    if type.is_float:
        modest = (rng.standard_normal(count) * 2.0 ** rng.integers(-3, 6, count)).astype(type.dtype)
    else:
        modest = patterns >> rng.integers(0, type.bits, count).astype(type.dtype)
    return np.where(rng.random(count) < 0.5, patterns, modest)


def mixed_values(type: Type, count: int, rng: np.random.Generator) -> Array:
    """Random values, with an edge value in about one place of four."""
    edges = rng.choice(edge_values(type), count)
    return np.where(rng.random(count) < 0.25, edges, random_values(type, count, rng))
