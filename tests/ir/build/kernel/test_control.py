"""Selections, loops and functions, against the same logic in plain Python."""

import itertools

import numpy as np
import pytest

import ir
from tests.ir.build.kernel.running import WIDTHS, assert_gives, assert_maps

NUMBERS = np.arange(-5, 32, dtype=np.int32)


def assert_like(formula, python, numbers=NUMBERS):
    expected = np.array([python(int(n)) for n in numbers], numbers.dtype)
    assert_maps(lambda k, n: [formula(k, n)], [numbers], [expected])


def test_if_elif_else():
    def formula(k, n):
        v, large = k.var(0, ir.i32), n > 20
        with k.if_(n < 0):
            v.set(1)
        with k.elif_(large):
            with k.if_(n == 25):
                v.set(2)
            with k.elif_(lambda: n == 26):
                v.set(3)
        with k.elif_(lambda: n % 2 == 0):
            v.set(4)
        with k.else_():
            v.set(n * 10)
        return v

    def python(n):
        return 1 if n < 0 else {25: 2, 26: 3}.get(n, 0) if n > 20 else 4 if n % 2 == 0 else n * 10

    assert_like(formula, python)


def test_an_elif_condition_runs_only_in_the_lanes_left():
    k = ir.KernelBuilder(workgroup_size=20)
    asked = k.buffer("asked", ir.u32)
    with k.if_(k.global_id(0) < 13):
        pass
    with k.elif_(lambda: asked.atomic_add(0, 1) > 0):
        pass
    assert_gives(k.finish(), {}, {"asked": np.array([7], np.uint32)})


def test_nested_loops_with_break_continue_and_a_truth_variable():
    def formula(k, n):
        total, odd = k.var(0, ir.i32), k.var(False)
        with k.range(n) as i:
            with k.if_(i % 3 == 1):
                k.continue_()
            j = k.var(i)
            with k.while_(lambda: j > 0):
                j -= 2
                with k.if_(j == 6):
                    k.continue_()
                with k.elif_(lambda: j == 3):
                    k.break_()
                total += j
                odd ^= True
            with k.if_(total > 150):
                k.break_()
        return k.select(odd, total, -total)

    def python(n):
        total, odd = 0, False
        for i in range(n):
            if i % 3 == 1:
                continue
            j = i
            while j > 0:
                j -= 2
                if j == 6:
                    continue
                if j == 3:
                    break
                total, odd = total + j, not odd
            if total > 150:
                break
        return total if odd else -total

    assert_like(formula, python)


def summary(k, *bounds, **options):
    """How many numbers a range has, and their sum."""
    count, total = k.var(0, ir.i32), k.var(0, ir.i32)
    with k.range(*bounds, **options) as i:
        count += 1
        total += i.cast(ir.i32)
    return [count, total]


def summaries(ranges):
    return np.array([[len(r) for r in ranges], [sum(r) for r in ranges]], np.int32)


@pytest.mark.parametrize("type", [ir.u8, ir.i8], ids=str)
def test_ranges_end_at_the_limits_of_their_type(type):
    low, high = type.lowest, type.highest
    edges = [low, low + 1, 5, high - 1, high]
    pairs = list(itertools.product(edges, repeat=2))
    starts, stops = np.array(pairs, type.dtype).T.copy()
    steps = [1, 2, 100, 255, -1, -3, -200]

    def formula(k, a, b):
        rows = [row for step in steps for row in summary(k, a, b, step)]
        return rows + summary(k, a, high, 7) + summary(k, a, low, -7) + summary(k, a, 20, 7)

    expected = [summaries([range(a, b, step) for a, b in pairs]) for step in steps]
    expected += [
        summaries([range(a, *r) for a, _ in pairs]) for r in ((high, 7), (low, -7), (20, 7))
    ]
    assert_maps(formula, [starts, stops], np.concatenate(expected), widths=(16,))

    steps = [0, 1, 3, high, *((-1, -5, low) if type.is_signed else ())]
    triples = list(itertools.product(edges, edges, steps))
    expected = summaries([range(*triple) if triple[2] else range(0) for triple in triples])
    assert_maps(summary, list(np.array(triples, type.dtype).T.copy()), expected, widths=WIDTHS)


def test_ranges_of_python_numbers():
    forms = [(5,), (0,), (-3,), (2, 9), (9, 2), (1, 10, 4), (4, -1, -1), (9, 0, -2), (3, 3, -1)]
    expected = np.concatenate([summaries([range(*form)]) for form in forms])
    assert_maps(lambda k, _: [r for f in forms for r in summary(k, *f)], [NUMBERS[:1]], expected)


def test_a_range_reads_its_bounds_once():
    def formula(k, n):
        stop, count = k.var(n), k.var(0, ir.i32)
        with k.range(stop):
            stop -= 1
            count += 1
        return count

    assert_like(formula, lambda n: len(range(n)))


def test_code_after_a_jump_never_runs():
    k = ir.KernelBuilder(workgroup_size=12)
    out, i = k.buffer("out", ir.u32), k.global_id(0)
    with k.loop():
        out[i] = 1
        k.break_()
        with k.range(i):
            out[i] = 2
    with k.if_(i < 5):
        k.return_()
        out[i] = 3
    with k.range(2):
        k.continue_()
        out[i] = 4
    with k.if_(i < 9):
        out[i] += 10
        k.return_()
    with k.else_():
        k.return_()
    out[i] = 5
    assert_gives(k.finish(), {}, {"out": np.array([1] * 5 + [11] * 4 + [1] * 3, np.uint32)})


def test_functions_with_early_returns_and_several_results():
    def formula(k, n):
        @k.function(ir.i32, returns=(ir.i32, bool))
        def least_factor(n):
            with k.range(2, n) as d, k.if_(n % d == 0):
                k.return_(d, True)
            return n, False

        @k.function(ir.i32, bool, returns=ir.i32)
        def signed_factor(n, flip=False):
            factor, found = least_factor(n)
            with k.if_(found ^ flip):
                k.return_(factor)
            with k.else_():
                k.return_(-factor)

        return signed_factor(n) * 100 + signed_factor(flip=True, n=n + 1) + signed_factor(9)

    def factor(n):
        return next((d for d in range(2, n) if n % d == 0), -n)

    assert_like(formula, lambda n: factor(n) * 100 - factor(n + 1) + 3)


def test_uniforms_constants_and_arrays_reach_everywhere():
    k = ir.KernelBuilder(workgroup_size=4)
    out, i = k.buffer("out", ir.f32), k.global_id(0)
    with k.if_(i < 2):
        scale, half = k.uniform("scale", ir.f32), k.const(0.5)
        out[i] = scale

    @k.function(ir.u32)
    def bump(at):
        out[at] += scale * half

    assert bump(i) is None
    out[i] *= scale
    assert_gives(k.finish(), {"scale": 4.0}, {"out": np.array([24, 24, 8, 8], np.float32)})


def test_lanes_meet_again_after_loops_and_calls():
    k = ir.KernelBuilder(workgroup_size=32)
    out, i = k.buffer("out", ir.u32), k.global_id(0)

    @k.function(ir.u32, returns=ir.u32)
    def climb(goal):
        n = k.var(0)
        with k.loop():
            with k.if_(n == goal):
                k.return_(n)
            n += 1

    met = k.var(0)
    with k.range(3) as n:
        met += k.reduce_add(1, cluster=8)
        with k.if_(i % 3 == n):
            k.continue_()
        climb(i)
    out[i] = climb(i) + 100 * met + 10_000 * k.reduce_add(1, cluster=8)
    assert_gives(k.finish(), {}, {"out": np.arange(32, dtype=np.uint32) + 82_400})
