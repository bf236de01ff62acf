"""Each kernel is built twice: with its bug, and as a clean twin."""

import inspect

import numpy as np
import pytest

import gen9
import ir
import sim
from ir import f16, f32, i32, i64, u8, u32, u64
from sim.runtime.launch import Launch
from sim.tools.checks.base import Options
from sim.tools.checks.values import noted_kernel
from sim.tools.checks.values.instrument import Instrumenter
from sim.tools.shader_tools import assemble, compile_glsl
from tests import oracles
from tests.gen9.opencl import corpus
from tests.gen9.opencl.cases import case
from tests.sim.tools.checks.machine_code import compile_alone

SIZE = 20  # which leaves a partial thread


def built(body, *extra, type=u32, width=8):
    k = ir.KernelBuilder("k", workgroup_size=SIZE, width=width)
    out, i = k.buffer("out", type), k.local_id(0)
    body(k, out, i, *extra)
    return k.finish()


def findings(kernel, groups=1, out=None, **options):
    out = np.zeros(64, np.uint32) if out is None else out
    return sim.check(kernel, {"out": out}, groups, **options).findings


def line_with(body, text):
    lines, first = inspect.getsourcelines(body)
    (found,) = [first + n for n, line in enumerate(lines) if text in line]
    return found


def stored(k, out, i, x):
    out[i] = x + 1


def address(k, out, i, x):
    out[i] = out[(x & 1) + 32]


def branch(k, out, i, x):
    with k.if_(x > 3):
        out[i] = 1


def atomic(k, out, i, x):
    out.atomic_add(0, x)


def chosen_by(k, out, i, x):
    out[i] = k.select(x == 3, i + 1, 0)


def through_floats(k, out, i, x):
    out[i] = (x.cast(f32) * 0.0).cast(u32)


def through_memory(k, out, i, x):
    tile, own = k.shared("tile", u32, SIZE), k.private("own", u32, 4)
    tile[i] = x
    k.barrier()
    own[i & 3] = tile[SIZE - 1 - i]
    out[i] = own[i & 3]


def through_a_swap(k, out, i, x):
    a, b = k.var(x), k.var(i)
    with k.range(2):
        old = a + 0
        a.set(b)
        b.set(old)
    out[i] = a


def through_a_reduction(k, out, i, x):
    out[i] = k.reduce_add(x)


def through_a_ballot(k, out, i, x):
    out[i] = k.ballot(x > 0)


@pytest.mark.parametrize(
    ("body", "use"),
    [
        (stored, "is stored to out[0]"),
        (address, "is used as an address in buffer 'out'"),
        (branch, "decides a branch"),
        (atomic, "is the operand of an atomic on out[0]"),
        (chosen_by, "is stored to out[0]"),
        (through_floats, "is stored to out[0]"),
        (through_memory, "is stored to out[0]"),
        (through_a_swap, "is stored to out[0]"),
        (through_a_reduction, "is stored to out[0]"),
        (through_a_ballot, "is stored to out[0]"),
    ],
)
def test_an_undef_is_found_where_it_is_used(body, use):
    def buggy(k, out, i):
        body(k, out, i, k.undef(u32))

    (found,) = findings(built(buggy))
    assert (found.kind, found.message) == ("uninitialized", f"an unset value {use}")
    assert (found.count, found.invocation) == (SIZE, (0, 0, 0))
    assert found.related.location.line == line_with(buggy, "k.undef")
    assert not findings(built(lambda k, out, i: body(k, out, i, i)))


@pytest.mark.parametrize(
    ("discards", "keeps"),
    [
        (lambda k, x, i: x & (i >> 8), lambda k, x, i: x & (i + 1)),
        (lambda k, x, i: x | ~(i >> 8), lambda k, x, i: x | i),
        (lambda k, x, i: x * (i >> 8), lambda k, x, i: x * (i + 1)),
        (lambda k, x, i: ((x << 8) + i) & 255, lambda k, x, i: ((x & 1) + i) & 256),
        (lambda k, x, i: ((x & 255) | i << 8) >> 8, lambda k, x, i: ((x & 511) | i << 9) >> 8),
        (
            lambda k, x, i: (x * 256).cast(u8).cast(u32),
            lambda k, x, i: (x * 128).cast(u8).cast(u32),
        ),
        (lambda k, x, i: (x ^ ((x ^ i) & 15)) & 15, lambda k, x, i: (x ^ ((x ^ i) & 15)) & 31),
        (lambda k, x, i: x ^ x, lambda k, x, i: x ^ i),
        (lambda k, x, i: k.select(i < 99, i, x), lambda k, x, i: k.select(i < 9, i, x)),
        (lambda k, x, i: k.select((x | 1) == 0, 99, i), lambda k, x, i: k.select(x == 0, 99, i)),
        (
            lambda k, x, i: k.select((x & 7) < 8, 99, i),
            lambda k, x, i: k.select((x & 7) < 7, 99, i),
        ),
        (
            lambda k, x, i: ((x >> 1).cast(i32) >> 31).cast(u32),
            lambda k, x, i: (x.cast(i32).cast(i64) >> 40).cast(u32),
        ),
        (
            lambda k, x, i: k.shuffle(k.select(i % 8 == 1, i, x), 1),
            lambda k, x, i: k.shuffle(k.select(i % 8 == 1, x, i), 1),
        ),
    ],
)
def test_only_the_bits_that_are_kept_count(discards, keeps):
    def body(k, out, i, formula):
        out[i] = formula(k, k.undef(u32), i)

    assert not findings(built(body, discards))
    assert [found.kind for found in findings(built(body, keeps))] == ["uninitialized"]


def gap(k, out, i, space, type, skipped):
    """Each invocation reads an element that is left unwritten if its number is `skipped`."""
    array = getattr(k, space)("array", type, SIZE)
    with k.if_((i != skipped) | (k.workgroup_id(0) == 0)):
        array[i] = i.cast(type)
    k.barrier()
    out[k.global_id(0)] = array[i].cast(u32)


@pytest.mark.parametrize("space", ["shared", "private"])
@pytest.mark.parametrize(
    ("type", "width", "compiles"), [(u8, 32, False), (u64, 8, False), (f32, 16, True)]
)
def test_an_unwritten_element_in_a_later_workgroup(space, type, width, compiles):
    buggy, clean = (built(gap, space, type, skipped, width=width) for skipped in (13, 99))
    if compiles:
        in_memory = gen9.PIPELINE.without("index-arrays")
        buggy, clean = compile_alone(buggy, in_memory), compile_alone(clean, in_memory)
    (found,) = findings(buggy, groups=3)
    assert (found.workgroup, found.invocation, found.count) == ((1, 0, 0), (13, 0, 0), 2)
    assert (found.buffer, found.element) == ("out", SIZE + 13)
    assert found.location.line == found.related.location.line == line_with(gap, "out[k")
    if space == "shared" or not compiles:
        assert "array[13], which was never written" in found.related.action
    assert not findings(clean, groups=3)


@pytest.mark.parametrize("first", ["store", "atomic_exchange", "atomic_and", None])
def test_a_shared_counter_must_be_cleared(first):
    def body(k, out, i):
        counter = k.shared("counter", u32, 1)
        if first == "store":
            with k.if_(i == 0):
                counter[0] = 0
        elif first:
            getattr(counter, first)(0, 0)
        k.barrier()
        out[i] = counter.atomic_add(0, 1)

    sources = [found.details["source"] for found in findings(built(body))]
    assert sources == ([] if first else ["counter"])


def one_path(limit, use):
    """Lanes below `limit` write a register and a flag; then all lanes use one of them."""
    b = ir.Builder("k", workgroup_size=8)
    out, small, flag = b.add_buffer("out", u32), b.add_flag(), b.add_flag()
    offset, x = b.add_register(u32), b.add_register(u32, "x")
    entry, body, done = map(b.add_block, ("entry", "body", "done"))
    b.emit(entry, "local_id", offset, ir.Imm.of(0))
    below = ir.ConditionalModifier("lt", small)
    b.emit(entry, "cmp", ir.Null(), offset, ir.Imm.of(limit), modifier=below)
    b.emit(entry, "shl", offset, offset, ir.Imm.of(2))
    b.set_merge(entry, ir.SelectionMerge(done))
    b.set_terminator(entry, ir.Branch(small, body, done))
    b.emit(body, "mov", x, offset)
    b.emit(body, "flag_mov", flag, ir.FlagImm(True))
    b.set_terminator(body, ir.Jump(done))
    if use == "flag":
        b.emit(done, "store", (), out, offset, offset, predicate=flag)
    else:
        source = x if use == "register" else x.view(offset=24, region=ir.Region(0, 1, 0))
        b.emit(done, "store", (), out, offset, source)
    b.set_terminator(done, ir.EndThread())
    return b.finish()


@pytest.mark.parametrize(
    ("use", "first", "count", "source"),
    [("register", 5, 3, "x"), ("lane 6", 0, 8, "x"), ("flag", 5, 3, None)],
)
def test_a_register_written_on_one_path(use, first, count, source):
    (found,) = findings(one_path(5, use))
    assert (found.invocation[0], found.count, found.details["source"]) == (first, count, source)
    assert ("decides whether" in found.message) == (use == "flag")
    assert not findings(one_path(8, use))


def test_a_kernel_with_nothing_unset_gets_no_extra_op():
    def body(k, out, i):
        total = k.var(0, u32)
        with k.range(i) as n:
            total.set(total + n)
        out[i] = total // 3

    launch = Launch(built(body), {"out": np.zeros(64, np.uint32)}, 1, 1, None, None, None)
    kernel = Instrumenter(noted_kernel(launch, Options()), iter(()), Options()).kernel()
    plain = len(list(launch.prepared.kernel.ops()))
    assert len(list(kernel.ops())) == plain


def shader(text):
    oracles.program("glslang")
    head = "#version 450\n#extension GL_EXT_null_initializer : enable\n"
    head += "layout(local_size_x = 8) in; layout(binding = 0) buffer B { uint data[]; };\n"
    return ir.from_spirv(compile_glsl(head + text.replace("ID", "gl_LocalInvocationID.x")))


@pytest.mark.parametrize(
    ("text", "mend", "source"),
    [
        ("void main() { uint x MEND; data[ID] = x; }", "= 1", "x"),
        ("void main() { uint x MEND; if (ID < 3) x = 2; data[ID] = x; }", "= 1", "x"),
        ("void main() { uvec2 v; v.x = ID; MEND uvec2 w = v; data[ID] = w.y; }", "v.y = 1;", "v.y"),
        ("void main() { uint x MEND; uint y = x; if (ID < 3) y = 2; data[ID] = y; }", "= 1", "x"),
        ("uint g MEND; void main() { data[ID] = g; }", "= 0", "g"),
        ("void main() { uint a[2]; a[0] = 1; MEND data[ID] = a[ID & 1]; }", "a[1] = 2;", "a"),
        ("shared uint s[8] MEND; void main() { data[ID] = s[7 - ID]; }", "= {}", "s"),
    ],
)
def test_glsl(text, mend, source):
    def check(filling):
        program = shader(text.replace("MEND", filling))
        return sim.check(program, {program.buffers[0].name: np.zeros(8, np.uint32)}).findings

    (found,) = check("")
    assert (found.kind, found.location.line, found.details["source"]) == (
        "uninitialized",
        4,
        source,
    )
    assert not check(mend)


@pytest.mark.parametrize("value", ["global", "local", "zero"])
def test_op_undef(value):
    oracles.program("spirv-as")
    text = f"""
        OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        OpName %out "out"
        OpDecorate %block BufferBlock
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %out DescriptorSet 0
        OpDecorate %out Binding 0
        %void = OpTypeVoid
        %function = OpTypeFunction %void
        %uint = OpTypeInt 32 0
        %block = OpTypeStruct %uint
        %to_block = OpTypePointer Uniform %block
        %to_uint = OpTypePointer Uniform %uint
        %out = OpVariable %to_block Uniform
        %zero = OpConstant %uint 0
        %global = OpUndef %uint
        %main = OpFunction %void None %function
        %entry = OpLabel
        %local = OpUndef %uint
        %place = OpAccessChain %to_uint %out %zero
        OpStore %place %{value}
        OpReturn
        OpFunctionEnd
    """
    program = ir.from_spirv(assemble(text, target_env="spv1.0"))
    kinds = [found.kind for found in findings(program)]
    assert kinds == ["uninitialized"] * (value != "zero")


OPENCL = """
kernel void in_local(global uint *out, uint n) {
    local uint tile[16];
    uint i = get_local_id(0);
    if (i < n) tile[i] = i;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = tile[15 - i];
}
kernel void in_private(global uint *out, uint n) {
    uint own[16], i = get_local_id(0);
    for (uint j = 0; j < n; j++) own[j] = j * i;
    out[i] = own[15 - i];
}
kernel void in_large_private(global uint *out, uint n) {
    uint own[600], i = get_local_id(0);
    for (uint j = 0; j < n; j++) own[j] = j * i;
    out[i] = own[15 - i];
}
kernel void divides(global uint *out, uint n) {
    uint i = get_local_id(0);
    out[i] = 100 / (n - i);
}
"""


@pytest.mark.parametrize(
    ("name", "kind", "invocation"),
    [
        ("in_local", "uninitialized", 0),
        ("in_private", "uninitialized", 0),
        ("in_large_private", "uninitialized", 0),
        ("divides", "undefined", 15),
    ],
)
def test_ocloc(name, kind, invocation):
    binary = gen9.load_ocloc(corpus.ocloc(OPENCL), kernel=name)

    def check(n):
        args = {"out": np.zeros(16, np.uint32), "n": n}
        return sim.check(binary, args, workgroup_size=16).findings

    (found,) = check(15)
    assert (found.kind, found.invocation, found.count) == (kind, (invocation, 0, 0), 1)
    assert not check(16)


@pytest.mark.parametrize(
    ("type", "compiles"), [(u8, False), (i32, False), (i64, False), (u64, False), (i32, True)]
)
@pytest.mark.parametrize("name", ["quotient", "remainder"])
def test_division_by_zero(type, compiles, name):
    def body(k, out, i, skipped):
        with k.if_(i != skipped):
            out[i] = getattr(k, name)((i + 30).cast(type), i.cast(type) - 11).cast(u32)

    buggy, clean = built(body, 0), built(body, 11)
    if compiles:
        buggy, clean = compile_alone(buggy), compile_alone(clean)
    (found,) = findings(buggy)
    assert (found.kind, found.invocation, found.count) == ("undefined", (11, 0, 0), 1)
    assert found.details == {"dividend": 41, "divisor": 0}
    assert not findings(clean)


@pytest.mark.parametrize("guarded", [False, True])
def test_a_predicate_can_guard_a_division(guarded):
    b = ir.Builder("k", workgroup_size=8)
    i, x, flag, entry = b.add_register(u32), b.add_register(u32), b.add_flag(), b.add_block("entry")
    b.add_buffer("out", u32)
    b.emit(entry, "local_id", i, ir.Imm.of(0))
    b.emit(entry, "cmp", ir.Null(), i, ir.Imm.of(0), modifier=ir.ConditionalModifier("ne", flag))
    b.emit(entry, "quotient", x, ir.Imm.of(9), i, predicate=flag if guarded else None)
    b.set_terminator(entry, ir.EndThread())
    assert len(findings(b.finish())) == (not guarded)


def test_a_shuffle_from_an_inactive_lane_counts_once_it_is_used():
    def body(k, out, i, users):
        other = k.shuffle(i, k.subgroup_lane() + 1)
        with k.if_(i < users):
            out[i] = other + k.scan_add(i) + k.reduce_max(i)

    (found,) = findings(built(body, SIZE))
    assert (found.kind, found.invocation, found.count) == ("undefined", (19, 0, 0), 1)
    assert found.details == {"lane": 3, "index": 4}
    assert found.location.line == line_with(body, "k.shuffle")
    assert found.related.location.line == line_with(body, "out[i]")
    assert not findings(built(body, SIZE - 1))


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize(
    ("formula", "bad", "result", "operands"),
    [
        (lambda k, x: k.sqrt(x), -4.0, np.nan, (-4.0,)),
        (lambda k, x: x * x, 2.0**100, np.inf, None),
        (lambda k, x: x.cast(f16).cast(f32), 1e6, np.inf, (1e6,)),
        (lambda k, x: (x - 1.0) * np.inf, 1.0, np.nan, (0.0, np.inf)),
    ],
)
def test_non_finite_values_are_found_where_they_start(formula, bad, result, operands, compiles):
    def body(k, out, i):
        out[i] = formula(k, out[i]) + k.reduce_min(i.cast(f32))

    kernel, values = built(body, type=f32), np.full(SIZE, 2, np.float32)
    kernel = compile_alone(kernel) if compiles else kernel
    assert not findings(kernel, out=values.copy(), non_finite=True)
    values[9] = bad
    assert not findings(kernel, out=values.copy())
    (found,) = findings(kernel, out=values, non_finite=True)
    assert (found.kind, found.invocation, found.count) == ("non-finite", (9, 0, 0), 1)
    np.testing.assert_equal(found.details["result"], result)
    assert found.details["operands"] == operands or set(found.details["operands"]) == {bad}


@pytest.mark.parametrize("compiles", [False, True])
def test_a_loaded_nan_is_found_at_the_load_alone(compiles):
    def body(k, out, i):
        out[i] = k.reduce_add(out[i] * 2.0)

    kernel, values = built(body, type=f32), np.ones(SIZE, np.float32)
    kernel = compile_alone(kernel) if compiles else kernel
    assert not findings(kernel, out=values.copy(), non_finite=True)
    values[5] = np.nan
    (found,) = findings(kernel, out=values, non_finite=True)
    assert (found.message, found.element) == ("NaN is loaded from out[5]", 5)
    (found,) = findings(kernel, out=np.full(SIZE, 1e38, np.float32), non_finite=True)
    assert found.message.startswith("an infinity is computed")


@pytest.mark.parametrize("second", ["f0.0", "f0.1"])
def test_two_gotos_that_take_every_lane_may_read_any_flag(second):
    b = ir.Builder("k", workgroup_size=8)
    b.add_buffer("out", u32)
    entry, rest, unreached, done = map(b.add_block, ("entry", "rest", "unreached", "done"))
    b.set_terminator(entry, ir.Branch(ir.PhysicalFlag(0, 0), done, rest))
    other = ir.Predicate(ir.PhysicalFlag(0, int(second[-1])), invert=True)
    b.set_terminator(rest, ir.Branch(other, done, unreached))
    b.set_terminator(unreached, ir.Jump(done))
    b.set_terminator(done, ir.EndThread())
    sources = {found.details["source"] for found in findings(b.finish())}
    assert sources == (set() if second == "f0.0" else {"f0"})


@pytest.mark.parametrize("file", ["spills", "subgroups", "blocks"])
def test_intel_code_with_spills_flags_and_headers_is_clean(file):
    name = next(name for name, home in corpus.FILE_OF.items() if home == file)
    launch = case(name, 16)
    args, size = dict(enumerate(launch.arguments)), launch.workgroup_size
    report = sim.check(corpus.binary(name, 16), args, launch.groups, workgroup_size=size)
    assert not report.findings, str(report)
