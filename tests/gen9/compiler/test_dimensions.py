"""Compiled code that tests indices once, or not at all, still bounds each by its dimension."""

import contextlib
import random

import numpy as np
import pytest

import gen9
import ir
import sim

pytestmark = pytest.mark.filterwarnings("ignore::sim.OutOfBoundsWarning")

LANES = 16


def random_walk(seed):
    """A kernel that sums elements in one or two loops, and the same in Python."""
    rng = random.Random(seed)
    type = rng.choice([ir.u32, ir.i32])
    # Each index is a sum of multiples of the lane, of both counters and of a uniform.
    weights = [[rng.choice([0, 0, 0, 1, 1, -1, 2]) for _ in range(4)] for _ in range(2)]
    weights[rng.randrange(2)] = rng.choice([[0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0]])
    taps = [(rng.randint(-1, 2), rng.randint(-1, 2)) for _ in range(rng.choice([0, 1, 6]))]
    loops = [
        (rng.choice([0, 0, 1]), rng.choice([0, 1, "n", "n", "fixed"]), rng.choice([1, 1, 1, 3]))
        for _ in range(2)
    ]
    guards = [rng.choice([None, None, 0, 1]) for _ in range(2)]
    unroll = rng.choice([None, None, False])

    def indices(terms):
        return [
            sum(t * w if w >= 0 else 0 - t for t, w in zip(terms, row, strict=True))
            for row in weights
        ]

    k = ir.KernelBuilder("walk", workgroup_size=LANES, width=8)
    a, out = k.buffer("a", ir.u32[:, :]), k.buffer("out", ir.u32[:])
    n, shift, total = k.uniform("n", type), k.uniform("shift", type), k.var(0)
    shape = [length.cast(type) for length in a.shape]
    with contextlib.ExitStack() as stack:
        counters = []
        for start, stop, step in loops:
            end = {"n": n, "fixed": 3, 0: shape[0], 1: shape[1]}[stop]
            counters.append(
                stack.enter_context(k.range(start, end, step, type=type, unroll=unroll))
            )
        y, x = indices([k.global_id(0).cast(type), *counters, shift])
        for index, axis in zip((y, x), guards, strict=True):
            if axis is not None:
                stack.enter_context(k.if_(index < shape[axis]))
        for dy, dx in [(0, 0), *taps]:
            total.set(
                total * 3 + a[y + (dy + 1) - 1, x + (dx + 1) - 1] if dy or dx else total + a[y, x]
            )
    out[k.global_id(0)] = total

    def walk(a, n, shift, lane):
        ends, total = {"n": n, "fixed": 3, 0: a.shape[0], 1: a.shape[1]}, 0
        outer, inner = (range(start, ends[stop], step) for start, stop, step in loops)
        for y, x in (indices([lane, i, j, shift]) for i in outer for j in inner):
            tests = zip((y, x), guards, strict=True)
            if all(axis is None or type.from_bits(i) < a.shape[axis] for i, axis in tests):
                for dy, dx in [(0, 0), *taps]:
                    is_inside = 0 <= y + dy < a.shape[0] and 0 <= x + dx < a.shape[1]
                    total = total * (3 if dy or dx else 1) + (
                        int(a[y + dy, x + dx]) if is_inside else 0
                    )
                    total %= 2**32
        return total

    return k.finish(), walk


def check_walk(seed):
    program, walk = random_walk(seed)
    binary, rng = gen9.compile(program), np.random.default_rng(seed)
    for _ in range(8):
        a = rng.integers(1, 2**32, rng.choice([0, 3, 7, 8, 9, 16, 17, 20], 2), np.uint32)
        n, shift = int(rng.choice([0, 1, 3, 4, 8, 9])), int(rng.choice([0, 1, 2, 5, 2**30]))
        out = np.zeros(LANES, np.uint32)
        sim.run(binary, {"a": a, "out": out, "n": n, "shift": shift}, engine="interpreter")
        assert out.tolist() == [walk(a, n, shift, lane) for lane in range(LANES)]


@pytest.mark.parametrize("seed", range(2))
def test_random_loops_read_what_python_does(seed):
    check_walk(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2, 12))
def test_more_random_loops_read_what_python_does(seed):
    check_walk(seed)


def product(is_flat):
    k = ir.KernelBuilder("product", workgroup_size=(8, 8))
    a, b, c = (k.buffer(name, ir.f32 if is_flat else ir.f32[:, :]) for name in "abc")
    n = k.uniform("n", ir.u32)
    x, y, total = k.global_id(0), k.global_id(1), k.var(0.0)

    def at(row, column):
        return row * n + column if is_flat else (row, column)

    with k.range(n) as i:
        total += a[at(y, i)] * b[at(i, x)]
    c[at(y, x)] = total
    return gen9.compile(k.finish())


def test_a_product_issues_about_as_much_as_with_flat_indices():
    a, b = np.random.default_rng(0).integers(0, 9, (2, 64, 64)).astype(np.float32)
    issued = []
    for is_flat in (True, False):
        args = {"a": a, "b": b, "c": np.zeros_like(a), "n": 64}
        issued.append(sim.profile(product(is_flat), args, (8, 8)).instructions)
        assert np.array_equal(args["c"], a @ b)
    assert issued[1] < 1.1 * issued[0]


@pytest.mark.parametrize("step", [1, 2])
def test_a_branch_or_a_loop_on_the_shape_leaves_no_test(step):
    k = ir.KernelBuilder("rows", workgroup_size=8)
    a, y = k.buffer("a", ir.f32[:, :]), k.global_id(0)
    with k.if_(y < a.shape[0]), k.range(0, a.shape[1], step) as x:
        a[y, x] *= 2
    stage = gen9.stages(k.finish())["hoist-dimension-tests"]
    assert not {"index", "vote_all"} & {step.opcode.name for step in stage.instructions()}


@pytest.mark.parametrize("width", [8, 32])
def test_a_stencil_reads_zeros_past_each_edge(width):
    k = ir.KernelBuilder("box", workgroup_size=(8, 4), width=width)
    a, out = k.buffer("a", ir.i32[:, :]), k.buffer("out", ir.i32[:, :])
    x, y = k.global_id(0), k.global_id(1)
    out[y, x] = sum(a[y + dy - 1, x + dx - 1] * (3 * dy + dx + 1) for dy, dx in np.ndindex(3, 3))
    binary = gen9.compile(k.finish())
    for rows, columns in [(13, 25), (12, 24), (9, 17), (1, 1)]:
        a = np.random.default_rng(rows).integers(1, 99, (rows, columns), np.int32)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, 1), (3, 3))
        expected = (windows * np.arange(1, 10).reshape(3, 3)).sum((2, 3))[:, : columns - 2]
        out = np.zeros(expected.shape, np.int32)
        sim.run(binary, {"a": a, "out": out}, (4, 4), engine="interpreter")
        assert np.array_equal(out, expected)
