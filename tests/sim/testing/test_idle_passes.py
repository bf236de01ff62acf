"""A property test must show that its pass did something."""

import pickle

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gen9
import ir
from ir.declarations import PrivateArray
from sim.testing import Case, MismatchError, assert_equivalent, cases, find_faulty_pass, reduce

quick = settings(max_examples=3, deadline=None, derandomize=True, database=None)


def adding(number):
    text = f"""gir 1
kernel k workgroup_size=1
buffer @x: u32
entry:
  %i = global_id 0
  %n:u32 = call @plus, %i
  store @x, 0, %n
  end_thread
function @plus -> u32
start(%a:u32):
  %b = add %a, {number}
  return %b
"""
    return Case(ir.parse(text), {"x": np.zeros(1, np.uint32)})


def over_programs(check, numbers=st.integers(1, 1000)):  # noqa: B008
    return quick(given(numbers.map(adding))(lambda case: check(case)))


def swap(program):
    return program.rewrite(
        lambda i: attrs.evolve(i, sources=i.sources[::-1]) if i.opcode.name == "add" else None
    )


def idle(program):
    return attrs.evolve(program)


INSERTED = gen9.PIPELINE.insert(ir.Pass("mine", idle), after="build-ssa")


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda c: assert_equivalent(c, idle), "'idle' never changed a program in 3 examples, so"),
        (lambda c: assert_equivalent(c, lambda p: ir.inline_calls(p)), "apart from inlining"),
        (lambda c: assert_equivalent(c, idle(c.program)), "the second kernel never changed"),
        (
            lambda c: assert_equivalent(c, swap) or assert_equivalent(c, idle),
            "'idle' never changed",
        ),
        (lambda c: find_faulty_pass(c, pipeline=INSERTED), "'mine' never changed"),
    ],
)
def test_a_pass_that_changes_nothing_fails(check, message):
    with pytest.raises(MismatchError, match=message) as caught:
        over_programs(check)()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_each_run_of_a_test_is_judged_alone():
    passes = [swap]
    test = over_programs(lambda case: assert_equivalent(case, lambda p: passes[-1](p)))
    test()
    passes.append(idle)
    with pytest.raises(MismatchError, match="never changed"):
        test()


def test_one_change_is_enough_and_so_is_one_program():
    passes = iter([idle, idle, swap])
    over_programs(lambda case: assert_equivalent(case, lambda p: next(passes)(p)))()
    over_programs(lambda case: assert_equivalent(case, ir.inline_calls))()
    over_programs(lambda case: assert_equivalent(case, idle), st.integers().map(lambda _: 1))()
    assert_equivalent(adding(1), idle)


def test_another_failure_is_not_hidden():
    def check(case):
        assert_equivalent(case, idle, check=False)
        assert case.run(engine="interpreter")["x"][0] < 2

    with pytest.raises(AssertionError, match="< 2"):
        over_programs(check)()


@pytest.mark.slow
def test_default_cases_catch_a_shift_for_a_signed_division():
    def shifted(i):
        if i.opcode.name == "quotient" and isinstance(by := i.sources[1], ir.Imm):
            is_power = by.value > 1 and by.bits.bit_count() == 1
            count = ir.Imm.of(by.bits.bit_length() - 1)
            if by.type is ir.i32 and is_power:
                return attrs.evolve(i, opcode="asr", sources=(i.sources[0], count))
        return None

    @settings(quick, max_examples=200, phases=["generate"])
    @given(cases(types=[ir.i32]))
    def test(case):
        assert_equivalent(case, lambda p: p.rewrite(shifted), check=False, reduce=False)

    with pytest.raises(MismatchError, match="changes the results"):
        test()


@pytest.mark.parametrize("seconds", [0, 30])
def test_a_reduced_case_declares_only_what_it_uses(seconds):
    case = adding(5)
    old = case.program
    cluttered = attrs.evolve(
        old,
        registers=old.registers * 3,
        flag_count=4,
        functions=[*old.functions, attrs.evolve(old.functions[0], name="uncalled")],
        private_arrays=[PrivateArray("unused", ir.u32, 4)],
    )

    def calls(c):
        return any(i.opcode.name == "call" for i in c.program.instructions())

    program = reduce(Case(cluttered, case.args), calls, max_seconds=seconds).program
    operands = [o for i in program.instructions() for o in i.writes()]
    operands += [o for block in program.all_blocks() for o in block.parameters]
    assert len(program.registers) == len({o.index for o in operands if isinstance(o, ir.VReg)})
    assert (program.flag_count, len(program.functions), program.private_arrays) == (0, 1, ())
