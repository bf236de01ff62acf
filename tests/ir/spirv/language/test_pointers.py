"""Variable pointers, and atomics."""

import numpy as np
import pytest

from tests.ir.spirv.language.shaders import IDS, LANES, assembly, check, outcomes, type_name

THREE = ("u32",) * 3
SOURCES = {1: IDS + 100, 2: IDS + 200}
ODD = "%low = OpBitwiseAnd %u32 %id %u32_1\n%odd = OpIEqual %bool %low %u32_1\n"
PICKED = np.where(IDS % 2, SOURCES[1], SOURCES[2])
CHOOSE = """%choose = OpFunction %StorageBuffer_u32 None %chooses
    %which = OpFunctionParameter %bool
    %first = OpFunctionParameter %StorageBuffer_u32
    %second = OpFunctionParameter %StorageBuffer_u32
    %start = OpLabel
    OpSelectionMerge %no None
    OpBranchConditional %which %yes %no
    %yes = OpLabel
    OpReturnValue %first
    %no = OpLabel
    OpReturnValue %second
    OpFunctionEnd"""
CHOOSES = "%chooses = OpTypeFunction %StorageBuffer_u32 %bool %StorageBuffer_u32 %StorageBuffer_u32"
WAYS_TO_CHOOSE = {
    "select": "%p = OpSelect %StorageBuffer_u32 %odd %at1 %at2",
    "returned": "%p = OpFunctionCall %StorageBuffer_u32 %choose %odd %at1 %at2",
    "phi": """OpSelectionMerge %join None
        OpBranchConditional %odd %then %join
        %then = OpLabel
        OpBranch %join
        %join = OpLabel
        %p = OpPhi %StorageBuffer_u32 %at1 %then %at2 %entry""",
    "stored": """%v = OpVariable %Function_StorageBuffer_u32 Function
        OpStore %v %at2
        OpSelectionMerge %join None
        OpBranchConditional %odd %then %join
        %then = OpLabel
        OpStore %v %at1
        OpBranch %join
        %join = OpLabel
        %p = OpLoad %StorageBuffer_u32 %v""",
    "private": """%q = OpSelect %StorageBuffer_u32 %odd %at1 %at2
        OpStore %global %q
        %p = OpLoad %StorageBuffer_u32 %global""",
    "array": """%v = OpVariable %Function_pointers Function
        %zero = OpAccessChain %Function_StorageBuffer_u32 %v %u32_0
        %one = OpAccessChain %Function_StorageBuffer_u32 %v %u32_1
        OpStore %zero %at2
        OpStore %one %at1
        %slot = OpAccessChain %Function_StorageBuffer_u32 %v %low
        %p = OpLoad %StorageBuffer_u32 %slot""",
    "null": """%q = OpSelect %StorageBuffer_u32 %odd %at1 %null_StorageBuffer_u32
        %p = OpSelect %StorageBuffer_u32 %odd %q %at2""",
    "whole block": """%block = OpSelect %StorageBuffer_blocku32 %odd %b1 %b2
        %p = OpAccessChain %StorageBuffer_u32 %block %u32_0 %id""",
    "offset": """%one = OpAccessChain %StorageBuffer_u32 %b1 %u32_0 %u32_15
        %two = OpAccessChain %StorageBuffer_u32 %b2 %u32_0 %u32_15
        %end = OpSelect %StorageBuffer_u32 %odd %one %two
        %back = OpISub %i32 %id %u32_15
        %short = OpSConvert %i16 %back
        %p = OpPtrAccessChain %StorageBuffer_u32 %end %short""",
    "swapped in a loop": """OpBranch %loop
        %loop = OpLabel
        %n = OpPhi %u32 %u32_0 %entry %next %loop
        %p = OpPhi %StorageBuffer_u32 %at2 %entry %q %loop
        %q = OpPhi %StorageBuffer_u32 %at1 %entry %p %loop
        %next = OpIAdd %u32 %n %u32_1
        %again = OpULessThan %bool %n %id
        OpLoopMerge %done %loop None
        OpBranchConditional %again %loop %done
        %done = OpLabel""",
}


@pytest.mark.parametrize("way", WAYS_TO_CHOOSE)
def test_a_pointer_into_either_of_two_buffers(way):
    declarations = f"""{CHOOSES}
        %global = OpVariable %Private_StorageBuffer_u32 Private
        %pointers = OpTypeArray %StorageBuffer_u32 %u32_2"""
    body = f"""{ODD}{WAYS_TO_CHOOSE[way]}
        %x = OpLoad %u32 %p
        OpStore %at0 %x
        OpStore %p %id
        %old = OpAtomicIAdd %u32 %p %u32_1 %u32_0 %u32_1000"""
    written = [np.where(odd == IDS % 2, IDS + 1000, SOURCES[n]) for n, odd in ((1, 1), (2, 0))]
    binary = assembly(body, declarations, functions=CHOOSE, buffers=THREE)
    check(binary, dict(enumerate([PICKED, *written])), SOURCES)


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        ("OpPtrEqual %bool %p %null_StorageBuffer_u32", IDS % 2 == 0),
        ("OpPtrNotEqual %bool %p %null_StorageBuffer_u32", IDS % 2 == 1),
        ("OpPtrEqual %bool %at0 %null_StorageBuffer_u32", IDS < 0),
        ("OpPtrEqual %bool %p %fifth", IDS == 5),
        ("OpPtrEqual %bool %at0 %at1", IDS < 0),
    ],
)
def test_pointer_comparisons(comparison, expected):
    body = f"""{ODD}%p = OpSelect %StorageBuffer_u32 %odd %at0 %null_StorageBuffer_u32
        %fifth = OpAccessChain %StorageBuffer_u32 %b0 %u32_0 %u32_5
        %holds = {comparison}
        %r = OpSelect %u32 %holds %u32_1 %u32_0
        OpStore %at0 %r"""
    check(assembly(body, buffers=THREE), expected, SOURCES)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_a_pointer_difference_counts_elements_and_has_a_sign(dtype):
    expected = (np.arange(LANES) - 5).astype(dtype)
    body = f"""%fifth = OpAccessChain %StorageBuffer_v3f32 %b1 %u32_0 %u32_5
        %r = OpPtrDiff %{type_name(expected)} %at1 %fifth
        OpStore %at0 %r"""
    binary = assembly(body, buffers=(type_name(expected), "v3f32"))
    check(binary, {0: expected}, {1: np.zeros(48, np.float32)})


def test_a_pointer_walks_by_its_own_stride():
    body = """%first = OpAccessChain %wide %b1 %u32_0 %u32_1
        OpBranch %loop
        %loop = OpLabel
        %n = OpPhi %u32 %u32_0 %entry %next %loop
        %p = OpPhi %wide %first %entry %q %loop
        %q = OpPtrAccessChain %wide %p %u32_1
        %next = OpIAdd %u32 %n %u32_1
        %again = OpULessThan %bool %n %id
        OpLoopMerge %done %loop None
        OpBranchConditional %again %loop %done
        %done = OpLabel
        OpCopyMemory %at0 %p"""
    pointer, stride = "%wide = OpTypePointer StorageBuffer %u32", "OpDecorate %wide ArrayStride 12"
    binary = assembly(body, pointer, decorations=stride, buffers=THREE[:2])
    check(binary, 1 + 3 * IDS, {1: np.arange(64, dtype=np.uint32)})


def test_a_pointer_into_either_of_two_shared_variables():
    declarations = """%row = OpTypeArray %u32 %u32_17
        %record = OpTypeStruct %u8 %row
        %left = OpVariable %Workgroup_row Workgroup %null_row
        %right = OpVariable %Workgroup_record Workgroup %null_record"""
    body = f"""{ODD}%l = OpAccessChain %Workgroup_u32 %left %id
        %r = OpAccessChain %Workgroup_u32 %right %u32_1 %id
        %p = OpSelect %Workgroup_u32 %odd %l %r
        %q = OpPtrAccessChain %Workgroup_u32 %p %u32_1
        OpStore %q %id
        OpControlBarrier %u32_2 %u32_2 %u32_264
        OpCopyMemory %at0 %l
        OpCopyMemory %at1 %r"""
    before = np.maximum(IDS, 1) - 1
    expected = {0: before * (1 - IDS % 2), 1: before * (IDS % 2)}
    check(assembly(body, declarations, buffers=THREE[:2]), expected)


def as_kind(kind, pick):
    return lambda a, b: pick(*(x.view(f"{kind}{x.itemsize}") for x in (a, b))).view(a.dtype)


ATOMICS = {
    "OpAtomicLoad": lambda a, b: a,
    "OpAtomicIIncrement": lambda a, b: a + 1,
    "OpAtomicIDecrement": lambda a, b: a - 1,
    "OpAtomicExchange %b": lambda a, b: b,
    "OpAtomicIAdd %b": np.add,
    "OpAtomicISub %b": np.subtract,
    "OpAtomicSMin %b": as_kind("i", np.minimum),
    "OpAtomicSMax %b": as_kind("i", np.maximum),
    "OpAtomicUMin %b": as_kind("u", np.minimum),
    "OpAtomicUMax %b": as_kind("u", np.maximum),
    "OpAtomicAnd %b": np.bitwise_and,
    "OpAtomicOr %b": np.bitwise_or,
    "OpAtomicXor %b": np.bitwise_xor,
    "OpAtomicCompareExchange %u32_0 %b %guess": lambda a, b: np.where(IDS % 2, b, a),
}


@pytest.mark.parametrize("storage", ["StorageBuffer", "Workgroup"])
@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.uint64, np.int64])
def test_atomics_return_the_old_value_and_leave_the_new(dtype, storage):
    data = np.random.default_rng(0).bytes(2 * LANES * np.dtype(dtype).itemsize)
    a, b = np.frombuffer(data, dtype).reshape(2, LANES)
    type, shared = type_name(a), storage == "Workgroup"
    declarations = f"%row = OpTypeArray %{type} %u32_16\n%s = OpVariable %Workgroup_row Workgroup"
    body = f"""{ODD}%a = OpLoad %{type} %at0
        %b = OpLoad %{type} %at1
        %guess = OpSelect %{type} %odd %a %{type}_9
        %mine = OpAccessChain %Workgroup_{type} %s %id"""
    expected = {}
    for k, (text, combine) in enumerate(ATOMICS.items(), 1):
        opcode, _, operands = text.partition(" ")
        pointer = "%mine" if shared else f"%at{2 * k}"
        body += f"""
            OpAtomicStore {pointer} %u32_2 %u32_0 %a
            %old{k} = {opcode} %{type} {pointer} %u32_2 %u32_0 {operands}
            OpCopyMemory %at{2 * k} {pointer}
            OpStore %at{2 * k + 1} %old{k}"""
        expected |= {2 * k: combine(a, b), 2 * k + 1: a}
    check(
        assembly(body, declarations, buffers=[type] * (2 + len(expected))), expected, {0: a, 1: b}
    )


def test_contended_atomics_give_each_invocation_its_own_ticket():
    body = """%counter = OpAccessChain %StorageBuffer_u32 %b1 %u32_0 %u32_0
        %ticket = OpAtomicIIncrement %u32 %counter %u32_1 %u32_0
        OpStore %at0 %ticket"""
    args = {0: np.zeros(5 * LANES, np.uint32), 1: np.zeros(1, np.uint32)}
    for after in outcomes(assembly(body, buffers=THREE[:2]), args, 5):
        assert sorted([*after[0], *after[1]]) == list(range(5 * LANES + 1))


def test_atomic_moves_of_floats():
    body = """%x = OpAtomicLoad %f32 %at1 %u32_1 %u32_0
        %y = OpAtomicExchange %f32 %at0 %u32_1 %u32_0 %x
        OpAtomicStore %at1 %u32_1 %u32_0 %y"""
    a, b = np.linspace(-1, 1, 2 * LANES, dtype=np.float32).reshape(2, LANES)
    check(assembly(body, buffers=("f32", "f32")), {0: b, 1: a}, {0: a, 1: b})
