"""Copy propagation and dead-code removal, judged by the direct evaluator."""

import numpy as np
import pytest

import ir
from ir.passes.copy_propagation import eliminate_copies, propagate_copies
from ir.passes.dce import remove_dead_code
from sim.reference.numbers import bits_of
from sim.testing.generator.choices import Choices
from sim.testing.generator.programs import random_launch
from tests.sim.testing.evaluator import evaluate


def cleaned(program):
    return remove_dead_code(propagate_copies(ir.inline_calls(program)))


@pytest.mark.parametrize("seed", range(10))
def test_results_do_not_change(seed):
    launch = random_launch(Choices.seeded(seed))
    before, after = launch.fresh_arguments(), launch.fresh_arguments()
    program = cleaned(launch.program)
    ir.validate(program)
    evaluate(launch.program, before, launch.groups)
    evaluate(program, after, launch.groups)
    for buffer in program.buffers:
        np.testing.assert_array_equal(bits_of(after[buffer.name]), bits_of(before[buffer.name]))


def kernel(code):
    return ir.parse(
        f"gir 1\nkernel k workgroup_size=8\nbuffer @out: u32\nentry:\n{code}\nend_thread"
    )


def test_a_variables_round_trip_leaves_only_its_arithmetic():
    wordy = """%x:u32 = undef
        %id = local_id 0
        %x = mov %id
        %old = mov %x
        %sum = add %old, 1
        %x = mov %sum
        %unused = mul %x, %x
        store @out, 0, %x"""
    terse = "%x = local_id 0\n%x = add %x, 1\nstore @out, 0, %x"
    assert cleaned(kernel(wordy)).blocks == kernel(terse).blocks


def test_an_undef_is_zero_unless_it_is_kept():
    program = ir.inline_calls(kernel("%x:u32 = undef\n%y = mov %x\nstore @out, 0, %y"))
    assert cleaned(program).blocks == kernel("store @out, 0, 0:u32").blocks
    kept = eliminate_copies(program, keep_undef=True)
    assert kept.blocks == kernel("%x:u32 = undef\nstore @out, 0, %x").blocks


def test_a_copy_outlives_a_write_to_its_source():
    code = "%x = local_id 0\n%old = mov %x\n%x = add %x, 4\nstore @out, %x, %old"
    assert cleaned(kernel(code)).blocks == kernel(code).blocks
