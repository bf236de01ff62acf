"""Merged accesses, block reads and regions: what they save, and that results are numpy's."""

import re
import warnings

import numpy as np
import pytest

import gen9
import ir
import sim


def compiled(k):
    binary = gen9.compile(k.finish())
    gen9.validate(binary)
    return binary, gen9.disassemble(binary.code)


def strays(binary, args, groups=1):
    """Runs a binary, and tells whether it warned."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sim.run(binary, args, groups=groups, engine="interpreter")
    return bool(caught)


def builder(width=16, size=16):
    k = ir.KernelBuilder("k", workgroup_size=size, width=width)
    return k, k.buffer("x", ir.u32), k.buffer("y", ir.u32), k.global_id(0)


@pytest.mark.parametrize(
    ("wanted", "is_block"),
    [(range(16), True), ([0, 1, 3], True), ([0, 2, 7], True), (range(11), False)],
)
def test_uniform_loads_are_one_message_that_strays_only_if_they_do(wanted, is_block):
    k, x, y, i = builder()
    start = k.workgroup_id(0) * 3
    y[i] = sum(x[start + n] * (i + n) for n in wanted)
    binary, code = compiled(k)
    assert code.count(" read ") == 1
    assert ("block read" in code) == is_block
    for length in (3 + max(wanted) + 1, 3 + max(wanted), 2):
        xs, ys, i = np.arange(5, 5 + length, dtype="u4"), np.zeros(32, "u4"), np.arange(32)
        assert strays(binary, {"x": xs, "y": ys}, 2) == (length <= 3 + max(wanted))
        padded = np.append(xs, np.zeros(32, "u4"))
        np.testing.assert_array_equal(ys, sum(padded[i // 16 * 3 + n] * (i + n) for n in wanted))


def test_a_load_leaves_its_branch_only_below_one_that_always_runs():
    k, x, y, i = builder()
    first = x[3]
    with k.if_(i == first):
        y[i] = x[0] + x[1]
    binary, code = compiled(k)
    assert code.count(" read ") == 1
    ys = np.zeros(16, "u4")
    assert not strays(binary, {"x": np.array([7, 8, 0, 2], "u4"), "y": ys})
    assert ys.tolist() == [0, 0, 15] + [0] * 13

    k, x, y, i = builder()
    with k.if_(i == x[0]):
        y[i] = x[3]
    assert not strays(compiled(k)[0], {"x": np.array([99], "u4"), "y": ys})


def test_a_row_of_shared_memory_is_one_read():
    k = ir.KernelBuilder("k", workgroup_size=(16, 2), width=16)
    y, tile, row = k.buffer("y", ir.u32), k.shared("tile", ir.u32, 32), k.local_id(1)
    i = row * 16 + k.local_id(0)
    tile[i] = i * i
    k.barrier()
    y[i] = sum(tile[row * 16 + n] for n in range(16))
    binary, code = compiled(k)
    assert code.count(" read ") == 1
    sim.run(binary, {"y": (ys := np.zeros(32, "u4"))}, engine="interpreter")
    np.testing.assert_array_equal(ys, (np.arange(32) ** 2).reshape(2, 16).sum(1).repeat(16))


def test_a_load_passes_no_store_that_another_lane_or_buffer_may_aim_at_it():
    k, x, y, i = builder()
    first = x[i]
    x[i] = first + 100
    second = x[i + 1]
    y[i + 2] = second * 2
    y[i + 32] = x[i + 2]
    program = k.finish()
    expected, found = (np.arange(48, dtype="u4") for _ in range(2))
    for kernel, array in ((program, expected), (gen9.compile(program), found)):
        sim.run(kernel, {"x": array, "y": array}, engine="interpreter")
    np.testing.assert_array_equal(found, expected)
    assert found[32:47].tolist() == list(range(202, 232, 2))


def test_the_members_of_a_record_are_updated_by_one_read_and_one_write():
    k, x, _, i = builder()
    for n in range(4):
        x[i * 4 + n] += n
    binary, code = compiled(k)
    assert (code.count(" read "), code.count(" write ")) == (1, 1)
    sim.run(binary, {"x": (xs := np.ones(64, "u4")), "y": xs[:1].copy()}, engine="interpreter")
    assert xs.tolist() == [1, 2, 3, 4] * 16


def test_merging_causes_no_spill():
    k, x, y, i = builder(32, 32)
    total = i
    for n in range(4):
        for row in range(12):
            total = total * 3 + x[(i * 12 + row) * 4 + n]
    y[i] = total
    assert not compiled(k)[0].spills


@pytest.mark.parametrize("width", [8, 16, 32])
def test_bytes_and_words_are_read_in_place(width):
    k, x, y, i = builder(width, 32)
    word = x[i]
    signed = (word.bitcast(ir.i32) << 16 >> 24).bitcast(ir.u32)
    y[i] = ((word >> 8 & 255) + (word >> 16)) * (word & 255) + (signed ^ word)
    binary, code = compiled(k)
    assert not re.search(r"\b(and|shr)\b", code)
    xs = np.random.default_rng(0).integers(0, 2**32, 32, dtype="u4")
    sim.run(binary, {"x": xs, "y": (ys := np.zeros(32, "u4"))}, engine="interpreter")
    signed = xs.view("i1")[1::4].astype("u4")
    np.testing.assert_array_equal(ys, ((xs >> 8 & 255) + (xs >> 16)) * (xs & 255) + (signed ^ xs))


def test_choices_become_predicates_masks_and_extremes():
    k, x, y, i = builder()
    a = x[i] * 3
    b = k.select(i > 4, a + 7, a)
    c = k.select(i < 9, b, b ^ i)
    y[i] = k.select(c < i, c, i) + k.select(c > 30, k.const(1, ir.u32), 0)
    binary, code = compiled(k)
    assert not re.search(r"\(~?f\S+\)\s+sel", code)
    xs, ys, i = np.arange(16, dtype="u4")[::-1].copy(), np.zeros(16, "u4"), np.arange(16)
    sim.run(binary, {"x": xs, "y": ys}, engine="interpreter")
    b = np.where(i > 4, xs * 3 + 7, xs * 3)
    c = np.where(i < 9, b, b ^ i)
    np.testing.assert_array_equal(ys, np.minimum(c, i) + (c > 30))
