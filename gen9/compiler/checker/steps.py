"""A program as the checker sees it: reads, writes and copies of parts of places.

A *place* is a general register or a scratch slot, whose *rows* are bytes; or half a flag register
or a word that keeps one, whose rows are bits. A *value* is a virtual register or flag, by index.
A *base* says which row of the value lies in row 0 of the place.

A set of *cells* is a bitset with a bit for each row and channel: the rows that an instruction
touches, each with the channels that make it do so by being enabled.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from ir.operands import MAX_CHANNELS

ROW_BITS = MAX_CHANNELS
_EVERY_CHANNEL = (1 << ROW_BITS) - 1

NAMED = -1  # the value of the physical registers that the program named before allocation
MOVED_HEADER = -2  # that of a header made for a far scratch slot
OUTDATED = -4  # what an instruction would give if it ran again, once a source of it has changed

Line: TypeAlias = tuple[int, int]  # a block's number, and a position in it after allocation
PAYLOAD: Line = (-1, 0)


class Part(NamedTuple):
    """What an operand touches of one place."""

    place: int  # counted from the place where the operand starts
    cells: int
    rows: int  # the same rows, in every channel


class Read(NamedTuple):
    """A read of some cells of a place, which should hold those of a value."""

    place: int
    value: int
    base: int
    cells: int
    line: Line


class Write(NamedTuple):
    """A write of some cells of a value to a place."""

    place: int
    value: int
    base: int
    cells: int
    rows: int
    line: Line
    masked: bool
    certain: bool  # it has no predicate
    changes_place: bool = True  # a move of a place to itself does not


class Copy(NamedTuple):
    """A copy of all of a place, whichever lanes are enabled."""

    place: int
    source: int


class Move(NamedTuple):
    """A copy of some cells of a place from another, where they lie `shift` rows further on."""

    place: int
    source: int
    shift: int
    cells: int
    rows: int
    masked: bool


Step: TypeAlias = Read | Write | Copy | Move


class Steps(NamedTuple):
    """A whole program as steps."""

    start: list[Step]  # the payload's arrival
    blocks: list[list[Step]]
    place_rows: int


def parts(elements: Iterable[tuple[int, int]], size: int, place_rows: int) -> tuple[Part, ...]:
    """The parts that elements of `size` rows touch, from each one's first row and channels."""
    cells = rows = 0
    column = sum(1 << row * ROW_BITS for row in range(size))
    for start, channels in elements:
        cells |= channels * column << start * ROW_BITS
        rows |= _EVERY_CHANNEL * column << start * ROW_BITS
    bits = place_rows * ROW_BITS
    whole = (1 << bits) - 1
    return tuple(
        Part(place, cells >> place * bits & whole, rows >> place * bits & whole)
        for place in range(-(-rows.bit_length() // bits))
        if rows >> place * bits & whole
    )


class Lanes(NamedTuple):
    """An instruction's controls, as a key for the parts that it touches."""

    exec_size: int
    channel_offset: int
    no_mask: bool

    def channels(self, lane: int) -> int:
        """The channels that make a lane run."""
        return _EVERY_CHANNEL if self.no_mask else 1 << self.channel_offset + lane


@functools.lru_cache(maxsize=4096)
def region_parts(
    lanes: Lanes, start: int, size: int, vstride: int, width: int, hstride: int, place_rows: int
) -> tuple[Part, ...]:
    elements = (
        (start + (lane // width * vstride + lane % width * hstride) * size, lanes.channels(lane))
        for lane in range(lanes.exec_size)
    )
    return parts(elements, size, place_rows)


@functools.lru_cache(maxsize=256)
def unmasked_parts(start: int, size: int, place_rows: int) -> tuple[Part, ...]:
    return parts([(start, _EVERY_CHANNEL)], size, place_rows)


def shifted(cells: int, rows: int) -> int:
    """Some cells, so many rows further on."""
    return cells << rows * ROW_BITS if rows > 0 else cells >> -rows * ROW_BITS


def rows_of(cells: int) -> list[int]:
    count = -(-cells.bit_length() // ROW_BITS)
    return [row for row in range(count) if cells >> row * ROW_BITS & _EVERY_CHANNEL]
