"""The analyses that the native engine's speed rests on. Results are tested elsewhere."""

import numpy as np

import ir
import sim
from sim.lowering import lower
from sim.native.fusion import choose_plan


def plan_of(body, size=64):
    k = ir.KernelBuilder("k", workgroup_size=size)
    body(k, k.buffer("out", ir.u32))
    return choose_plan(lower(k.finish()), may_fuse=True)


def test_a_uniform_loop_under_a_divergent_branch_needs_no_mask_or_blend():
    def body(k, out):
        i = k.global_id(0)
        with k.if_(i < out.length), k.range(out.length) as j:
            out[i + j] = j

    plan = plan_of(body)
    assert len(plan.divergent) == 1
    assert not plan.blended
    assert all(shape.proven for shape in plan.shapes.values())


def test_only_a_value_that_outlives_a_divergent_loop_is_blended():
    def body(k, out):
        total = k.var(0, ir.u32)
        with k.range(k.global_id(0)) as j:
            total += j
        out[k.global_id(0)] = total

    assert len(plan_of(body).blended) == 1


def test_threads_fuse_unless_the_width_can_show():
    def plain(k, out):
        out[k.global_id(0)] = 1

    def by_lane(k, out):
        out[k.global_id(0)] = k.subgroup_lane()

    def ticket(k, out):
        out[k.global_id(0)] = out.atomic_add(0, 1)

    assert [plan_of(body).lanes for body in (plain, by_lane, ticket)] == [32, 8, 8]
    assert plan_of(plain, size=(16, 4)).lanes == 16


def test_short_counted_loops_are_peeled_and_still_right():
    k = ir.KernelBuilder("k", workgroup_size=16)
    out, i = k.buffer("out", ir.u32), k.global_id(0)
    total, a = k.var(0, ir.u32), k.var(0, ir.u32)
    with k.while_(lambda: (a < 2) | (a < i)):  # the guess of two passes is wrong for most lanes
        total += a
        with k.if_(total > 50):
            k.break_()
        a += 1
    out[i] = total
    program, result = k.finish(), np.zeros(16, np.uint32)
    kernel = lower(program)
    assert len(choose_plan(kernel, may_fuse=True).blocks) > len(kernel.blocks)
    sim.run(program, {"out": result}, engine="native")
    assert result.tolist() == [min(sum(range(max(n, 2))), 55) for n in range(16)]
