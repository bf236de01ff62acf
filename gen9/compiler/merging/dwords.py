"""Merges accesses to neighbouring dwords, so that one message moves several.

A message moves four for each lane, or sixteen from an address that all lanes share. Loads move up
to the first of a group, and stores down to the last.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import ir
from gen9.compiler.merging.neighbours import Member, Neighbours, find_neighbours
from gen9.compiler.operands import moved_type, retyped
from ir.analysis.memory import PRIVATE, written_memory
from ir.analysis.pressure import Pressure
from ir.analysis.values import Values
from ir.build.term import Term
from ir.message import BLOCK_DWORDS, DWORD_BYTES, MOST_COMPONENTS, QWORD_BYTES
from ir.opcodes import LOAD, SURFACE_READ, SURFACE_WRITE
from ir.operands import Operand
from ir.passes.editor import Editor
from ir.passes.rewrite import with_code

_FURTHEST = 256  # instructions that an access may move in its block
_NEAR = 2  # instructions for each member that add no pressure, as in the load of a vector
_SPARE_BYTES = 768  # past the budget, which the smallest groups may take
_MOST_OPEN = 8  # groups of one surface that a load in a later block tries to join
_BLOCK_BYTES = BLOCK_DWORDS[-1] * DWORD_BYTES


class _Constants(NamedTuple):
    """Loads from constant offsets, and the greatest offset that is surely read where they are."""

    group: list[Member]
    reach: int


class _Merger:
    def __init__(self, program: ir.Program) -> None:
        self.e, self._graph = Editor(program), Values(program).graph
        self._pressure = Pressure(program)
        self._profiles: dict[int, list[int]] = {}
        self._constants: dict[tuple[Operand, int], list[_Constants]] = defaultdict(list)

    def merge(self) -> ir.Program:
        blocks = list(self.e.program.blocks)
        groups = [
            (neighbours, group)
            for number in self._graph.order
            for neighbours in find_neighbours(self.e.program, number, _is_wide)
            for group in self._group(neighbours)
        ]
        replaced: dict[int, dict[int, list[ir.Instruction]]] = defaultdict(dict)
        for neighbours, group in groups:
            if len(group) > 1:
                for member, code in self._one_access(neighbours, group):
                    replaced[member.block][member.position] = code
        for number, changes in replaced.items():
            old = blocks[number].instructions
            code = [new for n, step in enumerate(old) for new in changes.get(n, (step,))]
            blocks[number] = with_code(blocks[number], code)
        return self.e.finish(blocks)

    def _at(self, member: Member) -> ir.Instruction:
        return self.e.program.blocks[member.block].instructions[member.position]

    def _one_access(
        self, neighbours: Neighbours, group: list[Member]
    ) -> Iterator[tuple[Member, list[ir.Instruction]]]:
        """Yields the code that takes each member's place."""
        e, anchor, old = self.e, group[0], self._at(group[0])
        surface, offset, *_ = old.sources
        data: dict[int, ir.VReg | ir.Imm] = {}
        for member in group[::-1]:
            for at in range(member.constant, member.end, DWORD_BYTES):
                if member.data.type.size == DWORD_BYTES:
                    data[at] = member.data
                elif at not in data:
                    data[at] = e.register(ir.u32, e.width)
        for member in group[1:]:
            e.use_lanes_of(self._at(member))
            e.code = []
            self._deliver(member, data)
            yield member, e.code
        e.use_lanes_of(old)
        e.code, lowest = [], min(data)
        if anchor.constant != lowest:
            offset = neighbours.emit_offset(e, lowest)
        dwords = [
            retyped(data[at], ir.u32) if at in data else ir.Null(ir.u32)
            for at in range(lowest, max(data) + 1, DWORD_BYTES)
        ]
        if old.results:
            e.emit("surface_read", dwords, surface, offset)
        else:
            e.emit("surface_write", (), surface, offset, *dwords)
        self._deliver(anchor, data)
        yield anchor, e.code

    def _deliver(self, member: Member, data: dict[int, ir.VReg | ir.Imm]) -> None:
        """Gives a load its result, if the merged one has not."""
        e, type, first = self.e, member.data.type, data[member.constant]
        if type.size == QWORD_BYTES:
            low, high = (
                Term(e, data[at]).view(ir.u32).convert(ir.u64)
                for at in range(member.constant, member.end, DWORD_BYTES)
            )
            e.emit("mov", member.data, (low | high << 32).view(type).operand)
        elif first is not member.data:
            e.emit("mov", member.data, retyped(first, type))

    def _group(self, neighbours: Neighbours) -> list[list[Member]]:
        """Divides accesses into groups, each led by the one whose place it takes."""
        surface, base, loads = neighbours.surface, neighbours.base, neighbours.loads
        stores = _windows(neighbours.stores, MOST_COMPONENTS, may_skip=False)
        groups = [part for run in stores for part in self._parts(run, is_load=False)]
        if not loads or (len(loads) == 1 and base is not None):
            return groups
        is_block = surface != ir.MEMORY and neighbours.space != PRIVATE
        if is_block and base is None:
            return groups + self._group_constants(surface, loads)
        is_block = is_block and base is not None and self._pressure.is_uniform(base)
        runs = _windows(loads, BLOCK_DWORDS[-1] if is_block else MOST_COMPONENTS)
        return groups + [part for run in runs for part in self._parts(run, is_load=True)]

    def _parts(self, run: list[Member], is_load: bool) -> list[list[Member]]:
        """Cuts a run where a member would move too far, or through too much pressure."""
        ordered = sorted(run, key=lambda each: each.position, reverse=not is_load)
        if len(run) == 1 or self._make_room(ordered):
            return [ordered]
        # Stores may leave no gap, so their halves go by offset.
        halves, middle = ordered if is_load else run, len(run) // 2
        return self._parts(halves[:middle], is_load) + self._parts(halves[middle:], is_load)

    def _make_room(self, group: list[Member]) -> bool:
        """Keeps a group's data live from its first place to its last, if registers allow.

        A message's registers are one block, which lives as long as any part of it.
        """
        (first, last), block = sorted((group[0].position, group[-1].position)), group[0].block
        if last - first <= _NEAR * len(group):
            return True
        if last - first > _FURTHEST:
            return False
        if block not in self._profiles:
            self._profiles[block] = list(self._pressure.profile(block))
        profile, size = self._profiles[block], sum(self._pressure.size(m.data) for m in group)
        raised = [load + size for load in profile[first + 1 : last + 1]]
        if max(raised) > self._pressure.budget + _SPARE_BYTES * (size <= _BLOCK_BYTES):
            return False
        profile[first + 1 : last + 1] = raised
        return True

    def _group_constants(self, surface: Operand, loads: list[Member]) -> list[list[Member]]:
        """Groups loads from constant offsets, with those of earlier blocks too.

        A load may go where it did not run only if it cannot stray there when nothing did before.
        """
        dominates, here = self._graph.dominates, loads[0].block
        reach = max(
            self._sizes.get(surface, 0) - DWORD_BYTES, *(load.end - DWORD_BYTES for load in loads)
        )
        known = self._constants[surface, loads[0].version]
        earlier = [each for each in known[-_MOST_OPEN:] if dominates(each.group[0].block, here)]
        is_still = loads[0].version == loads[-1].version
        if surface in self._written or not is_still:
            earlier = []
        rest = [load for load in loads if not any(self._join(each, load) for each in earlier)]
        reach = max([reach, *(each.reach for each in earlier)])
        runs = _windows(rest, BLOCK_DWORDS[-1])
        groups = [part for run in runs for part in self._parts(run, is_load=True)]
        known += [_Constants(group, reach) for group in groups if is_still]
        return groups

    def _join(self, earlier: _Constants, load: Member) -> bool:
        group = [*earlier.group, load]
        if load.end - DWORD_BYTES > earlier.reach or len(group) > _BLOCK_BYTES:
            return False
        span = max(each.end for each in group) - min(each.constant for each in group)
        if span > _BLOCK_BYTES or (load.constant - group[0].constant) % DWORD_BYTES:
            return False
        if self._pressure.room({earlier.group[0].block, load.block}) < _BLOCK_BYTES:
            return False
        earlier.group.append(load)
        return True

    @functools.cached_property
    def _written(self) -> set[Operand]:
        return written_memory(self.e.program)

    @functools.cached_property
    def _sizes(self) -> dict[Operand, int]:
        uniforms = self.e.program.uniforms
        return {ir.Surface(u.surface): u.size for u in uniforms if u.surface is not None}


def _windows(members: list[Member], most: int, may_skip: bool = True) -> list[list[Member]]:
    """Divides members into runs that each lie within `most` dwords."""
    runs: list[list[Member]] = []
    for member in sorted(members, key=lambda each: each[:3]):
        distance = member.constant - runs[-1][0].constant if runs else -1
        if distance in range(0, most * DWORD_BYTES - member.data.type.size + 1, DWORD_BYTES) and (
            may_skip or distance == len(runs[-1]) * DWORD_BYTES
        ):
            runs[-1].append(member)
        else:
            runs.append([member])
    return runs


def _is_wide(step: ir.Instruction) -> bool:
    """Whether an access moves an aligned dword, or loads a qword."""
    if step.opcode is LOAD:
        return moved_type(step).size == QWORD_BYTES
    return step.opcode is SURFACE_READ or step.opcode is SURFACE_WRITE


def merge_dwords(program: ir.Program) -> ir.Program:
    """The program with its accesses to neighbouring dwords merged."""
    return _Merger(program).merge()
