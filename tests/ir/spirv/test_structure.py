"""Layout, ids and control flow: what translation relies on."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ir
from ir.analysis.cfg import Dominators
from tests.ir.spirv.assembly import binary, codes, module, spirv_val_accepts

DIAMOND = """
    OpSelectionMerge %join None
    OpBranchConditional %true %then %join
    %then = OpLabel
    %x = OpIAdd %uint %one %one
    OpBranch %join
    %join = OpLabel
    {}
    OpReturn
"""
HELPER = "%f = OpFunction %void None %action %start = OpLabel {} OpReturn OpFunctionEnd"
CALL = "%r = OpFunctionCall %void %f OpReturn"

FAULTS = [
    ("UndefinedId", module("%x = OpIAdd %uint %one %nothing OpReturn")),
    ("UndefinedId", module("%r = OpFunctionCall %void %main %nothing OpReturn")),
    ("UndefinedId", module(functions="%f = OpFunction %void None %nothing OpFunctionEnd")),
    ("IdUsedBeforeDefinition", module("%x = OpIAdd %uint %one %x OpReturn")),
    ("IdUsedBeforeDefinition", module(declarations="%s = OpTypeStruct %s")),
    ("IdUsedBeforeDefinition", module(declarations="%x = OpUndef %s %s = OpTypeStruct")),
    ("IdOfWrongKind", module("%x = OpIAdd %uint %one %uint OpReturn")),
    ("IdOfWrongKind", module("%x = OpIAdd %one %one %one OpReturn")),
    ("IdOfWrongKind", module("OpBranch %one")),
    ("IdOfWrongKind", module("OpLine %one 1 1 OpReturn")),
    ("IdOfWrongKind", module(declarations="%s = OpTypeStruct %one")),
    ("IdOfAnotherFunction", module("OpBranch %start", functions=HELPER.format(""))),
    (
        "IdOfAnotherFunction",
        module("%x = OpNot %uint %one OpReturn", functions=HELPER.format("%y = OpNot %uint %x")),
    ),
    ("MemberIndex", module(notes='OpMemberName %s 1 "b"', declarations="%s = OpTypeStruct %uint")),
    ("UseNotDominated", module(DIAMOND.format("%y = OpNot %uint %x"))),
    ("UseNotDominated", module(DIAMOND.format("%y = OpPhi %uint %x %then %x %entry"))),
    ("PhiParents", module(DIAMOND.format("%y = OpPhi %uint %x %then"))),
    ("PhiParents", module(DIAMOND.format("%y = OpPhi %uint %x %then %x %then"))),
    ("PhiType", module(DIAMOND.format("%y = OpPhi %uint %x %then %true %entry"))),
    ("BranchToFirstBlock", module("OpBranch %entry")),
    ("BlockBeforeDominator", module("OpBranch %b %a = OpLabel OpReturn %b = OpLabel OpBranch %a")),
    ("StrayParameter", module(declarations="%p = OpFunctionParameter %uint")),
    ("StrayParameter", module("%p = OpFunctionParameter %uint OpReturn")),
    ("ReturnValueType", module("OpReturnValue %one")),
    ("FunctionWithoutBody", module(functions="%f = OpFunction %void None %action OpFunctionEnd")),
    (
        "EntryPointSignature",
        module("OpReturnValue %one").replace("Function %void", "Function %uint"),
    ),
    ("EntryPointCalled", module(functions=HELPER.format("%r = OpFunctionCall %void %main"))),
    ("RecursiveFunction", module(CALL, functions=HELPER.format("%s = OpFunctionCall %void %f"))),
]


@pytest.mark.parametrize(("code", "text"), FAULTS, ids=[code for code, _ in FAULTS])
def test_fault(code, text):
    assert codes(binary(text)) == {code}
    assert not spirv_val_accepts(binary(text), target_env="vulkan1.1")


LAYOUT_FAULTS = {
    "has not ended": module(""),
    "needs OpLabel or OpFunctionEnd": module("OpReturn OpReturn"),
    "outside a function": module(declarations="%x = OpNot %uint %one"),
    "before the module's declarations": module(declarations='OpName %one "one"'),
    "before the module's functions": module(functions="%float = OpTypeFloat 32"),
    "just before OpBranchConditional": module("OpSelectionMerge %entry None OpReturn"),
    "first in its block": module(DIAMOND.format("%y = OpUndef %uint %z = OpPhi %uint")),
    "first block": module(DIAMOND.format("%v = OpVariable %uint Function")),
    "needs Function storage": module("%v = OpVariable %uint Private OpReturn"),
    "only one": module(capabilities="OpMemoryModel Logical GLSL450"),
    "OpUnknown999": module("!0x103e7 OpReturn"),
    "no entry point": "OpCapability Shader OpMemoryModel Logical GLSL450",
}


@pytest.mark.parametrize("message", LAYOUT_FAULTS)
def test_layout_fault(message):
    data = binary(LAYOUT_FAULTS[message])
    with pytest.raises(ir.ParseError, match=rf"word \d+: .*{message}"):
        ir.validate_spirv(data)
    assert not spirv_val_accepts(data)


VALID = {
    "phi": module(DIAMOND.format("%y = OpPhi %uint %x %then %one %entry")),
    "unreachable use": module(DIAMOND.format("OpReturn %dead = OpLabel %y = OpNot %uint %x")),
    "64-bit switch": module(
        """OpSelectionMerge %end None OpSwitch %big %end 99999999999 %a 999 %end
           %a = OpLabel OpBranch %end %end = OpLabel OpReturn""",
        capabilities="OpCapability Int64",
        declarations="%long = OpTypeInt 64 0 %big = OpConstant %long 1",
    ),
    "literals among ids": module(
        """%v = OpVariable %pointer Function
           OpStore %v %part Aligned 1024 OpCopyMemory %v %v Aligned 1024 OpReturn""",
        declarations="""%pointer = OpTypePointer Function %uint %pair = OpTypeVector %uint 2
            %ones = OpConstantComposite %pair %one %one
            %part = OpSpecConstantOp %uint CompositeExtract %ones 0""",
    ),
    "linked list": module(
        capabilities="OpCapability PhysicalStorageBufferAddresses",
        notes="OpMemberDecorate %node 0 Offset 0",
        declarations="""OpTypeForwardPointer %next PhysicalStorageBuffer %node = OpTypeStruct %next
            %next = OpTypePointer PhysicalStorageBuffer %node""",
    ).replace("Logical", "PhysicalStorageBuffer64"),
    "library": "OpCapability Shader OpCapability Linkage OpMemoryModel Logical GLSL450",
}


@pytest.mark.parametrize("name", VALID)
def test_valid(name):
    data = binary(VALID[name], "spv1.5")
    assert spirv_val_accepts(data, target_env="spv1.5")
    assert codes(data) == set()


def test_long_chains_need_no_deep_stack():
    count = 5000
    blocks = "".join(f"OpBranch %b{i} %b{i} = OpLabel\n" for i in range(count))
    types = "".join(f"%t{i + 1} = OpTypeStruct %t{i}\n" for i in range(count))
    text = module(blocks + "OpBranch %b0", declarations="%t0 = OpTypeStruct\n" + types)
    assert codes(binary(text)) == set()


def test_reporting_stops_at_a_thousand_faults():
    members = " ".join(f"%missing{i}" for i in range(2000))
    with pytest.raises(ir.ValidationError) as caught:
        ir.validate_spirv(binary(module(declarations=f"%s = OpTypeStruct {members}")))
    assert len(caught.value.diagnostics) == 1000


def reached(successors, without):
    seen, pending = set(), [0]
    while pending:
        node = pending.pop()
        if node != without and node not in seen:
            seen.add(node)
            pending += successors[node]
    return seen


@given(st.lists(st.lists(st.integers(0, 11), min_size=1, max_size=3), min_size=12, max_size=12))
def test_a_dominator_is_what_cuts_a_node_off(successors):
    dominators = Dominators(successors)
    for above in range(12):
        cut_off = set(range(12)) - reached(successors, without=above)
        assert {node for node in range(12) if dominators.dominates(above, node)} == cut_off
