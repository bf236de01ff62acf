"""Cuts the live ranges of evicted parts into pieces, and finds their spills and fills.

A fill or a spill moves whole registers under NoMask, so it serves the lanes that wait too, and the
flow that counts is the thread's. No code goes on an edge. A reference is preceded by a fill if its
value may have been evicted on some path, and a write is followed by a spill if it may be the last
before a fill. A write that leaves bytes which matter, to its own lanes or to waiting ones, counts
as a read. To keep all this out of loops, a value is also taken to be read just before each loop
that refers to it, and written just after each that writes it.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator

import attrs

import ir
from gen9.compiler.live_ranges import LiveRanges, Ranges
from gen9.compiler.register_allocation.eviction import LEAD, Evictions
from gen9.machine.instruction import GRF_BYTES
from ir.analysis.worklist import closure


@attrs.define(eq=False)
class Piece:
    """Some live ranges of a part, in which it has one place."""

    key: int
    size: int
    ranges: Ranges
    place: int = -1  # its first byte in the file


@attrs.frozen
class Split:
    """The pieces of each part, and the parts that move to or from scratch memory at each step."""

    pieces: dict[int, list[Piece]]
    recipes: dict[int, ir.Instruction]  # which stand for the fills of their parts
    fills: dict[int, list[int]] = attrs.Factory(lambda: defaultdict(list))  # before the step
    spills_before: dict[int, list[int]] = attrs.Factory(lambda: defaultdict(list))
    spills_after: dict[int, list[int]] = attrs.Factory(lambda: defaultdict(list))


def split_ranges(live: LiveRanges, evictions: Evictions) -> Split:
    """The pieces that are left of the live ranges, with the code that joins them."""
    pieces = {key: [Piece(key, live.sizes[key], ranges)] for key, ranges in live.ranges.items()}
    for key, more in evictions.ingredients.items():
        pieces[key][0].ranges = _merged(live.ranges[key] + more)
    split = Split(pieces, evictions.recipes)
    earlier: list[list[int]] = [[] for _ in live.program.blocks]
    for block, following in enumerate(live.liveness.following if evictions.absences else ()):
        for other in following:
            earlier[other].append(block)
    for key, absences in evictions.absences.items():
        pieces[key] = _Splitter(live, key, absences, split).pieces(earlier)
    return split


def _merged(ranges: Iterable[list[int]]) -> Ranges:
    found: Ranges = []
    for start, end in sorted(ranges):
        if found and start <= found[-1][1] + 1:
            found[-1][1] = max(found[-1][1], end)
        else:
            found.append([start, end])
    return found


@attrs.define(eq=False)
class _Stay:
    """Slots of one block in which a part is live and not evicted."""

    block: int
    start: int
    end: int
    references: list[int]
    before: list[_Stay] = attrs.Factory(list)
    after: list[_Stay] = attrs.Factory(list)
    follows_absence: bool = False
    precedes_absence: bool = False
    is_return: bool = False  # it starts where an absence ends, within its block
    spilled_at: int = 0  # the step before which it is spilled, if not just after a write
    enters_loop: bool = False  # one that refers to the part starts after its last step
    leaves_loop: bool = False  # one that writes the part ends before its first step


class _Splitter:
    """Solves the flow of one evicted part over its stays in the file."""

    def __init__(self, live: LiveRanges, key: int, absences: Ranges, split: Split) -> None:
        self._live, self._key, self._absences, self._split = live, key, absences, split
        self._is_remade = key in split.recipes
        self._stays = list(self._find_stays())

    def pieces(self, earlier: list[list[int]]) -> list[Piece]:
        stays, key, split = self._stays, self._key, self._split
        self._link(earlier)
        # A recipe runs under its block's mask, so what it makes is of no use to the next block.
        absent = closure(
            (stay for stay in stays if stay.follows_absence),
            lambda s: s.after if self._is_remade or not (s.references or s.enters_loop) else (),
        )
        spilling = set() if self._is_remade else self._place_spills(absent)
        # The stays that must find the value in its register at their start.
        wanted = closure(
            (s for s in stays if s in spilling or (s not in absent and self._starts_by_reading(s))),
            lambda stay: (s for s in stay.before if s not in absent and not s.references),
        )
        used: dict[_Stay, list[int]] = {}
        for stay in stays:
            is_handed_on, references = any(s in wanted for s in stay.after), stay.references
            if not (references or is_handed_on or stay in wanted):
                continue
            start = end = stay.start
            if references:
                first, last = references[0], references[-1]
                is_late = self._live.is_written(key, last) or (last, key) in self._live.late
                end = 2 * last + is_late
                if stay not in wanted and not stay.is_return:
                    start = 2 * first + (not self._starts_by_reading(stay))
                end = max(end, 2 * stay.spilled_at)
            elif stay not in wanted:
                start = stay.end - 1
            if stay in absent and not start % 2:
                split.fills[start // 2].append(key)
            used[stay] = [start, stay.end if is_handed_on else end]
        return list(self._webs(used, wanted))

    def _find_stays(self) -> Iterator[_Stay]:
        live, references = self._live, self._live.references[self._key]
        for start, end, follows, precedes in _without(live.ranges[self._key], self._absences):
            for block in range(live.block_of(start // 2), live.block_of(end // 2) + 1):
                top, bottom = 2 * live.starts[block], 2 * live.starts[block + 1] - 1
                first, last = max(start, top), min(end, bottom)
                low, high = (bisect.bisect(references, n) for n in (first // 2 - 1, last // 2))
                stay = _Stay(block, first, last, references[low:high])
                stay.follows_absence = stay.is_return = follows and first > top
                stay.precedes_absence = precedes and last < bottom
                yield stay

    def _link(self, earlier: list[list[int]]) -> None:
        live, key, starts = self._live, self._key, self._live.starts
        at_top = {s.block: s for s in self._stays if s.start == 2 * starts[s.block]}
        at_bottom = {s.block: s for s in self._stays if s.end == 2 * starts[s.block + 1] - 1}
        references = live.references[key]
        writes = [step for step in references if live.is_written(key, step)]
        for block, stay in at_top.items():
            for other in earlier[block]:
                if other in at_bottom:
                    stay.before.append(at_bottom[other])
                    at_bottom[other].after.append(stay)
                elif live.range_at(key, 2 * starts[other + 1] - 1):
                    stay.follows_absence = True
            ended = (loop for loop in live.loops[block - 1] if loop.end == starts[block])
            stay.leaves_loop = any(_any_within(writes, *loop) for loop in ended)
        for block, stay in at_bottom.items():
            stay.precedes_absence = any(
                other not in at_top and live.range_at(key, 2 * starts[other])
                for other in live.liveness.following[block]
            )
            if block + 1 in at_top and stay.start < stay.end and not self._is_remade:
                begun = (loop for loop in live.loops[block + 1] if loop.start == starts[block + 1])
                stay.enters_loop = any(_any_within(references, *loop) for loop in begun)

    def _starts_by_reading(self, stay: _Stay) -> bool:
        return bool(stay.references) and stay.start <= 2 * stay.references[0]

    def _place_spills(self, absent: set[_Stay]) -> set[_Stay]:
        """Spills each write that may be the last before a fill. Gives the stays that start so."""
        live, key = self._live, self._key
        last_writes = {
            stay: step
            for stay in self._stays
            for step in stay.references
            if live.is_written(key, step)
        }

        def hands_back(stay: _Stay) -> bool:
            return stay not in last_writes and (stay in absent or not stay.leaves_loop)

        filled = [s for s in absent if self._starts_by_reading(s) or not s.references]
        leaving = [s for s in self._stays if s.precedes_absence]
        spilling = set()
        # The stays at whose end scratch memory must have the value.
        for stay in closure(
            leaving + [other for stay in filled for other in stay.before],
            lambda stay: stay.before if hands_back(stay) else (),
        ):
            if stay in last_writes:
                written = last_writes[stay]
                # A spill at once would wait for the write, and the register is there anyway.
                if (step := min(written + LEAD, (stay.end - 1) // 2)) > written + 1:
                    self._split.spills_before[step].append(key)
                    stay.spilled_at = step
                else:
                    self._split.spills_after[written].append(key)
            elif not hands_back(stay):
                self._split.spills_before[stay.start // 2].append(key)
                spilling.add(stay)
        return spilling

    def _webs(self, used: dict[_Stay, list[int]], wanted: set[_Stay]) -> Iterator[Piece]:
        """A piece for each set of stays that hand the value on in its register."""
        size = self._live.sizes[self._key]
        size = size if self._is_remade else max(size, GRF_BYTES)
        while used:
            web = closure(
                [next(reversed(used))],
                lambda stay: (
                    [s for s in stay.after if s in wanted] + (stay.before if stay in wanted else [])
                ),
            )
            yield Piece(self._key, size, _merged(used.pop(stay) for stay in web))


def _any_within(steps: list[int], start: int, end: int) -> bool:
    return bisect.bisect_left(steps, start) < bisect.bisect_left(steps, end)


def _without(ranges: Ranges, absences: Ranges) -> Iterator[tuple[int, int, bool, bool]]:
    """What is left of some ranges, and whether an absence cuts each at its start and its end."""
    at = 0
    for start, end in ranges:
        follows = False
        while at < len(absences) and absences[at][0] <= end:
            first, last = absences[at]
            if last >= start:
                if first > start:
                    yield start, first - 1, follows, True
                start, follows = last + 1, True
            if last > end:
                break
            at += 1
        if start <= end:
            yield start, end, follows, False
