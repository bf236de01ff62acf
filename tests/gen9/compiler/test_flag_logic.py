"""Lowered flag logic, judged by numpy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ir
from gen9.compiler.flag_logic import lower_flag_logic
from gen9.compiler.subgroups import lower_subgroups
from gen9.compiler.virtualize import virtualize
from ir.opcodes import Trait
from ir.passes.simplify import simplify_instructions
from ir.passes.ssa import build_ssa
from sim.testing.generator.choices import Choices
from sim.testing.generator.programs import random_launch
from tests.gen9.compiler.expansion import assert_keeps_results, checked, kernel, opcodes_of, run

FLAGS = (ir.VFlag, ir.PhysicalFlag, ir.FlagImm)
LANES = np.arange(32, dtype=np.uint32)
XS = np.resize(np.array([np.nan, 1, -2, 0, 7], np.float32), 32)
PRELUDE = """buffer @out: u32
    buffer @xs: f32
    entry:
    %at = shl %i, 2
    %x:f32 = load @xs, %at
    %half:f16 = convert %x
    %double:f64 = convert %x
    %odd = and %i, 1
"""
COMPARISONS = {
    "cmp.lt %i, 20": LANES < 20,
    "cmp.ge %i, 9": LANES >= 9,
    "cmp.ne %odd, 0": LANES % 2 == 1,
    "cmp.lt %x, 0.5": XS < 0.5,
    "cmp.eq %x, 1.0": XS == 1,
    "cmp.un %x, %x": np.isnan(XS),
    "cmp.gt %half, 0.0": XS > 0,
    "cmp.le %double, 1.0": XS <= 1,
}
LOGIC = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def lowered(program):
    result = checked(lower_flag_logic, program)
    for block in result.blocks:
        copied = [*block.parameters, *(a for edge in block.edges for a in edge.arguments)]
        assert not any(isinstance(operand, FLAGS) for operand in copied)
        assert not any(isinstance(operand, ir.FlagImm) for operand in block.terminator.reads())
    for i in result.instructions():
        read = [operand for operand in i.reads() if isinstance(operand, FLAGS)]
        assert len(read) <= 1
        assert len({*read, *([i.modifier.flag] if i.modifier else [])}) <= 1
        assert not any(isinstance(flag, ir.FlagImm) for flag in read)
        assert not any(isinstance(result, FLAGS) for result in i.results)
        assert i.opcode.name == "select" or not any(isinstance(s, FLAGS) for s in i.sources)
    assert lower_flag_logic(result) is result
    return result


def outcome(code):
    """The opcodes after the prelude, and what it stores."""
    program = lowered(kernel(PRELUDE + code, 32))
    out = run(program, {"out": np.zeros(32, np.uint32), "xs": XS})["out"]
    return opcodes_of(program)[6:], out


def test_not_costs_nothing():
    code, out = outcome("""$a = cmp.lt %x, 0.5
        $b = flag_not $a
        %y:u32 = select $b, 5, 6
        ($b) %y = add %y, 10
        branch $b, done, keep
        keep:
        %y = add %y, 100
        jump done
        done:
        store @out, %at, %y""")
    assert code == ["cmp", "select", "add", "add", "store"]
    np.testing.assert_array_equal(out, np.where(XS < 0.5, 106, 15))


def test_a_chain_is_one_cmp_for_each_comparison():
    code, out = outcome("""$a = cmp.lt %i, 20
        $b = cmp.ge %i, 9
        $c = cmp.lt %x, 0.5
        $d = cmp.ne %odd, 0
        $ab = flag_and $a, $b
        $abc = flag_or $c, $ab
        $even = flag_not $d
        $all = flag_and $abc, $even
        ($all) store @out, %at, 1:u32""")
    assert code == ["cmp"] * 4 + ["store"]
    np.testing.assert_array_equal(
        out, ((LANES < 20) & (LANES >= 9) | (XS < 0.5)) & (LANES % 2 == 0)
    )


def test_a_comparison_writes_its_own_mask():
    code, out = outcome("""$a = cmp.lt %i, 20
        $b = cmp.gt %half, 0.0
        $c = flag_xor $a, $b
        ($c) store @out, %at, 1:u32""")
    assert code == ["cmp", "cmp", "convert", "xor", "cmp", "store"]
    np.testing.assert_array_equal(out, (LANES < 20) ^ (XS > 0))


def test_a_comparison_does_not_move_past_a_write_to_its_source():
    _, out = outcome("""%n = mov %i
        $a = cmp.lt %n, 20
        %n = add %n, 100
        $b = cmp.ge %n, 109
        %n = mov 0
        $c = flag_and $a, $b
        ($c) store @out, %at, 1:u32""")
    np.testing.assert_array_equal(out, (LANES < 20) & (LANES >= 9))


def test_a_loop_carries_a_mask_and_leaves_an_outer_flag_whole():
    _, out = outcome("""%n = mov %i
        $outer = cmp.lt %n, 20
        %n = mov 0
        jump loop(0:u32, 0:u32, false)
        loop(%round:u32, %sum:u32, $turn):
        $late = cmp.ne %round, 0
        $both = flag_and $outer, $late
        $counts = flag_xor $both, $turn
        %step:u32 = select $counts, 1, 0
        %total = add %sum, %step
        %next = add %round, 1
        $other = flag_not $turn
        $again = cmp.le %next, %i
        branch $again, loop(%next, %total, $other), done
        done:
        store @out, %at, %total""")
    expected = [sum((i < 20 and n > 0) != n % 2 for n in range(i + 1)) for i in range(32)]
    np.testing.assert_array_equal(out, expected)


def test_a_flag_that_is_written_again_keeps_its_copies():
    _, out = outcome("""$a = cmp.lt %i, 20
        $old = flag_not $a
        $b = cmp.ne %odd, 0
        ($b) $a = cmp.lt %i, 9
        $a, $b = parallel_copy $b, $a
        $b = flag_xor $b, $old
        %y:u32 = mov 0
        ($a) %y = select $b, 1, 2
        store @out, %at, %y""")
    np.testing.assert_array_equal(out, np.where((LANES < 9) ^ (LANES >= 20), 1, 2) * (LANES % 2))


def test_logic_may_be_laid_out_after_its_use_and_be_deep():
    steps = "\n".join(f"${n + 1} = flag_xor ${n}, $0" for n in range(1500))
    _, out = outcome(f"""jump define
        use:
        $1501 = flag_not $1500
        ($1501) store @out, %at, 1:u32
        end_thread
        define:
        $0 = cmp.lt %i, 20
        {steps}
        jump use
        unused:""")
    np.testing.assert_array_equal(out, LANES >= 20)


@settings(max_examples=100)
@given(st.data())
def test_any_formula(data):
    lines, truths = [], {"true": LANES >= 0, "false": LANES < 0}

    def operand():
        return data.draw(st.sampled_from([*reversed(truths), *list(truths)[-3:] * 3]))

    for n in range(data.draw(st.integers(3, 12))):
        kind = data.draw(st.sampled_from(["cmp", "cmp", "and", "or", "not", "xor"]))
        if kind == "cmp":
            text = data.draw(st.sampled_from(list(COMPARISONS)))
            truth = COMPARISONS[text]
        elif kind == "not":
            text, truth = f"flag_not {(a := operand())}", ~truths[a]
        else:
            a, b = operand(), operand()
            text, truth = f"flag_{kind} {a}, {b}", LOGIC[kind](truths[a], truths[b])
        lines.append(f"$f{n} = {text}")
        truths[f"$f{n}"] = truth
    used = [list(truths)[-1], *(operand() for _ in range(data.draw(st.integers(0, 2))))]
    lines += ["%y:u32 = mov 0", *(f"({flag}) %y = or %y, {1 << n}" for n, flag in enumerate(used))]
    _, out = outcome("\n".join([*lines, "store @out, %at, %y"]))
    np.testing.assert_array_equal(out, sum(truths[flag] << n for n, flag in enumerate(used)))


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_keep_their_results(seed):
    launch = random_launch(Choices.seeded(seed))
    program = ir.inline_calls(launch.program)
    if seed % 3 or any(i.opcode.has(Trait.CROSS_LANE) for i in program.instructions()):
        program = lower_subgroups(build_ssa(simplify_instructions(virtualize(program))))
    assert_keeps_results(launch, lowered(program))
