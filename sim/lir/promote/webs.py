"""Joins the writes and reads of a slot that can meet, so that each use of a register is apart."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sim.lir.code import Block
from sim.lir.promote.availability import Availability
from sim.lir.promote.places import GROUP, SCALAR, Column, Place, Slot
from sim.lir.promote.steps import Body, Kind


class Web(NamedTuple):
    writers: tuple[int, ...]  # the blocks that give it a value, at their exits
    home: int  # webs of different groups with the same writers can share a variable


class Webs:
    def __init__(self, blocks: Sequence[Block], bodies: list[Body], facts: Availability) -> None:
        self._facts = facts
        self.in_file: set[int] = set()  # the cells that something reads from the register file
        self.read: dict[tuple[int, Slot], Web] = {}  # at the entry of a block
        self.written: dict[int, dict[int, list[Slot]]] = defaultdict(dict)  # by block, then home
        self._given: dict[int, int] = {}  # the columns that each block fills
        self._order: dict[tuple[int, Column], int] = {}  # of their last writes in the block
        self._readers: dict[Slot, dict[int, None]] = defaultdict(dict)
        self._before: dict[int, list[int]] = defaultdict(list)
        for position in facts.at_entry:
            self._scan(position, bodies[position])
            for target in blocks[position].targets:
                self._before[target].append(position)
        self.variable_count = 0
        self._give_homes([(slot, *web) for slot in self._readers for web in self._webs(slot)])

    def _scan(self, position: int, body: Body) -> None:
        facts, given = self._facts, 0
        available = facts.at_entry[position]

        def read(place: Place) -> None:
            if not facts.has(available, place):
                self.in_file |= place.cells
            elif not facts.has(given, place):
                for slot in place.slots:
                    if facts.bits(slot) & ~given:
                        self._readers[facts.widest(slot)][position] = None

        for n, step in enumerate(body.steps):
            for place in step.reads.values():
                if step.kind in (Kind.LITERAL, Kind.FLAG_COPY):
                    self.in_file |= place.cells
                if step.kind is not Kind.LITERAL:
                    read(place)
            available, given = facts.after(step, available), facts.after(step, given)
            for place in step.writes.values():
                for slot in place.slots:
                    self._order[position, slot.columns[0]] = n
        if body.tested is not None:
            read(body.tested)
        self._given[position] = given

    def _webs(self, slot: Slot) -> list[tuple[tuple[int, ...], list[int]]]:
        """The writers of each, and the blocks that it enters."""
        bits, at_exit = self._facts.bits(slot), self._facts.at_exit
        links: dict[int, list[int]] = defaultdict(list)  # entries are 2n, and exits 2n + 1
        writers = set()
        pending = list(self._readers[slot])
        entered = set(pending)

        def link(a: int, b: int) -> None:
            links[a].append(b)
            links[b].append(a)

        while pending:
            position = pending.pop()
            for before in self._before[position]:
                link(2 * position, 2 * before + 1)
                inherited = bits & at_exit[before] & ~self._given[before]
                if bits & self._given[before] or not inherited or not before:
                    writers.add(before)
                if inherited and before:
                    link(2 * before + 1, 2 * before)
                    if before not in entered:
                        entered.add(before)
                        pending.append(before)
        webs = []
        while links:
            points = [next(iter(links))]
            for point in points:
                points += links.pop(point, ())
            ends = sorted({p // 2 for p in points if p % 2} & writers)
            webs.append((tuple(ends), [p // 2 for p in set(points) if not p % 2]))
        return webs

    def _give_homes(self, webs: list[tuple[Slot, tuple[int, ...], list[int]]]) -> None:
        """Any pairing of groups is right. The halves of one value make the best code."""

        def whole(slot: Slot, writers: tuple[int, ...]) -> object:
            start = slot.start - slot.group * GROUP * slot.stride
            return start, slot.stride, slot.size, slot.group == SCALAR, writers

        groups = Counter(whole(slot, writers) for slot, writers, _ in webs)
        ranks: Counter[object] = Counter()
        homes: dict[object, int] = {}
        webs.sort(key=lambda web: self._order.get((web[1][-1], web[0].columns[0]), 0))
        for slot, writers, entered in webs:
            key = whole(slot, writers)
            if groups[key] == 1 and slot.group != SCALAR:
                key = slot.size, writers, ranks[slot.size, writers, slot.group]
                ranks[slot.size, writers, slot.group] += 1
            web = Web(writers, homes.setdefault(key, len(homes)))
            self.read.update(((position, slot), web) for position in entered)
            for position in writers:
                self.written[position].setdefault(web.home, []).append(slot)
        self.variable_count = len(homes)
