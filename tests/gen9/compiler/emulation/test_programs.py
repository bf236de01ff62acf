"""The pass on whole programs, and on instructions that are not plain."""

import warnings

import numpy as np
import pytest

import ir
import sim
from gen9.compiler.emulation import emulate_arithmetic
from ir.analysis.lanes import LaneVariables
from ir.passes.simplify import is_simple, simplify_instructions
from sim.testing.generator.choices import EVERYTHING, Choices, Feature
from sim.testing.generator.programs import random_launch
from tests.gen9.compiler.emulation.harness import (
    WIDTH,
    assert_same,
    emulated,
    kernel,
    operation,
    run,
)

X = np.arange(WIDTH, dtype=np.uint64) * np.uint64(0x0123_4567_89AB_CDEF)
Y = np.arange(WIDTH, dtype=np.uint64)[::-1] ** 13 + np.uint64(1)


def test_what_the_eu_has_is_left_alone():
    program = operation("quotient", [ir.i32, ir.i32], ir.i32)
    assert emulate_arithmetic(program) is program


def test_types_mix_only_after_a_widening_product():
    assert ir.Property.TYPES in emulated(operation("mul", [ir.u64] * 2, ir.u64)).properties
    assert ir.Property.TYPES not in emulated(operation("div", [ir.f64] * 2, ir.f64)).properties


@pytest.mark.parametrize(("opcode", "type"), [("quotient", ir.i64), ("div", ir.f64)])
def test_temporaries_are_lane_variables_with_the_source_line(opcode, type):
    program = operation(opcode, [type, type], type)
    after = emulated(program)
    variables, instructions = LaneVariables(after), after.blocks[0].instructions
    assert all(variables.key(out) is not None for i in instructions for out in i.results
               if not isinstance(out, ir.Null))  # fmt: skip
    assert {i.location for i in instructions} == {
        i.location for i in program.blocks[0].instructions
    }


def test_the_result_may_be_a_source():
    def emit(b, block, result, x, y):
        b.emit(block, "remainder", x, x, y)
        b.emit(block, "mul", y, y, y)
        b.emit(block, "xor", result, x, y)

    assert_same(run(emulated(kernel([ir.u64] * 2, ir.u64, emit)), X, Y), X % Y ^ Y * Y)


@pytest.mark.parametrize("no_mask", [False, True])
def test_a_narrow_predicated_instruction_writes_only_its_lanes(no_mask):
    def emit(b, block, result, x, y):
        flag, pairs = b.add_flag(), ir.Region.stride(2)
        b.emit(block, "cmp", ir.Null(), x, y, modifier=ir.ConditionalModifier("lt", flag))
        controls = {"exec_size": 4, "channel_offset": 4, "no_mask": no_mask, "predicate": flag}
        b.emit(block, "quotient", result.view(region=pairs), x.view(offset=96), y, **controls)

    x = X.copy()
    x[5] = 0
    expected = np.zeros_like(x)
    expected[2] = x[13] // Y[1]  # of channels 4 to 7, only 5 has the flag
    assert_same(run(emulated(kernel([ir.u64] * 2, ir.u64, emit)), x, Y), expected)


def test_an_instruction_that_is_not_simple_is_refused_with_its_line():
    program = operation("div", [ir.f64] * 2, ir.f64, saturate=True)
    with pytest.raises(ir.UnsupportedError, match=r"harness\.py:\d+.*div.*simplify_instructions"):
        emulate_arithmetic(program)


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_keep_their_results_and_simple_form(seed):
    launch = random_launch(Choices.seeded(seed), features=EVERYTHING & ~Feature.MACHINE)
    program = emulated(simplify_instructions(ir.inline_calls(launch.program)))
    assert all(is_simple(instruction, program.width) for instruction in program.instructions())
    before, after = launch.fresh_arguments(), launch.fresh_arguments()
    with warnings.catch_warnings(action="ignore", category=sim.OutOfBoundsWarning):
        sim.run(launch.program, before, launch.groups, engine="interpreter", threads=1)
        sim.run(program, after, launch.groups, engine="interpreter", threads=1)
    for buffer in program.buffers:
        assert after[buffer.name].tobytes() == before[buffer.name].tobytes()
