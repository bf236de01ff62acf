"""Thread coarsening: runs several threads' invocations as one vector, where that cannot show."""

from __future__ import annotations

import math

from sim.engines.native.plan import ThreadPlan
from sim.lir.atomics import atomic_use
from sim.lir.code import WIDEST_THREAD, Kernel, count_ops
from sim.lir.flow import loop_depths
from sim.lir.passes import Stage, run_passes
from sim.lir.passes.barrier_elimination import widen_threads

_NARROWEST = 8
_VECTOR_REGISTER_BYTES = 16 * 32  # what AVX2 and NEON both have
_PASSES_OF_A_LOOP = 16  # a guess
_OPS_PER_GATHER = 100  # twice the lanes save a gather's time in about so many ops


def choose_plan(kernel: Kernel, may_coarsen: bool) -> ThreadPlan:
    """Optimises a kernel, and plans its threads.

    Unless it `may_coarsen`, the plan keeps the kernel's threads and counts their steps exactly.
    """
    if not may_coarsen:
        return ThreadPlan(run_passes(kernel, Stage.EXACT), kernel.width)
    kernel = run_passes(kernel, Stage.FAST)
    plan = _coarsen(kernel) or ThreadPlan(kernel, kernel.width)
    if not plan.barriers:
        return plan
    wide = widen_threads(kernel, plan.lanes)
    joined = run_passes(wide, Stage.BARRIERS)
    return plan if joined is wide else ThreadPlan(joined, plan.lanes)


def _coarsen(kernel: Kernel) -> ThreadPlan | None:
    """A plan with the best lane count, or None if the kernel's own threads could show.

    Wider vectors hide latency and share scalar work, until their values no longer fit in registers.
    """
    if kernel.width_matters or not atomic_use(kernel).lanes_commute:
        return None
    x, y, z = kernel.workgroup_size
    most = min(max(1 << (kernel.invocations - 1).bit_length(), _NARROWEST), WIDEST_THREAD)
    # Ids keep their shapes only within one row of the workgroup.
    plan = ThreadPlan(
        kernel, math.gcd(x, WIDEST_THREAD) if y * z > 1 and x % _NARROWEST == 0 else most
    )
    if plan.lanes < most and _gains(wider := ThreadPlan(kernel, most), plan):
        plan = wider
    if plan.lanes == WIDEST_THREAD and _carried_bytes(plan) > _VECTOR_REGISTER_BYTES * 3 // 2:
        plan = ThreadPlan(kernel, WIDEST_THREAD // 2)
    return plan if plan.lanes == kernel.width or not _has_partial_barrier(plan) else None


def _gains(wider: ThreadPlan, plan: ThreadPlan) -> bool:
    """Whether the kernel computes enough to pay for the accesses that lose their shapes."""
    ops = gathers = 0
    for position, depth in enumerate(loop_depths(plan.blocks)):
        weight = _PASSES_OF_A_LOOP ** min(depth, 3)
        ops += weight * count_ops(plan.blocks[position].ops)
        gathers += weight * (wider.scattered[position] - plan.scattered[position])
    return ops * (wider.lanes // plan.lanes) >= 2 * _OPS_PER_GATHER * gathers


def _has_partial_barrier(plan: ThreadPlan) -> bool:
    """Whether only some lanes may reach a barrier. The real threads then decide if it is met."""
    if plan.barriers and plan.lanes < plan.kernel.width:
        plan = ThreadPlan(
            plan.kernel, plan.kernel.width
        )  # uniform in a narrow vector is not enough
    return any(map(plan.waiting.get, plan.barriers))


def _carried_bytes(plan: ThreadPlan) -> int:
    """The most vector bytes that any loop carries around."""
    variables, liveness = plan.kernel.variables, plan.liveness
    heads = {t for p in plan.waiting for t in plan.blocks[p].targets if t <= p}

    def carried(head: int) -> int:
        numbers = liveness.variables(liveness.live_in[head])
        types = [variables[n].type for n in numbers if not plan.shape_of(n).proven]
        return sum(type.size if type else 4 for type in types) + 4 * bool(plan.waiting[head])

    return max(map(carried, heads), default=0) * plan.lanes
