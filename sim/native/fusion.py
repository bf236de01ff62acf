"""Chooses how many of a workgroup's invocations run as one vector, where that cannot show."""

from __future__ import annotations

import math

from sim.atomics import atomic_use
from sim.lanecode import Kernel
from sim.native.plan import Plan

_NARROWEST, _WIDEST = 8, 32
_VECTOR_REGISTER_BYTES = 16 * 32  # what AVX2 and NEON both have


def choose_plan(kernel: Kernel, may_fuse: bool) -> Plan:
    """Wider vectors hide latency and share scalar work, until their values no longer fit."""
    if may_fuse and not kernel.width_matters and atomic_use(kernel).lanes_commute:
        plan = Plan(kernel, _most_lanes(kernel))
        if plan.lanes == _WIDEST and _carried_bytes(plan) > _VECTOR_REGISTER_BYTES * 3 // 2:
            plan = Plan(kernel, _WIDEST // 2)
        if plan.lanes == kernel.width or not _has_partial_barrier(plan):
            return plan
    return Plan(kernel, kernel.width)


def _has_partial_barrier(plan: Plan) -> bool:
    """Whether a barrier that only some lanes reach is met depends on the real threads."""
    if plan.barriers and plan.lanes < plan.kernel.width:
        plan = Plan(plan.kernel, plan.kernel.width)  # uniform in a narrow vector is not enough
    return any(map(plan.waiting.get, plan.barriers))


def _most_lanes(kernel: Kernel) -> int:
    x, y, z = kernel.workgroup_size
    if y * z > 1 and x % _NARROWEST == 0:
        return math.gcd(x, _WIDEST)  # ids keep their shapes only within one row of the workgroup
    return min(max(1 << (kernel.invocations - 1).bit_length(), _NARROWEST), _WIDEST)


def _carried_bytes(plan: Plan) -> int:
    """The most vector bytes that any loop carries around."""
    variables, liveness = plan.kernel.variables, plan.liveness
    heads = {t for p in plan.waiting for t in plan.blocks[p].targets if t <= p}

    def carried(head: int) -> int:
        numbers = liveness.variables(liveness.live_in[head])
        types = [variables[n].type for n in numbers if not plan.shape_of(n).proven]
        return sum(type.size if type else 4 for type in types) + 4 * bool(plan.waiting[head])

    return max(map(carried, heads), default=0) * plan.lanes
