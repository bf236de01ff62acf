"""The analyses that the native engine's speed rests on. Results are tested elsewhere."""

import ir
from sim.engines.native.coarsening import choose_plan
from sim.lir.lower import lower


def plan_of(body, size=64):
    k = ir.KernelBuilder("k", workgroup_size=size)
    body(k, k.buffer("out", ir.u32))
    return choose_plan(lower(k.finish()), may_coarsen=True)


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


def test_threads_are_coarsened_unless_the_width_can_show():
    def plain(k, out):
        out[k.global_id(0)] = 1

    def by_lane(k, out):
        out[k.global_id(0)] = k.subgroup_lane()

    def ticket(k, out):
        out[k.global_id(0)] = out.atomic_add(0, 1)

    assert [plan_of(body).lanes for body in (plain, by_lane, ticket)] == [32, 8, 8]


def test_a_narrow_workgroup_joins_its_rows_unless_that_scatters_a_loop():
    def counting(k, out):
        total = k.var(0, ir.u32)
        with k.range(out.length) as j:
            total.set(total * total + j ^ k.global_id(0) + total // 3)
        out[k.global_id(1) * 64 + k.global_id(0)] = total

    def summing(k, out):
        total = k.var(0, ir.u32)
        with k.range(out.length) as j:
            total += out[j * 64 + k.global_id(0)]
        out[0] = total

    assert [plan_of(body, size=(8, 8)).lanes for body in (counting, summing)] == [32, 8]
