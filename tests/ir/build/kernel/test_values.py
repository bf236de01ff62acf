"""Operators, conversions, variables and the builder's methods, against numpy."""

import itertools
import operator

import numpy as np
import pytest

import ir
import sim
from tests.ir.build.kernel.running import WIDTHS, assert_gives, assert_maps, type_of

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
WRAPPING = (operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor)


def integer_pairs(type):
    edges = [type.lowest, type.highest, 1, 2, 7, 100, *((-1, -7) if type.is_signed else (3, 64))]
    pairs = list(itertools.product([0, *edges], filter(None, edges)))
    return [np.array(column, type.dtype) for column in zip(*pairs, strict=True)]


@pytest.mark.parametrize("type", [ir.u8, ir.i8, ir.i16, ir.u32, ir.i32, ir.u64, ir.i64], ids=str)
def test_integer_operators_mean_what_they_do_in_numpy(type):
    def formula(a, b):
        constants = (1, 4, 7, *((-1, -4, -7) if type.is_signed else ()))
        return [
            *(op(x, y) for op in WRAPPING for x, y in ((a, b), (a, 5), (5, a))),
            *(part for c in (b, *constants) for part in divmod(a, c)),
            *divmod(100, b),
            *(-a, +a, ~a, abs(a), a**0, a**1, a**2, a**5),
            *(a << 3, a >> 3, a << (b & 7), a >> (b & 7), 1 << (b & 3), 100 >> (b & 3)),
        ]

    inputs = integer_pairs(type)
    with np.errstate(all="ignore"):
        expected = formula(*inputs)
    widths = WIDTHS if type is ir.i32 else (8,)
    assert_maps(lambda k, a, b: formula(a, b), inputs, expected, widths)


def test_quotient_and_remainder_truncate():
    a, b = np.array([[7, -7, 7, -7], [2, 2, -2, -2]], np.int32)
    expected = np.array([[3, -3, -3, 3], [1, -1, 1, -1]], np.int32)
    assert_maps(lambda k, a, b: [k.quotient(a, b), k.remainder(a, b)], [a, b], expected)


def test_a_negated_unsigned_value_wraps_before_it_is_compared():
    a = np.array([0, 1, 2**31], np.uint32)
    assert_maps(
        lambda k, a: [k.min(-a, 5), (-a > 5).cast(ir.u32)], [a], [np.minimum(-a, 5), -a > 5]
    )


@pytest.mark.parametrize("type", [ir.f16, ir.f32, ir.f64], ids=str)
def test_float_operators_and_methods(type):
    a, b = np.random.default_rng(0).uniform(-9, 9, (2, 40)).astype(type.dtype)

    def shared(a, b):
        return [a + b, a - 2, 2 - a, a * 0.1, a / b, 1 / a, -a, abs(a), a**2]

    def formula(k, a, b):
        return [
            *shared(a, b),
            *(k.min(a, b), k.max(a, 0), k.clamp(a, -1, 2.5), k.clamp(1, a, 3), k.abs(a)),
            *(k.sqrt(abs(a)), k.floor(a), k.ceil(a), k.trunc(a), k.round_even(a), k.fract(a)),
            *(k.rcp(a), k.fma(a, 2, b), k.select(a < b, a, 1), -k.const(1.5, type) * a),
        ]

    expected = [
        *shared(a, b),
        *(np.minimum(a, b), np.maximum(a, 0), a.clip(-1, 2.5), a.clip(1, 3), abs(a)),
        *(np.sqrt(abs(a)), np.floor(a), np.ceil(a), np.trunc(a), np.rint(a), a - np.floor(a)),
        *(1 / a, a * 2 + b, np.where(a < b, a, 1), -1.5 * a),
    ]
    assert_maps(formula, [a, b], expected, widths=(16,))


def test_inexact_math_is_close_to_numpy():
    a = np.linspace(0.25, 3, 16, dtype=np.float32)
    wanted = [a**-0.5, np.exp2(a), np.log2(a), np.sin(a), np.cos(a), a**1.5, 3**a]

    def formula(k, a, *wanted):
        found = [k.rsqrt(a), k.exp2(a), k.log2(a), k.sin(a), k.cos(a), a**1.5, 3**a]
        return [(abs(f - w) < 1e-5).cast(ir.u32) for f, w in zip(found, wanted, strict=True)]

    assert_maps(formula, [a, *wanted], np.ones((7, 16), np.uint32), widths=(8,))


def test_bit_methods():
    numbers = [1, 2, 0x80000000, 0xFFFFFFFF, 0x00F0F000]

    def formula(k, a):
        counts = k.count_ones(a), k.leading_zeros(a), k.trailing_zeros(a)
        return [
            *counts,
            k.reverse_bits(a),
            k.mul_high(a, a),
            k.asr(a, 31),
            k.shr(a, 4),
            k.shl(a, 1),
        ]

    def row(n):
        bits = f"{n:032b}"
        counts = bits.count("1"), bits.index("1"), bits[::-1].index("1")
        return [
            *counts,
            int(bits[::-1], 2),
            n * n >> 32,
            int(bits[0] * 32, 2),
            n >> 4,
            2 * n % 2**32,
        ]

    expected = np.array([row(n) for n in numbers], np.uint32).T
    assert_maps(formula, [np.array(numbers, np.uint32)], expected)


def test_comparisons_and_truth_values():
    a, b = np.array(list(itertools.product([-1, 0, 2, np.nan], repeat=2)), np.float32).T.copy()

    def truths(a, b, select):
        p, q = a < 1, b < 1
        return [
            *(op(x, y) for op in COMPARISONS for x, y in ((a, b), (a, 0), (np.float32(0), a))),
            *(p & q, p | q, p ^ q, ~p, p == q, p != q, p & True, False | q, np.True_ ^ p),
            select(a < b, p, q),
        ]

    expected = np.array(truths(a, b, np.where), np.uint8)
    assert_maps(lambda k, a, b: [t.cast(ir.u8) for t in truths(a, b, k.select)], [a, b], expected)


def test_casts_and_bitcasts():
    a = np.array([-300.75, -1.5, 0, 2.5, 70000.25], np.float32)
    whole = a.astype(np.int32)

    def formula(k, a):
        n = a.cast(ir.i32)
        found = n, n.cast(ir.u32), n.cast(ir.u8), n.cast(ir.i16), a.bitcast(ir.u32), a.cast(bool)
        return [v.cast(ir.f64) for v in (*found, k.const(1.0).bitcast(ir.i32))]

    expected = [whole, *(whole.astype(t) for t in ("u4", "u1", "i2")), a.view("u4"), a != 0]
    assert_maps(formula, [a], np.array([*expected, [0x3F800000] * 5], np.float64))


def test_numpy_scalars_work_on_either_side():
    def formula(a):
        return [np.float32(2) * a, a + np.int64(3), np.float64(0.5) - a, np.array(4.0) / a]

    a = np.arange(1, 5, dtype=np.float32)
    assert_maps(lambda k, a: formula(a), [a], np.array(formula(a), np.float32), widths=(8,))


def test_a_read_of_a_variable_never_changes_later():
    def formula(k, a):
        v = k.var(a)
        seen = [v + 0, v.get(), +v, v.cast(ir.i32), v.bitcast(ir.i32), v**1, v // 1, k.var(v)]
        v += 100
        kept = a * 2
        v.set(kept)
        v += 1
        return [*seen, kept, v]

    a = np.arange(10, dtype=np.int32)
    assert_maps(formula, [a], [*[a] * 8, a * 2, a * 2 + 1])


def test_every_update_in_place():
    updates = "iadd isub imul ifloordiv imod ipow ilshift irshift iand ior ixor"
    ops = [getattr(operator, name) for name in updates.split()]

    def formula(k, a):
        variables = [k.var(a) for _ in ops]
        for op, variable in zip(ops, variables, strict=True):
            assert op(variable, 3) is variable
        return variables

    a = np.arange(-8, 8, dtype=np.int32)
    assert_maps(formula, [a], [op(a.copy(), 3) for op in ops])


def test_a_variable_as_an_index_is_read_at_each_access():
    k = ir.KernelBuilder()
    out, at = k.buffer("out", ir.i32), k.var(0, ir.i32)
    for value in (5, 6, 7):
        out[at] = value
        at += 1
    out[1] += 10
    assert_gives(k.finish(), {}, {"out": np.array([5, 16, 7], np.int32)})


def test_system_values_in_three_dimensions():
    k = ir.KernelBuilder(workgroup_size=(3, 2, 2))
    out = k.buffer("out", ir.u32)
    x, y, z = map(k.global_id, range(3))
    kinds = k.local_id, k.workgroup_id, k.num_workgroups
    for row, value in enumerate([*(kind(d) for kind in kinds for d in range(3)), k.local_index()]):
        out[((row * 4 + z) * 6 + y) * 6 + x] = value
    z, y, x = np.indices((4, 6, 6), np.uint32)
    rows = [x % 3, y % 2, z % 2, x // 3, y // 2, z // 2, x * 0 + 2, x * 0 + 3, x * 0 + 2]
    rows.append(x % 3 + 3 * (y % 2) + 6 * (z % 2))
    assert_gives(k.finish(), {}, {"out": np.ravel(rows)}, groups=(2, 3, 2))


@pytest.mark.parametrize("width", WIDTHS)
def test_subgroup_methods(width):
    a = np.random.default_rng(1).integers(1, 200, 64).astype(np.uint32)
    threads, index = a.reshape(-1, width), np.arange(64)
    combiners = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
    combiners |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    identities = {"mul": 1, "min": 2**32 - 1, "and": 2**32 - 1}

    def formula(k, a):
        lane = k.subgroup_lane()
        return [
            *(lane, k.subgroup_id(), k.subgroup_size(), k.num_subgroups()),
            *(k.vote_any(a > 190).cast(ir.u32), k.vote_all(a > 10).cast(ir.u32), k.ballot(a > 99)),
            *(
                k.shuffle(a, lane ^ 1),
                k.shuffle(a, lane.cast(ir.i32) - 1),
                k.reduce_add(a, cluster=4),
            ),
            *(
                getattr(k, f"{kind}_{name}")(a)
                for name in combiners
                for kind in ("reduce", "scan", "exclusive_scan")
            ),
        ]

    rows = [index % width, index // width, np.full(64, width), np.full(64, 64 // width)]
    ballots = ((threads > 99) << np.arange(width)).sum(1)
    rows += [r.repeat(width) for r in ((threads > 190).any(1), (threads > 10).all(1), ballots)]
    rows += [a[index ^ 1], np.roll(threads, 1, 1), a.reshape(-1, 4).sum(1).repeat(4)]
    for name, ufunc in combiners.items():
        scan = ufunc.accumulate(threads, 1, np.uint32)
        exclusive = np.insert(scan[:, :-1], 0, identities.get(name, 0), 1)
        rows += [scan[:, -1].repeat(width), scan, exclusive]
    assert_maps(formula, [a], np.array([r.ravel() for r in rows], np.uint32), widths=(width,))


def test_shared_and_private_arrays():
    k = ir.KernelBuilder(workgroup_size=40)
    out, tile, own = k.buffer("out", ir.u16), k.shared("t", ir.u16, 40), k.private("p", ir.u16, 3)
    me = k.local_id(0)
    tile[me] = k.global_id(0).cast(ir.u16)
    k.fence()
    k.barrier()
    with k.range(own.length) as n:
        own[n] = tile[tile.length - 1 - me] + n.cast(ir.u16)
    out[k.global_id(0)] = own[me % 3]
    i = np.arange(80)
    expected = i // 40 * 40 + 39 - i % 40 + i % 40 % 3
    assert_gives(k.finish(), {}, {"out": expected.astype(np.uint16)}, groups=2)


def test_atomics():
    k = ir.KernelBuilder(workgroup_size=20)
    cells, old = k.buffer("cells", ir.i32), k.buffer("old", ir.i32)
    i = k.global_id(0).cast(ir.i32)
    for cell, name in enumerate(["add", "sub", "min", "max", "and", "or", "xor"]):
        getattr(cells, f"atomic_{name}")(cell, i + 64)
    with k.if_(i == 3):
        old[0] = cells.atomic_exchange(7, 1)
        old[1] = cells.atomic_compare_exchange(7, 0, 2)
        old[2] = cells.atomic_compare_exchange(7, 1, 3)
        cells.atomic_store(8, cells.atomic_load(7) + 1)
    v = np.arange(20) + 64
    combined = [ufunc.reduce(v, initial=70) for ufunc in (np.add, np.subtract, np.minimum)]
    others = np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor
    combined += [ufunc.reduce(v, initial=70) for ufunc in others]
    expected = {"cells": np.array([*combined, 3, 4], np.int32), "old": np.array([70, 1, 1], "i4")}
    assert_gives(k.finish(), {"cells": np.full(9, 70, np.int32)}, expected)


@pytest.mark.parametrize(("dtype", "digits"), [("f2", 2), ("f4", 6), ("f8", 12)])
def test_floats_divide_with_a_remainder_as_in_numpy(dtype, digits):
    random = np.random.default_rng(1)
    a, b = (
        random.choice([-1, 1], (2, 64)) * 10 ** random.uniform(-digits, digits, (2, 64))
    ).astype(dtype)
    a[:4], b[:4] = (1, -1, 1, 6), (0.1, np.inf, np.inf, -3)
    k = ir.KernelBuilder("divide", workgroup_size=64)
    x, y, i = k.buffer("x", type_of(a)), k.buffer("y", type_of(a)), k.global_id(0)
    x[i], y[i] = divmod(x[i], y[i])
    whole, rest = a.copy(), b.copy()
    sim.run(k.finish(), {"x": whole, "y": rest}, engine="interpreter")
    np.testing.assert_array_equal(rest, a % b)
    np.testing.assert_allclose(whole, a // b, rtol=2 * np.finfo(dtype).eps)


def test_a_whole_power_of_a_negative_float_is_defined():
    k = ir.KernelBuilder("powers")
    a = k.buffer("a", ir.f32)
    a[1], a[2], a[3] = a[0] ** 3, a[0] ** -2.0, a[0] ** 0
    program, values = k.finish(), np.float32([-2, 0, 0, 0])
    sim.run(program, {"a": values}, engine="interpreter")
    assert values.tolist() == [-2, -8, 0.25, 1]
    assert " pow " not in str(program)
