"""Chooses how many of a workgroup's threads run as one wider vector."""

from __future__ import annotations

from sim.atomics import atomic_use
from sim.lanecode import Kernel
from sim.native.plan import Plan

_WIDEST = 32
_VECTOR_REGISTER_BYTES = 16 * 32  # what AVX2 and NEON both have


def choose_plan(kernel: Kernel, may_fuse: bool) -> Plan:
    """Wider vectors hide latency and share scalar work, until their values no longer fit."""
    if may_fuse and not kernel.width_matters and atomic_use(kernel).lanes_commute:
        x, y, z = kernel.workgroup_size
        lanes = _WIDEST
        while lanes > kernel.width:
            # Ids keep their shapes only while a thread stays in one row of the workgroup.
            splits_rows = y * z > 1 and x % kernel.width == 0 and x % lanes != 0
            if lanes < 2 * kernel.invocations and not splits_rows:
                plan = Plan(kernel, lanes)
                if any(plan.waiting.get(position) for position in plan.barriers):
                    break  # whether such a barrier is met depends on the real threads
                if lanes == 16 or _carried_bytes(plan) <= _VECTOR_REGISTER_BYTES * 3 // 2:
                    return plan
            lanes //= 2
    return Plan(kernel, kernel.width)


def _carried_bytes(plan: Plan) -> int:
    """The most vector bytes that any loop carries around."""
    variables, liveness = plan.kernel.variables, plan.liveness
    heads = {t for p in plan.waiting for t in plan.blocks[p].targets if t <= p}

    def carried(head: int) -> int:
        numbers = liveness.variables(liveness.live_in[head])
        types = [variables[n].type for n in numbers if not plan.shape_of(n).proven]
        return sum(type.size if type else 4 for type in types) + 4 * bool(plan.waiting[head])

    return max(map(carried, heads), default=0) * plan.lanes
