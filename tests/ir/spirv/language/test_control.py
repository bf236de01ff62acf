"""Phis, loops, switches and calls."""

import numpy as np
import pytest

from tests.ir.spirv.language.shaders import IDS, assembly, check, glsl

both_forms = pytest.mark.parametrize("optimize", [False, True], ids=["plain", "optimized"])


def loop(phis, after):
    """A loop of one block, which runs `%id` + 1 times."""
    return f"""OpBranch %loop
        %loop = OpLabel
        %n = OpPhi %u32 %u32_0 %entry %next %loop
        {phis}
        %next = OpIAdd %u32 %n %u32_1
        %again = OpULessThan %bool %n %id
        OpLoopMerge %done %loop None
        OpBranchConditional %again %loop %done
        %done = OpLabel
        {after}"""


def test_phis_that_rotate_read_before_they_write():
    phis = """%a = OpPhi %u32 %u32_1 %entry %b %loop
        %b = OpPhi %u32 %u32_2 %entry %c %loop
        %c = OpPhi %u32 %u32_3 %entry %a %loop"""
    check(assembly(loop(phis, "OpStore %at0 %a")), IDS % 3 + 1)


def test_phis_of_booleans_swap():
    phis = "%a = OpPhi %bool %true %entry %b %loop\n%b = OpPhi %bool %false %entry %a %loop"
    check(assembly(loop(phis, "%r = OpSelect %u32 %b %u32_1 %u32_0\nOpStore %at0 %r")), IDS % 2)


def test_a_phi_keeps_its_value_in_lanes_that_leave_the_loop():
    after = "%r = OpIMul %u32 %n %next\nOpStore %at0 %r"
    check(assembly(loop("", after)), IDS * (IDS + 1))


def test_a_phi_of_its_own_shuffle():
    phis = """%v = OpPhi %v3u32 %start %entry %turned %loop
        %turned = OpVectorShuffle %v3u32 %v %v 1 2 0"""
    after = "%r = OpCompositeExtract %u32 %turned 0\nOpStore %at0 %r"
    start = "%start = OpConstantComposite %v3u32 %u32_0 %u32_1 %u32_2"
    check(assembly(loop(phis, after), start), (IDS + 1) % 3)


def test_a_phi_of_structs_that_starts_undefined():
    phis = """%old = OpPhi %pairu32 %nothing %entry %new %loop
        %last = OpCompositeExtract %u32 %old 0
        %half = OpCompositeInsert %pairu32 %last %old 1
        %new = OpCompositeInsert %pairu32 %n %half 0"""
    after = """%r = OpCompositeExtract %u32 %new 1
        %first = OpIEqual %bool %id %u32_0
        %s = OpSelect %u32 %first %u32_0 %r
        OpStore %at0 %s"""
    check(assembly(loop(phis, after), "%nothing = OpUndef %pairu32"), np.maximum(IDS, 1) - 1)


def test_a_load_is_not_changed_by_a_later_store():
    body = """%v = OpVariable %Function_u32 Function %u32_5
        %old = OpLoad %u32 %v
        %new = OpIAdd %u32 %old %u32_3
        OpStore %v %new"""
    check(assembly(loop(body, "OpStore %at0 %old")), 5 + 3 * IDS)


@pytest.mark.parametrize(
    "order", ["body odd join step done", "done body join step odd", "body join done odd step"]
)
def test_lanes_reconverge_whatever_the_order_of_blocks(order):
    blocks = {
        "body": """%low = OpBitwiseAnd %u32 %id %u32_1
            %is_odd = OpIEqual %bool %low %u32_1
            OpSelectionMerge %join None
            OpBranchConditional %is_odd %odd %join""",
        "odd": "OpBranch %join",
        "join": """%gain = OpPhi %u32 %u32_100 %odd %u32_0 %body
            %together = OpGroupNonUniformIAdd %u32 %u32_3 ClusteredReduce %u32_1 %u32_2
            OpBranch %step""",
        "step": """%next = OpIAdd %u32 %n %u32_1
            %both = OpIAdd %u32 %gain %together
            %more = OpIAdd %u32 %sum %both
            OpBranch %head""",
        "done": """%all = OpGroupNonUniformIAdd %u32 %u32_3 ClusteredReduce %sum %u32_4
            OpStore %at0 %all
            OpReturn""",
    }
    body = """%trips = OpShiftRightLogical %u32 %id %u32_1
        OpBranch %head
        %head = OpLabel
        %n = OpPhi %u32 %u32_0 %entry %next %step
        %sum = OpPhi %u32 %u32_0 %entry %more %step
        %again = OpULessThan %bool %n %trips
        OpLoopMerge %done %step None
        OpBranchConditional %again %body %done"""
    body += "".join(f"\n%{name} = OpLabel\n{blocks[name]}" for name in order.split())
    sums = IDS // 2 * (IDS % 2 * 100 + 2)
    binary = assembly(f"{body}\n%dead = OpLabel", head="OpCapability GroupNonUniformClustered")
    check(binary, sums.reshape(-1, 4).sum(1).repeat(4))


def test_unreachable_blocks_may_feed_phis():
    body = """OpBranch %head
        %head = OpLabel
        %x = OpPhi %u32 %id %entry %never %step
        OpLoopMerge %done %step None
        OpBranch %done
        %step = OpLabel
        %never = OpIAdd %u32 %x %u32_1
        OpBranch %head
        %done = OpLabel
        OpStore %at0 %x"""
    check(assembly(body), IDS)


@pytest.mark.parametrize(
    ("type", "first", "second"),
    [("i8", -128, -126), ("i16", -3, -1), ("u16", 65533, 65535), ("i64", -(2**32), 2 - 2**32)],
)
def test_switch_literals_have_the_selectors_width(type, first, second):
    decoy = "2 %other" if type == "i64" else ""
    body = f"""%narrow = OpSConvert %{type} %id
        %key = OpIAdd %{type} %narrow %{type}_{str(first).replace("-", "n")}
        OpSelectionMerge %done None
        OpSwitch %key %other {decoy} {first} %one {second} %done 100 %done
        %one = OpLabel
        OpBranch %done
        %other = OpLabel
        OpBranch %done
        %done = OpLabel
        %r = OpPhi %u32 %u32_1 %one %u32_2 %entry %u32_3 %other
        OpStore %at0 %r"""
    check(assembly(body), [1, 3, 2] + [3] * 13)


@both_forms
def test_fallthrough_into_and_out_of_default(optimize):
    body = """uint r = 0;
        switch (id) {
        case 9: r += 1;
        case 2: case 4: r += 10;
        default: r += 100;
        case 1: r += 1000; break;
        case 7: return;
        case 3: r = 5;
        }
        result[id] = r;"""
    special = {9: 1111, 2: 1110, 4: 1110, 1: 1000, 7: 77, 3: 5}
    check(glsl(body, optimize=optimize), [special.get(i, 1100) for i in range(16)])


@both_forms
def test_short_circuits_skip_effects_and_accesses(optimize):
    body = """bool both = id < 4 && note(1), either = id < 8 || note(2);
        uint picked = id % 2 == 0 ? uint(note(4)) : id > 99 ? result[id + 1000] : 0;
        result[id] = seen;"""
    helper = "uint seen = 0; bool note(uint bit) { seen |= bit; return true; }"
    check(glsl(body, helper, optimize=optimize), (IDS < 4) + 2 * (IDS >= 8) + 4 * (IDS % 2 == 0))


@both_forms
def test_returns_from_nested_loops(optimize):
    helper = """uint factor(uint n, out uint tries) {
        tries = 0;
        for (uint a = 2; a < 5; a++) {
            uint b = a;
            do { if (b == 6) continue; tries++; if (a * b == n) return a; } while (++b < 8);
        }
        return 0;
    }"""

    def factor(n):
        tries = [(a, b) for a in range(2, 5) for b in range(a, 8) if b != 6]
        found = (100 * a + k for k, (a, b) in enumerate(tries, 1) if a * b == n)
        return next(found, len(tries))

    body = "uint t, u; result[id] = 100 * (factor(id, t) + factor(id + 9, u)); result[id] += t + u;"
    check(glsl(body, helper, optimize=optimize), [factor(i) + factor(i + 9) for i in range(16)])


def test_one_function_serves_several_variables_and_aliases():
    functions = """%bump = OpFunction %u32 None %bumps
        %p = OpFunctionParameter %Function_u32
        %q = OpFunctionParameter %Function_u32
        %start = OpLabel
        %x = OpLoad %u32 %p
        %y = OpIAdd %u32 %x %u32_100
        OpStore %p %y
        %z = OpLoad %u32 %q
        OpReturnValue %z
        OpFunctionEnd"""
    body = """%a = OpVariable %Function_u32 Function
        %b = OpVariable %Function_u32 Function %u32_7
        OpStore %a %id
        %same = OpFunctionCall %u32 %bump %a %a
        %apart = OpFunctionCall %u32 %bump %b %a
        %left = OpLoad %u32 %b
        %sum = OpIAdd %u32 %same %apart
        %r = OpIAdd %u32 %sum %left
        OpStore %at0 %r"""
    signature = "%bumps = OpTypeFunction %u32 %Function_u32 %Function_u32"
    check(assembly(body, signature, functions=functions), 2 * (IDS + 100) + 107)


def test_an_initializer_runs_at_every_call():
    functions = """%count = OpFunction %u32 None %counts
        %k = OpFunctionParameter %u32
        %start = OpLabel
        %table = OpVariable %Function_big Function %null_big
        %scalar = OpVariable %Function_u32 Function %u32_5
        %p = OpAccessChain %Function_u32 %table %k
        %x = OpLoad %u32 %p
        %y = OpLoad %u32 %scalar
        %z = OpIAdd %u32 %x %y
        OpStore %p %z
        OpStore %scalar %u32_9
        OpReturnValue %z
        OpFunctionEnd"""
    types = "%big = OpTypeArray %u32 %u32_200\n%counts = OpTypeFunction %u32 %u32"
    body = loop("%r = OpFunctionCall %u32 %count %id", "OpStore %at0 %r")
    check(assembly(body, types, functions=functions), [5] * 16)


@both_forms
def test_arguments_and_results_are_values(optimize):
    helpers = """uint total = 0;
        uint take() { return total += id; }
        uvec2 flip(uvec2 v) { v = v.yx; return v; }
        uint spoil(uint a[3]) { a[id % 3] = 0; return a[0] + a[1] + a[2]; }"""
    body = """uint a[3] = {1, 2, 4}; uvec2 v = uvec2(take(), take());
        for (uint i = 0; i < id; i++) v = flip(v);
        result[id] = 100 * v.x + 10 * spoil(a) + a[id % 3];"""
    bit = 1 << IDS % 3
    check(glsl(body, helpers, optimize=optimize), 100 * IDS * (1 + IDS % 2) + 10 * (7 - bit) + bit)
