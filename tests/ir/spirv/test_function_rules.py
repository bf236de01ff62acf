"""The function rules, against the shared cases and spirv-val."""

import re
from pathlib import Path

import pytest

import ir
from ir.graph.rules import GraphCode
from ir.spirv.module import read_module
from ir.spirv.validation.context import SpirvCode
from sim.tools.shader_tools import compile_glsl
from tests import oracles
from tests.ir.spirv.assembly import binary, codes, module, spirv_val_accepts

PAGE = (Path(__file__).parents[3] / "docs/reference/spirv.md").read_text()
# The rules that spirv-val checks, by the numbers that the cases give them.
RULES = """
    F1=FunctionTypeKind F2=FunctionResultType F3=FunctionAsValue F4=StrayParameter F5=UndefinedId
    F6=TooManyParameters F7=ParameterType F8=CalleeNotFunction F9=CallResultType
    F10=StorageBufferPointerResult F11=WorkgroupPointerResult F12=PointerResultStorageClass
    F13=CalleeTypeKind F14=ArgumentCount F15=UndefinedId F16=ArgumentWithoutType F17=ArgumentType
    F18=StorageBufferPointerArgument F19=PointerArgumentStorageClass F20=PointerArgumentNotVariable
    F21=CallbackNotFunction F22=PerElementOperand F23=PerElementResultType F24=CallbackReturnType
    F25=CallbackParameterCount F26=CallbackRowType F27=CallbackColumnType F28=CallbackElementType
"""
CODE_OF_RULE = dict(rule.split("=") for rule in RULES.split())
OPTIONS = ("relax_logical_pointer", "before_hlsl_legalization")


def cases(folder):
    for path in sorted(oracles.shared("spirv-rules", folder).glob("*.spvasm")):
        text = path.read_text()
        target_env = re.search(r"target-env: (\S+)", text)[1]
        yield path.stem, binary(text, target_env), target_env, "expect: valid" in text


def agrees_with_spirv_val(data, target_env="spv1.3"):
    """The verdicts with no option and with each one, which must be spirv-val's."""
    ours = [not codes(data), *(not codes(data, **{option: True}) for option in OPTIONS)]
    flags = [[], *([f"--{option.replace('_', '-')}"] for option in OPTIONS)]
    assert ours == [spirv_val_accepts(data, *flag, target_env=target_env) for flag in flags]
    return ours


def test_each_case_breaks_its_own_rule_and_no_other():
    table = oracles.shared("spirv-rules", "README.md").read_text()
    expected = {
        name: {CODE_OF_RULE[rule]}
        for rule, invalid in re.findall(r"^\| (F\d+) \|[^|]*\|([^|]*)\|", table, re.MULTILINE)
        for name in re.findall(r"`(.+?)`", invalid)
    }
    expected["call-callee-type-not-function"].add(CODE_OF_RULE["F1"])  # F13 implies F1.
    found = {name: codes(data) for name, data, _, _ in cases("function")}
    assert (len(found), len(expected)) == (53, 33)
    assert {name: faults for name, faults in found.items() if faults} == expected


def test_the_options_give_spirv_vals_verdicts_on_the_cases():
    verdicts = [agrees_with_spirv_val(data, env) for _, data, env, _ in cases("function")]
    assert verdicts.count([False, True, True]) == 9


def test_the_graphs_to_run_are_accepted():
    assert [codes(data) for _, data, _, _ in cases("run")] == [set()] * 2


def test_the_assembly_of_the_conformance_tests_is_accepted():
    shader = re.compile(
        r"^SHADER compute \S+ SPIRV-ASM.*?\n(.*?)^END|^\[compute shader spirv\](.*?)^\[",
        re.MULTILINE | re.DOTALL,
    )
    texts = [
        re.sub(r"(?m)^\s*#.*", "", "".join(groups))
        for path in oracles.shared("cts").rglob("*.amber")
        for groups in shader.findall(path.read_text())
    ]
    assert len(texts) > 80
    assert not any(codes(binary(text, "spv1.4")) for text in texts)


def test_every_code_is_documented():
    cells = re.findall(r"^\| ([^|]*)", PAGE.partition("## Function rules")[2], re.MULTILINE)
    assert set(re.findall(r"`([A-Z]\w+)`", " ".join(cells))) == {
        *SpirvCode.__members__,
        *GraphCode.__members__,
    }


def call_with_pointer(given, wanted, notes=""):
    return module(
        "%x = OpVariable %given_pointer Function\n%r = OpFunctionCall %void %f %x\nOpReturn",
        notes=notes,
        declarations=f"""
            %two = OpConstant %uint 2
            %a = OpTypeStruct %uint
            %b = OpTypeStruct %uint
            %given = {given}
            %wanted = {wanted}
            %given_pointer = OpTypePointer Function %given
            %wanted_pointer = OpTypePointer Function %wanted
            %takes = OpTypeFunction %void %wanted_pointer""",
        functions="""
            %f = OpFunction %void None %takes
            %p = OpFunctionParameter %wanted_pointer
            %start = OpLabel OpReturn OpFunctionEnd""",
    )


@pytest.mark.parametrize(
    ("given", "wanted", "notes", "matches"),
    [
        ("OpTypeStruct %a %uint", "OpTypeStruct %b %uint", "", True),
        ("OpTypeArray %a %two", "OpTypeArray %b %two", "", True),
        ("OpTypeArray %a %two", "OpTypeArray %b %one", "", False),
        ("OpTypeStruct %a", "OpTypeStruct %b %uint", "", False),
        ("OpTypeStruct %uint", "OpTypeStruct %bool", "", False),
        ("OpTypeStruct %a", "OpTypeStruct %b", "OpMemberDecorate %a 0 RelaxedPrecision", True),
        ("OpTypeStruct %a", "OpTypeStruct %b", "OpMemberDecorate %b 0 RelaxedPrecision", False),
    ],
)
def test_logical_matching(given, wanted, notes, matches):
    data = binary(call_with_pointer(given, wanted, notes))
    assert agrees_with_spirv_val(data) == [False, False, matches]


def untyped(storage, capability, returned=False, argument="%x"):
    result, end = ("%pointer", "OpReturnValue %p") if returned else ("%void", "OpReturn")
    return module(
        f"""%part = OpUntypedAccessChainKHR %pointer %block %x %zero
            %r = OpFunctionCall {result} %f {argument}
            OpReturn""",
        capabilities=f"""
            OpCapability UntypedPointersKHR
            OpCapability WorkgroupMemoryExplicitLayoutKHR
            OpCapability {capability}
            OpExtension "SPV_KHR_untyped_pointers"
            OpExtension "SPV_KHR_workgroup_memory_explicit_layout"
        """,
        notes="OpDecorate %block Block OpMemberDecorate %block 0 Offset 0",
        declarations=f"""
            %zero = OpConstant %uint 0
            %block = OpTypeStruct %uint
            %pointer = OpTypeUntypedPointerKHR {storage}
            %x = OpUntypedVariableKHR %pointer {storage} %block
            %takes = OpTypeFunction {result} %pointer""",
        functions=f"""
            %f = OpFunction {result} None %takes
            %p = OpFunctionParameter %pointer
            %start = OpLabel {end} OpFunctionEnd""",
    ).replace('"main"', '"main" %x')


@pytest.mark.parametrize(
    ("arguments", "rules"),
    [
        (("StorageBuffer", "Shader"), "F18"),
        (("StorageBuffer", "Shader", True), "F10 F18"),
        (("StorageBuffer", "VariablePointersStorageBuffer", True, "%part"), ""),
        (("Workgroup", "Shader"), ""),
        (("Workgroup", "VariablePointersStorageBuffer", True), "F11"),
        (("Workgroup", "VariablePointersStorageBuffer", False, "%part"), "F20"),
        (("Workgroup", "VariablePointers", True, "%part"), ""),
        (("Uniform", "VariablePointers", True), "F12 F19"),
    ],
)
def test_untyped_pointers(arguments, rules):
    data = binary(untyped(*arguments), "spv1.4")
    assert codes(data) == {CODE_OF_RULE[rule] for rule in rules.split()}
    assert agrees_with_spirv_val(data, "spv1.4") == [not rules, True, True]


def test_a_pointer_returned_by_a_function_that_nothing_calls():
    text = module(
        declarations="""
            %pointer = OpTypePointer Private %uint
            %x = OpVariable %pointer Private
            %gives = OpTypeFunction %pointer""",
        functions="%f = OpFunction %pointer None %gives %l = OpLabel "
        "OpReturnValue %x OpFunctionEnd",
    )
    assert codes(binary(text)) == {CODE_OF_RULE["F12"]}
    assert agrees_with_spirv_val(binary(text)) == [False, True, True]


@pytest.mark.parametrize(
    ("argument", "parameter", "expected"),
    [
        ("%one", "%p = OpFunctionParameter %uint", set()),
        ("%one", "", {"TooFewParameters"}),
        ("%f", "%p = OpFunctionParameter %uint", {"FunctionAsValue"}),
    ],
)
def test_faults_that_spirv_val_lets_through(argument, parameter, expected):
    callee = f"%f = OpFunction %uint None %unary {parameter} %l = OpLabel OpReturnValue %one"
    text = module(
        f"%r = OpFunctionCall %uint %f {argument} OpReturn",
        declarations=f"%unary = OpTypeFunction %uint %uint {callee} OpFunctionEnd",
    )
    assert codes(binary(text)) == expected


@pytest.mark.parametrize(
    ("operands", "valid"), [("%float_2", True), ("", False), ("%uint_2", False)]
)
def test_a_callbacks_further_operands(operands, valid):
    path = oracles.shared("spirv-rules", "function", "per-element-extra-parameter.spvasm")
    data = binary(path.read_text().replace("%f %float_2", f"%f {operands}"), "spv1.6")
    assert codes(data) == (set() if valid else {"CallbackExtraOperands"})
    assert spirv_val_accepts(data, target_env="spv1.6") == valid


def test_a_fault_has_its_glsl_line_and_its_word():
    oracles.program("glslang")
    source = "#version 450\nvoid g() {} void f() {\n  g();\n}\nvoid main() { f(); }"
    data = bytearray(compile_glsl(source, name="loop.comp"))
    calls = [i for i in read_module(data).instructions if i.name == "FunctionCall"]
    of_f, of_g = calls
    data[4 * of_g.offset + 12 : 4 * of_g.offset + 16] = of_f.operands[0].to_bytes(4, "little")
    with pytest.raises(ir.ValidationError) as caught:
        ir.validate_spirv(data)
    (fault,) = caught.value.diagnostics
    assert (fault.code, fault.location) == ("RecursiveFunction", ir.Location("loop.comp", 3))
    assert fault.message.startswith(f"word {of_g.offset}: OpFunctionCall: ")
