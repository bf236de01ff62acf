"""Finds the reads that can come from a variable, and not from the register file.

A column is *available* at a point if, for every lane that is there, a variable holds what the file
holds in that lane's cell. A write in the column's layout makes it so, and any other write to its
cells ends that. A lane that waits elsewhere loses the column too, unless the write is masked and in
that very layout. Where lanes wait depends on which branches are uniform, so those are assumed to
be, and the work is redone for any that turn out not to be. Sets of columns are bits of an int.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import ir
from ir.analysis.waiting import is_uniform, waiting_sets
from ir.analysis.worklist import Worklist
from ir.bit_sets import members
from sim.lir.code import Block
from sim.lir.promote.steps import EVERY_GROUP, BlockSteps, Column, Footprint, Slot, Step, StepKind

_MOST_ROUNDS = 5  # then any branch that might diverge is taken to


class WriteEffect(NamedTuple):
    """What a write does to the columns that are read somewhere."""

    hit: int  # those that it touches
    given: dict[Column, int]  # those that it fills, each with which byte of its value
    given_bits: int
    own: int  # those in just its layout


class Availability:
    """The columns that are available at each block's entry and exit."""

    def __init__(
        self, program: ir.Program, blocks: Sequence[Block], bodies: list[BlockSteps]
    ) -> None:
        self._blocks, self._bodies, self._width = blocks, bodies, program.width
        self._slots: set[Slot] = set()
        self._columns: list[Column] = []
        self._bits: dict[Column, int] = {}
        self._at_cell: dict[int, int] = defaultdict(int)
        self._needed: dict[tuple[Slot, ...], int] = {(): -1}
        self._effects: dict[tuple[Footprint, StepKind], WriteEffect] = {}
        for body in bodies:
            for footprint in _promotable_reads(body):
                self._add(footprint.slots)
        self.at_entry: dict[int, int] = {}  # has only the blocks that can run
        self.at_exit: dict[int, int] = {}

        uniform = set(range(len(program.blocks)))
        for round in range(_MOST_ROUNDS + 1):
            # The payload's block comes before the program's.
            self.waiting = [0, *(later << 1 for later in waiting_sets(program, uniform))]
            varying = {position - 1 for position in self._solve()} & uniform
            varying = {n for n in varying if not is_uniform(program.blocks[n], program.width)}
            if not varying:
                break
            uniform = uniform - varying if round + 1 < _MOST_ROUNDS else set()

    def widest(self, slot: Slot) -> Slot:
        """The widest slot that is read and contains this one, since a value is carried whole."""
        if slot.group == EVERY_GROUP or not slot.size:
            return slot
        for size in (8, 4, 2):
            whole = Slot(slot.start - slot.start % size, slot.stride, slot.group, size)
            if size > slot.size and not slot.start % slot.size and whole in self._slots:
                return whole
        return slot

    def bits(self, slot: Slot) -> int:
        return sum(self._bits[column] for column in slot.columns)

    def has(self, available: int, footprint: Footprint) -> bool:
        return not self._needed[footprint.slots] & ~available

    def has_column(self, available: int, column: Column) -> bool:
        return bool(available & self._bits[column])

    def effect(self, step: Step, footprint: Footprint) -> WriteEffect:
        effect = self._effects.get((footprint, step.kind))
        if effect is None:
            effect = self._effects[footprint, step.kind] = self._effect(footprint, step.kind)
        return effect

    def after(self, step: Step, available: int) -> int:
        """The columns that are available after a step."""
        effect = self._total(step)
        return available & ~effect.hit | effect.given_bits

    def _total(self, step: Step) -> WriteEffect:
        """The effect of all a step's writes together, with no `given`."""
        hit = given = own = 0
        for footprint in step.writes.values():
            effect = self.effect(step, footprint)
            hit, given, own = hit | effect.hit, given | effect.given_bits, own | effect.own
        return WriteEffect(hit, {}, given, own)

    def _add(self, slots: tuple[Slot, ...]) -> None:
        if slots in self._needed:
            return
        self._slots.update(slots)
        columns = {column: None for slot in slots for column in slot.columns}
        for column in columns:
            if column not in self._bits:
                self._bits[column] = bit = 1 << len(self._columns)
                self._columns.append(column)
                for cell in column.cells:
                    self._at_cell[cell] |= bit
        self._needed[slots] = sum(self._bits[column] for column in columns)

    def _effect(self, footprint: Footprint, kind: StepKind) -> WriteEffect:
        hit = 0
        for cell in footprint.cells:
            hit |= self._at_cell.get(cell, 0)
        if kind is StepKind.LITERAL:
            return WriteEffect(hit, {}, 0, 0)
        own = {
            c: n for slot in footprint.slots for n, c in enumerate(slot.columns) if c in self._bits
        }
        given = own
        if kind is StepKind.SCALAR and footprint.lanes:
            byte_at = {
                start + n: n for start in footprint.lanes for n in range(footprint.size or 1)
            }
            given = {}
            for column in (self._columns[n] for n in members(hit)):
                byte = byte_at.get(column.start)
                if byte is None or column.is_truth != (not footprint.size):
                    continue
                if all(byte_at.get(cell) == byte for cell in column.cells):
                    given[column] = byte
        return WriteEffect(hit, given, *(sum(self._bits[c] for c in each) for each in (given, own)))

    def _losses(self) -> tuple[list[int], list[int]]:
        """What each block's lanes may lose while they wait there, and what others may write."""
        by_waiting: dict[int, list[int]] = defaultdict(lambda: [0, 0])
        for body, waiting in zip(self._bodies, self.waiting, strict=True):
            for step in body.steps if waiting else ():
                effect, totals = self._total(step), by_waiting[waiting]
                totals[0] |= effect.hit & ~(effect.own if step.kind is StepKind.CHANNELS else 0)
                totals[1] |= effect.hit
        lost, written = [0] * len(self._blocks), [0] * len(self._blocks)
        for waiting, totals in by_waiting.items():
            for position in members(waiting):
                lost[position] |= totals[0]
                written[position] |= totals[1]
        return lost, written

    def _solve(self) -> set[int]:
        """Solves the dataflow, and gives the blocks whose branch may differ between lanes."""
        lost, written = self._losses()
        everything = (1 << len(self._columns)) - 1  # the file and the variables start at zero
        self.at_entry, uniform_at = {0: everything}, {0: everything}
        queue, varying = Worklist([0]), set()
        for position in queue:
            body = self._bodies[position]
            available, uniform = self._through(body, self.at_entry[position], uniform_at[position])
            self.at_exit[position] = available
            if body.tested is not None and not self._is_uniform(body.tested, uniform):
                varying.add(position)
            for target in self._blocks[position].targets:
                old = self.at_entry.get(target, -1), uniform_at.get(target, -1)
                new = old[0] & available & ~lost[target], old[1] & uniform & ~written[target]
                if new != old:
                    self.at_entry[target], uniform_at[target] = new
                    queue.add(target)
        return varying

    def _is_uniform(self, footprint: Footprint, uniform: int) -> bool:
        """Whether all lanes read one value.

        Groups that do not follow each other may be parts of different uniform values.
        """
        return footprint.is_scalar or (self.has(uniform, footprint) and footprint.is_one_run)

    def _through(self, body: BlockSteps, available: int, uniform: int) -> tuple[int, int]:
        """The available and the uniform columns after a block.

        A column is uniform if one write gave one value to it and to all the other groups.
        """
        for step in body.steps:
            effect, instruction = self._total(step), step.instruction
            is_whole = (instruction.exec_size, instruction.channel_offset) == (self._width, 0)
            is_same = step.kind is StepKind.FLAG_COPY or (
                is_whole and step.kind is not StepKind.LITERAL
            )
            is_same = is_same and not step.varies
            is_same = is_same and all(self._is_uniform(p, uniform) for p in step.reads.values())
            available = available & ~effect.hit | effect.given_bits
            uniform = uniform & ~effect.hit | (effect.own if is_same else 0)
        return available, uniform


def _promotable_reads(body: BlockSteps) -> Iterator[Footprint]:
    for step in body.steps:
        if step.kind is not StepKind.LITERAL:
            yield from step.reads.values()
    if body.tested is not None:
        yield body.tested
