"""Puts the counting hooks into a copy of a kernel, and says which instructions each stands for."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from gen9.machine.codec import decode
from gen9.machine.instruction import Instruction as MachineInstruction
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Exit, Op, SpaceKind, Value
from sim.runtime.hooks import HookedKernel
from sim.runtime.launch import Launch
from sim.runtime.prepared import Prepared
from sim.tools.profiling.classes import Nature, nature_in_ir, nature_in_machine_code
from sim.tools.profiling.jitted.layout import Role

_ROLES = {SpaceKind.SHARED: Role.SHARED, SpaceKind.PRIVATE: Role.PRIVATE}


class Probe(NamedTuple):
    """A hook. Its site number is its position in the plan."""

    role: Role
    pieces: tuple[int, ...] = ()  # a block's instructions, or an access's one
    access: Op | None = None
    is_whole: bool = False  # the access is all of its message


class Plan:
    """A *piece* is an instruction: its origin in a program, or its byte offset in a binary."""

    def __init__(self, launch: Launch) -> None:
        self._kernel = kernel = launch.prepared.kernel
        self._is_lifted = launch.binary is not None
        self._scratch = {array.name for array in launch.program.private_arrays if array.per_thread}
        code = decode(launch.binary.code) if launch.binary else ()
        self._offsets = list(itertools.accumulate((i.size for i in code), initial=0))
        self._positions = {offset: position for position, offset in enumerate(self._offsets)}
        self._code: dict[int, MachineInstruction] = dict(zip(self._offsets, code, strict=False))
        self.probes: list[Probe] = []
        self.natures: dict[int, Nature] = {}
        self.global_messages: set[int] = set()
        blocks = [block._replace(ops=tuple(self._hooked(block))) for block in kernel.blocks]
        if self._is_lifted:  # its first block fills the payload, and nothing jumps back to that
            start = self._hook(Probe(Role.THREAD), blocks[0].origin)
            blocks[0] = blocks[0]._replace(ops=(start, *blocks[0].ops))
        self.hooked = HookedKernel(attrs.evolve(kernel, blocks=tuple(blocks)))

    def _hook(self, probe: Probe, origin: int, *args: Value) -> Op:
        self.probes.append(probe)
        enable = probe.access.enable if probe.access else None
        return Op(lir.HOOK, None, args, origin, enable=enable, site=len(self.probes) - 1)

    def _piece(self, origin: int) -> int | None:
        if not self._is_lifted:
            return origin
        location = self._kernel.origins[origin].location
        return location.byte_offset if location else None

    def _hooked(self, block: Block) -> Iterator[Op]:
        if not block.steps:
            yield from block.ops
            return
        pieces = self._pieces(block)
        for piece in pieces:
            self.natures[piece] = (
                nature_in_machine_code(self._code[piece])
                if self._is_lifted
                else nature_in_ir(self._kernel.origins[piece])
            )
        for owner, ops in itertools.groupby(block.ops, lambda op: self._piece(op.origin)):
            if owner is not None and self.natures[owner].class_name == "memory":
                yield from self._message(owner, list(ops))
            else:
                yield from ops
        # A call lifts to a branch even if it has no predicate.
        is_fixed = self._is_lifted and isinstance(block.condition, Const)
        if block.exit is Exit.BRANCH and block.condition is not None and not is_fixed:
            yield self._hook(Probe(Role.BRANCH, pieces), block.origin, block.condition)
        else:
            yield self._hook(Probe(Role.BLOCK, pieces), block.origin)

    def _pieces(self, block: Block) -> tuple[int, ...]:
        """A block stands for its terminator's instruction, and those just before it."""
        last = self._piece(block.origin)
        assert last is not None
        if not self._is_lifted:
            return tuple(range(last + 1 - block.steps, last + 1))
        end = self._positions[last] + 1
        return tuple(self._offsets[end - block.steps : end])

    def _message(self, piece: int, ops: list[Op]) -> Iterator[Op]:
        roles = [self._role(op) for op in ops]
        is_whole = len(roles) - roles.count(None) == 1
        if Role.SHARED not in roles:
            self.global_messages.add(piece)
        if not is_whole:
            yield self._hook(Probe(Role.MESSAGE), ops[0].origin)
        for op, role in zip(ops, roles, strict=True):
            if role is not None:
                yield self._hook(Probe(role, (piece,), op, is_whole), op.origin, op.args[0])
            yield op

    def _role(self, op: Op) -> Role | None:
        """None unless it is one of its message's accesses."""
        space = op.space
        if space is None or (space.kind is SpaceKind.REGISTERS and space.name not in self._scratch):
            return None
        if self._is_lifted and op.opcode is lir.ATOMIC_LOAD:
            return None  # half of an atomic that the IR lacks; the other half counts
        return _ROLES.get(space.kind, Role.GLOBAL)


_plans: weakref.WeakKeyDictionary[Prepared, Plan] = weakref.WeakKeyDictionary()


def plan_for(launch: Launch) -> Plan:
    if launch.prepared not in _plans:
        _plans[launch.prepared] = Plan(launch)
    return _plans[launch.prepared]
