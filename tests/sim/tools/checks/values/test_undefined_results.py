"""Results that SPIR-V leaves undefined, and variables that are unset again. Each has a twin."""

import math
import pickle
import subprocess

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from ir.build.scalars import Scalars
from ir.domains import DOMAINS
from ir.passes.annotations import strip_annotations
from sim.runtime.prepared import prepare
from sim.tools.shader_tools import compile_glsl
from tests import oracles

HEAD = """#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 8) in;
layout(binding = 0) buffer O { float o[]; };
layout(binding = 1) buffer X { float x, y; };
layout(binding = 2) buffer N { int m, n; };
#define I gl_LocalInvocationID.x
"""
LINE = HEAD.count("\n") + 1
LEAST = -(2**31)

# The domain, the expression, operands outside the domain, and operands just inside it.
CASES = [
    ("shift", "m << n", [(1, 32), (1, -1)], [(1, 31), (1, 0)]),
    ("shift", "uint(m) >> n", [(1, 32)], [(1, 31)]),
    ("shift", "int64_t(m) >> n", [(1, 64)], [(1, 63)]),
    ("shift", "int16_t(m) << n", [(1, 16)], [(1, 15)]),
    ("bit_field", "bitfieldExtract(7, m, n)", [(1, 32), (-1, 2), (2, -1)], [(0, 32), (32, 0)]),
    ("bit_field", "bitfieldInsert(7u, 1u, m, 8)", [(25, 0)], [(24, 0)]),
    ("signed_division", "m / n", [(LEAST, -1)], [(LEAST, 1), (LEAST + 1, -1)]),
    ("signed_division", "m % n", [(LEAST, -1)], [(7, 2)]),
    ("to_integer", "int(x)", [2**31, -(2**31) - 256, math.nan], [2**31 - 128, -(2**31)]),
    ("to_integer", "uint(x)", [-1, 2**32], [-0.99, 2**32 - 256]),
    ("to_integer", "int16_t(x)", [-32769, 32768], [-32768.5, 32767.5]),
    ("to_integer", "int(float16_t(x))", [math.inf, -math.inf], [65504, -65504]),
    ("to_integer", "int64_t(double(x))", [2.0**63], [-(2.0**63)]),
    ("float_remainder", "mod(x, y)", [(1, 0)], [(0, 1)]),
    ("sqrt", "sqrt(vec2(y, x)).y", [(-1, 1)], [(-0.0, -1)]),
    ("inversesqrt", "inversesqrt(x)", [0], [1e-30]),
    ("log", "log(x)", [0, -1], [1e-30]),
    ("log", "log2(x)", [0], [1]),
    ("pow", "pow(x, y)", [(-2, 2), (0, 0)], [(0, 1), (2, -1)]),
    ("asin", "asin(x)", [1.01, -1.01], [1, -1]),
    ("acos", "acos(float16_t(x))", [1.01], [1]),
    ("atan2", "atan(x, y)", [(0, 0)], [(0, 1), (1, 0)]),
    ("acosh", "acosh(x)", [0.99], [1]),
    ("atanh", "atanh(x)", [1, -1], [0.99]),
    ("clamp", "clamp(0.5, x, y)", [(1, 0)], [(1, 1)]),
    ("clamp", "clamp(3u, uint(m), uint(n))", [(-1, 0)], [(0, -1)]),
    ("smoothstep", "smoothstep(x, y, 0.5)", [(1, 1)], [(0, 1)]),
    ("frexp", "frexp(x, e)", [math.inf, math.nan], [0, 3e38]),
    ("ldexp", "ldexp(x, int(y))", [(2, 127), (-2, 127), (0, 129)], [(1, 127), (math.inf, 1)]),
    ("ldexp", "ldexp(float16_t(x), int(y))", [(0, 17)], [(0, 16)]),
    ("uniform", "subgroupBroadcast(I, I & m)", [(1, 0), (4, 0)], [(8, 0)]),
    ("uniform", "I > 3 ? subgroupBroadcast(I, 4 | I & m) : 0", [(1, 0)], [(4, 0)]),
    ("uniform", "subgroupInverseBallot(uvec4(I & m))", [(1, 0)], [(8, 0)]),
    ("all_nan", "subgroupMin(I > 0 ? x : y)", [math.nan], [(math.nan, 1), (1, math.nan)]),
    ("inverse", "inverse(mat2(1, 2, 2, x))[0][0]", [4], [5]),
    ("lane", "subgroupShuffle(I, m)", [(8, 0)], [(7, 0)]),
    ("lane", "subgroupBallotBitExtract(uvec4(5), m)", [(8, 0), (33, 0)], [(7, 0)]),
    ("quad", "subgroupQuadBroadcast(I, m)", [(4, 0)], [(3, 0)]),
    ("cluster", "m > 0 ? subgroupClusteredOr(I, 16) : subgroupClusteredOr(I, 8)",
     [(1, 0)], [(0, 0)]),
    ("ballot", "subgroupBallotFindLSB(uvec4(m))", [(0, 0), (256, 0)], [(128, 0)]),
    ("ballot", "subgroupBallotFindMSB(uvec4(m))", [(0, 0)], [(1, 0)]),
]  # fmt: skip


def shader(body, functions=""):
    oracles.program("glslang")
    text = f"{HEAD}{functions} void main() {{ int e; {body} }}"
    return ir.from_spirv(compile_glsl(text, target_env="vulkan1.2"), width=8)


def arguments(operands=(0, 0)):
    pair = np.resize(operands, 2)
    integers = pair if pair.dtype.kind == "i" else np.zeros(2)
    return {0: np.zeros(16, np.float32), 1: pair.astype(np.float32), 2: integers.astype(np.int32)}


def findings(kernel, operands=(0, 0)):
    return sim.check(kernel, arguments(operands)).findings


@pytest.mark.parametrize(("domain", "text", "outside", "inside"), CASES, ids=[c[1] for c in CASES])
def test_a_result_is_undefined_just_outside_its_domain(domain, text, outside, inside):
    program = shader(f"o[I] = float({text});")
    for operands in inside + outside + inside:  # a check follows results once it has met one
        found = [(f.kind, f.details, f.location.line) for f in findings(program, operands)]
        assert found == [("undefined", {"domain": domain}, LINE)] * (operands in outside), operands


def test_every_domain_has_a_case():
    assert {case[0] for case in CASES} | {"index", "alignment"} == set(DOMAINS)  # see `through`


def through(body, declared, offset=0):
    """The findings of a shader whose pointer `p` is so many bytes into a mapping."""
    pointer = (
        f"layout(buffer_reference{declared}) buffer P {{ vec4 v; float f[3]; vec2 w[]; }};"
        "layout(push_constant) uniform U { P p; };"
    )
    memory = sim.Memory()
    args = {**arguments(), "p": memory.map(np.zeros(64, np.float32)) + offset}
    return sim.check(shader(body, pointer), args, memory=memory).findings


@pytest.mark.parametrize("body", ["o[I] = p.v.x + length(p.v);", "if (I == 0) p.v = vec4(1);"])
def test_a_pointer_must_be_as_aligned_as_it_declares(body):
    assert not through(body, "", 16)
    assert not through(body, ", buffer_reference_align = 4", 4)
    assert {f.details["domain"] for f in through(body, "", 4)} == {"alignment"}


def test_the_members_of_an_aligned_block_are_aligned_enough():
    assert not through("o[I] = p.f[I % 3] + p.f[1] + p.v.y + p.v[I % 4] + length(p.w[I]);", "")


def test_an_index_behind_a_pointer_must_stay_in_its_array():
    assert [f.details for f in through("o[I] = p.f[I];", "")] == [{"domain": "index"}]


def test_a_wild_pointer_to_a_vector_is_one_finding_even_without_lines():
    k = ir.KernelBuilder("wild", workgroup_size=8)
    p, out = k.pointer(k.uniform("p", ir.u64), ir.u32), k.buffer("out", ir.u32)
    out[k.global_id(0)] = p[0] + p[1]
    program = k.finish()
    place = ir.Location("<spirv>", byte_offset=8)
    [block] = program.blocks
    code = [attrs.evolve(each, location=place) for each in block.instructions]
    program = attrs.evolve(program, blocks=[attrs.evolve(block, instructions=code)])
    [finding] = sim.check(program, {"p": 0, "out": np.zeros(8, np.uint32)}).findings
    assert len(finding.folded) == 1


@pytest.mark.parametrize(
    "body",
    [
        "float r = sqrt(x); o[I] = x < 0 ? 0 : r;",
        "uint r = 1u << m; if (m >= 0) o[I] = r;",
        "uint r = subgroupShuffleUp(I, 2); o[I] = I >= 2 ? r : 0;",
        "o[I] = (1u << m) & uint(n);",
    ],
)
def test_a_result_that_is_not_used_is_no_finding(body):
    assert not findings(shader(body), (-1, 0))


def test_the_finding_names_the_operation_and_its_use():
    program = shader(
        "s[I] = 1u << (27 + I);\n barrier();\n if (I == 0 && s[6] > 1) o[0] = 1;",
        "shared uint s[8];",
    )
    [finding] = findings(program)
    assert finding.message.startswith("a shift by the type's width or more is undefined")
    assert (finding.location.line, finding.invocation) == (LINE, (6, 0, 0))
    assert (finding.related.location.line, finding.related.invocation) == (LINE + 2, (0, 0, 0))


def test_constants_do_not_hide_it():
    [finding] = findings(shader("const uint one = 1; uint n = 32; o[I] = one << n;"))
    assert finding.details == {"domain": "shift"}


def test_an_unset_operand_takes_the_blame():
    assert [f.kind for f in findings(shader("float u; o[I] = log(u);"))] == ["uninitialized"]


def test_a_second_run_starts_from_the_same_buffers():
    args = arguments((-1, 0))
    assert sim.check(shader("o[I] += 1; o[I + 8] = sqrt(x);"), args).findings
    assert args[0][:8].tolist() == [1] * 8


def test_text_and_pickles_keep_it():
    program = shader("o[I] = m << n;")
    for copy in (ir.parse(str(program)), pickle.loads(pickle.dumps(program))):
        assert [f.kind for f in findings(copy, (1, 32))] == ["undefined"]


def test_it_costs_runs_and_compiled_code_nothing(monkeypatch):
    body = (
        "for (int j = 0; j < n; j++) { e = int(x * j); e <<= m; o[I] += pow(clamp(e, m, n), y); }"
    )
    program = shader(body)
    monkeypatch.setattr(Scalars, "within", lambda self, domain, result, *operands: result)
    bare = shader(body)
    assert "domain" in str(program) and "domain" not in str(strip_annotations(program))
    assert prepare(program).kernel == prepare(bare).kernel
    assert gen9.compile(program).code == gen9.compile(bare).code
    gen9.compile(program, pipeline=gen9.PIPELINE.without("strip-debugging"))


@pytest.mark.parametrize("type", ["float", "uint8_t"])
@pytest.mark.parametrize(
    "calls", ["for (int j = 0; j < 2; j++) o[I] += f(j);", "o[I] = f(0); o[I] += f(1);"]
)
def test_an_array_is_unset_at_each_call(calls, type):
    function = "float f(int j) { T a[3]; if (j <= m) for (int k = 0; k < 3; k++) a[k] = T(1);"
    program = shader(calls, f"{function} return float(a[n]); }}".replace("T", type))
    assert not findings(program, (1, 2))
    [finding] = findings(program, (0, 2))
    assert finding.related.action == "a[2], which was never written, is read"


@pytest.mark.parametrize(
    ("declaration", "place", "value"),
    [("float v;", "v", "1"), ("bool v;", "v", "true"), ("float v[2];", "v[n]", "1")],
)
def test_a_variable_is_unset_at_each_turn_of_its_loop(declaration, place, value, tmp_path):
    def built(before, inside):
        loop = f"for (int j = 0; j < 2; j++) {{\n{inside}\n if (j <= m) {place} = {value};"
        text = f"{HEAD}void main() {{ {before}\n{loop}\n o[I] += float({place}); }} }}"
        (tmp_path / "k.comp").write_text(text)
        command = [oracles.program("glslang"), "-V", "-gVS", "k.comp", "-o", "k.spv"]
        subprocess.run([*command, "--target-env", "vulkan1.2"], cwd=tmp_path, check=True)
        return ir.from_spirv(tmp_path / "k.spv", width=8)

    assert not findings(built(declaration, ""))
    program = built("", declaration)
    assert not findings(program, (1, 0))
    [finding] = findings(program)
    assert (finding.kind, finding.details["source"]) == ("uninitialized", "v")
    assert "[" in declaration or finding.related.location.line == LINE + 2
    for kernel in (program, gen9.compile(program)):  # debug information changes no result
        sim.run(kernel, args := arguments(), engine="interpreter")
        assert args[0][:8].tolist() == [2] * 8
