"""Indices that wrap, are negative or are huge reach what they reach in the program, and no more."""

import functools
import mmap
import random
import warnings

import numpy as np
import pytest

import gen9
import ir
import sim
from tests.gen9.compiler.expansion import opcodes_of, run

LANES, LENGTH, WRAP = 8, 700, 1 << 32
DATA = np.random.default_rng(0).integers(1, WRAP, LENGTH, np.uint32)
# Each is near a place where an index, its offset or a signed number wraps.
EDGES = [0, 1 << 20, 1 << 28, 1 << 29, 1 << 30, 1 << 31, 3 << 30, (1 << 30) - (1 << 22)]


def element(index):
    return int(DATA[index % WRAP]) if index % WRAP < LENGTH else 0


def nasty(rng):
    return (rng.choice([0, 0, 0, 0, *EDGES]) + rng.choice([0, 1, 2, 5, 40, -1, -3])) % WRAP


def loads_and_clamps(program, stage="remove-dead-code-2"):
    """For each block that loads, how many loads and how many `min`s it has."""
    blocks = gen9.stages(program)[stage].blocks
    names = [[step.opcode.name for step in block.instructions] for block in blocks]
    return [(n.count("surface_read"), n.count("min")) for n in names if "surface_read" in n]


INDICES = [
    lambda lane, a, b, i, j: a + lane + i * b,
    lambda lane, a, b, i, j: (lane + a) * b + i,
    lambda lane, a, b, i, j: (i * b + j) * 3 + lane - 1,
    lambda lane, a, b, i, j: a - i + j * b,
    lambda lane, a, b, i, j: a + i * 100 + (i & 3) * b + 300,
    lambda lane, a, b, i, j: lane * a + (i + j) * b * a,
    lambda lane, a, b, i, j: i + j - 2,
    lambda lane, a, b, i, j: i * j + a,
    lambda lane, a, b, i, j: a + lane + i * (1 << 28),
]


def check_loops(seed, runs=12):
    """A random nest of loops over random indices, against Python's own integers."""
    rng = random.Random(seed)
    type, step, stores = rng.choice([ir.u32, ir.i32]), rng.choice([1, 1, 2, 64]), rng.random() < 0.3
    indices, inner = rng.sample(INDICES, rng.randint(1, 3)), rng.choice([1, 3, None])
    offsets, starts_at_zero = rng.choice([[0], [0, 1], [-1, 0, 200]]), rng.random() < 0.5
    k = ir.KernelBuilder("k", workgroup_size=LANES, width=rng.choice([8, 16]))
    x, out = k.buffer("x", ir.u32), k.buffer("out", ir.u32)
    a, b, start, stop, turns = (
        k.uniform(name, type) for name in ("a", "b", "start", "stop", "turns")
    )
    lane, total = k.global_id(0).cast(type), k.var(0, ir.u32)
    with k.range(0 if starts_at_zero else start, stop, step) as i:
        with k.range(0, inner or turns, type=type) as j:
            for index in indices:
                for offset in offsets:
                    at = index(lane, a, b, i, j)
                    total.set(total * 3 + x[at + offset if offset >= 0 else at - -offset])
        if stores:
            out[lane] = total
    out[lane] = total
    binary = gen9.compile(k.finish())
    for _ in range(runs):
        first = 0 if starts_at_zero else int(type.from_bits(nasty(rng)))
        last = min(
            max(first + rng.choice([-1, 0, 1, 5, 9]) * step, type.lowest), type.highest - step
        )
        a, b, turns = nasty(rng), nasty(rng), rng.randrange(4)
        expected = [0] * LANES
        for lane in range(LANES):
            for i in range(first, last, step):
                for j in range(inner or turns):
                    for index in indices:
                        for offset in offsets:
                            found = element(index(lane, a, b, i, j) + offset)
                            expected[lane] = (expected[lane] * 3 + found) % WRAP
        numbers = {"a": a, "b": b, "start": first, "stop": last, "turns": turns}
        args = {name: type.from_bits(n % WRAP) for name, n in numbers.items()}
        args |= {"x": DATA, "out": np.zeros(LANES, np.uint32)}
        with warnings.catch_warnings(action="ignore", category=sim.OutOfBoundsWarning):
            sim.run(binary, args, engine="interpreter")
        assert args["out"].tolist() == expected, numbers


@pytest.mark.parametrize(
    "seed", [1, 3, *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 24))]
)
def test_random_indices_in_loops(seed):
    check_loops(seed)


def column_sums():
    k = ir.KernelBuilder("k", workgroup_size=LANES)
    x, out = k.buffer("x", ir.u32), k.buffer("out", ir.u32)
    rows, pitch, total = k.uniform("rows", ir.u32), k.uniform("pitch", ir.u32), k.var(0, ir.u32)
    with k.range(rows) as row:
        total.set(total + x[row * pitch + k.global_id(0)])
    out[k.global_id(0)] = total
    return k.finish()


def test_a_loop_gets_a_copy_with_no_guards():
    first, *_, last = loads_and_clamps(column_sums())
    assert (first[1], last) == (0, (1, 1))


@pytest.mark.parametrize("pitch", [100, 1 << 30])
def test_both_copies_of_a_loop_warn_of_strays(pitch):
    args = {"x": DATA, "out": np.zeros(LANES, np.uint32), "rows": 9, "pitch": pitch}
    with pytest.warns(sim.OutOfBoundsWarning):
        sim.run(gen9.compile(column_sums()), args, engine="interpreter")
    rows = [[element(row * pitch + lane) for row in range(9)] for lane in range(LANES)]
    assert args["out"].tolist() == [sum(row) % WRAP for row in rows]


def test_a_loop_starts_where_another_stopped():
    k = ir.KernelBuilder("k", workgroup_size=LANES)
    x, out, lane = k.buffer("x", ir.u32), k.buffer("out", ir.u32), k.global_id(0)
    rows, pitch = k.uniform("rows", ir.u32), k.uniform("pitch", ir.u32)
    total, start, row = k.var(0, ir.u32), k.var(0, ir.u32), k.var(0, ir.u32)
    with k.loop():
        start.set(x[row * pitch + lane] * 2)
        row += 1
        with k.if_(row >= rows):
            k.break_()
    with k.range(rows) as row:
        total += x[start + row * pitch]
    out[lane] = total
    xs = np.uint32([5, 1 << 29] * 20)
    args = {"x": xs, "out": np.zeros(LANES, np.uint32), "rows": np.uint32(3), "pitch": np.uint32(2)}
    assert run(gen9.compile(k.finish()), args)["out"].tolist() == [15, 0] * 4


def test_accesses_far_apart_share_a_clamp_even_in_the_largest_buffer():
    offsets, length = (-5000, 0, 64, 100_000), (WRAP - (1 << 24)) // 4
    k = ir.KernelBuilder("k", workgroup_size=1)
    x, out, at = k.buffer("x", ir.u32), k.buffer("out", ir.u32), k.uniform("at", ir.i32)
    for n, found in enumerate([x[at + offset] for offset in offsets]):
        out[n] = found
    program = k.finish()
    assert loads_and_clamps(program) == [(4, 1)]
    binary, huge = gen9.compile(program), np.frombuffer(mmap.mmap(-1, 4 * length), np.uint32)
    huge[: 1 << 17] = huge[-(1 << 17) :] = np.arange(1, 1 + (1 << 17))
    for at in (0, -64, -100_001, 4999, length - 1, length + 4999, 1 << 30, -(1 << 30), 2**31 - 1):
        found = np.zeros(4, np.uint32)
        with warnings.catch_warnings(action="ignore", category=sim.OutOfBoundsWarning):
            sim.run(binary, {"x": huge, "out": found, "at": at}, engine="interpreter")
        assert found.tolist() == [huge[at + n] if 0 <= at + n < length else 0 for n in offsets]


def test_a_branch_that_bounds_an_index_leaves_it_no_guard():
    k = ir.KernelBuilder("k", workgroup_size=32)
    x, tile, lane = k.buffer("x", ir.u32), k.shared("tile", ir.u32, 32), k.local_id(0)
    k.shared("other", ir.u32, 4)[0] = 1
    tile[31 - lane] = x[lane]
    k.barrier()
    with k.if_(lane >= (distance := x[32])):
        x[lane] = tile[lane - distance]
    program = k.finish()
    assert not {"select", "min"} & set(opcodes_of(gen9.stages(program)["bind-resources"]))
    found = run(gen9.compile(program), {"x": np.uint32([*range(32), 3])})["x"]
    assert found.tolist() == [0, 1, 2, *range(31, 2, -1), 3]


def test_a_remainder_of_an_id_needs_no_guard_and_no_wide_product():
    k = ir.KernelBuilder("k", workgroup_size=64)
    x, tile, lane = k.buffer("x", ir.u32), k.shared("tile", ir.u32, 18), k.local_id(0)
    with k.if_(lane < 18):
        tile[lane] = x[lane]
    k.barrier()
    x[lane] = tile[lane % 18] + lane // 18
    stages = gen9.stages(program := k.finish())
    assert not {"select", "mul_high", "quotient"} & set(opcodes_of(stages["fold-constants-2"]))
    found = run(gen9.compile(program), {"x": DATA[:64]})["x"]
    assert (found == DATA[np.arange(64) % 18] + np.arange(64, dtype=np.uint32) // 18).all()


@pytest.mark.parametrize("device", ["skl", "glk"])
@pytest.mark.parametrize("lowest", [0, -(1 << 15), -(1 << 15) - 1, 1])
def test_a_factor_that_fits_a_word_is_narrowed(device, lowest):
    k = ir.KernelBuilder("k", workgroup_size=16, device=gen9.device(device))
    x, y, lane = k.buffer("x", ir.i32), k.buffer("y", ir.i32), k.local_id(0)
    x[lane] *= k.min(k.max(y[lane], lowest), lowest + 0xFFFF)
    binary, xs = gen9.compile(k.finish()), DATA[:16].view(np.int32)
    ys = np.int32([-(1 << 20), 1 << 20, -1, 0, 1 << 15, -(1 << 15), 65535, 77] * 2)
    found = run(binary, {"x": xs, "y": ys})["x"]
    assert (found == xs * np.clip(ys, lowest, lowest + 0xFFFF)).all()
    products = [line for line in binary.disassemble().splitlines() if "mul " in line]
    assert {"w" in line.rpartition(":")[2][:2] for line in products} == {lowest in (0, -(1 << 15))}


@pytest.mark.parametrize("end", [-5, 0, 3, 2**31 - 1, -(2**31)])
def test_both_ends_of_a_range_take_one_comparison(end):
    program, binary = range_test()
    assert opcodes_of(program).count("cmp") == 1
    xs = np.int32([-(2**31), -6, -1, 0, 2, 3, 2**31 - 2, 2**31 - 1])
    found = run(binary, {"x": xs, "end": np.int32(end)})["x"]
    assert (found == np.where((xs >= 0) & (xs < end), 1, 2)).all()


@functools.cache
def range_test():
    k = ir.KernelBuilder("k", workgroup_size=8)
    x, end, lane = k.buffer("x", ir.i32), k.uniform("end", ir.i32), k.local_id(0)
    number = x[lane]
    x[lane] = k.select((number >= 0) & (number < end), k.var(1, ir.i32), 2)
    program = k.finish()
    return gen9.stages(program)["remove-dead-code-2"], gen9.compile(program)


@pytest.mark.parametrize(("device", "type"), [("skl", ir.i32), ("skl", ir.u32), ("glk", ir.i32)])
def test_a_wide_product_of_dwords_is_one_instruction(device, type):
    k = ir.KernelBuilder("k", workgroup_size=8, width=8, device=gen9.device(device))
    x, out, lane = k.buffer("x", type), k.buffer("out", ir.i64), k.local_id(0)
    a, b = x[lane].cast(ir.i64), x[7 - lane].cast(ir.i64)
    out[lane] = (a * 16) ^ (b * 12) ^ (a * b)
    program = k.finish()
    assert opcodes_of(gen9.stages(program)["remove-dead-code-3"]).count("mul") == 3
    xs = np.uint32([0, 1, 2**31, 2**31 - 1, 2**32 - 1, 2**31, 77, 2**32 - 5])
    xs = xs.view(np.int32 if type.is_signed else np.uint32)
    found = run(gen9.compile(program), {"x": xs, "out": np.zeros(8, np.int64)})["out"]
    a, b = xs.astype(np.int64), xs[::-1].astype(np.int64)
    assert (found == (a * 16) ^ (b * 12) ^ (a * b)).all()


def test_threads_meet_at_one_barrier_though_only_one_has_a_negative_first_index():
    k = ir.KernelBuilder("k", workgroup_size=16, width=8)
    x, out, n = k.buffer("x", ir.u32), k.buffer("out", ir.u32), k.uniform("n", ir.i32)
    lane, total = k.local_id(0).cast(ir.i32), k.var(0, ir.u32)
    with k.range(0, n) as i:
        for stride in (n, 2 * n, n * n):
            at = lane - n + i * stride
            with k.if_(at != lane - n):
                total.set(total + x[at])
        k.barrier()
    out[lane] = total
    args = {"x": DATA.copy(), "out": np.zeros(16, np.uint32), "n": 3}
    assert not sim.check(gen9.compile(k.finish()), args, groups=1).findings
    starts = [i * stride - 3 for i in (1, 2) for stride in (3, 6, 9)]
    assert (args["out"] == sum(DATA[start : start + 16] for start in starts)).all()
