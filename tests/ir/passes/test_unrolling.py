"""Unrolled loops give what they gave, with the same lanes together in each turn."""

import itertools
import subprocess

import numpy as np
import pytest

import gen9
import ir
from ir.analysis.loops import LoopNest, turns_until
from ir.folding import compare
from ir.passes.constant_folding import fold_constants
from ir.passes.partial_unrolling import unroll_in_part
from ir.passes.ssa import build_ssa
from ir.passes.unrolling import unroll_loops
from tests import oracles
from tests.ir.passes.optimising import kernel, run

CONDITIONS = ("lt", "le", "gt", "ge", "ne")


def unrolled(program):
    program = unroll_in_part(unroll_loops(fold_constants(build_ssa(program))))
    ir.validate(program)
    assert ir.parse(str(program)) == program
    return program


def count(program, name):
    return sum(step.opcode.name == name for step in program.instructions())


def loops(program):
    return len(LoopNest(program).loops)


def counted(start, advance, test, body="", hint="", last="", declarations=""):
    """A loop that is tested at its bottom. Its lanes note each value of the counter in `out`."""
    return kernel(
        f"""
        %lane:u32 = local_id 0
        %at:u32 = shl %lane, 2
        %sum:u32 = load @out, %at
        %i:u32 = mov {start}
        jump loop
        loop loop_merge(done, latch{hint and f", unroll={hint}"}):
        %sum = mul %sum, 3
        %sum = xor %sum, %i
        {body}
        jump latch
        latch:
        {last}
        %i = {advance}
        $0 = {test}
        branch $0, loop, done
        done:
        %sum = add %sum, %i
        store @out, %at, %sum
        """,
        f"buffer @out: u32\n{declarations}",
    )


def check(program):
    """Unrolls a program, which must keep its results."""
    new, arguments = unrolled(program), {"out": np.arange(8, dtype=np.uint32)}
    np.testing.assert_array_equal(run(new, arguments)["out"], run(program, arguments)["out"])
    return new


BREAK = """
    %last:u32 = mul %lane, 2
    $1 = cmp.eq %i, %last
    branch $1, leave, stay
    leave:
    %left:u32 = ballot true
    %sum = add %sum, %left
    jump done
    stay:
    %stayed:u32 = ballot true
    %sum = add %sum, %stayed
    barrier
"""
TRIANGLE = """
    %j:u32 = mov 0
    jump inner
    inner:
    %sum = xor %sum, %j
    %sum = mul %sum, %sum
    %j = add %j, 1
    $1 = cmp.le %j, %i
    branch $1, inner, after
    after:
    %sum = add %sum, %j
"""


@pytest.mark.parametrize(
    "parts",
    [
        ("0", "add %i, 1", "cmp.lt %i, 6"),
        ("128", "shr %i, 1", "cmp.gt %i, 0"),
        ("7", "sub %i, 1", "cmp.lt %i, 8"),
        ("%lane", "add %i, 8", "cmp.lt %i, 32"),
        ("%lane", "add %i, 8", "cmp.lt %i, 29"),
        ("0", "add %i, 1", "cmp.lt %i, 6", BREAK),
        ("0", "add %i, 1", "cmp.lt %i, 4", TRIANGLE),
        ("0", "add %i, 1", "cmp.lt %i, 100", "", "0"),
    ],
)
def test_a_loop_that_constants_end_is_unrolled_fully(parts):
    assert not loops(check(counted(*parts)))


def test_a_loop_may_ask_to_stay():
    assert count(check(counted("0", "add %i, 1", "cmp.lt %i, 6", hint="1")), "xor") == 1


def test_a_loop_that_lanes_leave_only_by_ending_may_ask_to_stay():
    program = kernel("""
        jump loop(0:u32)
        loop(%i:u32) loop_merge(never, loop, unroll=1):
        store @out, 0, %i
        %next:u32 = add %i, 1
        $0 = cmp.lt %next, 3
        branch $0, loop(%next), done
        done:
        end_thread
        never:""")
    assert loops(check(program)) == 1


def test_a_deep_nest_needs_no_deep_recursion():
    depth = range(400)
    heads = [f"jump h{n}(0:u32)\nh{n}(%i{n}:u32):" for n in depth]
    latches = [
        f"%n{n}:u32 = add %i{n}, 1\n${n} = cmp.lt %n{n}, 2\nbranch ${n}, h{n}(%n{n}), e{n}\ne{n}:"
        for n in reversed(depth)
    ]
    program = unroll_loops(kernel("\n".join([*heads, "barrier", *latches])))
    assert 1 < count(program, "barrier") < 1000


def test_indices_of_a_private_array_make_a_long_loop_worth_unrolling():
    body = "%to:u32 = index 0, %i, 64, 4\nstore @t, %to, %sum"
    parts = ("0", "add %i, 1", "cmp.lt %i, 64")
    assert loops(check(counted(*parts)))
    assert not loops(check(counted(*parts, body, declarations="private @t: u32[64]")))


@pytest.mark.parametrize("turns", [8, 9, 11])
def test_a_known_count_needs_no_second_loop(turns):
    program = check(counted("0", "add %i, 1", f"cmp.lt %i, {turns}", BREAK, hint="4"))
    assert (loops(program), count(program, "barrier")) == (1, 4 + turns % 4)


def test_lanes_that_work_together_keep_their_turns():
    body = "%with:u32 = ballot true\n%sum = add %sum, %with"
    program = check(counted("0", "add %i, 1", "cmp.lt %i, %lane", body, hint="3"))
    assert (loops(program), count(program, "ballot")) == (1, 3)


def test_a_limit_that_the_loop_computes_can_be_looked_ahead_to():
    body = "%group:u32 = workgroup_id 0\n%limit:u32 = add %group, 13"
    program = check(counted("0", "add %i, 1", "cmp.lt %i, %limit", hint="4", last=body))
    assert (loops(program), count(program, "xor")) == (2, 5)


@pytest.mark.parametrize(("stride", "copies"), [(4, 4), (64, 2)])
def test_accesses_that_could_merge_earn_more_copies(stride, copies):
    read = (
        f"%at{{0}}:u32 = index {{0}}, %i, 0xffffffff, {stride}\n%v{{0}}:u32 = load @out, %at{{0}}"
    )
    body = "\n".join(f"{read.format(400 * n)}\n%sum = add %sum, %v{400 * n}" for n in range(1, 30))
    assert count(unrolled(counted("0", "add %i, 1", "cmp.lt %i, 400", body)), "xor") == copies


@pytest.mark.parametrize("hint", ["0", "1000000"])
def test_a_request_for_a_million_copies_is_cut_short(hint):
    program = unrolled(counted("0", "add %i, 1", "cmp.lt %i, 1000000", hint=hint))
    assert loops(program) == 1
    assert 1 < count(program, "xor") < 2048


def turns_by_trying(type, first, step, condition, limit):
    for turn in range(1, 600):
        if not compare(condition, type.from_bits(first + (turn - 1) * step), limit):
            return turn
    return None


def near_the_ends(type):
    return [type.from_bits(at + by) for at in (0, 128) for by in (-9, -4, -2, -1, 0, 1, 3, 10)]


@pytest.mark.parametrize("type", [ir.u8, ir.i8])
def test_trip_counts_are_those_that_trying_gives(type):
    numbers, known = near_the_ends(type), 0
    for first, limit, step, condition in itertools.product(
        numbers, numbers, (-3, -1, 1, 3), CONDITIONS
    ):
        for spread in (0, 2) if first + 2 <= type.highest else (0,):
            if turns := turns_until((first, first + spread), step, condition, (limit,) * 2, type):
                known += 1
                for start in (first, first + spread):
                    tried = turns_by_trying(type, start, step, condition, limit)
                    assert turns.least <= tried <= turns.most
                assert spread or turns.least == turns.most
    assert known > 2000


@pytest.mark.parametrize("type", [ir.u8, ir.i8])
@pytest.mark.parametrize(
    ("condition", "step", "tested"),
    [("lt", 3, "next"), ("le", 1, "i"), ("gt", -1, "next"), ("ge", -3, "next"), ("ne", 1, "next")],
)
def test_an_unknown_count_is_exact_where_the_counter_wraps(type, condition, step, tested):
    cases = [
        (start, limit, turns)
        for start, limit in itertools.product(near_the_ends(type), repeat=2)
        if (turns := turns_by_trying(type, start + step * (tested != "i"), step, condition, limit))
    ]
    program = unrolled(
        kernel(
            f"""
            %id:u32 = global_id 0
            %start:{type.name} = load @starts, %id
            %limit:{type.name} = load @limits, %id
            jump loop(%start, 0:u32)
            loop(%i:{type.name}, %n:u32) loop_merge(done, loop, unroll=4):
            %m:u32 = add %n, 1
            %next:{type.name} = add %i, {type.from_bits(step)}
            $0 = cmp.{condition} %{tested}, %limit
            branch $0, loop(%next, %m), done
            done:
            %at:u32 = shl %id, 2
            store @out, %at, %m
            """,
            f"buffer @starts: {type.name}\nbuffer @limits: {type.name}\nbuffer @out: u32",
            size=len(cases),
        )
    )
    assert loops(program) == 2
    starts, limits, turns = np.array(cases).T
    kind = np.int8 if type.is_signed else np.uint8
    arguments = {"starts": starts.astype(kind), "limits": limits.astype(kind)}
    found = run(program, {**arguments, "out": np.zeros(len(cases), np.uint32)})["out"]
    np.testing.assert_array_equal(found, turns)


def stores_when_compiled(program):
    stages = gen9.stages(program)
    return count(stages["unroll-loops"], "store"), count(stages["unroll-in-part"], "store")


@pytest.mark.parametrize(
    ("unroll", "stores"), [(None, (6, 6)), (True, (6, 6)), (False, (1, 1)), (2, (1, 2))]
)
def test_the_builder_passes_requests_on(unroll, stores):
    k = ir.KernelBuilder("k", workgroup_size=8)
    out, i = k.buffer("out", ir.u32), k.var(0, ir.u32)
    with k.while_(lambda: i < 6, unroll=unroll):
        out[i] = i
        i += 1
    assert stores_when_compiled(k.finish()) == stores


@pytest.mark.parametrize("unroll", [0, -1, 2.0, "yes", 1 << 40])
def test_the_builder_refuses_other_requests(unroll):
    k = ir.KernelBuilder("k", workgroup_size=8)
    with pytest.raises(ir.BuildError, match="unroll= takes"):
        k.range(4, unroll=unroll)


@pytest.mark.parametrize(
    ("attributes", "turns", "stores"),
    [
        ("unroll", 40, (40, 40)),
        ("dont_unroll", 4, (1, 1)),
        ("min_iterations(2), partial_count(3)", 9, (1, 3)),
    ],
)
def test_a_shader_passes_requests_on(attributes, turns, stores, tmp_path):
    source, module = tmp_path / "a.comp", tmp_path / "a.spv"
    source.write_text(f"""#version 450
        #extension GL_EXT_control_flow_attributes : require
        #extension GL_EXT_control_flow_attributes2 : require
        layout(constant_id = 0) const int N = {turns};
        layout(binding = 0) buffer B {{ int v[]; }};
        void main() {{ [[{attributes}]] for (int i = 0; i < N; i++) v[i] = i; }}""")
    command = [oracles.program("glslang"), "-V", "--target-env", "vulkan1.2", source, "-o", module]
    subprocess.run(command, check=True, capture_output=True)
    assert stores_when_compiled(ir.from_spirv(module)) == stores
