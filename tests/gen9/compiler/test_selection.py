"""Merged accesses, block reads and regions: what they save, and that results are numpy's."""

import re
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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


@pytest.mark.parametrize("type", [ir.u8, ir.u16])
def test_narrow_neighbours_share_a_message_unless_a_buffer_ends_within_a_dword(type):
    k = ir.KernelBuilder("k", workgroup_size=16, width=16)
    x, y, i = k.buffer("x", type), k.buffer("y", type), k.global_id(0)
    loaded = [x[i * 8 + n] for n in range(8)]
    for n, value in enumerate(reversed(loaded)):
        y[i * 8 + n] = value + n
    binary, code = compiled(k)
    assert code.count("untyped") == 2
    for x_length, y_length in ((128, 128), (125, 128), (128, 123), (120, 124)):
        xs, ys = np.arange(1, 1 + x_length, dtype=type.dtype), np.zeros(y_length, type.dtype)
        assert strays(binary, {"x": xs, "y": ys}) == (min(x_length, y_length) < 128)
        rows = np.append(xs, np.zeros(128 - x_length, xs.dtype)).reshape(16, 8)
        np.testing.assert_array_equal(ys, (rows[:, ::-1] + np.arange(8)).ravel()[:y_length])


def test_a_copied_vector_is_sent_from_its_response():
    k, x, y, i = builder()
    for n, value in enumerate([x[i * 4 + n] for n in range(4)]):
        y[i * 4 + n] = value
    binary, code = compiled(k)
    assert not re.search(r"mov \(16.*:ud +r\S+:ud", code)
    sim.run(
        binary,
        {"x": np.arange(64, dtype="u4"), "y": (ys := np.zeros(64, "u4"))},
        engine="interpreter",
    )
    assert ys.tolist() == list(range(64))


TYPES = st.sampled_from([ir.u8, ir.u16, ir.u32, ir.u32, ir.u64])
# Each stores or loads, in a memory, from a base, a run of elements of one type.
ACCESSES = st.tuples(
    st.booleans(), st.integers(0, 2), st.integers(0, 2), TYPES, st.integers(0, 7), st.integers(1, 9)
)


def accessing(accesses, width):
    """A kernel of one thread. Each lane stores only to its own record, but may load from any."""
    b = ir.Builder("k", workgroup_size=width, width=width)
    memories = [b.add_buffer("x", ir.u8), b.add_buffer("y", ir.u8)]
    memories.append(b.add_shared_array("s", ir.u32, width * 32))
    block = b.add_block()

    def value(name, type, *sources):
        b.emit(block, name, result := b.add_register(type), *sources)
        return result

    lane = value("global_id", ir.u32, ir.Imm.of(0))
    own = value("shl", ir.u32, lane, ir.Imm.of(7))
    common = value("shl", ir.u32, value("num_workgroups", ir.u32, ir.Imm.of(0)), ir.Imm.of(6))
    total = value("mul", ir.u32, lane, ir.Imm.of(0x01030507))
    for stores, memory, base, type, first, count in accesses:
        for n in range(first, first + count):
            start = own if stores else (own, common, ir.Imm.of(0))[base]
            offset = value("add", ir.u32, start, ir.Imm.of(n * type.size))
            if stores:
                b.emit(block, "store", (), memories[memory], offset, value("convert", type, total))
                total = value("add", ir.u32, total, ir.Imm.of(0x0B0D1113))
                continue
            loaded = value("load", type, memories[memory], offset)
            loaded = value(
                "xor", type, loaded, value("shr", type, loaded, ir.Imm.of(type.bits // 2))
            )
            total = value("mul", ir.u32, total, ir.Imm.of(31))
            total = value("add", ir.u32, total, value("convert", ir.u32, loaded))
    out = b.add_buffer("out", ir.u32)
    b.emit(block, "store", (), out, value("shl", ir.u32, lane, ir.Imm.of(2)), total)
    b.set_terminator(block, ir.EndThread())
    return b.finish()


@pytest.mark.slow
@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.lists(ACCESSES, min_size=2, max_size=6),
    st.sampled_from([8, 16, 32]),
    st.sampled_from([4096, 4096, 1000, 1001, 910, 70, 12]),
    st.booleans(),
)
def test_merged_accesses_give_the_programs_results_in_and_out_of_bounds(
    accesses, width, size, is_one_array
):
    program, outcomes = accessing(accesses, width), []
    for kernel in (program, gen9.compile(program)):
        xs, ys = np.random.default_rng(0).integers(0, 256, (2, size), dtype="u1")
        args = {"x": xs, "y": xs if is_one_array else ys, "out": np.zeros(width, "u4")}
        outcomes.append([strays(kernel, args), *(array.tolist() for array in args.values())])
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("type", [ir.u32, ir.i32])
def test_a_field_at_either_end_of_a_byte_or_a_word_takes_one_instruction(type):
    fields = [(4, 15), (8, 15), (12, 15), (16, 0x7F5), (21, 0x7FF), (28, 15), (5, 0x7FF), (29, 15)]
    k, x, y, i = builder()
    word = x[i].bitcast(type)
    for n, (start, mask) in enumerate(fields):
        y[i + 16 * n] = (word >> start & mask).bitcast(ir.u32)
    binary, code = compiled(k)
    assert len(re.findall(r"\b(and|shr|asr)\b", code)) <= len(fields) + 1
    xs = np.random.default_rng(0).integers(0, 2**32, 16, dtype="u4")
    sim.run(binary, {"x": xs, "y": (ys := np.zeros(128, "u4"))}, engine="interpreter")
    np.testing.assert_array_equal(ys, np.ravel([xs.view(type.dtype) >> s & m for s, m in fields]))


@pytest.mark.parametrize("writes", [False, True])
def test_a_loop_reads_a_fixed_place_once_unless_it_may_write_there(writes):
    k, x, y, i = builder()
    total = k.var(i)
    with k.range(y[16], unroll=False) as turn:
        total.set(total * x[1] + turn)
        if writes:
            y[1] = turn
    y[i] = total
    binary, code = compiled(k)
    first_read, *_ = re.findall(r"(?s)(.*?) read x, SIMD8, surface 0", code)
    loop_start = re.findall(r"(?:jmpi|while).* (L\d+)", code)[-1]
    assert (f"{loop_start}:" in first_read) == writes
    ys = np.array([0] * 16 + [3], "u4")
    sim.run(binary, {"x": np.array([0, 5], "u4"), "y": ys}, engine="interpreter")
    np.testing.assert_array_equal(ys[:16], np.arange(16) * 125 + 7)
    assert not strays(binary, {"x": ys[:1].copy(), "y": np.zeros(17, "u4")})


@pytest.mark.parametrize("width", [8, 16, 32])
def test_short_arms_run_under_their_flag_and_stray_only_if_their_lanes_do(width):
    k, x, y, i = builder(width, 32)
    total = k.var(i * 3)
    with k.if_(i < x.length):
        total.set(total + x[i ^ 1])
    with k.if_(total < i * 5):
        y[i] = total
    binary, code = compiled(k)
    assert "endif" not in code
    xs, ys, i = np.arange(20, dtype="u4") % 7 * 9, np.zeros(32, "u4"), np.arange(32)
    assert not strays(binary, {"x": xs, "y": ys})
    total = i * 3 + np.append(xs, [0] * 12)[i ^ 1]
    np.testing.assert_array_equal(ys, np.where(total < i * 5, total, 0))
    assert strays(binary, {"x": xs, "y": ys[:-1]})


def test_a_choice_of_zero_or_one_is_the_opposite_comparisons_mask():
    k, x, y, i = builder()
    y[i] = i + k.select(x[i] < 9, k.const(0, ir.u32), 1)
    binary, code = compiled(k)
    assert not re.search(r"\) +sel", code)
    xs, ys = np.arange(16, dtype="u4"), np.zeros(16, "u4")
    assert not strays(binary, {"x": xs, "y": ys})
    np.testing.assert_array_equal(ys, xs + (xs >= 9))


def test_a_constant_that_several_exits_pass_on_is_copied_once():
    k, x, y, i = builder()
    found = k.var(i + 0)
    with k.range(4) as n:
        with k.if_(x[i + n] < 40):
            found.set(77777)
            k.break_()
        y[i + 16] = n
    y[i] = found
    binary, code = compiled(k)
    assert code.count("0x12FD1") <= 2
    xs, ys = np.arange(19, dtype="u4")[::-1] * 7, np.zeros(32, "u4")
    assert not strays(binary, {"x": xs, "y": ys})
    np.testing.assert_array_equal(ys[:16], np.where(xs[3:] < 40, 77777, np.arange(16)))


@pytest.mark.parametrize("width", [16, 32])
def test_texels_are_computed_in_the_rows_of_their_messages(width):
    k, _, _, i = builder(width, 32)
    image = k.image("image", ir.f32, format="r32g32b32a32_sfloat", dim="1d")
    image[i] = [channel * 3 for channel in image[i]]
    binary, code = compiled(k)
    assert not re.search(r"mov .*:f", code)
    texels = np.arange(128, dtype="f4").reshape(32, 4)
    sim.run(
        binary,
        {
            "x": texels[0].view("u4"),
            "y": texels[0].view("u4"),
            "image": sim.Image(written := texels.copy()),
        },
        engine="interpreter",
    )
    np.testing.assert_array_equal(written, texels * 3)


@pytest.mark.parametrize("shrinks", [False, True])
def test_a_loop_reads_its_limit_once_unless_it_may_change_it(shrinks):
    k = ir.KernelBuilder("rows", workgroup_size=8)
    ends, sums, i = k.buffer("ends", ir.u32), k.buffer("sums", ir.u32), k.global_id(0)
    n, total = k.var(0, ir.u32), k.var(0, ir.u32)
    with k.while_(lambda: n < ends[i]):
        total.set(total + n)
        n.set(n + 1)
        if shrinks:
            sums[i] = sums[i] - 1
    sums[i] = total
    binary, cells = gen9.compile(k.finish()), np.uint32([0, 1, 2, 3, 8, 9, 20, 41])
    turns = (cells.astype(int) + 1) // 2 if shrinks else cells.astype(int)
    sim.run(binary, {"ends": cells, "sums": cells}, groups=1)
    assert cells.tolist() == (turns * (turns - 1) // 2).tolist()
    assert shrinks or binary.disassemble().count("untyped read") == 1


def test_a_search_sets_its_default_result_only_before_the_loop():
    k, x, y, i = builder()
    found = k.var(k.const(77777, ir.u32))
    with k.range(i, y[16], unroll=False) as n, k.if_(x[n] % 4 == 0):
        found.set(x[n + 1])
        k.break_()
    y[i] = found
    binary, code = compiled(k)
    assert code.count("0x12FD1") == 1
    xs, ys = np.arange(1, 16, dtype="u4"), np.full(17, 14, "u4")
    assert not strays(binary, {"x": xs, "y": ys})
    assert ys[:16].tolist() == [5] * 4 + [9] * 4 + [13] * 4 + [77777] * 4


def test_two_blocks_in_a_row_are_not_taken_for_two_arms():
    program = ir.parse("""gir 1
        kernel k workgroup_size=16 width=16
        buffer @y: u32
        a:
          %0:u32 = global_id 0
          %1:u32 = index 0, %0, 0xffffffff, 4
          $0 = cmp.lt %0, 9:u32
          branch $0, b, d
        b:
          store @y, %1, %0
          jump c
        c:
          store @y, %1, %1
          jump d
        d:
          end_thread""")
    binary = gen9.compile(program, pipeline=gen9.PIPELINE.without("simplify-control-flow"))
    assert not strays(binary, {"y": (ys := np.zeros(16, "u4"))})
    assert ys.tolist() == [*range(0, 36, 4), *[0] * 7]
