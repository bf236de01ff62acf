"""What a shader says of volatile accesses, barriers and fences, seen in its machine code."""

import itertools
import re

import pytest

import gen9
import ir
from tests.ir.spirv.language.shaders import assembly, glsl, whole_glsl

SCOPED = """#version 450
#extension GL_KHR_memory_scope_semantics : require
#pragma use_vulkan_memory_model
layout(local_size_x = 64) in;
layout(binding = 0) {} buffer Data {{ uint data[]; }};
layout(binding = 1) buffer Result {{ uint result[]; }};
shared uint flag;
#define id gl_LocalInvocationIndex
void main() {{ {} }}"""


def messages(module):
    """A letter for each: read, write, atomic, fence or barrier."""
    text = gen9.compile(ir.from_spirv(module, width=8)).disassemble()
    notes = [line.partition("//")[2] for line in text.splitlines() if "send" in line]
    kinds = [re.search(r"\bread|write|atomic|fence|barrier|$", note)[0] for note in notes]
    return "".join(kind[:1] for kind in kinds)


def scoped(body, qualifier="workgroupcoherent"):
    return messages(whole_glsl(SCOPED.format(qualifier, body)))


def marks(module):
    """`v` for each volatile access, and `.` for each plain one."""
    steps = ir.from_spirv(module).instructions()
    return "".join(".v"[step.volatile] for step in steps if step.opcode.is_access)


@pytest.mark.parametrize(
    ("declarations", "body", "expected"),
    [
        ("volatile buffer B { uint x[]; }", "result[id] = x[id] - x[id];", "rrw"),
        ("buffer B { uint x[]; }", "result[id] = x[id] + x[id];", "rw"),
        ("buffer B { volatile uint x; uint y; }", "uint unused = x, gone = y;", "r"),
        ("buffer B { volatile uint x; uint y; }", "result[id] = x + x + (y + y);", "rrrw"),
        ("volatile buffer B { uvec4 x[]; }", "uvec4 v = x[id]; x[id] = v.wzyx;", "rrrrwwww"),
        ("volatile buffer B { uint x; } b[2]", "b[1].x = 1; b[1].x = 2; uint v = b[0].x;", "wwr"),
    ],
)
def test_glsl(declarations, body, expected):
    assert messages(glsl(body, f"layout(binding = 1) {declarations};")) == expected


def test_the_vulkan_memory_model_says_it_on_each_access():
    assert scoped("uint a = data[id], b = data[id]; result[id] = a - b;", "volatile") == "rrw"
    load = "atomicLoad(data[0], gl_ScopeWorkgroup, 0, {});"
    assert (scoped(load.format("gl_SemanticsVolatile")), scoped(load.format(0))) == ("a", "")


POINTER = "%StorageBuffer_u32"
LOAD = "\n%x = OpLoad %u32 %p\nOpStore %at2 %x"
TEST = "%c = OpIEqual %bool %id %u32_0\n"
FUNCTION = f"""%f = OpFunction {POINTER} None %signature
%parameter = OpFunctionParameter {POINTER}
%start = OpLabel
%y = OpLoad %u32 %parameter
OpStore %parameter %y
OpReturnValue %parameter
OpFunctionEnd"""


@pytest.mark.parametrize(
    ("body", "decorated", "expected"),
    [
        ("%x = OpLoad %u32 %at0 Volatile|Aligned 4\nOpStore %at1 %x Aligned 4", "", "v."),
        ("%x = OpLoad %u32 %at0\nOpStore %at1 %x Volatile", "", ".v"),
        ("OpCopyMemory %at1 %at0", "%b0", "v."),
        ("OpCopyMemory %at1 %at0 Volatile", "", "vv"),
        ("OpCopyMemory %at1 %at0 Aligned 4 Volatile", "", "v."),
        ("OpCopyMemory %at1 %at0 Volatile|Aligned 4 None", "", ".v"),
        ("%x = OpAtomicIAdd %u32 %at0 %u32_1 %u32_0 %id", "%b0", "v"),
        (f"%p = OpCopyObject {POINTER} %at0{LOAD}", "%b0", "v."),
        (f"%p = OpPtrAccessChain {POINTER} %at0 %u32_1{LOAD}", "%b0", "v."),
        (f"{TEST}%p = OpSelect {POINTER} %c %at0 %at1{LOAD}", "%b1", "v+."),
        (f"{TEST}%p = OpSelect {POINTER} %c %at0 %at1{LOAD}", "%b2", r"\.+v"),
        (f"OpBranch %next\n%next = OpLabel\n%p = OpPhi {POINTER} %at0 %entry{LOAD}", "%b0", "v+."),
        (
            f"%kept = OpVariable %Function_StorageBuffer_u32 Function\nOpStore %kept %at0\n"
            f"%p = OpLoad {POINTER} %kept{LOAD}",
            "%b0",
            "v+.",
        ),
        (f"%p = OpFunctionCall {POINTER} %f %at0{LOAD}", "%b0", "vvv."),
        (f"%p = OpFunctionCall {POINTER} %f %at0", "%parameter", "vv"),
        ("%p = OpVariable %Function_u32 Function\nOpStore %p %id Volatile" + LOAD, "", "v.."),
        ("%x = OpLoad %v3u32 %ids Volatile", "", ""),
    ],
)
def test_where_spirv_says_it(body, decorated, expected):
    module = assembly(
        body,
        f"%signature = OpTypeFunction {POINTER} {POINTER}",
        decorations=decorated and f"OpDecorate {decorated} Volatile",
        functions=FUNCTION,
        buffers=("u32",) * 3,
    )
    assert re.fullmatch(re.sub(r"(?<!\\)\.", r"\\.", expected), marks(module))


def test_a_member_deep_in_a_struct():
    module = assembly(
        """%whole = OpLoad %outer %v
        %plain = OpAccessChain %Workgroup_u32 %v %u32_0 %id %u32_0
        %marked = OpAccessChain %Workgroup_u32 %v %u32_0 %id %u32_1
        OpStore %plain %id
        OpStore %marked %id""",
        """%inner = OpTypeStruct %u32 %u32
        %several = OpTypeArray %inner %u32_1
        %outer = OpTypeStruct %several
        %to_outer = OpTypePointer Workgroup %outer
        %v = OpVariable %to_outer Workgroup""",
        decorations="OpMemberDecorate %inner 1 Volatile",
    )
    assert marks(module) == "vv.v"


def test_the_second_result_of_modf():
    module = assembly(
        "%x = OpExtInst %f32 %glsl Modf %f32_1 %at0",
        decorations="OpDecorate %b0 Volatile",
        head='%glsl = OpExtInstImport "GLSL.std.450"',
        buffers=("f32",),
    )
    assert marks(module) == "v"


DEVICE, WORKGROUP, SUBGROUP, INVOCATION = 1, 2, 3, 4
ACQUIRE, RELEASE, BOTH, BUFFERS, SHARED = 0x2, 0x4, 0x8, 0x40, 0x100


@pytest.mark.parametrize("execution", [None, WORKGROUP, SUBGROUP])
@pytest.mark.parametrize("memory", [DEVICE, WORKGROUP, SUBGROUP])
def test_a_barrier_orders_at_its_memory_scope(execution, memory):
    for order, storage in itertools.product((ACQUIRE, RELEASE, BOTH), (BUFFERS, BUFFERS | SHARED)):
        start = f"OpControlBarrier %u32_{execution}" if execution else "OpMemoryBarrier"
        module = assembly(
            f"""%x = OpLoad %u32 %at0
            OpStore %at1 %x
            {start} %u32_{memory} %u32_{order | storage}
            %y = OpLoad %u32 %at0
            OpStore %at1 %y""",
            buffers=("u32", "u32"),
        )
        # The messages of one thread keep their order, so within a subgroup no fence is needed.
        fence = "" if execution == memory == SUBGROUP else "f"
        assert messages(module) == f"rw{fence}{'b' * (execution == WORKGROUP)}rw"


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("controlBarrier(gl_ScopeSubgroup, gl_ScopeWorkgroup, {}, gl_SemanticsAcquire)", "rfrw"),
        ("controlBarrier(gl_ScopeWorkgroup, gl_ScopeDevice, {}, gl_SemanticsAcquire)", "rfbrw"),
        ("controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, 0, 0)", "rrw"),
        ("a += atomicLoad(flag, gl_ScopeWorkgroup, {}, gl_SemanticsAcquire)", "rafrw"),
        ("atomicStore(flag, 1u, gl_ScopeWorkgroup, {}, gl_SemanticsRelease)", "rf(ar|ra)w"),
        ("atomicAdd(flag, 1u, gl_ScopeWorkgroup, {}, gl_SemanticsAcquireRelease)", "rfafrw"),
    ],
)
@pytest.mark.parametrize("second", ["data[2 * id]", "data[2 * id + 1]"])
def test_coherent_reads_are_not_merged_across_what_orders_them(between, expected, second):
    between = between.format("gl_StorageSemanticsBuffer")
    found = scoped(f"uint a = data[2 * id]; {between}; result[id] = a * {second};")
    assert re.fullmatch(expected, found)
