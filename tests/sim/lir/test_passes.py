"""Each rewrite applies where it should, and keeps the result."""

import contextlib
import itertools
from unittest import mock

import numpy as np
import pytest

import ir
import sim
from ir.folding import ON_INTEGERS
from ir.types import INTEGER_TYPES
from sim.engines.native.access.coalescing import find_records
from sim.engines.native.coarsening import choose_plan
from sim.lir import opcodes as lir
from sim.lir.code import SpaceKind, table
from sim.lir.flow import loop_depths
from sim.lir.folding import fold
from sim.lir.lower import lower
from sim.lir.passes import propagation
from tests.sim.engines.llvm.jit import apply
from tests.sim.engines.native.cooperative import assert_engines_agree


def built(body, size=64):
    k = ir.KernelBuilder("k", workgroup_size=size)
    body(k, k.buffer("data", ir.u32), k.global_id(0))
    program = k.finish()
    return program, choose_plan(lower(program), may_coarsen=True)


def result(program, data, groups=1):
    data = np.array(data, np.uint32)
    sim.run(program, {"data": data}, groups, engine="native")
    return data.tolist()


@pytest.mark.parametrize("seed", range(24))
def test_the_engines_agree_on_cooperating_kernels(seed):
    assert_engines_agree(seed)


@pytest.mark.parametrize("type", INTEGER_TYPES)
def test_folding_gives_what_numpy_does(type):
    values = [type.lowest, type.highest, 0, 1, 7, 33, type.highest - 5]
    a, b = np.array(list(itertools.product(values, repeat=2)), type.dtype).T
    count = b.astype(np.uint64) % max(type.bits, 32)
    wide = a.view(type.unsigned.dtype).astype(np.uint64)
    expected = {
        "add": a + b,
        "sub": a - b,
        "mul": a * b,
        "xor": a ^ b,
        "min": np.minimum(a, b),
        "shl": wide << count,
        "shr": wide >> count,
        "asr": a.view(type.signed.dtype).astype(np.int64) >> count.astype(np.int64),
        "cmp_lt": a < b,
    }
    for name, wanted in expected.items():
        own = None if name == "cmp_lt" else type
        args = table(a.tolist(), type), table(b.tolist(), type)
        found = fold(lir.OPCODES[name], own, len(a), args)
        assert list(found.each) == wanted.astype(type.unsigned.dtype).tolist(), name


@pytest.mark.parametrize("type", INTEGER_TYPES)
def test_folding_gives_what_the_engines_do(type):
    values = [type.lowest, type.highest, -1, -7, 0, 1, 2, 7, 32, 33, 64]
    pairs = itertools.product(map(type.to_bits, values), repeat=2)
    columns = np.array(list(pairs), type.unsigned.dtype).T.copy()
    for opcode in map(lir.OPCODES.get, ON_INTEGERS):
        args = columns[: len(opcode.args)]
        ran = apply(opcode.name, type, [(type, column.view(type.dtype)) for column in args])
        found = fold(opcode, type, len(ran), [table(column.tolist(), type) for column in args])
        assert list(found.each) == ran.view(type.unsigned.dtype).tolist(), opcode


def test_a_short_counted_loop_unrolls_even_if_lanes_leave_it_early():
    def body(k, data, i):
        total = k.var(0, ir.u32)
        with k.range(3) as j:
            with k.if_(i < j):
                k.break_()
            total += j + 10
        data[i] = total

    program, plan = built(body, 8)
    assert not any(loop_depths(plan.blocks))
    assert result(program, [0] * 8) == [10, 21] + [33] * 6


def test_a_branch_around_a_little_arithmetic_becomes_selects():
    def body(k, data, i):
        a, b = k.var(data[i]), k.var(i)
        with k.if_(a < b):
            held = a.get()
            a.set(b)
            b.set(held)
        with k.else_():
            b += 1
        data[i] = a * 100 + b

    program, plan = built(body, 8)
    assert len(plan.blocks) == 1
    assert result(program, [3] * 8) == [301, 302, 303, 304, 403, 503, 603, 703]
    assert len(choose_plan(lower(program), may_coarsen=False).blocks) > 1


@pytest.mark.parametrize("length", [5, 32, 50])
@pytest.mark.parametrize("is_skipped", [False, True])
def test_a_private_array_is_a_table_only_if_every_lane_fills_it(length, is_skipped):
    def body(k, data, i):
        squares = k.private("squares", ir.u32, length)
        with k.if_(i > 3 if is_skipped else k.const(1, ir.u32) > 0):
            for n in range(length):
                squares[n] = n * n + 1
        data[i] = squares[data[i]]

    program, plan = built(body)
    assert bool(plan.kernel.constants) != is_skipped
    picks = np.arange(64) * 7 % (length + 1)
    expected = (picks**2 + 1) * (picks < length) * (np.arange(64) > 3 if is_skipped else 1)
    with pytest.warns(sim.OutOfBoundsWarning, match="squares"):
        assert result(program, picks) == expected.tolist()


@pytest.mark.parametrize("size", [32, 256])
def test_a_tree_of_maxima_needs_no_barrier_or_shared_memory(size):
    def body(k, data, i):
        tile, local, gap = k.shared("tile", ir.u32, size), k.local_id(0), k.var(size // 2)
        tile[local] = data[i]
        k.barrier()
        with k.while_(lambda: gap > 0):
            with k.if_(local < gap):
                tile[local] = k.max(tile[local], tile[local + gap])
            k.barrier()
            gap >>= 1
        data[i] = tile[0]

    program, plan = built(body, size)
    assert not plan.barriers
    assert all(op.space.kind is SpaceKind.BUFFER for op in plan.kernel.ops() if op.space)
    values = np.random.default_rng(1).integers(0, 2**32, (3, size))
    assert result(program, values.ravel(), 3) == np.repeat(values.max(axis=1), size).tolist()


def test_a_barrier_that_some_threads_skip_is_still_an_error():
    def body(k, data, i):
        with k.if_(k.local_id(0) < 32):
            k.barrier()

    with pytest.raises(sim.ExecutionError, match="can never meet"):
        result(built(body)[0], [0])


def test_neighbouring_accesses_join_but_not_across_a_store():
    def body(k, data, i):
        a, b, c = data[4 * i + 2], data[4 * i], data[(2 * i + 1) * 2 + 1]
        data[4 * i] = b + c
        data[4 * i + 1] = a
        data[4 * i + 3] = data[4 * i + 1] + 1

    program, plan = built(body, 8)
    records = find_records(plan.blocks[0].ops).values()
    assert {tuple(record.fields.values()) for record in records} == {(2, 0, 3), (0, 1)}
    expected = [[8 * i + 3, 4 * i + 2, 4 * i + 2, 4 * i + 3] for i in range(8)]
    assert result(program, range(32)) == np.ravel(expected).tolist()


@pytest.mark.parametrize("fields", [(0, 1), (1, 0), (0, 1, 2), (2, 3, 0, 1), (1, 2, 3, 4, 0)])
def test_neighbouring_stores_that_overlap_between_lanes_keep_their_order(fields):
    def body(k, data, i):
        start = data[i] + 8
        for field in fields:
            data[start + field] = 100 * field + i + 1

    starts = [0, 1, 1, 5, 4, 9, 7, 2]
    expected = starts + [0] * 16
    for field, lane in itertools.product(fields, range(8)):
        expected[8 + starts[lane] + field] = 100 * field + lane + 1
    assert result(built(body, 8)[0], starts + [0] * 16) == expected


def test_the_warning_names_the_field_that_is_out_of_bounds():
    def body(k, data, i):
        first = data[3 * i]
        second = data[3 * i + 1]
        data[3 * i] = first + second

    program, _ = built(body, 8)
    line = body.__code__.co_firstlineno + 2
    with pytest.warns(sim.OutOfBoundsWarning, match=f"test_passes.py:{line}"):
        assert result(program, range(22))[18:] == [37, 19, 20, 21]


def test_trying_to_unroll_nested_loops_takes_bounded_work(monkeypatch):
    def body(k, data, i):
        with contextlib.ExitStack() as loops:
            for _ in range(18):
                loops.enter_context(k.range(data.length))
            data[i] += 1

    folds = mock.Mock(wraps=fold)
    monkeypatch.setattr(propagation, "fold", folds)
    built(body)
    assert 0 < folds.call_count < 5000
