"""Works out what a seeded schedule needs to know of a kernel."""

from __future__ import annotations

import contextlib
import operator

import ir
from gen9.timing.occupancy import room_in_subslice
from sim.engines.interpreter.executable import Interleaving
from sim.errors import ArgumentError
from sim.lir import opcodes as lir
from sim.lir.atomics import atomic_use
from sim.lir.code import Kernel

MOST_SEED = 2**64 - 1


def parse_seed(seed: int, what: str = "schedule") -> int:
    with contextlib.suppress(TypeError):
        if not isinstance(seed, bool) and 0 <= operator.index(seed) <= MOST_SEED:
            return operator.index(seed)
    raise ArgumentError(f"{what} is {seed!r}; give a seed, which is an int from 0 to 2**64 - 1")


def can_see_order(kernel: Kernel) -> bool:
    """Whether the order of a kernel's atomics or volatile accesses could show in its result."""
    return not atomic_use(kernel).lanes_commute or any(op.volatile for op in kernel.ops())


def plan_interleaving(
    kernel: Kernel, device: ir.DeviceInfo, group_count: int, seed: int
) -> Interleaving:
    """Plans a launch's interleaving from its plain lane code, so that no tool's hooks change it."""
    has_barrier = any(op.opcode is lir.BARRIER for op in kernel.ops())
    room = room_in_subslice(kernel.threads, kernel.shared_bytes, has_barrier, device)
    # We also run a workgroup that is too large for the part.
    resident = max(min(room.values()), 1) * device.slices * device.subslices_per_slice
    origins = frozenset(
        op.origin
        for op in kernel.ops()
        if op.opcode.is_atomic or op.volatile or op.opcode is lir.FENCE
    )
    return Interleaving(parse_seed(seed), max(min(resident, group_count), 1), origins)
