"""An index that leaves its array is out of bounds in every form of a program, on both engines."""

import pickle
import warnings

import numpy as np
import pytest

import gen9
import ir
import sim
from sim.tools.shader_tools import assemble, compile_glsl
from tests import oracles

LANES = 16
IDS = np.arange(LANES)
ENGINES = ("interpreter", "native")


def shader(declared, code):
    oracles.program("glslang")
    source = f"""#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = {LANES}) in;
        layout(binding = 0) buffer O {{ uint o[]; }};
        layout(binding = 1) buffer I {{ uint at[]; }};
        struct T {{ uint a[4]; uint b[28]; }};
        {declared}
        void main() {{ uint id = gl_LocalInvocationID.x, i = at[id]; {code} }}"""
    return ir.from_spirv(compile_glsl(source))


def forms(program, tmp_path):
    """Those that still have the arrays, and those that are lowered."""
    stages, binary = gen9.stages(program), gen9.compile(program)
    binary.save(tmp_path / "k.g9bin")
    programs = [program, ir.with_width(program, 32), ir.parse(str(program))]
    programs += pickle.loads(pickle.dumps(program)), stages["unroll-loops"]
    lowered = [stages["contract"], stages["bind-resources"]]  # which keep arrays in registers
    return programs, [*lowered, binary, gen9.load_binary(tmp_path / "k.g9bin")]


def strays(kernel, args):
    findings = sim.check(kernel, {name: a.copy() for name, a in args.items()}).findings
    return [finding for finding in findings if finding.kind == "out-of-bounds"]


def ran(kernel, args, engine):
    """The arguments after a run, and how often it warned."""
    args = {name: array.copy() for name, array in args.items()}
    with warnings.catch_warnings(record=True, action="always") as seen:
        sim.run(kernel, args, engine=engine)
    return args, len(seen)


FILL = "for (uint n = 0; n < 4; n++) t.a[n] = 7; for (uint n = 0; n < 28; n++) t.b[n] = 9;"
GIVEN = np.array([7] * 4 + [9] * 28, np.uint32)
READS = {
    "buffer": ("layout(binding = 2) buffer C { T t; };", "o[id] = t.a[i];", "t.a"),
    "uniform block": ("layout(binding = 2) uniform C { uvec4 t[8]; };", "o[id] = t[0][i];", "t[0]"),
    "push constants": ("layout(push_constant) uniform C { T t; };", "o[id] = t.a[i];", "t.a"),
    "shared": ("shared T t;", f"if (id == 0) {{ {FILL} }} barrier(); o[id] = t.a[i];", "t.a"),
    "private": ("T t;", f"{FILL} o[id] = t.a[i];", "t.a"),
    "function": ("", f"T t; {FILL} o[id] = t.a[i];", "t.a"),
    "vector": ("", "uvec4 t = uvec4(7); o[id] = t[i];", "t"),
    "vector value": ("", "o[id] = (uvec4(7) + id / 64)[i];", "a vector"),
    "matrix": ("", "mat4 t = mat4(0) + 7; o[id] = uint(t[i][1]);", "t"),
}


@pytest.mark.parametrize("kind", READS)
def test_an_inner_overrun_reads_zero_and_is_found(kind, tmp_path):
    declared, code, path = READS[kind]
    program = shader(declared, code)
    args = {0: np.ones(LANES, np.uint32), 1: IDS.astype(np.uint32)}
    args |= {2: GIVEN} if "binding" in declared else {"t": GIVEN} if "push" in declared else {}
    programs, lowered = forms(program, tmp_path)
    for kernel in programs:
        (found,) = strays(kernel, args)
        assert (found.details["index"], found.details["length"], found.count) == (4, 4, 12)
        assert found.details["indexed"].endswith(path)
    for kernel in lowered:
        assert strays(kernel, args)
    for kernel in program, lowered[-1]:
        assert not strays(kernel, args | {1: args[1] % 4})
        for engine in ENGINES:
            after, warned = ran(kernel, args, engine)
            assert (after[0].tolist(), warned) == ([7] * 4 + [0] * 12, 1)


@pytest.mark.parametrize(
    ("declared", "target"),
    [
        ("buffer C { uint c[]; }", "c[0x40000000u]"),
        ("buffer C { uint c[]; }", "c[0x40000000u + id]"),
        ("buffer C { uint n; uint c[]; }", "c[int(i) - 1]"),
        ("buffer C { T c[]; }", "c[int(i) - 1].b[27]"),
        ("buffer C { uint c[][3]; }", "c[0x15555555u + i][i + 1]"),  # only their sum wraps
        ("buffer C { uint8_t c[][4]; }", "c[0][i + 4]"),
    ],
)
def test_an_offset_never_wraps_back_in(declared, target, tmp_path):
    type = "uint8_t" if "uint8_t" in declared else "uint"
    program = shader(f"layout(binding = 2) {declared};", f"{target} = {type}(5); o[id] = 1;")
    args = {0: np.zeros(LANES, np.uint32), 1: np.zeros(LANES, np.uint32), 2: GIVEN.view(np.uint8)}
    args = {b.binding: args[b.binding] for b in program.buffers}
    programs, lowered = forms(program, tmp_path)
    assert all(strays(kernel, args) for kernel in programs + lowered)
    for kernel in program, lowered[-1]:
        for engine in ENGINES:
            after, warned = ran(kernel, args, engine)
            assert (after[2].tobytes(), warned) == (GIVEN.tobytes(), 1)


@pytest.mark.parametrize("index", [1 << 32, (1 << 62) + 1, -(1 << 32)])
def test_the_high_half_of_an_index_counts(index):
    oracles.program("spirv-as")
    program = ir.from_spirv(
        assemble("""
        OpCapability Shader
        OpCapability Int64
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %array ArrayStride 8
        OpDecorate %block BufferBlock
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %data DescriptorSet 0
        OpDecorate %data Binding 0
        %void = OpTypeVoid
        %function = OpTypeFunction %void
        %int = OpTypeInt 32 1
        %long = OpTypeInt 64 1
        %array = OpTypeRuntimeArray %long
        %block = OpTypeStruct %array
        %to_block = OpTypePointer Uniform %block
        %to_long = OpTypePointer Uniform %long
        %data = OpVariable %to_block Uniform
        %zero = OpConstant %int 0
        %five = OpConstant %long 5
        %main = OpFunction %void None %function
        %entry = OpLabel
        %first = OpAccessChain %to_long %data %zero %zero
        %index = OpLoad %long %first
        %target = OpAccessChain %to_long %data %zero %index
        OpStore %target %five
        OpReturn
        OpFunctionEnd""")
    )
    args = {0: np.array([index, 0], np.int64)}
    assert [found.details["index"] for found in strays(program, args)] == [index]
    for kernel in program, gen9.compile(program):
        assert ran(kernel, {0: np.array([1, 0], np.int64)}, "native")[0][0].tolist() == [1, 5]
        for engine in ENGINES:
            after, warned = ran(kernel, args, engine)
            assert (after[0].tolist(), warned) == ([index, 0], 1)


def test_an_index_whose_access_does_not_happen_is_no_finding():
    program = ir.parse("""gir 1
        kernel k workgroup_size=8
        buffer @x: u32
        entry:
        %i = local_index
        %at = index 0, %i, 4, 4, "x.head"
        $inside = cmp.lt %i, 4
        ($inside) store @x, %at, %i
        end_thread""")
    for kernel in program, gen9.compile(program):
        assert not strays(kernel, {"x": np.zeros(8, np.uint32)})
        for engine in ENGINES:
            after, warned = ran(kernel, {"x": np.zeros(8, np.uint32)}, engine)
            assert (after["x"].tolist(), warned) == ([0, 1, 2, 3, 0, 0, 0, 0], 0)


EDGES = [0, 1, 30, 62, 63, 64, 2**30 - 65, 2**30 - 2, 2**30, 2**31, 2**32 - 70, 2**32 - 2]


@pytest.mark.parametrize("spread", ["uniform", "consecutive", "scattered"])
@pytest.mark.parametrize("memory", ["buffer", "shared", "private"])
def test_neighbours_are_bounded_apart(memory, spread):
    """They are joined into one access, though some of them may wrap and others not."""
    k, steps, size = ir.KernelBuilder("k", workgroup_size=LANES), (-1, 0, 1, 2), 64
    data, got, at = (k.buffer(name, ir.u32) for name in ("data", "got", "at"))
    lane, array = k.local_id(0), data
    i = {"uniform": at[0], "consecutive": at[0] + lane, "scattered": at[lane]}[spread]
    if memory != "buffer":
        array = getattr(k, memory)("array", ir.u32, size)
        with k.range(0, size) as n:
            array[n] = data[n]
        k.barrier()
    values = [array[i + step % 2**32] for step in steps]
    for n, value in enumerate(values):
        got[4 * lane + n] = value
    k.barrier()
    for step in steps:
        data[i + step % 2**32] = 0
    program = k.finish()
    for kernel in program, gen9.compile(program):
        for first in EDGES:
            starts = (
                first + IDS * {"uniform": 0, "consecutive": 1, "scattered": 5}[spread]
            ) % 2**32
            indices, content = (starts[:, None] + steps).ravel() % 2**32, np.arange(1, size + 1)
            args = {"data": content, "got": np.ones(4 * LANES), "at": starts}
            args = {name: values.astype(np.uint32) for name, values in args.items()}
            for engine in ENGINES:
                after, warned = ran(kernel, args, engine)
                assert after["got"].tolist() == np.where(indices < size, indices + 1, 0).tolist()
                kept = np.where(np.isin(content - 1, indices), 0, content)
                assert (after["data"].tolist(), warned) == (kept.tolist(), indices.max() >= size)


def test_neighbours_still_share_a_message_and_one_guard():
    k = ir.KernelBuilder("k", workgroup_size=8, width=8)
    x, y, i = k.buffer("x", ir.u32), k.buffer("y", ir.u32), k.global_id(0)
    y[k.local_id(0)] = x[3 * i] ^ x[3 * i + 1] ^ x[3 * i + 2]
    text = gen9.compile(k.finish()).disassemble()
    assert (text.count(" send"), text.count(" sel ")) == (3, 1)


@pytest.mark.parametrize("type", [ir.u8, ir.u32, ir.u64])
@pytest.mark.parametrize("use", ["read", "write", "atomic"])
def test_a_stray_access_misses_a_full_shared_memory(use, type):
    """The chip keeps 16 bits of an address, so no address lies past the end."""
    if use == "atomic" and type is not ir.u32:
        type = ir.i32
    k, length = ir.KernelBuilder("k", workgroup_size=LANES), 65536 // type.size
    a, out, at = k.shared("a", type, length), k.buffer("out", type), k.buffer("at", ir.u32)
    lane = k.local_id(0)
    with k.range(lane, length, LANES) as n:
        a[n] = 1
    k.barrier()
    if use == "read":
        out[lane] = a[at[lane]]
    else:
        a.atomic_add(at[lane], 1) if use == "atomic" else a.__setitem__(at[lane], 2)
        k.barrier()
        with k.range(lane, length, LANES) as n:
            out[LANES + n] = a[n]
    binary = gen9.compile(k.finish())
    indices = np.array([3, length, length + 5, 2**32 - 1] + [2**30] * 12, np.uint32)
    args = {"out": np.zeros(LANES + length, type.dtype), "at": indices}
    expected = np.zeros_like(args["out"])
    if use == "read":
        expected[0] = 1
    else:
        expected[LANES:], expected[LANES + 3] = 1, 2
    (found,) = strays(binary, args)
    assert (found.buffer, found.count) == ("a", LANES - 1)
    for engine in ENGINES:
        after, warned = ran(binary, args, engine)
        assert (after["out"].tolist(), warned) == (expected.tolist(), 1)


def test_an_unset_variable_keeps_its_name():
    program = shader("", "T t; t.a[0] = 1; o[id] = t.a[2];")
    for kernel in (
        ir.with_width(program, 32),
        ir.parse(str(program)),
        pickle.loads(pickle.dumps(program)),
    ):
        args = {buffer.binding: np.zeros(LANES, np.uint32) for buffer in program.buffers}
        assert [f.details["source"] for f in sim.check(kernel, args).findings] == ["t.a[2]"]


@pytest.mark.parametrize("wild", [8, 2**28, 2**28 + 1, 2**32 - 1])
def test_the_members_of_an_element_stray_together(wild):
    program = shader("layout(binding = 2) buffer C { uvec4 c[]; };", "c[i] = c[i].wzyx; o[id] = 0;")
    order = np.array([5, 2, 7] + [wild] * (LANES - 3), np.uint32)
    args = {0: np.zeros(LANES, np.uint32), 1: order, 2: np.arange(32, dtype=np.uint32)}
    expected = args[2].reshape(8, 4).copy()
    expected[order[:3]] = expected[order[:3], ::-1]
    for kernel in program, gen9.compile(program):
        for engine in ENGINES:
            after, warned = ran(kernel, args, engine)
            assert (after[2].tolist(), warned) == (expected.ravel().tolist(), 1)


def test_a_vector_that_is_indexed_within_its_range_needs_no_memory():
    code = "uvec4 v = uvec4(i); for (uint n = 0; n < 4; n++) v[n] += at[n]; o[id] = v[i & 3];"
    assert gen9.compile(shader("", code)).scratch_bytes == 0
