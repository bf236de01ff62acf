"""Gives each piece of a live range its place in the register file.

Pieces that a message needs side by side are placed together. Of the free places, one that makes a
move needless comes first, and then one in another bank than the other factor of a `mad`. If the
file is too broken up to hold a piece for all of its life, the piece moves on the way.

A set of dwords is an int with a bit for each.
"""

from __future__ import annotations

import bisect
import functools
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import ir
from gen9.compiler.live_ranges import PAIR_BYTES, LiveRanges, Ranges, weight_at
from gen9.compiler.operands import is_raw_move
from gen9.compiler.register_allocation.splitting import Piece
from gen9.machine.instruction import GRF_BYTES, GRF_COUNT
from ir.bit_sets import lowest
from ir.message import DWORD_BYTES
from ir.opcodes import FMA, MOV

_FILE_DWORDS = GRF_COUNT * GRF_BYTES // DWORD_BYTES
_BUCKET = 32  # slots
_BRIEF = 64  # slots
_ROOMY = 6  # registers to spare
_RETRIES = 3

_Group: TypeAlias = list[Piece]  # parts of one register, which keep their distances


class Move(NamedTuple):
    """A part's change of place just before a step."""

    step: int
    key: int
    size: int
    source: int
    target: int


def assign_places(
    live: LiveRanges, pieces: dict[int, list[Piece]], usable: list[int], peak: int
) -> tuple[list[Move], list[Piece]]:
    """Sets the place of each piece. Gives the moves that this takes, and the pieces left over."""
    groups, wishes = _groups(live, pieces), _Wishes(live, pieces)
    if peak <= (len(usable) - _ROOMY) * GRF_BYTES:
        assignment = _Assignment(live, pieces, usable, wishes, is_roomy=True)
        if all(map(assignment.place, groups)):
            return [], []
    # What cannot move goes first, and before that what found no place last time.
    groups.sort(key=_width, reverse=True)
    for _ in range(_RETRIES):
        assignment = _Assignment(live, pieces, usable, wishes, is_roomy=False)
        homeless = [group for group in groups if not assignment.place(group)]
        stuck = [group for group in homeless if len(group) > 1 or not assignment.shuttle(group[0])]
        if not stuck:
            break
        first = {id(group) for group in homeless}
        groups.sort(key=lambda group: id(group) not in first)
    return assignment.moves, [piece for group in stuck for piece in group]


def _width(group: _Group) -> int:
    """The bytes of a group, if they are more than a pair of registers."""
    size = sum(piece.size for piece in group)
    return size if len(group) > 1 or size > PAIR_BYTES else 0


class _Timelines:
    """Finds the piece that holds a part at a slot."""

    def __init__(self, pieces: dict[int, list[Piece]]) -> None:
        self._pieces = pieces
        self._starts = {
            key: sorted((start, n) for n, piece in enumerate(each) for start, _ in piece.ranges)
            for key, each in pieces.items()
            if len(each) > 1
        }

    def piece_at(self, key: int, slot: int) -> Piece:
        if starts := self._starts.get(key):
            return self._pieces[key][starts[bisect.bisect(starts, (slot + 1,)) - 1][1]]
        return self._pieces[key][0]


def _groups(live: LiveRanges, pieces: dict[int, list[Piece]]) -> list[_Group]:
    """The pieces to place, with those that must adjoin together, in order of their starts."""
    timelines = _Timelines(pieces)
    groups = {p: [p] for key, each in pieces.items() if key not in live.payload for p in each}
    for slot, keys in live.ties:
        first, *others = (timelines.piece_at(key, slot) for key in keys)
        for other in others:
            small, large = sorted((groups[first], groups[other]), key=len)
            if small is not large:
                large += small
                groups.update(dict.fromkeys(small, large))
    distinct = [group for piece, group in groups.items() if group[0] is piece]
    return sorted(distinct, key=lambda group: min([piece.ranges[0][0] for piece in group]))


class _Wish(NamedTuple):
    """A byte of a piece that should have the place, or avoid the bank, of another's byte."""

    offset: int
    other: Piece
    other_offset: int
    weight: int


class _Wishes:
    """What each piece would gain by its place, in moves and in bank conflicts."""

    def __init__(self, live: LiveRanges, pieces: dict[int, list[Piece]]) -> None:
        self.twins: dict[Piece, list[_Wish]] = defaultdict(list)
        self.rivals: dict[Piece, list[_Wish]] = defaultdict(list)
        timelines = _Timelines(pieces)
        for step, instruction in enumerate(live.code):
            if instruction is None:
                continue
            if instruction.opcode is FMA:
                wishes, operands, slots = self.rivals, instruction.sources[:2], (0, 0)
            elif instruction.opcode is MOV and is_raw_move(instruction):
                wishes, slots = self.twins, (1, 0)
                operands = instruction.results + instruction.sources
            else:
                continue
            ends = [
                (timelines.piece_at(key, 2 * step + slot), operand.offset - live.offsets[key])
                for operand, slot in zip(operands, slots, strict=True)
                if type(operand) is ir.VReg
                for key in [live.key_of(operand)]
            ]
            if len(ends) == 2:
                weight = weight_at(len(live.loops_at(step)))
                for (piece, offset), other in (ends, ends[::-1]):
                    wishes[piece].append(_Wish(offset, *other, weight))


class _Occupancy:
    """The dwords that are taken at each slot. Buckets of slots keep a long range cheap."""

    def __init__(self, slots: int) -> None:
        self._at = [0] * slots
        self._throughout = [0] * (slots // _BUCKET + 1)
        self._somewhere = list(self._throughout)

    def taken(self, ranges: Ranges) -> int:
        found: list[int] = []
        for start, end in ranges:
            first, last = start // _BUCKET, end // _BUCKET
            found += self._throughout[first], self._throughout[last]
            if last - first < 2:
                found += self._at[start : end + 1]
            else:
                found += self._at[start : (first + 1) * _BUCKET]
                found += self._somewhere[first + 1 : last]
                found += self._at[last * _BUCKET : end + 1]
        return functools.reduce(operator.or_, found)

    def take(self, ranges: Ranges, dwords: int) -> None:
        for start, end in ranges:
            first, last = start // _BUCKET, end // _BUCKET
            _mark(self._somewhere, first, last + 1, dwords)
            if last - first < 2:
                _mark(self._at, start, end + 1, dwords)
            else:
                _mark(self._at, start, (first + 1) * _BUCKET, dwords)
                _mark(self._throughout, first + 1, last, dwords)
                _mark(self._at, last * _BUCKET, end + 1, dwords)


def _mark(sets: list[int], start: int, end: int, dwords: int) -> None:
    sets[start:end] = [taken | dwords for taken in sets[start:end]]


def _dwords(start: int, size: int) -> int:
    return (1 << size // DWORD_BYTES) - 1 << start // DWORD_BYTES


@functools.cache
def _multiples(step: int, remainder: int) -> int:
    return sum(_dwords(n, DWORD_BYTES) for n in range(remainder, GRF_COUNT * GRF_BYTES, step))


def _run_starts(free: int, size: int) -> int:
    """The dwords at which a run of so many free bytes starts."""
    run, wanted = 1, size // DWORD_BYTES
    while run < wanted:
        step = min(run, wanted - run)
        free &= free >> step
        run += step
    return free


def _bank(number: int) -> int:
    """A register's bank, which depends on its half of the file and on whether it is odd."""
    return number // (GRF_COUNT // 2) * 2 + number % 2


_BANKS = [
    sum(_dwords(n * GRF_BYTES, GRF_BYTES) for n in range(GRF_COUNT) if _bank(n) == bank)
    for bank in range(4)
]


class _Assignment:
    """One attempt to place all pieces.

    If it `is_roomy`, a scalar that is brief or written again has a register to itself, because an
    instruction waits for a write to any part of a register that it names.
    """

    def __init__(
        self,
        live: LiveRanges,
        pieces: dict[int, list[Piece]],
        usable: list[int],
        wishes: _Wishes,
        *,
        is_roomy: bool,
    ) -> None:
        self._live, self._wishes, self._is_roomy = live, wishes, is_roomy
        self._file = sum(_dwords(number * GRF_BYTES, GRF_BYTES) for number in usable)
        self._occupancy = _Occupancy(2 * len(live.steps))
        self._vector_bytes = min(live.program.width * DWORD_BYTES, PAIR_BYTES)
        self.moves: list[Move] = []
        for key, each in pieces.items():
            for piece in each:
                piece.place = live.payload.get(key, -1)
                if key in live.payload:
                    self._occupancy.take(piece.ranges, _dwords(piece.place, piece.size))

    def place(self, group: _Group) -> bool:
        """Places a group, if there is room for it."""
        offsets, occupancy = self._live.offsets, self._occupancy
        first = min([offsets[piece.key] for piece in group])
        sizes = [self._room(piece) for piece in group]
        starts = self._aligned(group[0].key, max(sizes), first)
        for piece, size in zip(group, sizes, strict=True):
            free = _run_starts(self._file & ~occupancy.taken(piece.ranges), size)
            starts &= free >> (offsets[piece.key] - first) // DWORD_BYTES
        if not starts:
            return False
        start = self._choose(self._preferred(group, first, starts), sum(sizes))
        for piece, size in zip(group, sizes, strict=True):
            piece.place = start + offsets[piece.key] - first
            occupancy.take(piece.ranges, _dwords(piece.place, size))
        return True

    def shuttle(self, piece: Piece) -> bool:
        """Places a piece stretch by stretch, each as long as it can be, with moves between."""
        ranges, origin, step = piece.ranges, piece.ranges[0][0], None
        aligned = self._aligned(piece.key, piece.size, self._live.offsets[piece.key])
        source = -1
        while stretch := self._longest_stretch(piece.size, ranges, aligned, origin):
            end, starts = stretch
            place = self._choose(starts, piece.size)
            covered = [[start, min(last, end)] for start, last in ranges if start <= end]
            self._occupancy.take(covered, _dwords(place, piece.size))
            if step is None:
                piece.place = place
            else:
                self.moves.append(Move(step, piece.key, piece.size, source, place))
            if end == ranges[-1][1]:
                return True
            ranges = [[max(start, end), last] for start, last in ranges if last >= end]
            source, step = place, (end + 1) // 2
        return False

    def _longest_stretch(
        self, size: int, ranges: Ranges, starts: int, origin: int
    ) -> tuple[int, int] | None:
        """The last slot to which one place can serve, and the places that can.

        A piece that began at `origin` can move where no edge of the thread carries it past.
        """
        live, found = self._live, None
        for start, end in ranges:
            for slot in range(start, end + 1):
                starts &= _run_starts(self._file & ~self._occupancy.taken([[slot, slot]]), size)
                if not starts:
                    return found
                if (
                    slot % 2
                    and ranges[0][0] < slot < end
                    and live.code[slot // 2] is not None
                    and self._bypasses[live.block_of(slot // 2)] < origin
                ):
                    found = slot, starts
        return ranges[-1][1], starts

    @functools.cached_property
    def _bypasses(self) -> list[int]:
        """For each block, the latest slot above it from which an edge leads past it, or back."""
        starts, opened = self._live.starts, defaultdict(list)
        for block, following in enumerate(self._live.liveness.following):
            for other in following:
                if other <= block:
                    opened[other].append((2 * starts[other], block))
                else:
                    opened[block + 1].append((2 * starts[block + 1] - 1, other - 1))
        found, stack = [], [(-1, len(starts))]
        for block in range(len(starts) - 1):
            stack += sorted(opened[block])
            while stack[-1][1] < block:
                stack.pop()
            found.append(stack[-1][0])
        return found

    def _room(self, piece: Piece) -> int:
        if piece.size >= GRF_BYTES or not self._is_roomy:
            return piece.size
        live, key = self._live, piece.key
        if piece.ranges[-1][1] - piece.ranges[0][0] < _BRIEF:
            return GRF_BYTES
        is_variable = any(live.is_written(key, step) for step in live.references[key][1:])
        return GRF_BYTES if is_variable else piece.size

    def _aligned(self, key: int, size: int, offset: int) -> int:
        """Where a part may start, at this offset in its register.

        A small register lies in one general register, and a large one starts an even one.
        """
        declared = self._live.program.registers[self._live.owners[key]].alignment
        alignment = max(min(size, PAIR_BYTES), declared)
        return _multiples(alignment, offset % alignment)

    def _choose(self, starts: int, size: int) -> int:
        """Whole values go low and smaller ones high, so that those do not break up the runs."""
        is_small = size < self._vector_bytes
        return DWORD_BYTES * (starts.bit_length() - 1 if is_small else lowest(starts))

    def _preferred(self, group: _Group, first: int, starts: int) -> int:
        """Those of some starts that save most moves, or else most bank conflicts."""
        if len(group) == 1 and not (
            group[0] in self._wishes.twins or group[0] in self._wishes.rivals
        ):
            return starts
        saved: dict[int, int] = defaultdict(int)
        for start, wish in self._granted(self._wishes.twins, group, first):
            place = wish.other.place + wish.other_offset - start
            if place >= 0 and not place % DWORD_BYTES and starts >> place // DWORD_BYTES & 1:
                saved[place] += wish.weight
        if saved:
            return _dwords(max(saved, key=saved.__getitem__), DWORD_BYTES)
        costs = [0] * len(_BANKS)
        for start, wish in self._granted(self._wishes.rivals, group, first):
            other = _bank((wish.other.place + wish.other_offset) // GRF_BYTES)
            costs[other ^ start // GRF_BYTES % 2] += wish.weight
        if not any(costs):
            return starts
        least = min(cost for cost, bank in zip(costs, _BANKS, strict=True) if starts & bank)
        return starts & sum(bank for cost, bank in zip(costs, _BANKS, strict=True) if cost == least)

    def _granted(
        self, wishes: dict[Piece, list[_Wish]], group: _Group, first: int
    ) -> Iterator[tuple[int, _Wish]]:
        """A group's wishes about pieces that have a place, each with its byte in the group."""
        for piece in group:
            for wish in wishes.get(piece, ()):
                if wish.other.place >= 0:
                    yield self._live.offsets[piece.key] - first + wish.offset, wish
