"""Sets of small numbers, such as lanes or blocks, as the bits of an int."""

from __future__ import annotations

from collections.abc import Iterator


def members(bits: int) -> Iterator[int]:
    """The numbers in a set, in ascending order."""
    while bits:
        yield lowest(bits)
        bits &= bits - 1


def lowest(bits: int) -> int:
    """The least number in a set."""
    return (bits & -bits).bit_length() - 1


def is_power_of_two(number: int) -> bool:
    return number > 0 and number.bit_count() == 1
