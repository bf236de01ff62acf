"""Simple form keeps results. Directed cases take theirs from Python's exact integers."""

import itertools

import numpy as np
import pytest

import ir
import sim
from ir.passes.simplify import simplify_instructions
from sim.testing.generator.choices import EVERYTHING, Choices, Feature
from sim.testing.generator.programs import random_launch
from tests.gen9.compiler.normal_form import assert_simple


def simplified(program):
    simple = simplify_instructions(ir.inline_calls(program))
    assert simplify_instructions(simple) is simple
    return simple


@pytest.mark.filterwarnings("ignore::sim.OutOfBoundsWarning")
@pytest.mark.parametrize("seed", range(100, 115))
def test_results_do_not_change(seed):
    features = EVERYTHING if seed % 2 else ~Feature.MACHINE
    launch = random_launch(Choices.seeded(seed), features=features)
    program = simplified(launch.program)
    if Feature.MACHINE not in features:
        assert_simple(program)
    before, after = launch.fresh_arguments(), launch.fresh_arguments()
    sim.run(launch.program, before, groups=launch.groups, engine="interpreter")
    sim.run(program, after, groups=launch.groups, engine="interpreter")
    for name in before:
        assert after[name].tobytes() == before[name].tobytes(), name


def computed(type, xs, ys, emit):
    """Runs `emit(builder, block, result, x, y)` in simple form, with a lane for each pair."""
    b = ir.Builder("k", workgroup_size=len(xs), width=16)
    block, at = b.add_block("entry"), b.add_register(ir.u32)
    b.emit(block, "local_index", at)
    b.emit(block, "mul", at, at, ir.Imm.of(type.size))
    result, x, y = (b.add_register(type) for _ in range(3))
    b.emit(block, "load", x, b.add_buffer("x", type), at)
    b.emit(block, "load", y, b.add_buffer("y", type), at)
    emit(b, block, result, x, y)
    b.emit(block, "store", (), b.add_buffer("out", type), at, result)
    b.set_terminator(block, ir.EndThread())
    program = simplified(b.finish())
    assert_simple(program)
    args = {name: np.array(values, type.dtype) for name, values in (("x", xs), ("y", ys))}
    args["out"] = np.zeros(len(xs), type.dtype)
    sim.run(program, args, groups=1, engine="interpreter")
    return args["out"].tolist(), program


@pytest.mark.parametrize("type", [ir.u8, ir.i16, ir.u32, ir.i32], ids=str)
@pytest.mark.parametrize(("name", "exact"), [("add", int.__add__), ("min", min), ("max", max)])
def test_modifiers_apply_to_the_exact_value(type, name, exact):
    pairs = list(itertools.product((type.lowest, 1, 7, type.highest), repeat=2))
    got, _ = computed(
        type,
        *zip(*pairs, strict=True),
        lambda b, block, out, x, y: b.emit(block, name, out, -x, abs(y), saturate=True),
    )
    assert got == [min(max(exact(-x, abs(y)), type.lowest), type.highest) for x, y in pairs]


def test_a_first_write_may_be_predicated_by_the_flag_that_it_sets():
    def emit(b, block, out, x, y):
        flag = b.add_flag()
        b.emit(block, "cmp", ir.Null(), x, y, modifier=ir.ConditionalModifier("ne", flag))
        b.emit(block, "sub", out, x, y, predicate=flag, modifier=ir.ConditionalModifier("lt", flag))
        b.emit(block, "mul", out, out, ir.Imm.of(10, ir.i32), predicate=flag)

    assert computed(ir.i32, [5, 5, 5], [2, 5, 9], emit)[0] == [3, 0, -40]


def test_the_leave_to_contract_stays_on_the_operation():
    def emit(b, block, out, x, y):
        b.emit(block, "mul", out, -x, y, saturate=True, contract=True)

    got, program = computed(ir.f32, [-0.5, -3, 1], [0.5, 1, 1], emit)
    assert got == [0.25, 1, 0]
    assert [i.opcode.name for i in program.instructions() if i.contract] == ["mul"]
