"""Webs, which carry promoted values between blocks, and the values that a block finds in them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ir.types import Type
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Value, table
from sim.lir.opcodes import LaneType
from sim.lir.promote.availability import Availability
from sim.lir.promote.steps import (
    EVERY_GROUP,
    GROUP,
    BlockSteps,
    Column,
    Footprint,
    Located,
    Slot,
    Step,
    StepKind,
)
from sim.lir.promote.values import Values


class Web(NamedTuple):
    """The writes and reads of a slot that can meet."""

    writers: tuple[int, ...]  # the blocks that give it a value, at their exits
    variable: int  # webs of different groups with the same writers can share a variable


class Webs:
    """Splits the uses of each slot into webs, so that each use of a register is apart."""

    def __init__(
        self, blocks: Sequence[Block], bodies: list[BlockSteps], facts: Availability
    ) -> None:
        self._facts = facts
        self.in_file: set[int] = set()  # the cells that something reads from the register file
        self.read: dict[tuple[int, Slot], Web] = {}  # at the entry of a block
        self.written: dict[int, dict[int, list[Slot]]] = defaultdict(
            dict
        )  # by block, then variable
        self._given: dict[int, int] = {}  # the columns that each block fills
        self._order: dict[tuple[int, Column], int] = {}  # of their last writes in the block
        self._readers: dict[Slot, dict[int, None]] = defaultdict(dict)
        self._before: dict[int, list[int]] = defaultdict(list)
        for position in facts.at_entry:
            self._scan(position, bodies[position])
            for target in blocks[position].targets:
                self._before[target].append(position)
        self.variable_count = 0
        self._assign_variables([(slot, *web) for slot in self._readers for web in self._webs(slot)])

    def _scan(self, position: int, body: BlockSteps) -> None:
        """Notes what a block reads from earlier blocks or from the file, and what it fills."""
        facts, given = self._facts, 0
        available = facts.at_entry[position]

        def read(footprint: Footprint) -> None:
            if not facts.has(available, footprint):
                self.in_file |= footprint.cells
            elif not facts.has(given, footprint):
                for slot in footprint.slots:
                    if facts.bits(slot) & ~given:
                        self._readers[facts.widest(slot)][position] = None

        for n, step in enumerate(body.steps):
            for footprint in step.reads.values():
                if step.kind in (StepKind.LITERAL, StepKind.FLAG_COPY):
                    self.in_file |= footprint.cells
                if step.kind is not StepKind.LITERAL:
                    read(footprint)
            available, given = facts.after(step, available), facts.after(step, given)
            for footprint in step.writes.values():
                for slot in footprint.slots:
                    self._order[position, slot.columns[0]] = n
        if body.tested is not None:
            read(body.tested)
        self._given[position] = given

    def _webs(self, slot: Slot) -> list[tuple[tuple[int, ...], list[int]]]:
        """A slot's webs, each as its writers and the blocks that it enters."""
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

    def _assign_variables(self, webs: list[tuple[Slot, tuple[int, ...], list[int]]]) -> None:
        """Gives each web its variable, which webs of different groups may share.

        Any pairing of groups is right. The halves of one value make the best code.
        """

        def whole(slot: Slot, writers: tuple[int, ...]) -> object:
            start = slot.start - slot.group * GROUP * slot.stride
            return start, slot.stride, slot.size, slot.group == EVERY_GROUP, writers

        groups = Counter(whole(slot, writers) for slot, writers, _ in webs)
        ranks: Counter[object] = Counter()
        variables: dict[object, int] = {}
        webs.sort(key=lambda web: self._order.get((web[1][-1], web[0].columns[0]), 0))
        for slot, writers, entered in webs:
            key = whole(slot, writers)
            if groups[key] == 1 and slot.group != EVERY_GROUP:
                key = slot.size, writers, ranks[slot.size, writers, slot.group]
                ranks[slot.size, writers, slot.group] += 1
            web = Web(writers, variables.setdefault(key, len(variables)))
            self.read.update(((position, slot), web) for position in entered)
            for position in writers:
                self.written[position].setdefault(web.variable, []).append(slot)
        self.variable_count = len(variables)


def _type(size: int) -> LaneType:
    return Type(f"u{8 * size}") if size else None


class Contents:
    """The values that the current block's lanes have in their available columns.

    Numbers are held as unsigned integers.
    """

    def __init__(self, values: Values, facts: Availability, webs: Webs) -> None:
        self._v, self._facts, self._webs = values, facts, webs
        self._position = self._available = 0
        self._written: dict[Column, tuple[Value, int]] = {}  # which byte of which value
        self._left: dict[tuple[int, Slot], Value] = {}  # by the blocks done so far

    def enter(self, position: int) -> None:
        self._position, self._available = position, self._facts.at_entry[position]
        self._written = {}

    def read(self, footprint: Footprint) -> Value | None:
        """The value of an operand, if all its columns are available."""
        if not self._facts.has(self._available, footprint):
            return None
        return self._join_groups(footprint.slots, [self._element(slot) for slot in footprint.slots])

    def write(self, step: Step, results: dict[Located, Value]) -> None:
        self._available = self._facts.after(step, self._available)
        for operand, value in results.items():
            for column, byte in self._facts.effect(step, step.writes[operand]).given.items():
                self._written[column] = value, byte

    def leave(self) -> dict[int, Value]:
        """What the block leaves in each variable that later blocks read."""
        leaving = {}
        for variable, slots in self._webs.written[self._position].items():
            values = [self._element(slot) for slot in slots]
            for slot, value in zip(slots, values, strict=True):
                self._left[self._position, slot] = value
            leaving[variable] = self._join_groups(slots, values)
        return leaving

    def _join_groups(self, slots: Sequence[Slot], values: list[Value]) -> Value:
        """One vector in which each group's lanes come from its own slot's value."""
        v, result = self._v, values[0]
        for slot, value in zip(slots[1:], values[1:], strict=True):
            if value != values[0]:
                own = table((channel // GROUP == slot.group for channel in range(v.width)), None)
                result = v.alu(lir.SELECT, own, value, result)
        return result

    def _element(self, slot: Slot) -> Value:
        """A slot's value, put together from its columns. Unavailable bytes may hold anything."""
        v, type, whole = self._v, _type(slot.size), self._facts.widest(slot)
        runs: dict[tuple[Value, int], int] = {}  # a value, how far it moves up, the bits it fills
        for n, column in enumerate(slot.columns):
            if self._facts.has_column(self._available, column):
                value, byte = self._written.get(column) or (
                    self._entering(whole),
                    column.start - whole.start,
                )
                runs[value, n - byte] = runs.get((value, n - byte), 0) | 0xFF << 8 * n
        result: Value = Const(0, type, v.width)
        for (value, moved), bits in runs.items():
            if type is None:
                return value
            if not moved and value.type is type and bits == type.all_ones:
                return value
            value = v.convert(v.apply(lir.SHR, value, 8 * max(-moved, 0)), type)
            value = v.apply(lir.AND, v.apply(lir.SHL, value, 8 * max(moved, 0)), bits)
            result = value if len(runs) == 1 else v.alu(lir.OR, result, value)
        return result

    def _entering(self, slot: Slot) -> Value:
        """The value that a slot had when the block began."""
        v, position, type = self._v, self._position, _type(slot.size)
        if not position:
            return Const(0, type, v.width)
        web = self._webs.read[position, slot]
        value = self._left.get((web.writers[0], slot)) if len(web.writers) == 1 else None
        # Where lanes that waited may have joined, a copy keeps the original from being blended.
        may_have_joined = self._facts.waiting[web.writers[0]] & (2 << position) - 1
        if value is not None and (isinstance(value, Const) or not may_have_joined):
            return value
        return v.value(lir.ENTERING, type, v.width, variable=web.variable)
