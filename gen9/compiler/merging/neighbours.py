"""Finds the accesses of a block that have one base and may pass each other.

Loads may move up to the first of their kind, and stores down to the last.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import attrs

import ir
from gen9.compiler.operands import retyped
from ir.analysis.bounds import Bounds, split_constant
from ir.analysis.lanes import is_plain
from ir.analysis.memory import EVERY_SPACE, Memory, advance, version
from ir.analysis.values import Values
from ir.opcodes import Trait
from ir.operands import Operand
from ir.passes.editor import Editor

_MOST_BASES = 32  # whose accesses wait for neighbours at once
_MOST_STORES = 64  # that wait at one base
_TOUCHES_MEMORY = Trait.READS_MEMORY | Trait.WRITES_MEMORY | Trait.ORDERS


class Member(NamedTuple):
    """A load or a store of one value, which may join its neighbours."""

    constant: int  # what its offset adds to the base that it shares with others
    block: int
    position: int
    data: ir.VReg | ir.Imm
    version: int  # of its space

    @property
    def end(self) -> int:
        return self.constant + self.data.type.size


@attrs.define
class Neighbours:
    """Accesses from one base, in order. Their offsets are constants if it is None."""

    surface: Operand
    base: ir.VReg | None
    space: int
    loads: list[Member] = attrs.Factory(list)
    stores: list[Member] = attrs.Factory(list)

    def emit_offset(self, e: Editor, constant: int) -> Operand:
        """Emits the offset that adds a constant to the base."""
        type = ir.u64 if self.surface == ir.MEMORY else ir.u32
        if self.base is None:
            return ir.Imm.of(constant, type)
        base = retyped(self.base, type)
        return e.value("add", type, base, constant) if constant else base


def find_neighbours(
    program: ir.Program, number: int, is_wanted: Callable[[ir.Instruction], bool]
) -> Iterator[Neighbours]:
    """Yields the wanted accesses of a block, divided where one may not pass another."""
    memory = Memory(program)
    epoch = memory.epochs[number]
    pending: dict[object, Neighbours] = {}
    for position, step in enumerate(program.blocks[number].instructions):
        if not step.opcode.has(_TOUCHES_MEMORY):
            continue
        changed = memory.changed_by(step)
        spaces, epoch = changed or memory.space(step), advance(epoch, changed)
        key = member = None
        if spaces != EVERY_SPACE and is_wanted(step) and (found := _split_access(program, step)):
            base, constant, data = found
            key = step.sources[0], base
            member = Member(constant, number, position, data, version(epoch, spaces))
        for other, waiting in list(pending.items()):
            if waiting.space & spaces and (changed or waiting.stores):
                if other != key or (member and _conflicts(program, waiting, member, bool(changed))):
                    yield pending.pop(other)
            elif len(pending) > _MOST_BASES:
                yield pending.pop(other)
        if key and member:
            waiting = pending.setdefault(key, Neighbours(*key, spaces))
            (waiting.stores if changed else waiting.loads).append(member)
    yield from pending.values()


def _split_access(
    program: ir.Program, step: ir.Instruction
) -> tuple[ir.VReg | None, int, ir.VReg | ir.Imm] | None:
    """The base, the constant and the data of an access that may move."""
    values, (surface, offset, *stored) = Values(program), step.sources
    data, *more = (*stored, *step.results)
    if more or step.predicate or not is_plain(step, program.width):
        return None
    base, constant = split_constant(values, offset)
    if not all(map(values.is_stable, (data, offset, base or offset))):
        return None
    assert isinstance(data, ir.VReg | ir.Imm)
    if base is None:
        return None, constant, data
    assert isinstance(base, ir.VReg)
    return base, int((ir.i64 if surface == ir.MEMORY else ir.i32).from_bits(constant)), data


def _conflicts(program: ir.Program, waiting: Neighbours, member: Member, is_store: bool) -> bool:
    """Whether an access may touch, in any lane, what a waiting store from its base writes."""
    stores = waiting.stores
    if len(stores) >= _MOST_STORES or not stores:
        return bool(stores)
    if is_store or waiting.base is None:  # lanes whose stores overlap race, in any order
        return any(each.constant < member.end and member.constant < each.end for each in stores)
    step, size = 1 << Bounds(program).of(waiting.base).zeros, member.data.type.size
    return any(
        (member.end - 1 - each.constant) % step < size + each.data.type.size - 1 for each in stores
    )
