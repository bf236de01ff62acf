"""Runs programs before and after optimisation passes."""

import warnings

import numpy as np

import gen9
import ir
import sim
from sim.reference.numbers import bits_of
from sim.testing.generator.choices import Choices
from sim.testing.generator.programs import random_launch


def run(program, arguments, groups=1):
    """The buffers after a run on copies of `arguments`."""
    arguments = {name: value.copy() for name, value in arguments.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sim.OutOfBoundsWarning)
        sim.run(program, arguments, groups=groups, engine="interpreter", threads=1)
    return arguments


def check_random_program(seed, passes, **options):
    """Each pass in turn leaves a valid program with the same results. Returns the last."""
    launch = random_launch(Choices.seeded(seed), **options)
    expected = run(launch.program, launch.arguments, launch.groups)
    program = ir.inline_calls(launch.program)
    for step in passes:
        before, program = program, step(program)
        if program is not before:
            gen9.validate(program, gen9.HARDWARE)
            actual = run(program, launch.arguments, launch.groups)
            for buffer in launch.program.buffers:
                np.testing.assert_array_equal(
                    bits_of(actual[buffer.name]),
                    bits_of(expected[buffer.name]),
                    f"seed {seed}, after {step.name}",
                )
    return program


def kernel(code, declarations="buffer @out: u32", size=8):
    """`code` starts in the entry block, and its last block ends the thread."""
    text = (
        f"gir 1\nkernel k workgroup_size={size} width=8\n{declarations}\nentry:\n{code}\nend_thread"
    )
    program = ir.inline_calls(ir.parse(text))
    ir.validate(program)
    return program


def names(code):
    """The opcodes of a program or a block, in order."""
    steps = code.instructions() if isinstance(code, ir.Program) else code.instructions
    return [step.opcode.name for step in steps]


def through(program, *passes):
    for step in passes:
        program = step(program)
        gen9.validate(program, gen9.HARDWARE)
    return program
