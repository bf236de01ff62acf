"""Small modules in assembly, and verdicts on them."""

import subprocess

import ir
from sim.tools.shader_tools import assemble
from tests import oracles


def module(body="OpReturn", *, functions="", declarations="", notes="", capabilities=""):
    return f"""
        OpCapability Shader
        {capabilities}
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        {notes}
        %void = OpTypeVoid
        %bool = OpTypeBool
        %uint = OpTypeInt 32 0
        %action = OpTypeFunction %void
        %true = OpConstantTrue %bool
        %one = OpConstant %uint 1
        {declarations}
        %main = OpFunction %void None %action
        %entry = OpLabel
        {body}
        OpFunctionEnd
        {functions}
    """


def binary(text, target_env="spv1.3"):
    oracles.program("spirv-as")
    return assemble(text, target_env=target_env)


def codes(data, **options):
    try:
        ir.validate_spirv(data, **options)
    except ir.ValidationError as error:
        return {diagnostic.code for diagnostic in error.diagnostics}
    return set()


def spirv_val_accepts(data, *flags, target_env="spv1.3"):
    command = [oracles.program("spirv-val"), "--target-env", target_env, *flags, "-"]
    return subprocess.run(command, input=data, capture_output=True).returncode == 0
