"""Merges accesses to neighbouring dwords, so that one message moves several.

A message moves four for each lane, or sixteen from an address that all lanes share. Loads move up
to the first of a group, and stores down to the last.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import attrs

import ir
from gen9.compiler.operands import moved_type, retyped
from ir.analysis.bounds import Bounds, split_constant
from ir.analysis.lanes import is_plain
from ir.analysis.memory import EVERY_SPACE, PRIVATE, Memory, advance, version, written_memory
from ir.analysis.pressure import Pressure
from ir.analysis.values import Values
from ir.build.term import Term
from ir.message import BLOCK_DWORDS, DWORD_BYTES, MOST_COMPONENTS, QWORD_BYTES
from ir.opcodes import LOAD, SURFACE_READ, SURFACE_WRITE, Trait
from ir.operands import Operand, Register
from ir.passes.editor import Editor
from ir.passes.rewrite import with_code

_FURTHEST = 256  # instructions that an access may move in its block
_NEAR = 2  # instructions for each member that add no pressure, as in the load of a vector
_MOST_BASES = 32  # whose accesses wait for neighbours at once
_MOST_OPEN = 8  # groups of one surface that a load in a later block tries to join
_TOUCHES_MEMORY = Trait.READS_MEMORY | Trait.WRITES_MEMORY | Trait.ORDERS
_BLOCK_BYTES = BLOCK_DWORDS[-1] * DWORD_BYTES

_Key: TypeAlias = tuple[Operand, Operand | None]  # a surface, and the base of the offsets


class _Member(NamedTuple):
    """A load of a dword or a qword, or a store of a dword, which may join its neighbours."""

    constant: int  # what its offset adds to the base that it shares with others
    block: int
    position: int
    data: ir.VReg | ir.Imm

    @property
    def end(self) -> int:
        return self.constant + self.data.type.size


@attrs.define
class _Pending:
    """The accesses from one base that later ones may still join."""

    space: int
    loads: list[_Member] = attrs.Factory(list)
    stores: list[_Member] = attrs.Factory(list)


class _Constants(NamedTuple):
    """Loads from constant offsets, and the greatest offset that is surely read where they are."""

    group: list[_Member]
    reach: int


class _Merger:
    def __init__(self, program: ir.Program) -> None:
        self.e, self._values, self._memory = Editor(program), Values(program), Memory(program)
        self._pressure = Pressure(program)
        self._profiles: dict[int, list[int]] = {}
        self._groups: list[list[_Member]] = []  # each led by the member whose place it takes
        self._constants: dict[tuple[Operand, int], list[_Constants]] = defaultdict(list)
        self._epochs: dict[tuple[int, int], int] = {}  # of the loads from constant offsets

    def merge(self) -> ir.Program:
        blocks = list(self.e.program.blocks)
        for number in self._values.graph.order:
            self._scan(number)
        replaced: dict[int, dict[int, list[ir.Instruction]]] = defaultdict(dict)
        for group in self._groups:
            if len(group) > 1:
                for member, code in self._one_access(group):
                    replaced[member.block][member.position] = code
        for number, changes in replaced.items():
            old = blocks[number].instructions
            code = [new for n, step in enumerate(old) for new in changes.get(n, (step,))]
            blocks[number] = with_code(blocks[number], code)
        return self.e.finish(blocks)

    def _at(self, member: _Member) -> ir.Instruction:
        return self.e.program.blocks[member.block].instructions[member.position]

    def _one_access(self, group: list[_Member]) -> Iterator[tuple[_Member, list[ir.Instruction]]]:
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
        if isinstance(offset, ir.Imm):
            offset = ir.Imm.of(lowest, offset.type)
        elif anchor.constant != lowest:
            base, _ = split_constant(self._values, offset)
            assert isinstance(base, Register)
            type = base.type.unsigned
            offset = e.value("add", type, base.view(type), lowest) if lowest else base.view(type)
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

    def _deliver(self, member: _Member, data: dict[int, ir.VReg | ir.Imm]) -> None:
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

    def _scan(self, number: int) -> None:
        """Finds the accesses of a block that may pass each other."""
        memory, epoch = self._memory, self._memory.epochs[number]
        pending: dict[_Key, _Pending] = {}
        for position, step in enumerate(self.e.program.blocks[number].instructions):
            if not step.opcode.has(_TOUCHES_MEMORY):
                continue
            key, member = self._member(step, number, position) or (None, None)
            changed = memory.changed_by(step)
            spaces = changed or memory.space(step)
            epoch = advance(epoch, changed)
            for other, waiting in list(pending.items()):
                if waiting.space & spaces and (changed or waiting.stores):
                    if other != key or (
                        member and self._conflicts(other, waiting, member, changed)
                    ):
                        self._close(other, pending.pop(other))
                elif len(pending) > _MOST_BASES:
                    self._close(other, pending.pop(other))
            if key and member and spaces != EVERY_SPACE:
                waiting = pending.setdefault(key, _Pending(spaces))
                (waiting.stores if changed else waiting.loads).append(member)
                if key[1] is None:
                    self._epochs[number, position] = version(epoch, spaces)
        for key, waiting in pending.items():
            self._close(key, waiting)

    def _conflicts(self, key: _Key, waiting: _Pending, member: _Member, is_store: int) -> bool:
        """Whether an access may touch, in any lane, what a waiting store from its base writes."""
        if not waiting.stores:
            return False
        if len(waiting.stores) >= _FURTHEST:
            return True
        dwords = range(member.constant, member.end, DWORD_BYTES)
        distances = [at - store.constant for store in waiting.stores for at in dwords]
        if is_store or key[1] is None:  # lanes whose stores overlap race, in any order
            return any(abs(distance) < DWORD_BYTES for distance in distances)
        step = 1 << Bounds(self.e.program).of(key[1]).zeros
        return any(
            (distance + DWORD_BYTES - 1) % step < 2 * DWORD_BYTES - 1 for distance in distances
        )

    def _member(self, step: ir.Instruction, block: int, at: int) -> tuple[_Key, _Member] | None:
        is_qword = step.opcode is LOAD and moved_type(step).size == QWORD_BYTES
        if not (is_qword or step.opcode in (SURFACE_READ, SURFACE_WRITE)) or step.predicate:
            return None
        surface, offset, *stored = step.sources
        data, *more = (*stored, *step.results)
        if more or step.volatile or not is_plain(step, self.e.width):
            return None
        base, constant = split_constant(self._values, offset)
        if not all(map(self._values.is_stable, (data, offset, base or offset))):
            return None
        assert isinstance(data, ir.VReg | ir.Imm)
        if base is not None:
            constant = int((ir.i64 if surface == ir.MEMORY else ir.i32).from_bits(constant))
        return (surface, base), _Member(constant, block, at, data)

    def _close(self, key: _Key, waiting: _Pending) -> None:
        """Divides the accesses from one base into groups."""
        (surface, base), loads = key, waiting.loads
        for run in _windows(waiting.stores, MOST_COMPONENTS, may_skip=False):
            self._groups += self._parts(run, is_load=False)
        if not loads or (len(loads) == 1 and base is not None):
            return
        may_be_block = surface != ir.MEMORY and waiting.space != PRIVATE
        if may_be_block and base is None:
            self._add_constants(surface, loads)
            return
        is_block = may_be_block and base is not None and self._pressure.is_uniform(base)
        for run in _windows(loads, BLOCK_DWORDS[-1] if is_block else MOST_COMPONENTS):
            self._groups += self._parts(run, is_load=True)

    def _parts(self, run: list[_Member], is_load: bool) -> list[list[_Member]]:
        """Cuts a run where a member would move too far, or through too much pressure."""
        ordered = sorted(run, key=lambda each: each.position, reverse=not is_load)
        if len(run) == 1 or self._make_room(ordered):
            return [ordered]
        # Stores may leave no gap, so their halves go by offset.
        halves, middle = ordered if is_load else run, len(run) // 2
        return self._parts(halves[:middle], is_load) + self._parts(halves[middle:], is_load)

    def _make_room(self, group: list[_Member]) -> bool:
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
        if size > _BLOCK_BYTES and max(raised) > self._pressure.budget:
            return False
        profile[first + 1 : last + 1] = raised
        return True

    def _add_constants(self, surface: Operand, loads: list[_Member]) -> None:
        """Groups loads from constant offsets, with those of earlier blocks too.

        A load may go where it did not run only if it cannot stray there when nothing did before.
        """
        dominates, here = self._values.graph.dominates, loads[0].block
        reach = max(
            self._sizes.get(surface, 0) - DWORD_BYTES, *(load.end - DWORD_BYTES for load in loads)
        )
        known = self._constants[surface, self._epochs[here, loads[0].position]]
        earlier = [each for each in known[-_MOST_OPEN:] if dominates(each.group[0].block, here)]
        is_still = len({self._epochs[here, each.position] for each in loads}) == 1
        if surface in self._written or not is_still:
            earlier = []
        rest = [load for load in loads if not any(self._join(each, load) for each in earlier)]
        reach = max([reach, *(each.reach for each in earlier)])
        for run in _windows(rest, BLOCK_DWORDS[-1]):
            for group in self._parts(run, is_load=True):
                self._groups.append(group)
                known += [_Constants(group, reach)] * is_still

    def _join(self, earlier: _Constants, load: _Member) -> bool:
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


def _windows(members: list[_Member], most: int, may_skip: bool = True) -> list[list[_Member]]:
    """Divides members into runs that each lie within `most` dwords."""
    runs: list[list[_Member]] = []
    for member in sorted(members, key=lambda each: each[:3]):
        distance = member.constant - runs[-1][0].constant if runs else -1
        if distance in range(0, most * DWORD_BYTES - member.data.type.size + 1, DWORD_BYTES) and (
            may_skip or distance == len(runs[-1]) * DWORD_BYTES
        ):
            runs[-1].append(member)
        else:
            runs.append([member])
    return runs


def _merge(program: ir.Program) -> ir.Program:
    return _Merger(program).merge()


merge_accesses = ir.Pass("merge-accesses", _merge, needs=ir.Property.RESOURCES)
