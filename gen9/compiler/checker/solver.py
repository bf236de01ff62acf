"""Carries demands backward, within blocks and between them, until no new one turns up.

A demand that crosses a block's edge gets a bit. It passes the blocks that write neither its place
nor its value as part of a bitset, so the cost does not grow with how much is live.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from gen9.compiler.checker.divergence import Divergence, first_member, members
from gen9.compiler.checker.steps import Copy, Move, Read, Step, Steps, Write, shifted

_NOWHERE = -1  # the place of a demand that holds only if its value was never written
_WHATEVER = -3  # the value of one that is already broken, and asks what its place does hold


class Trace(NamedTuple):
    """The history of a demand, for a diagnostic."""

    read: Read
    found: Write | None = None  # what the read finds
    missed: Write | None = None  # what it should have found


_Tag: TypeAlias = Trace | int | None  # demands with different tags are kept apart


class _Demand(NamedTuple):
    """A claim that some cells of a place hold those of a value."""

    place: int
    value: int
    base: int
    cells: int
    tag: _Tag = None


class Fault(NamedTuple):
    """A demand that is broken."""

    value: int
    cells: int
    tag: _Tag


class _Walk:
    """Carries demands backward through the steps of one block.

    With `waiting`, the lanes that have the demands are disabled in this block.
    """

    def __init__(self, demands: Iterable[_Demand], place_rows: int, *, waiting: bool) -> None:
        self.faults: list[Fault] = []
        self._place_rows, self._waiting = place_rows, waiting
        self._cells: dict[int, dict[tuple[int, int, _Tag], int]] = {}  # by value, then by the rest
        self._values: dict[int, set[int]] = {}  # by place; some may no longer be wanted there
        for demand in demands:
            self._want(*demand)

    def through(
        self, steps: Sequence[Step], *, reads: bool = False, traced: frozenset[int] | None = None
    ) -> _Walk:
        """Walks back through steps. With `reads`, reads make demands: all, or those of `traced`."""
        for step in reversed(steps):
            if type(step) is Read:
                if reads and traced is None:
                    self._want(step.place, step.value, step.base, step.cells, None)
                elif reads and traced and step.value in traced:
                    self._want(step.place, step.value, step.base, step.cells, Trace(step))
            elif type(step) is Write:
                self._write(step)
            elif type(step) is Copy:
                self._copy(step)
            elif type(step) is Move:
                self._move(step)
        return self

    def demands(self) -> Iterator[_Demand]:
        for value, wanted in self._cells.items():
            for (place, base, tag), cells in wanted.items():
                yield _Demand(place, value, base, cells, tag)

    def unanswered(self) -> list[Fault]:
        """The broken demands whose place nothing wrote, once the walk is at the thread's start."""
        wanted = self._cells.get(_WHATEVER, {})
        return [Fault(_WHATEVER, cells, tag) for (_, _, tag), cells in wanted.items()]

    def _want(self, place: int, value: int, base: int, cells: int, tag: _Tag) -> None:
        key, wanted = (place, base, tag), self._cells.get(value)
        if wanted is None:
            self._cells[value] = {key: cells}
        else:
            wanted[key] = wanted.get(key, 0) | cells
        if place in self._values:
            self._values[place].add(value)
        else:
            self._values[place] = {value}

    def _take(self, value: int, key: tuple[int, int, _Tag], cells: int) -> None:
        wanted = self._cells[value]
        if rest := wanted[key] & ~cells:
            wanted[key] = rest
        else:
            del wanted[key]

    def _in_place(self, place: int) -> list[tuple[int, tuple[int, int, _Tag], int]]:
        """The demands on a place. The caller lists again in `_values` those that it leaves."""
        return [
            (value, key, cells)
            for value in self._values.pop(place, ())
            for key, cells in self._cells[value].items()
            if key[0] == place
        ]

    def _copy(self, copy: Copy) -> None:
        for value, key, cells in self._in_place(copy.place):
            del self._cells[value][key]
            self._want(copy.source, value, key[1], cells, key[2])

    def _move(self, move: Move) -> None:
        place, source, shift, surely, maybe, masked = move
        if masked and self._waiting:
            surely, maybe = 0, maybe & ~surely
        demands = self._in_place(place)
        self._values[place] = {value for value, _, _ in demands}
        for value, key, _ in demands:
            self._take(value, key, surely)
        for value, (_, base, tag), cells in demands:
            if cells & maybe:
                self._want(source, value, base - shift, shifted(cells & maybe, shift), tag)

    def _write(self, write: Write) -> None:
        place, value, base, surely, maybe, _, masked, certain, changes_place = write
        if masked and self._waiting:
            surely, maybe = 0, maybe & ~surely
        if wanted := self._cells.get(value):
            for key, cells in tuple(wanted.items()):
                if key[0] == place and key[1] == base:
                    if certain:
                        self._take(value, key, surely)
                elif -self._place_rows < base - key[1] < self._place_rows and (
                    missed := cells & shifted(maybe, base - key[1])
                ):
                    self._miss(key, missed, write)
        if changes_place and (others := self._in_place(place)):
            self._values[place] = {other for other, _, _ in others}
            for other, key, cells in others:
                if cells & maybe and (other != value or key[1] != base):
                    self._lose(other, key, cells & maybe, write)

    def _miss(self, key: tuple[int, int, _Tag], cells: int, write: Write) -> None:
        """Breaks a demand whose value is written, but not where it is wanted."""
        place, base, tag = key
        self._take(write.value, key, cells)
        if not isinstance(tag, Trace):
            self.faults.append(Fault(write.value, cells, tag))
        elif place == _NOWHERE:
            self.faults.append(Fault(write.value, cells, tag._replace(missed=write)))
        else:
            self._want(place, _WHATEVER, base, cells, tag._replace(missed=write))

    def _lose(self, value: int, key: tuple[int, int, _Tag], cells: int, write: Write) -> None:
        """Handles a demand whose place is written, but not with what is wanted."""
        _, base, tag = key
        self._take(value, key, cells)
        if isinstance(tag, Trace):
            tag = tag._replace(found=write)
        if value == _WHATEVER:
            self.faults.append(Fault(value, cells, tag))
        else:
            self._want(_NOWHERE, value, base, cells, tag)


def broken_demands(
    code: Steps, divergence: Divergence, traced: frozenset[int] | None = None
) -> list[Fault]:
    """The demands that do not hold. With `traced`, only those values', each with its history."""
    return _Solver(code, divergence).solve(traced)


class _Solver:
    def __init__(self, code: Steps, divergence: Divergence) -> None:
        self._code, self._divergence = code, divergence
        self._faults: list[Fault] = []
        self._demands: list[_Demand] = []
        self._bits: dict[_Demand, int] = {}
        self._on_place: dict[int, int] = defaultdict(int)
        self._of_value: dict[int, int] = defaultdict(int)
        self._written = [
            (
                {step.place for step in steps if type(step) is not Read},
                {step.value for step in steps if type(step) is Write},
            )
            for steps in code.blocks
        ]
        count = len(code.blocks)
        # Of the lanes that run each block: at its start, at its end, and not yet carried through.
        self._at_start, self._at_end, self._fresh = [0] * count, [0] * count, [0] * count
        self._pending = 0  # the blocks with fresh demands
        self._cells_at_start: dict[tuple[int, int, int, int, _Tag], int] = defaultdict(int)
        self._examined = [0] * count  # of the lanes that wait while it runs
        self._followed: set[tuple[int, int, _Demand]] = set()

    def solve(self, traced: frozenset[int] | None) -> list[Fault]:
        code = self._code
        for block in reversed(self._divergence.reachable):
            self._carry(block, reads=True, traced=traced)
        while True:
            while self._pending:
                self._sweep()
            self._examine_waiting_lanes()
            if not self._pending:
                break
        start = _Walk(self._listed(self._at_start[0]), code.place_rows, waiting=False)
        return self._faults + start.through(code.start).faults + start.unanswered()

    def _sweep(self) -> None:
        """Carries fresh demands from the last block up, so that all loops go round together."""
        block = len(self._fresh)
        while earlier := self._pending & (1 << block) - 1:
            block = earlier.bit_length() - 1
            self._carry(block)

    def _bit(self, demand: _Demand) -> int:
        if demand not in self._bits:
            self._bits[demand] = number = len(self._demands)
            self._demands.append(demand)
            self._on_place[demand.place] |= 1 << number
            self._of_value[demand.value] |= 1 << number
        return 1 << self._bits[demand]

    def _listed(self, bits: int) -> list[_Demand]:
        return [self._demands[number] for number in members(bits)]

    def _touched(self, block: int, bits: int) -> int:
        """The demands in `bits` whose place or value the block writes."""
        places, values = self._written[block]
        touched = 0
        for place in places:
            touched |= self._on_place[place]
        for value in values:
            touched |= self._of_value[value]
        return touched & bits

    def _demand_at_end(self, block: int, bits: int) -> None:
        if bits := bits & ~self._at_end[block]:
            self._at_end[block] |= bits
            self._fresh[block] |= bits
            self._pending |= 1 << block

    def _carry(
        self, block: int, *, reads: bool = False, traced: frozenset[int] | None = None
    ) -> None:
        bits, self._fresh[block] = self._fresh[block], 0
        self._pending &= ~(1 << block)
        touched = bits and self._touched(block, bits)
        if touched or reads:
            bits ^= touched
            walk = _Walk(self._listed(touched), self._code.place_rows, waiting=False)
            self._faults += walk.through(
                self._code.blocks[block], reads=reads, traced=traced
            ).faults
            for place, value, base, cells, tag in walk.demands():
                # Only new cells go on, or a loop could keep making new mixtures of old ones.
                if cells := cells & ~self._cells_at_start[block, place, value, base, tag]:
                    self._cells_at_start[block, place, value, base, tag] |= cells
                    bits |= self._bit(_Demand(place, value, base, cells, tag))
        if bits := bits & ~self._at_start[block]:
            self._at_start[block] |= bits
            for predecessor in self._divergence.predecessors[block]:
                self._demand_at_end(predecessor, bits)

    def _examine_waiting_lanes(self) -> None:
        """Carries the demands of waiting lanes through the blocks that others run meanwhile.

        Most blocks leave what a waiting lane needs where it is, and then order plays no part.
        """
        awaited = {0: 0}
        for block in self._divergence.reachable:
            waiting = self._divergence.waiting[block]
            if not (bits := self._awaited(waiting, awaited) & ~self._examined[block]):
                continue
            self._examined[block] |= bits
            for number in self._disturbed(block, self._touched(block, bits)):
                self._examined[block] ^= 1 << number  # lanes at another block may yet want it
                for target in members(waiting):
                    if self._at_start[target] >> number & 1:
                        self._follow(target, self._demands[number])

    def _awaited(self, blocks: int, known: dict[int, int]) -> int:
        """The demands at the start of these blocks. Sets that are much alike share their halves."""
        if blocks not in known:
            first, last = first_member(blocks), blocks.bit_length() - 1
            if first == last:
                known[blocks] = self._at_start[first]
            else:
                level = (first ^ last).bit_length() - 1
                early = blocks & (1 << (last >> level << level)) - 1
                known[blocks] = self._awaited(early, known) | self._awaited(blocks ^ early, known)
        return known[blocks]

    def _disturbed(self, block: int, bits: int) -> list[int]:
        """The demands of a waiting lane that the block breaks, or turns into others."""
        if not bits:
            return []
        demands = {n: self._demands[n]._replace(tag=n) for n in members(bits)}
        walk = _Walk(demands.values(), self._code.place_rows, waiting=True)
        changed = {fault.tag for fault in walk.through(self._code.blocks[block]).faults}
        for place, _, base, _, tag in walk.demands():
            assert isinstance(tag, int)
            if (place, base) != (demands[tag].place, demands[tag].base):
                changed.add(tag)
        return [number for number in demands if number in changed]

    def _follow(self, target: int, demand: _Demand) -> None:
        """Follows the thread back from `target` to where the lane that waits there came from."""
        divergence, stack = self._divergence, [(target, demand)]
        while stack:
            following, demand = stack.pop()
            if (target, following, demand) in self._followed:
                continue
            self._followed.add((target, following, demand))
            for block in divergence.runs_after[following]:
                if divergence.leaves_waiting(block, target, following):
                    self._demand_at_end(block, self._bit(demand))
                if divergence.waiting[block] >> target & 1:
                    walk = _Walk([demand], self._code.place_rows, waiting=True)
                    self._faults += walk.through(self._code.blocks[block]).faults
                    stack += [(block, earlier) for earlier in walk.demands()]
