"""Modules past a limit are refused before they can take long."""

import numpy as np
import pytest

import ir
import sim
from sim.tools.shader_tools import assemble
from tests import oracles


def module(declarations="", body="", functions=""):
    oracles.program("spirv-as")
    return assemble(f"""
        OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %Out Block
        OpMemberDecorate %Out 0 Offset 0
        OpDecorate %out Binding 0
        %void = OpTypeVoid
        %fn = OpTypeFunction %void
        %bool = OpTypeBool
        %true = OpConstantTrue %bool
        %t0 = OpTypeInt 32 0
        %zero = OpConstant %t0 0
        %one = OpConstant %t0 1
        %huge = OpConstant %t0 2000000000
        %Out = OpTypeStruct %t0
        %to_Out = OpTypePointer StorageBuffer %Out
        %to_uint = OpTypePointer StorageBuffer %t0
        %out = OpVariable %to_Out StorageBuffer
        {declarations}
        %main = OpFunction %void None %fn
        %start = OpLabel
        {body}
        OpReturn
        OpFunctionEnd
        {functions}""")


def call_chain(depth, calls):
    functions = []
    for n in range(depth):
        body = [
            f"%c{n}_{i} = OpFunctionCall %void %f{n + 1}" for i in range(calls * (n + 1 < depth))
        ]
        functions += [f"%f{n} = OpFunction %void None %fn", f"%l{n} = OpLabel", *body]
        functions += ["OpReturn", "OpFunctionEnd"]
    return module(body="%call = OpFunctionCall %void %f0", functions="\n".join(functions))


def test_calls_nest_to_the_limit_and_no_deeper():
    assert not ir.from_spirv(call_chain(64, 1)).functions
    with pytest.raises(ir.UnsupportedError, match="calls nested more than 64 deep"):
        ir.from_spirv(call_chain(65, 1))


def test_calls_that_multiply():
    with pytest.raises(ir.UnsupportedError, match=r"after inlining .* word \d+"):
        ir.from_spirv(call_chain(60, 2))


def test_nested_types():
    types = "\n".join(f"%t{n + 1} = OpTypeStruct %t{n}" for n in range(3000))
    with pytest.raises(ir.UnsupportedError, match="types nested more than 64 deep"):
        ir.from_spirv(module(types))


def test_a_huge_constant_is_refused_only_if_it_is_used():
    declarations = "%array = OpTypeArray %t0 %huge\n%null = OpConstantNull %array"
    assert ir.from_spirv(module(declarations)).buffers[0].optional
    with pytest.raises(ir.UnsupportedError, match="more than 65,536 scalars"):
        ir.from_spirv(module(declarations, "%x = OpCompositeExtract %t0 %null 0"))


def test_control_flow_nests_to_any_depth():
    depth = 2000
    heads = [
        f"OpSelectionMerge %m{n} None\nOpBranchConditional %true %h{n} %m{n}\n%h{n} = OpLabel"
        for n in range(depth)
    ]
    store = "%p = OpAccessChain %to_uint %out %zero\nOpStore %p %one"
    merges = [f"OpBranch %m{n}\n%m{n} = OpLabel" for n in reversed(range(depth))]
    program, out = (
        ir.from_spirv(module(body="\n".join([*heads, store, *merges]))),
        np.zeros(1, "u4"),
    )
    sim.run(program, {0: out}, engine="interpreter")
    assert out[0] == 1
