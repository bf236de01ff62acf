"""Every subgroup operation, from GLSL, against a plain Python model."""

import functools
import math
import operator
from collections.abc import Callable

import attrs
import numpy as np
import pytest

import ir
import sim
from ir.spirv.module import read_module
from ir.spirv.translate.subgroup import OPERATIONS
from sim.tools.shader_tools import assemble, compile_glsl
from tests import oracles

SIZE = 108  # leaves a partial thread at each width
WORD = 0xFFFFFFFF
_EXTENSIONS = [
    *(
        f"GL_KHR_shader_subgroup_{kind}"
        for kind in ("vote", "ballot", "arithmetic", "clustered", "quad", "rotate", "shuffle")
    ),
    "GL_KHR_shader_subgroup_shuffle_relative",
    *(f"GL_EXT_shader_subgroup_extended_types_{t}" for t in ("int8", "int16", "int64", "float16")),
    "GL_EXT_shader_explicit_arithmetic_types",
    "GL_EXT_shader_quad_control",
    "GL_ARB_shader_ballot",
    "GL_ARB_shader_group_vote",
]
_SHADER = """#version 460
{extensions}
layout(local_size_x = {size}) in;
layout(binding = 0) buffer Inputs {{ uvec2 inputs[]; }};
layout(binding = 1) buffer Outputs {{ uint outputs[]; }};
void main() {{
    uint me = gl_LocalInvocationIndex;
    uint u = inputs[me].x;
    int i = int(u);
    bool b = (u & 1u) != 0u;
    float f = float((u >> 8) % 5u) - 2.0;
    uvec4 mask = uvec4(u, ~0u, ~0u, ~0u);
    if (inputs[me].y == 0u) return;
    {statements}
}}
"""


@attrs.frozen
class Lane:
    """The shader's variables. The floats are small integers, so no order of adding rounds."""

    u: int

    @property
    def i(self):
        return self.u - (self.u >> 31 << 32)

    @property
    def b(self):
        return bool(self.u & 1)

    @property
    def f(self):
        return (self.u >> 8) % 5 - 2


@attrs.frozen
class View:
    """A subgroup as lane `me` sees it. `lanes` has the active ones by number, in order."""

    lanes: dict
    me: int
    width: int

    @property
    def own(self):
        return self.lanes[self.me]

    def values(self, get, keep=lambda n: True):
        return [get(lane) for n, lane in self.lanes.items() if keep(n)]

    def read(self, number, get=lambda lane: lane.u):
        """None where SPIR-V leaves the result undefined."""
        return get(self.lanes[number]) if number in self.lanes else None

    def ballot(self):
        return sum(lane.b << n for n, lane in self.lanes.items())

    def mask_bits(self):
        return [n for n in range(self.width) if self.own.u >> n & 1]


Model = Callable[[View], int | None]
U, I, B, F = map(operator.attrgetter, "uibf")  # noqa: E741


def _all_equal(get):
    return lambda v: len(set(v.values(get))) == 1


def _quad(v):
    return v.values(B, lambda n: n // 4 == v.me // 4)


VOTES: dict[str, Model] = {
    "subgroupElect()": lambda v: v.me == min(v.lanes),
    "subgroupAll(b)": lambda v: all(v.values(B)),
    "subgroupAny(b)": lambda v: any(v.values(B)),
    "subgroupAllEqual(u)": _all_equal(U),
    "subgroupAllEqual(b)": _all_equal(B),
    "subgroupAllEqual(vec2(1.0, f))": _all_equal(F),
    "subgroupAllEqual(bvec2(b, true))": _all_equal(B),
    "subgroupAllEqual(uintBitsToFloat(u << 31))": lambda v: True,
    "subgroupAllEqual(uintBitsToFloat(u | 0x7FC00000u))": lambda v: False,
    "subgroupQuadAll(b)": lambda v: all(_quad(v)),
    "subgroupQuadAny(b)": lambda v: any(_quad(v)),
    "allInvocationsARB(b)": lambda v: all(v.values(B)),
    "anyInvocationARB(b)": lambda v: any(v.values(B)),
    "allInvocationsEqualARB(b)": _all_equal(B),
}


def _mask(relation):
    return lambda v: sum(relation(n, v.me) << n for n in range(v.width))


_RELATIONS = ("Eq", "Ge", "Gt", "Le", "Lt")
BALLOTS: dict[str, Model] = {
    "subgroupBallot(b).x": View.ballot,
    "subgroupBallot(true).x": lambda v: sum(1 << n for n in v.lanes),
    "subgroupBallot(b).yzw == uvec3(0)": lambda v: True,
    "ballotARB(b)": View.ballot,
    "subgroupInverseBallot(uvec4(0x9E3779B9u))": lambda v: 0x9E3779B9 >> v.me & 1,
    "subgroupBallotBitExtract(mask, u >> 26)": lambda v: v.own.u >> 26 in v.mask_bits(),
    "subgroupBallotBitCount(mask)": lambda v: len(v.mask_bits()),
    "subgroupBallotInclusiveBitCount(mask)": lambda v: sum(n <= v.me for n in v.mask_bits()),
    "subgroupBallotExclusiveBitCount(mask)": lambda v: sum(n < v.me for n in v.mask_bits()),
    "subgroupBallotFindLSB(mask)": lambda v: min(v.mask_bits(), default=None),
    "subgroupBallotFindMSB(mask)": lambda v: max(v.mask_bits(), default=None),
    **{f"gl_Subgroup{r}Mask.x": _mask(getattr(operator, r.lower())) for r in _RELATIONS},
    **{f"gl_Subgroup{r}Mask.yzw == uvec3(0)": lambda v: True for r in _RELATIONS},
}

SHUFFLES: dict[str, Model] = {
    "subgroupBroadcast(u, 3)": lambda v: v.read(3),
    "subgroupBroadcast(vec2(0.0, f), gl_SubgroupSize - 2).y + 2.0": (
        lambda v: v.read(v.width - 2, lambda lane: lane.f + 2)
    ),
    "subgroupBroadcastFirst(i)": lambda v: v.read(min(v.lanes)),
    "subgroupBroadcastFirst(b)": lambda v: v.read(min(v.lanes), B),
    "readFirstInvocationARB(u)": lambda v: v.read(min(v.lanes)),
    "readInvocationARB(u, 5)": lambda v: v.read(5),
    "subgroupShuffle(u, u % gl_SubgroupSize)": lambda v: v.read(v.own.u % v.width),
    "subgroupShuffle(bvec2(true, b), u % 8).y": lambda v: v.read(v.own.u % 8, B),
    "subgroupShuffle(uint64_t(u) << 32, u % 8) >> 32": lambda v: v.read(v.own.u % 8),
    "subgroupShuffle(uint8_t(u), u % 8)": lambda v: v.read(v.own.u % 8, lambda x: x.u & 255),
    "subgroupShuffleXor(u, 5)": lambda v: v.read(v.me ^ 5),
    "subgroupShuffleUp(u, 3)": lambda v: v.read(v.me - 3),
    "subgroupShuffleDown(double(u), 2)": lambda v: v.read(v.me + 2),
    "subgroupQuadBroadcast(u, 2)": lambda v: v.read(v.me // 4 * 4 + 2),
    "subgroupQuadSwapHorizontal(u)": lambda v: v.read(v.me // 4 * 4 + (1, 0, 3, 2)[v.me % 4]),
    "subgroupQuadSwapVertical(u)": lambda v: v.read(v.me // 4 * 4 + (2, 3, 0, 1)[v.me % 4]),
    "subgroupQuadSwapDiagonal(b)": lambda v: v.read(v.me // 4 * 4 + 3 - v.me % 4, B),
    "subgroupRotate(u, 11)": lambda v: v.read((v.me + 11) % v.width),
    "subgroupClusteredRotate(u, 7, 4)": lambda v: v.read(v.me // 4 * 4 + (v.me + 7) % 4),
}


def _float_bits(x):
    return int(np.float32(x + 0.0).view(np.uint32))


def _arithmetic(operand, get, combiners, wrap="{}", finish=int, clusters=(4,)):
    """Each combiner as a reduction, both scans, and by clusters."""
    forms = {
        ("", ""): lambda me, n: True,
        ("Inclusive", ""): lambda me, n: n <= me,
        ("Exclusive", ""): lambda me, n: n < me,
        **{("Clustered", f", {c}"): lambda me, n, c=c: n // c == me // c for c in clusters},
    }

    def model(takes, combine, identity, v):
        values = v.values(get, functools.partial(takes, v.me))
        return finish(functools.reduce(combine, values, identity))

    return {
        wrap.format(f"subgroup{form}{name}({operand}{cluster})"): functools.partial(
            model, takes, *combiner
        )
        for (form, cluster), takes in forms.items()
        for name, combiner in combiners.items()
    }


def _extremes(least, greatest):
    return {"Min": (min, greatest), "Max": (max, least)}


_ADD = {"Add": (operator.add, 0)}
_SUMS = {**_ADD, "Mul": (operator.mul, 1)}
_BITWISE = {"And": (operator.and_, -1), "Or": (operator.or_, 0), "Xor": (operator.xor, 0)}
_FLOAT = _SUMS | _extremes(-math.inf, math.inf)

INTEGERS = {
    **_arithmetic("u | 1u", lambda x: x.u | 1, _SUMS),
    **_arithmetic("u", U, _BITWISE | _extremes(0, WORD)),
    **_arithmetic("i", I, _extremes(-(2**31), 2**31 - 1)),
    **_arithmetic("ivec2(1, i)", I, _ADD, "{}.y", clusters=(1, 2, 8)),
}
FLOATS_AND_BOOLEANS = {
    **_arithmetic("b", B, _BITWISE, finish=bool),
    **_arithmetic("bvec2(false, b)", B, {"Xor": _BITWISE["Xor"]}, "{}.y", bool),
    # A zero's sign is dropped, since a sum's depends on its order.
    **_arithmetic("f", F, _FLOAT, "unsignedZero({})", _float_bits),
}
OTHER_WIDTHS = {
    **_arithmetic("int8_t(i >> 24)", lambda x: x.i >> 24, _extremes(-128, 127)),
    **_arithmetic("uint16_t(u)", U, _ADD, finish=lambda total: total & 0xFFFF),
    **_arithmetic("uint64_t(u)", U, _ADD, "{} >> 16", lambda total: total >> 16),
    **_arithmetic("float16_t(f)", F, _ADD, "int({})"),
    **_arithmetic("double(f)", F, _ADD, "int({})"),
}
GROUPS = {
    "votes": VOTES,
    "ballots": BALLOTS,
    "shuffles": SHUFFLES,
    "integers": INTEGERS,
    "floats and booleans": FLOATS_AND_BOOLEANS,
    "other widths": OTHER_WIDTHS,
}


@functools.cache
def shader(group):
    oracles.program("glslang")
    statements = [
        f"outputs[{n * SIZE} + me] = uint({expression});"
        for n, expression in enumerate(GROUPS[group])
    ]
    header = [f"#extension {name} : require" for name in _EXTENSIONS]
    header.append("uint unsignedZero(float x) { return x == 0.0 ? 0u : floatBitsToUint(x); }")
    text = _SHADER.format(extensions="\n".join(header), size=SIZE, statements="\n".join(statements))
    return compile_glsl(text)


def inputs():
    """Rows of a value and whether the invocation is active."""
    random = np.random.default_rng(0)
    varied = random.integers(0, 2**32, SIZE)
    some, few = (random.random(SIZE) < share for share in (0.6, 0.15))
    agreeing = np.where(some, 0x1234 + np.arange(SIZE) // 32, varied)
    for values, active in ((varied, some | True), (varied, some), (varied, few), (agreeing, some)):
        yield np.stack([values, active], axis=1).astype(np.uint32)


def views(rows, width):
    for start in range(0, SIZE, width):
        thread = enumerate(rows[start : start + width].tolist())
        lanes = {n: Lane(u) for n, (u, active) in thread if active}
        yield from ((start + n, View(lanes, n, width)) for n in lanes)


def check(program, group, width, engine):
    judged = set()
    for rows in inputs():
        outputs = np.zeros((len(GROUPS[group]), SIZE), np.uint32)
        sim.run(program, {0: rows.ravel(), 1: outputs.ravel()}, groups=1, engine=engine)
        assert not outputs[:, rows[:, 1] == 0].any()
        for invocation, view in views(rows, width):
            for (expression, model), actual in zip(GROUPS[group].items(), outputs, strict=True):
                if (expected := model(view)) is not None:
                    judged.add(expression)
                    assert actual[invocation] == int(expected) & WORD, (expression, invocation)
    assert judged == set(GROUPS[group])


@pytest.mark.parametrize("engine", ["interpreter", "native"])
@pytest.mark.parametrize("width", [8, 16, 32])
@pytest.mark.parametrize("group", GROUPS)
def test_operations(group, width, engine):
    check(ir.from_spirv(shader(group), width=width), group, width, engine)


@pytest.mark.parametrize("group", GROUPS)
def test_the_width_can_change_after_translation(group):
    check(ir.with_width(ir.from_spirv(shader(group), width=8), 32), group, 32, "interpreter")


def test_every_operation_has_a_case():
    used = {inst.name for group in GROUPS for inst in read_module(shader(group)).instructions}
    assert OPERATIONS - used == set()


_ASSEMBLY = """
OpCapability Shader
OpCapability GroupNonUniformArithmetic
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
OpExecutionMode %main LocalSize 8 1 1
%void = OpTypeVoid
%signature = OpTypeFunction %void
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%float = OpTypeFloat 32
%three = OpConstant %uint 3
%four = OpConstant %uint 4
%half = OpConstant %float 0.5
%main = OpFunction %void None %signature
%entry = OpLabel
%result = OpGroupNonUniform{}
OpReturn
OpFunctionEnd
"""


@pytest.mark.parametrize(
    ("instruction", "complaint"),
    [
        ("IAdd %uint %three ClusteredReduce %four %three", "power of two"),
        ("IAdd %uint %three ClusteredReduce %four", "cluster size goes with ClusteredReduce"),
        ("IAdd %uint %three Reduce %four %four", "cluster size goes with ClusteredReduce"),
        ("IAdd %uint %three PartitionedReduceNV %four", "partitioned"),
        ("IAdd %float %three Reduce %half", "not an integer"),
        ("FAdd %uint %three Reduce %four", "not a float"),
        ("All %bool %three %four", "not a boolean"),
        ("QuadSwap %uint %three %four %three", "direction"),
        ("BallotFindLSB %uint %three %four", "vector of four"),
    ],
)
def test_misuse_is_refused(instruction, complaint):
    oracles.program("spirv-as")
    with pytest.raises(ir.Error, match=complaint):
        ir.from_spirv(assemble(_ASSEMBLY.format(instruction)))
