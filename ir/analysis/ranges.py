"""Interval arithmetic on integers that wrap, with the low bits that are known to be zero."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ir.types import Type


class Range(NamedTuple):
    """The integers from `low` to `high` that end in so many `zeros`, each wrapped to some type.

    `high` is a value of the unsigned type. `low` is negative if the range runs on through zero.
    """

    low: int
    high: int
    zeros: int

    def ends(self, type: Type) -> tuple[int, int]:
        """The least and the greatest of them, as values of a type."""
        low, high, zeros = self
        least, most = type.lowest, type.highest
        if high > most:
            low, high = low - type.all_ones - 1, high - type.all_ones - 1
        return (low, high) if low >= least else (least, most >> zeros << zeros)


def wrapped(low: int, high: int, zeros: int, type: Type) -> Range:
    """The range of the exact results from `low` to `high`, once they have wrapped to a type."""
    ones = type.all_ones
    if zeros >= type.bits:
        return Range(0, 0, type.bits)
    if zeros and high - low >> zeros:
        low, high = -(-low >> zeros) << zeros, high >> zeros << zeros
    if high - low >= ones >> zeros << zeros:
        return Range(0, ones >> zeros << zeros, zeros)
    if low == high:
        return exactly(low & ones, type)
    return Range(low - (high & ~ones), high & ones, zeros)


def exactly(bits: int, type: Type) -> Range:
    return Range(bits, bits, (bits & -bits or 1 << type.bits).bit_length() - 1)


def anything(type: Type, zeros: int = 0) -> Range:
    return wrapped(0, type.all_ones, zeros, type)


def union(type: Type, a: Range, b: Range) -> Range:
    """A range that holds both: the shorter of their unsigned hull and their signed one."""
    if a == b:
        return a
    hulls = []
    for view in (type.unsigned, type.signed):
        ends = (*a.ends(view), *b.ends(view))
        hulls.append((max(ends) - min(ends), min(ends)))
    length, low = hulls[hulls[1][0] < hulls[0][0]]
    return wrapped(low, low + length, min(a.zeros, b.zeros), type)


def where(a: Range, condition: str, b: Range, type: Type) -> Range:
    """What is left of `a` where it compares so with something in `b`, as values of a type."""
    least, most = b.ends(type)
    if condition == "ne":
        if b.low != b.high or a.low == a.high:
            return a
        low, high = a.low + (a.low & type.all_ones == b.high), a.high - (a.high == b.high)
        return wrapped(low, high, a.zeros, type)
    if condition in ("lt", "le"):
        least, most = type.lowest, most - (condition == "lt")
    elif condition in ("gt", "ge"):
        least, most = least + (condition == "gt"), type.highest
    modulus = type.all_ones + 1
    pieces = [
        (max(a.low + shift, least), min(a.high + shift, most))
        for shift in (-modulus, 0, modulus)
        if a.low + shift <= most and a.high + shift >= least
    ]
    if not pieces:  # no lane gets here, so any answer is right, and a near one helps loops most
        nearest = most if condition in ("lt", "le") else least
        return exactly(nearest >> a.zeros << a.zeros & type.all_ones, type)
    low, high = pieces[0][0], pieces[-1][1]
    return wrapped(low, high, a.zeros, type) if 0 <= high - low < a.high - a.low else a


# A rule gives the ends of the exact result and its zero bits.
_Exact = tuple[int, int, int]


def _unknown(type: Type, zeros: int = 0) -> _Exact:
    return 0, type.all_ones, zeros


def _near_zero(type: Type, a: Range) -> tuple[int, int]:
    return a.ends(type.signed) if a.low > type.all_ones >> 1 else (a.low, a.high)


def _mul(type: Type, a: Range, b: Range) -> _Exact:
    corners = [x * y for x in _near_zero(type, a) for y in _near_zero(type, b)]
    return min(corners), max(corners), a.zeros + b.zeros


def _mul_high(type: Type, a: Range, b: Range) -> _Exact:
    corners = [x * y >> type.bits for x in a.ends(type) for y in b.ends(type)]
    return min(corners), max(corners), 0


def _extreme(pick: Callable[[int, int], int]) -> Callable[[Type, Range, Range], _Exact]:
    def rule(type: Type, a: Range, b: Range) -> _Exact:
        low, high = map(pick, a.ends(type), b.ends(type))
        return low, high, min(a.zeros, b.zeros)

    return rule


def _and(type: Type, a: Range, b: Range) -> _Exact:
    return 0, min(a.ends(type.unsigned)[1], b.ends(type.unsigned)[1]), max(a.zeros, b.zeros)


def _or(type: Type, a: Range, b: Range) -> _Exact:
    x, y = a.ends(type.unsigned)[1], b.ends(type.unsigned)[1]
    return 0, min((1 << max(x, y).bit_length()) - 1, x + y), min(a.zeros, b.zeros)


def _counts(type: Type, count: Range) -> tuple[int, int]:
    most = 63 if type.size == 8 else 31
    return (count.low, count.high) if count.low >= 0 and count.high <= most else (0, most)


def _shl(type: Type, a: Range, b: Range) -> _Exact:
    counts = _counts(type, b)
    corners = [x << count for x in _near_zero(type, a) for count in counts]
    return min(corners), max(corners), a.zeros + counts[0]


def _shift_right(type: Type, a: Range, b: Range) -> _Exact:
    counts = _counts(type, b)
    corners = [x >> count for x in a.ends(type) for count in counts]
    return min(corners), max(corners), max(a.zeros - counts[1], 0)


def _quotient(type: Type, a: Range, b: Range) -> _Exact:
    (low, high), (least, most) = a.ends(type), b.ends(type)
    if least <= 0:
        return _unknown(type)
    return low // most if low >= 0 else -(-low // least), max(high, 0) // least, 0


def _remainder(type: Type, a: Range, b: Range) -> _Exact:
    (low, high), (least, most) = a.ends(type), b.ends(type)
    if least <= 0:
        return _unknown(type)
    return max(min(low, 0), 1 - most), min(max(high, 0), most - 1), min(a.zeros, b.zeros)


def _bit_count(type: Type, a: Range) -> _Exact:
    return 0, type.bits, 0


# By opcode, from the result's type and the ranges of the sources that are not flags.
RULES: dict[str, Callable[..., _Exact]] = {
    "mov": lambda type, a: a,
    "select": union,
    "add": lambda type, a, b: (a.low + b.low, a.high + b.high, min(a.zeros, b.zeros)),
    "sub": lambda type, a, b: (a.low - b.high, a.high - b.low, min(a.zeros, b.zeros)),
    "mul": _mul,
    "mul_high": _mul_high,
    "min": _extreme(min),
    "max": _extreme(max),
    "not": lambda type, a: (~a.high, ~a.low, 0),
    "and": _and,
    "or": _or,
    "xor": _or,
    "shl": _shl,
    "shr": lambda type, a, b: _shift_right(type.unsigned, a, b),
    "asr": lambda type, a, b: _shift_right(type.signed, a, b),
    "quotient": _quotient,
    "remainder": _remainder,
    "count_ones": _bit_count,
    "leading_zeros": _bit_count,
    "trailing_zeros": _bit_count,
}
