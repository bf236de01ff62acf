"""Each expected count is worked out here, from the kernel's source and its data."""

import functools
import sys
from collections import Counter

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim

SIZE, GROUPS = 64, 2
COUNT = SIZE * GROUPS
WORDS = 2048
LANE = np.arange(COUNT, dtype=np.uint32)
SCATTERED = np.random.default_rng(7).integers(0, 80, COUNT, np.uint32)

forms = pytest.mark.parametrize("compiled", [False, True], ids=["ir", "compiled"])
widths = pytest.mark.parametrize("width", [8, 16, 32])


@functools.cache
def build(body, width, compiled):
    """The kernel, and the lines that its body names."""
    k, lines = ir.KernelBuilder(body.__name__, workgroup_size=SIZE, width=width), {}

    def next_line_is(name):
        lines[name] = ir.Location(__file__, sys._getframe(1).f_lineno + 1)

    body(k, next_line_is)
    program = k.finish()
    return gen9.compile(program) if compiled else program, lines


def indexed(k, next_line_is):
    at, data = k.buffer("at", ir.u32), k.buffer("data", ir.u32)
    out, bins = k.buffer("out", ir.u32), k.buffer("bins", ir.u32)
    tile = k.shared("tile", ir.u32, WORDS)
    i = k.global_id(0)
    j = at[i]
    next_line_is("global")
    value = data[j]
    tile[k.local_id(0)] = value
    next_line_is("barrier")
    k.barrier()
    next_line_is("shared")
    value = tile[j]
    next_line_is("atomic")
    bins.atomic_add(j, 1)
    out[i] = value


def indexed_args(at):
    sizes = {"data": WORDS, "out": COUNT, "bins": WORDS}
    return {"at": at, **{name: np.zeros(size, np.uint32) for name, size in sizes.items()}}


def profile_indexed(at, width, compiled, **options):
    kernel, lines = build(indexed, width, compiled)
    profile = sim.profile(kernel, indexed_args(at), GROUPS, **options)
    return profile, {name: profile.by_line[line] for name, line in lines.items()}


def message_lanes(width, compiled):
    """A Gen9 message has at most 16 lanes."""
    return min(width, 16) if compiled else width


@forms
@widths
@pytest.mark.parametrize("stride", [0, 1, 2, 16])
def test_strides(stride, width, compiled):
    _, lines = profile_indexed(LANE * stride, width, compiled)
    lanes = message_lanes(width, compiled)
    messages, each = COUNT // lanes, max(1, -(-lanes * stride * 4 // 64))
    assert lines["global"].messages == lines["global"].by_class["memory"] == messages
    assert lines["global"].cache_lines == messages * each
    assert lines["global"].lines_per_message == each

    # Stride 2 uses 8 of the banks, and stride 16 uses one.
    deepest = {0: 1, 1: -(-lanes // 16), 2: lanes // 8, 16: lanes}[stride]
    least = -(-lanes // 16) if stride else 1
    assert lines["shared"].bank_conflicts == messages * (deepest - least)
    assert (lines["shared"].messages, lines["shared"].cache_lines) == (messages, 0)
    assert lines["atomic"].atomic_collisions == (0 if stride else messages * (lanes - 1))


@forms
@widths
def test_scattered_addresses(width, compiled):
    profile, lines = profile_indexed(SCATTERED, width, compiled)
    messages = [set(row) for row in SCATTERED.reshape(-1, message_lanes(width, compiled)).tolist()]
    assert lines["global"].cache_lines == sum(len({j // 16 for j in m}) for m in messages)
    assert lines["atomic"].atomic_collisions == COUNT - sum(map(len, messages)) > 0
    cycles = sum(max(Counter(j % 16 for j in m).values()) for m in messages)
    assert profile.bank_conflicts == cycles - sum(-(-len(m) // 16) for m in messages) > 0
    assert profile.barriers == lines["barrier"].barriers == COUNT // width


@forms
def test_lanes_out_of_bounds_touch_nothing(compiled):
    with pytest.warns(sim.OutOfBoundsWarning) as caught:
        _, lines = profile_indexed(np.where(LANE % 2, WORDS + LANE * 16, 0), 8, compiled)
    assert caught[0].filename == __file__
    assert lines["global"].cache_lines == COUNT // 8
    assert lines["shared"].bank_conflicts == 0


def branching(k, next_line_is):
    out, i = k.buffer("out", ir.u32), k.global_id(0)
    next_line_is("if")
    with k.if_(i % 64 < 24):
        next_line_is("inside")
        out[i] = 1


@forms
@widths
def test_divergence(width, compiled):
    kernel, lines = build(branching, width, compiled)
    profile = sim.profile(kernel, {"out": np.zeros(COUNT, np.uint32)}, GROUPS)
    # In each workgroup, lanes 0 to 23 fill three SIMD8 threads, and else end in the middle of one.
    assert profile.branches == profile.by_line[lines["if"]].branches == COUNT // width
    assert profile.divergent_branches == (0 if width == 8 else GROUPS)
    assert profile.by_line[lines["inside"]].lane_utilization == (1 if width == 8 else 0.75)


def shapes(k, next_line_is):
    bytes_, wide = k.buffer("bytes", ir.u8), k.buffer("wide", ir.f64)
    own, i = k.private("own", ir.u32, 64), k.global_id(0)
    next_line_is("bytes")
    j = bytes_[i].cast(ir.u32)
    next_line_is("private")
    own[j] = i
    x = own[j].cast(ir.f64)
    next_line_is("64-bit")
    x = x * x
    next_line_is("wide")
    wide[i] = x


@forms
def test_element_sizes_and_private_arrays(compiled):
    kernel, lines = build(shapes, 16, compiled)
    args = {"bytes": (LANE % 4).astype(np.uint8), "wide": np.zeros(COUNT)}
    by_line, threads = sim.profile(kernel, args, GROUPS).by_line, COUNT // 16
    assert by_line[lines["bytes"]].cache_lines == threads
    assert by_line[lines["wide"]].cache_lines == 2 * threads
    assert by_line[lines["private"]].cache_lines == 4 * threads  # each index has a line of 16 lanes
    assert by_line[lines["private"]].spill_bytes == 0
    # An operand spans at most two registers.
    assert by_line[lines["64-bit"]].by_class["64-bit"] == threads * (2 if compiled else 1)


def one_message(opcode, offsets, results, surface=0):
    b = ir.Builder(workgroup_size=8, width=8)
    b.add_buffer("data", ir.u32)
    b.add_shared_array("tile", ir.u32, 256)
    table, block = b.add_buffer("offsets", ir.u32), b.add_block("entry")
    i, at = b.add_register(ir.u32), b.add_register(ir.u32)
    b.emit(block, "local_index", i)
    b.emit(block, "shl", i, i, ir.Imm.of(2))
    b.emit(block, "load", at, table, i)
    b.emit(block, opcode, [b.add_register(t) for t in results], ir.Surface(surface), at)
    b.set_terminator(block, ir.EndThread())
    args = {"data": np.zeros(256, np.uint32), "offsets": np.uint32(offsets)}
    return sim.profile(b.finish(), args)


def test_a_message_counts_over_all_its_components():
    vectors = one_message("surface_read", 16 * LANE[:8], [ir.u32] * 4)
    assert (vectors.messages, vectors.cache_lines) == (2, 1 + 2)
    # 32 consecutive dwords need their two cycles. With a gap after each four, they need four.
    assert one_message("surface_read", 16 * LANE[:8], [ir.u32] * 4, 254).bank_conflicts == 0
    assert one_message("surface_read", 32 * LANE[:8], [ir.u32] * 4, 254).bank_conflicts == 2


def test_an_unaligned_lane_touches_two_lines():
    assert one_message("load", [62] * 4 + [190] * 4, [ir.u32]).cache_lines == 1 + 4


def arithmetic(k, next_line_is):
    out, i = k.buffer("out", ir.f32), k.global_id(0)
    x = out[i]
    next_line_is("float")
    y = x * x
    next_line_is("math")
    z = k.sin(y)
    next_line_is("integer")
    j = i ^ 1
    out[j] = z


@forms
def test_classes(compiled):
    kernel, lines = build(arithmetic, 8, compiled)
    profile = sim.profile(kernel, {"out": np.zeros(COUNT, np.float32)}, GROUPS)
    for name, line in lines.items():
        assert +Counter(profile.by_line[line].by_class) == {name: COUNT // 8}
    assert profile.by_class["branch"] == COUNT // 8  # the end of each thread
    assert profile.by_class["memory"] == 2 * COUNT // 8


def crowded(k, _):
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    values = [data[i + n] for n in range(1100 // k.width)]
    k.barrier()
    data[i] = functools.reduce(lambda a, b: a * b + 1, values)


@widths
def test_spills_and_fills(width):
    binary, _ = build(crowded, width, True)
    profile = sim.profile(binary, {"data": np.zeros(WORDS, np.uint32)})
    # There is no branch, so each thread sends each message once. Descriptor bit 18 marks a scratch
    # block on data port 0, bit 17 a write, and bits 13:12 give the log of its registers.
    moved = Counter()
    for send in (i.send for i in gen9.decode(binary.code) if i.send):
        if send.unit == 0xA and send.descriptor >> 18 & 1:
            moved[send.descriptor >> 17 & 1] += 32 << (send.descriptor >> 12 & 3)
    threads = SIZE // width
    assert profile.instructions == threads * binary.instruction_count
    assert profile.spill_bytes == threads * moved[1] >= threads * binary.spills * 32 > 0
    assert profile.fill_bytes == threads * moved[0] > 0


@forms
@widths
def test_lines_and_blocks_add_up_to_the_totals(width, compiled):
    forked, _ = build(branching, width, compiled)
    profiles = (
        profile_indexed(SCATTERED, width, compiled)[0],
        sim.profile(forked, {"out": np.zeros(COUNT, np.uint32)}, GROUPS),
    )
    for profile in profiles:
        assert sum(profile.by_class.values()) == profile.instructions
        for parts in (profile.by_line.values(), profile.by_block.values()):
            for name in attrs.fields_dict(sim.Counters).keys() - {"lane_utilization", "by_class"}:
                assert sum(getattr(part, name) for part in parts) == getattr(profile, name)
            assert sum((Counter(p.by_class) for p in parts), Counter()) == +Counter(
                profile.by_class
            )
            lanes = sum(part.lane_utilization * part.instructions for part in parts)
            assert lanes == pytest.approx(profile.lane_utilization * profile.instructions)


def mostly_stray(k, next_line_is):
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    data[i] = 1


@forms
def test_a_message_that_reaches_nothing_is_not_in_the_mean_of_lines(compiled):
    kernel, _ = build(mostly_stray, 8, compiled)
    with pytest.warns(sim.OutOfBoundsWarning):
        profile = sim.profile(kernel, {"data": np.zeros(24, np.uint32)}, GROUPS)
    assert (profile.global_messages, profile.nonempty_messages) == (COUNT // 8, 3)
    assert profile.lines_per_message == 1
