"""Puts a hook before each access, and at each thing that orders accesses."""

from __future__ import annotations

import collections
from collections.abc import Iterator

import attrs

import ir
from ir.opcodes import SUBGROUP_BARRIER
from sim.engines.interpreter.executable import Worker
from sim.lir import opcodes as lir
from sim.lir.code import Const, Kernel, Op, SpaceKind
from sim.runtime.launch import Launch
from sim.tools.checks.base import Options
from sim.tools.checks.memory.hook.layout import Role
from sim.tools.checks.memory.indices import IndexSources
from sim.tools.checks.memory.sites import Site
from sim.tools.checks.memory.watch import MemoryWatch, Plan


class MemoryCheck:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._sites: list[Site] = []
        self._plan: Plan | None = None

    def instrument(self, kernel: Kernel, sites: Iterator[int]) -> Kernel:
        # A subgroup barrier has no op, so its place is found from the order of origins.
        meetings = collections.deque(
            origin
            for origin, piece in enumerate(kernel.origins)
            if isinstance(piece, ir.Instruction) and piece.opcode is SUBGROUP_BARRIER
        )

        def meetings_before(origin: int) -> Iterator[Op]:
            while meetings and meetings[0] < origin:
                meeting = Op(lir.HOOK, None, (), meetings.popleft())
                yield self._hook(Role.SUBGROUP_BARRIER, meeting, sites)

        blocks, indices = [], IndexSources(kernel)
        for number, block in enumerate(kernel.blocks):
            ops: list[Op] = []
            if number == 0:
                ops.append(self._hook(Role.START, Op(lir.HOOK, None, (), block.origin), sites))
            for op in block.ops:
                if op.opcode in (lir.BARRIER, lir.FENCE) or _is_watched_access(op):
                    ops += meetings_before(op.origin)
                    ops += self._watched(op, sites, indices)
                elif op.opcode is lir.STRAY:
                    ops.append(self._hook(Role.INDEX, op, sites))
                else:
                    ops.append(op)
            ops += meetings_before(block.origin)
            blocks.append(block._replace(ops=tuple(ops)))
        return attrs.evolve(kernel, blocks=tuple(blocks))

    def watch(self, launch: Launch, worker: Worker) -> MemoryWatch:
        if self._plan is None:
            self._plan = Plan(self._sites, launch, self._options.lockstep)
        return MemoryWatch(self._plan, self._options, launch, worker)

    def _watched(self, op: Op, sites: Iterator[int], indices: IndexSources) -> list[Op]:
        if op.opcode is lir.BARRIER:
            return [op, self._hook(Role.AFTER_BARRIER, op, sites)]
        if op.opcode is lir.FENCE:
            return [op, self._hook(Role.FENCE, op, sites)]
        # Shared-memory messages finish in order, so Intel's code frees its locks with no fence.
        unlocks = (
            op.opcode is lir.ATOMIC_EXCHANGE and op.space and op.space.kind is SpaceKind.SHARED
        )
        fences = [op._replace(opcode=lir.FENCE, args=())] * bool(
            unlocks and self._options.is_machine_code
        )
        return [
            *(self._hook(Role.FENCE, f, sites) for f in fences),
            self._hook(Role.ACCESS, op, sites, indices.of(op.args[0])),
            op,
        ]

    def _hook(
        self, role: Role, op: Op, sites: Iterator[int], indices: frozenset[int] = frozenset()
    ) -> Op:
        self._sites.append(site := Site(next(sites), role, op, indices))
        args = op.args if role is Role.INDEX else op.args[:2]
        return Op(lir.HOOK, None, args, op.origin, enable=op.enable, site=site.number)


def _is_watched_access(op: Op) -> bool:
    """Not if it is at a fixed, sound place in memory that no other invocation writes."""
    if op.space is None or not op.opcode.is_access:
        return False
    space, offsets, size = op.space, op.args[0], Site(0, Role.ACCESS, op).size
    if space.kind in (SpaceKind.BUFFER, SpaceKind.SHARED) or not isinstance(offsets, Const):
        return True
    if space.kind is SpaceKind.REGISTERS:
        return False
    each = offsets.each
    return any(at + size > space.size or at % size for at in each)
