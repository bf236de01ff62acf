"""Chooses the values that leave the register file where the demand is too high, and for how long.

One sweep through the layout evicts, at each slot that is over its limit, the value whose next
reference is furthest off for what it costs to bring back. It stays out until a little before that
reference, or just before the loop that the reference is in. A value that one instruction can make
again goes before any that needs scratch memory.
"""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from typing import NamedTuple

import ir
from gen9.compiler.live_ranges import PAIR_BYTES, LiveRanges, Loop, Ranges, weight_at
from gen9.compiler.operands import Register
from gen9.compiler.payload import HEADER
from gen9.machine.instruction import GRF_BYTES
from ir.opcodes import MOV
from ir.operands import SCALAR

# The steps by which a fill precedes its reference and a spill follows its write, given room.
LEAD = 32

_CHEAP = frozenset({"mov", "convert", "add", "sub", "mul", "and", "or", "xor", "shl", "shr"})


class Evictions(NamedTuple):
    """The slots in which parts are out of the file, and the demand that is left."""

    absences: dict[int, Ranges]
    recipes: dict[int, ir.Instruction]  # of the parts that are made again, and not spilled
    ingredients: dict[int, Ranges]  # where recipes keep their sources live
    demand: list[int]


def choose_evictions(live: LiveRanges, limits: list[int], may_remake: bool) -> Evictions:
    """Evicts until each slot's demand is within its limit, or only operands are left there."""
    if all(map(int.__le__, live.demand, limits)):
        return Evictions({}, {}, {}, live.demand)
    return _Sweep(live, may_remake).run(limits)


class _Sweep:
    def __init__(self, live: LiveRanges, may_remake: bool) -> None:
        self._live, self._may_remake = live, may_remake
        self._found = Evictions({}, {}, {}, [])
        self._sizes = list(live.sizes)
        self._load = 0
        self._is_live: set[int] = set()
        self._absent: set[int] = set()
        self._present: dict[int, None] = {}  # live and not absent, in a repeatable order
        self._returns: dict[int, list[int]] = defaultdict(list)  # by slot
        self._borrowed: dict[int, int] = defaultdict(int)  # by slot, the bytes that recipes release
        self._pinned = set(live.payload)
        # A recipe's sources cannot be evicted, so they may take only a quarter of the file.
        self._most_lent = len(live.usable) * GRF_BYTES // 4
        self._lent = 0  # the bytes that recipes keep in the file at the slot being relieved
        self._writes: dict[int, list[int]] = defaultdict(list)
        for number, step in enumerate(live.steps):
            for access in step.writes:
                self._writes[access.key].append(number)
        self._sources: dict[int, list[int] | None] = {}

    def run(self, limits: list[int]) -> Evictions:
        flips: dict[int, list[int]] = defaultdict(list)
        for key, ranges in self._live.ranges.items():
            for start, end in ranges:
                flips[start].append(key)
                flips[end + 1].append(key)
        for slot, limit in enumerate(limits):
            self._load -= self._borrowed.pop(slot, 0)
            for key in flips.get(slot, ()):
                self._is_live ^= {key}
                self._recount(key)
            for key in self._returns.pop(slot, ()):
                self._absent.remove(key)
                self._recount(key)
            if self._load > limit:
                self._relieve(slot, limit)
            self._found.demand.append(self._load)
        return self._found

    def _recount(self, key: int) -> None:
        if key in self._present:
            del self._present[key]
            self._load -= self._sizes[key]
        if key in self._is_live and key not in self._absent:
            self._present[key] = None
            self._load += self._sizes[key]

    def _relieve(self, slot: int, limit: int) -> None:
        step, loops = self._live.steps[slot // 2], self._live.loops_at(slot // 2)
        busy = {access.key for access in step.reads + step.writes}
        idle = [key for key in self._present if key not in busy and key not in self._pinned]
        lenders = self._found.ingredients.keys() & self._present.keys()
        self._lent = sum(self._sizes[key] for key in lenders) + sum(self._borrowed.values())
        # A fill takes a whole register, so what is smaller goes last.
        for is_small in (False, True):
            keys = [key for key in idle if (self._sizes[key] < GRF_BYTES) is is_small]
            for key in sorted(keys, key=lambda key: self._rank(key, slot // 2, loops)):
                if key not in self._pinned:
                    self._evict(key, slot)
                    if self._load <= limit:
                        return

    def _rank(self, key: int, step: int, loops: tuple[Loop, ...]) -> tuple[bool, float]:
        """Whether an eviction needs scratch memory, and its cost for the room that it frees."""
        references = self._live.references[key]
        at = bisect.bisect(references, step)
        depth = _shared_depth(references, at, loops)
        if at < len(references) and (not depth or references[at] < loops[depth - 1].end):
            distance = references[at] - step
        elif depth:  # the next reference is in the loop's next turn
            start, end = loops[depth - 1]
            distance = end - step + references[bisect.bisect_left(references, start)] - start
        else:  # it is kept only for lanes that wait
            distance = len(self._live.steps)
        cost, is_remade = weight_at(depth), self._can_remake(key)
        if not is_remade:
            writes, absences = self._writes[key], self._found.absences.get(key)
            at = bisect.bisect(writes, step)
            if not absences or (at and 2 * writes[at - 1] > absences[-1][1]):
                cost += weight_at(_shared_depth(writes, at, loops))
        return not is_remade, cost / (distance * min(self._sizes[key], PAIR_BYTES))

    def _evict(self, key: int, slot: int) -> None:
        live, found, step = self._live, self._found, slot // 2
        references = live.references[key]
        at = bisect.bisect(references, step)
        if key not in found.absences:
            is_remade, found.absences[key] = self._can_remake(key), []
            if is_remade:
                self._adopt_recipe(key, slot)
            elif self._sizes[key] < GRF_BYTES:
                # From now on it takes a whole register, which the slots behind us have no room for.
                gaps = itertools.pairwise([-1, *references[:at]])
                found.absences[key] += ([2 * a + 2, 2 * b - 1] for a, b in gaps if b > a + 1)
                self._load += GRF_BYTES - self._sizes[key]
                self._sizes[key], slot = GRF_BYTES, 2 * references[at - 1] + 2 if at else 0
        back = len(live.steps)
        if at < len(references):
            back = references[at]
            if key not in found.recipes:
                entries = (loop.start - 1 for loop in live.loops_at(back))
                early = max(back - LEAD, live.starts[live.block_of(back)] + 1)
                early = early if step < early < back else back
                back = next((entry for entry in entries if entry > step), early)
        found.absences[key].append([slot, 2 * back - 1])
        self._returns[2 * back].append(key)
        self._absent.add(key)
        self._recount(key)

    def _can_remake(self, key: int) -> bool:
        if key in self._found.absences:
            return key in self._found.recipes
        if key not in self._sources:
            self._sources[key] = self._find_sources(key) if self._may_remake else None
        sources = self._sources[key]
        if sources is None or not self._found.absences.keys().isdisjoint(sources):
            return False
        return self._lent < self._most_lent or self._pinned.issuperset(sources)

    def _adopt_recipe(self, key: int, slot: int) -> None:
        """Has a part made again by its definition, whose sources must then stay in the file."""
        live, definition = self._live, self._live.code[self._writes[key][0]]
        assert definition is not None
        self._found.recipes[key] = definition
        for source in self._sources[key] or ():
            self._lent += 0 if source in self._pinned else live.sizes[source]
            self._pinned.add(source)
            kept = self._found.ingredients.setdefault(source, [])
            last = max(end for _, end in (live.ranges[source][-1], *kept[-1:], [0, slot - 1]))
            if (end := live.ranges[key][-1][1]) > last:
                self._load += live.sizes[source]
                self._borrowed[end + 1] += live.sizes[source]
            kept += live.ranges[key]

    def _find_sources(self, key: int) -> list[int] | None:
        """The parts that a part's one definition reads, if it can run again at each reference."""
        live, writes = self._live, self._writes[key]
        definition = live.code[writes[0]] if len(writes) == 1 else None
        if (
            not definition
            or not _is_cheap(definition)
            or live.ranges[key][0][0] != 2 * writes[0] + 1
        ):
            return None
        if key in live.liveness.thread_wide and not definition.no_mask:
            return None  # a reference may read lanes that are disabled by then
        readers = (live.code[number] for number in live.references[key][1:])
        if any(reader and _looks_like(reader, definition) for reader in readers):
            return None
        sources = [access.key for access in live.steps[writes[0]].reads]
        return sources if all(self._lasts(source, key) for source in sources) else None

    def _lasts(self, source: int, key: int) -> bool:
        """Whether a source keeps its value while a part is live, and costs little room."""
        live, writes = self._live, self._writes[source]
        for start, end in live.ranges[key]:
            at = bisect.bisect_left(writes, start // 2)
            if at < len(writes) and 2 * writes[at] < end:
                return False
            if 2 * live.sizes[source] > min(live.sizes[key], GRF_BYTES):
                around = live.range_at(source, start)
                if around is None or around[1] < end:
                    return False
        return True


def _shared_depth(steps: list[int], at: int, loops: tuple[Loop, ...]) -> int:
    """How many of the loops around a step hold one of `steps`, where it would be inserted `at`."""
    depth = len(loops)
    while depth and not (
        (at and steps[at - 1] >= loops[depth - 1].start)
        or (at < len(steps) and steps[at] < loops[depth - 1].end)
    ):
        depth -= 1
    return depth


def _is_cheap(instruction: ir.Instruction) -> bool:
    if instruction.opcode.name not in _CHEAP or instruction.predicate or instruction.modifier:
        return False
    if instruction.opcode is MOV and isinstance(copied := instruction.sources[0], Register):
        # A plain copy cannot be told from a move of the value itself.
        return isinstance(copied, ir.VReg) and copied.region == SCALAR and instruction.exec_size > 1
    return all(
        isinstance(source, ir.Imm | ir.VReg)
        or (isinstance(source, ir.Grf) and source.number == HEADER.number)
        for source in instruction.sources
    )


def _looks_like(one: ir.Instruction, other: ir.Instruction) -> bool:
    """Whether a copy of `other` just before `one` might be taken for it, in physical registers."""
    return one.opcode is other.opcode and all(
        a == b if ir.Imm in (type(a), type(b)) else True
        for a, b in zip(one.sources, other.sources, strict=True)
    )
