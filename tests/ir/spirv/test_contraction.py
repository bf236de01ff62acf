import pytest

import ir
from tests.ir.spirv.assembly import binary, module

CONTROLS = 'OpCapability FloatControls2\nOpExtension "SPV_KHR_float_controls2"'


def contracting(code, notes="", capabilities=""):
    """Whether each add, sub and mul may contract, in a shader that stores `%r`."""
    text = module(
        f"""
        %at = OpAccessChain %to_float %data %zero
        %x = OpLoad %float %at
        %v = OpCompositeConstruct %vector %x %x
        %m = OpCompositeConstruct %matrix %v %v
        {code}
        OpStore %at %r
        OpReturn
        """,
        capabilities=f'{capabilities}\n%glsl = OpExtInstImport "GLSL.std.450"',
        notes=f"""
        {notes}
        OpDecorate %block BufferBlock
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %data DescriptorSet 0
        OpDecorate %data Binding 0
        """,
        declarations="""
        %float = OpTypeFloat 32
        %vector = OpTypeVector %float 2
        %matrix = OpTypeMatrix %vector 2
        %block = OpTypeStruct %float
        %to_block = OpTypePointer Uniform %block
        %to_float = OpTypePointer Uniform %float
        %zero = OpConstant %uint 0
        %allowed = OpConstant %uint 65536
        %data = OpVariable %to_block Uniform
        """,
    )
    instructions = ir.from_spirv(binary(text)).instructions()
    return [i.contract for i in instructions if i.opcode.name in ("add", "sub", "mul")]


SUM = "%p = OpFMul %float %x %x\n%r = OpFAdd %float %p %x"
FIRST = "\n%r = OpCompositeExtract %float %p 0"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (SUM, {True}),
        ("%r = OpFSub %float %x %x", {True}),
        ("%r = OpDot %float %v %v", {True}),
        ("%p = OpVectorTimesScalar %vector %v %x" + FIRST, {True}),
        ("%p = OpMatrixTimesVector %vector %m %v" + FIRST, {True}),
        ("%r = OpFMod %float %x %x", {False}),
        ("%r = OpExtInst %float %glsl Length %v", {True}),
        ("%r = OpExtInst %float %glsl Determinant %m", {True}),
        ("%r = OpExtInst %float %glsl FMix %x %x %x", {False}),
    ],
)
def test_only_the_shaders_own_sums_and_products_contract(code, expected):
    assert set(contracting(code)) == expected


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ("OpDecorate %p NoContraction", [False, True]),
        ("OpExecutionMode %main ContractionOff", [False, False]),
        ("OpDecorate %r FPFastMathMode NotNaN", [True, False]),
        ("OpDecorate %r FPFastMathMode AllowContract", [True, True]),
        ("OpExecutionModeId %main FPFastMathDefault %float %allowed", [True, True]),
        ("OpExecutionModeId %main FPFastMathDefault %float %one", [False, False]),
        (
            "OpExecutionModeId %main FPFastMathDefault %float %one\n"
            "OpDecorate %r FPFastMathMode AllowContract",
            [False, True],
        ),
    ],
)
def test_a_shader_can_forbid_contraction(notes, expected):
    assert contracting(SUM, notes, CONTROLS) == expected
