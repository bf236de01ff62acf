"""SSA form, and the passes that work on it."""

import attrs
import numpy as np
import pytest

import ir
from gen9.compiler.predication import predicate_choices
from ir.analysis.values import Values
from ir.declarations import PayloadLayout, PayloadValue, VirtualRegister
from ir.operands import SCALAR, Null, VReg
from ir.passes.coalesce import coalesce_copies
from ir.passes.constant_folding import fold_constants
from ir.passes.contraction import contract
from ir.passes.copy_propagation import propagate_copies
from ir.passes.dce import remove_dead_code
from ir.passes.gvn import share_subexpressions
from ir.passes.licm import hoist_invariants
from ir.passes.out_of_ssa import lower_parallel_copies, lower_parameters
from ir.passes.simplify import simplify_instructions
from ir.passes.simplify_cfg import simplify_control_flow
from ir.passes.ssa import build_ssa
from tests.ir.passes.optimising import check_random_program, kernel, names, run, through

PASSES = (
    propagate_copies,
    fold_constants,
    simplify_control_flow,
    share_subexpressions,
    hoist_invariants,
    remove_dead_code,
)
IDS = "%id = local_id 0\n%at = shl %id, 2\n"
LANES = np.arange(8)


def results(program):
    return run(program, {"out": np.zeros(8, np.uint32)})["out"].tolist()


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_in_ssa_form(seed):
    program = check_random_program(seed, (simplify_instructions, build_ssa, *PASSES))
    assert Values(program).variables <= Values(program).predicated


@pytest.mark.parametrize("seed", range(20, 25))
def test_random_programs_as_they_come(seed):
    check_random_program(seed, (*PASSES, build_ssa))


@pytest.mark.parametrize("step", [build_ssa, contract, *PASSES], ids=lambda step: step.name)
def test_a_pass_with_nothing_to_do_gives_its_program_back(step):
    program = kernel(f"""{IDS}jump loop(%id)
        loop(%i:u32):
        %next = add %i, 3
        $more = cmp.lt %next, 20
        branch $more, loop(%next), done
        done:
        store @out, %at, %next""")
    assert step(program) is program


def test_ssa_of_a_cycle_with_two_ways_in():
    program = kernel(f"""{IDS}%x = mov %id
        $high = cmp.gt %id, 3
        branch $high, left, right
        left:
        %y:u32 = add %x, 100
        jump right
        right:
        %x, %y = parallel_copy %y, %x
        %turns:u32 = add %turns:u32, 1
        $again = cmp.lt %turns, 3
        branch $again, left, done
        done:
        store @out, %at, %x""")
    ssa = through(program, build_ssa)
    assert not Values(ssa).variables
    assert not {"mov", "parallel_copy"} & set(names(ssa))
    assert [len(block.parameters) for block in ssa.blocks] == [0, 2, 3, 0]
    assert results(ssa) == np.where(LANES > 3, LANES + 300, 200).tolist()


def test_ssa_of_an_entry_block_that_loops():
    program = kernel(f"""{IDS}%n:u32 = add %n:u32, 1
        $more = cmp.le %n, %id
        branch $more, entry, done
        done:
        store @out, %at, %n""")
    assert results(through(program, build_ssa)) == (LANES + 1).tolist()


def test_deep_programs_need_no_recursion():
    depth = 1500
    heads = [
        f"$c = cmp.gt %x, {n}\nbranch $c, a{n}, b{n}\na{n}:\n%x = add %x, 1" for n in range(depth)
    ]
    tails = [f"jump b{n}\nb{n}:" for n in reversed(range(depth))]
    program = kernel("\n".join([f"{IDS}%x = mov %id", *heads, *tails, "store @out, %at, %x"]))
    for step in (build_ssa, *PASSES):
        program = step(program)
    assert results(program) == np.where(LANES > 0, LANES + depth, 0).tolist()


def test_dead_cycles_and_results_go():
    program = kernel(f"""{IDS}jump loop(0:u32, 1:u32)
        loop(%i:u32, %dead:u32):
        %deader = mul %dead, 3
        %old = atomic_add @out, %at, %i
        %unread:u32 = load @out, %at
        %next = add %i, 1
        $more = cmp.lt %next, 4
        branch $more, loop(%next, %deader), done
        done:""")
    loop = (swept := through(program, remove_dead_code)).blocks[1]
    assert (len(loop.parameters), names(loop)) == (1, ["atomic_add", "add", "cmp"])
    assert loop.instructions[0].results == (Null(),)
    assert results(swept) == [6] * 8


def test_payload_values_go_to_their_readers_or_away():
    program = kernel(f"{IDS}%n:u32 = mov 0\n%sum = add %id, %n\nstore @out, %at, %sum")
    read, unread = (VReg(len(program.registers) + n, ir.u32) for n in range(2))
    code = list(program.blocks[0].instructions)
    code[2] = attrs.evolve(code[2], sources=[read.view(region=SCALAR)])
    values = [PayloadValue(register, "num_workgroups") for register in (read, unread)]
    program = attrs.evolve(
        program,
        blocks=[attrs.evolve(program.blocks[0], instructions=code)],
        registers=[*program.registers, *[VirtualRegister(ir.u32, 1, 4, 4, "payload")] * 2],
        payload=PayloadLayout(values=values),
    )
    program = through(program, propagate_copies, remove_dead_code)
    assert "mov" not in names(program)
    assert program.payload.values == (values[0],)
    assert results(program) == (LANES + 1).tolist()


def test_a_small_selection_becomes_a_select():
    program = kernel(f"""{IDS}$high = cmp.gt %id, 3
        branch $high, yes, no
        yes:
        %a = add %id, 10
        jump after(%a)
        no:
        jump after(7:u32)
        after(%r:u32):
        store @out, %at, %r""")
    flat = through(program, simplify_control_flow)
    assert len(flat.blocks) == 1
    assert results(flat) == np.where(LANES > 3, LANES + 10, 7).tolist()


def test_a_short_circuit_branches_straight_out():
    program = kernel(f"""{IDS}$a = cmp.gt %id, 3
        branch $a, second, both($a)
        second:
        %old:u32 = load @out, %at
        $b = cmp.eq %old, 0
        jump both($b)
        both($c):
        branch $c, then, after
        then:
        store @out, %at, %id
        jump after
        after:""")
    simpler = through(program, simplify_control_flow)
    assert [block.name for block in simpler.blocks] == ["entry", "second", "then", "after"]
    assert results(simpler) == np.where(LANES > 3, LANES, 0).tolist()


def test_lanes_still_meet_at_an_empty_latch():
    program = kernel(f"""{IDS}jump loop(0:u32)
        loop(%i:u32):
        %lanes:u32 = reduce_add 1:u32, 0
        store @out, %at, %lanes
        %next = add %i, 1
        $last = cmp.gt %i, 0
        branch $last, done, body
        body:
        $high = cmp.gt %id, 3
        branch $high, latch, slow
        slow:
        fence
        jump latch
        latch:
        jump loop(%next)
        done:""")
    assert results(through(program, simplify_control_flow)) == [8] * 8


@pytest.mark.parametrize(
    ("first", "between", "second", "count"),
    [
        ("add %id, %at", "jump next\nnext:", "add %at, %id", 1),
        ("sub %id, %at", "", "sub %at, %id", 2),
        ("load @out, %at", "jump next\nnext:", "load @out, %at", 1),
        ("load @out, %at", "store @other, 0, %id", "load @out, %at", 2),
        ("load @out, %at", "barrier", "load @out, %at", 2),
        ("reduce_add %id, 0", "", "reduce_add %id, 0", 1),
        ("reduce_add %id, 0", "jump next\nnext:", "reduce_add %id, 0", 2),
    ],
)
def test_what_is_shared(first, between, second, count):
    code = f"{IDS}%a:u32 = {first}\n{between}\n%b:u32 = {second}\nstore @out, %a, %b"
    program = through(kernel(code, "buffer @out: u32\nbuffer @other: u32"), share_subexpressions)
    assert names(program).count(first.split()[0]) == count


def test_a_load_after_a_loop_sees_the_stores_of_lanes_that_stayed():
    program = kernel(f"""{IDS}jump loop(0:u32)
        loop(%i:u32):
        store @out, 0, %i
        %inside:u32 = load @out, 0
        %next = add %i, 1
        $more = cmp.lt %i, %id
        branch $more, loop(%next), done
        done:
        %after:u32 = load @out, 0
        store @out, %at, %after""")
    assert results(through(program, share_subexpressions)) == [7] * 8


def test_a_flag_is_not_held_across_blocks():
    code = f"{IDS}$a = cmp.gt %id, 3\n$b = cmp.gt %id, 3\njump next\nnext:\n$c = cmp.gt %id, 3"
    program = through(kernel(code), share_subexpressions)
    assert [names(block).count("cmp") for block in program.blocks] == [1, 1]


def loop_with_invariants(source, count):
    body = [f"%k{n} = add {source}, {n + 1}\n%s{n + 1} = xor %s{n}, %k{n}" for n in range(count)]
    program = kernel(f"""{IDS}%group = workgroup_id 0
        jump loop(0:u32, %id)
        loop(%i:u32, %s0:u32):
        $flag = cmp.gt %id, 3
        {chr(10).join(body)}
        %next = add %i, 1
        $more = cmp.lt %next, 3
        branch $more, loop(%next, %s{count}), done
        done:
        store @out, %at, %s{count}""")
    hoisted = through(program, hoist_invariants)
    assert results(hoisted) == results(program)
    assert names(hoisted.blocks[0]).count("cmp") == 1
    return names(hoisted.blocks[0]).count("add")


def test_invariants_leave_a_loop_while_registers_last():
    assert loop_with_invariants("%id", 10) == 10
    assert 64 < loop_with_invariants("%id", 200) < 110
    assert loop_with_invariants("%group", 200) == 200


@pytest.mark.parametrize(
    ("code", "allowed", "expected"),
    [
        ("%r = add %p, %minus", ("mul", "add"), 2.0**-24),
        ("%r = sub %p, %c", ("mul", "sub"), 2.0**-24),
        ("%r = sub %c, %p", ("mul", "sub"), -(2.0**-24)),
        ("%n = mov -%p\n%r = add %c, %n", ("mul", "add"), -(2.0**-24)),
        ("%r = sub %p, %c", ("mul",), 0),
        ("%r = sub %p, %c", ("sub",), 0),
        ("%r = sub %p, %c\nstore @out, 4, %p", ("mul", "sub"), 0),
    ],
)
def test_contraction_keeps_the_products_low_bits(code, allowed, expected):
    loads = "%a:f32 = load @out, 0\n%c:f32 = load @out, 4\n%minus = mov -%c\n%p = mul %a, %a"
    program = kernel(f"{loads}\n{code}\nstore @out, 0, %r", "buffer @out: f32", size=1)
    code = [attrs.evolve(i, contract=i.opcode.name in allowed) for i in program.instructions()]
    program = attrs.evolve(program, blocks=[attrs.evolve(program.blocks[0], instructions=code)])
    program = through(program, contract)
    assert ("mul" in names(program)) == (expected == 0)
    assert run(program, {"out": np.float32([1 + 2**-12, 1 + 2**-11])})["out"][0] == expected


@pytest.mark.parametrize("first", ["second, out(7:u32)", "out(%id), second"])
@pytest.mark.parametrize("second", ["inside, out(7:u32)", "out(9:u32), inside"])
def test_two_tests_with_one_way_out_become_one_branch(first, second):
    program = kernel(f"""{IDS}$a = cmp.gt %id, 2
        branch $a, {first}
        second:
        %odd = and %id, 1
        $b = cmp.ne %odd, 0
        branch $b, {second}
        inside:
        %lanes = ballot true
        jump out(%lanes)
        out(%x:u32):
        store @out, %at, %x""")
    joined = through(program, simplify_control_flow)
    assert results(joined) == results(program)
    assert sum(isinstance(block.terminator, ir.Branch) for block in joined.blocks) == 1


def guarded_loop(body, test="cmp.lt %next, %id"):
    """A loop that lane 0 does not enter. The body gives %v."""
    return kernel(f"""{IDS}$any = cmp.gt %id, 0
        %before = sub %at, 4
        branch $any, loop(0:u32, 5:u32), done(5:u32)
        loop(%i:u32, %s:u32):
        {body}
        %t = add %s, %v
        %next = add %i, 1
        $more = {test}
        branch $more, loop(%next, %t), done(%t)
        done(%x:u32):
        barrier
        store @out, %at, %x""")


@pytest.mark.parametrize(
    ("body", "test", "leaves"),
    [
        ("%v:u32 = load @out, %before", "cmp.lt %next, %id", True),
        ("%v:u32 = load.volatile @out, %before", "cmp.lt %next, %id", False),
        ("%v:u32 = load @out, %before\nstore @out, %before, %i", "cmp.lt %next, %id", False),
        ("%v:u32 = load @out, %before", "cmp.eq %v, 12345", False),
    ],
)
def test_a_load_leaves_a_counted_loop_for_the_lanes_that_enter_it(body, test, leaves):
    program = guarded_loop(body, test)
    hoisted = through(program, hoist_invariants)
    assert results(hoisted) == results(program)
    assert "load" not in names(hoisted.blocks[0])
    assert ("load" not in names(hoisted.blocks[-2])) == leaves


def test_a_loop_that_may_be_skipped_copies_nothing_in_its_turns():
    program = guarded_loop("%v = mul %i, %i")
    lowered = through(program, lower_parameters, coalesce_copies)
    assert results(lowered) == results(program)
    assert "parallel_copy" not in names(lowered.blocks[1])


@pytest.mark.parametrize(
    ("between", "choice", "selects"),
    [
        ("", "%new, %x", 0),
        ("", "%x, %new", 0),
        ("%step = mul %id, 5", "%new, %x", 1),
        ("store @out, %at, %new", "%new, %x", 1),
        ("", "%new, %id", 1),
    ],
)
def test_a_chosen_update_is_predicated(between, choice, selects):
    program = lower_parameters(
        kernel(f"""{IDS}%x = mul %id, 3
        %step = add %id, 10
        %new = add %x, %step
        {between}
        $f = cmp.gt %step, 13
        %x = select $f, {choice}
        store @out, %at, %x""")
    )
    predicated = predicate_choices(lower_parallel_copies(program))
    assert results(predicated) == results(program)
    assert names(predicated.blocks[0]).count("select") == selects
