import warnings

import numpy as np
import pytest

import gen9
import ir
import sim
from ir.opcodes import OPCODES, Trait
from sim.testing.generator.choices import EVERYTHING, ON_REQUEST, SHAPES, Choices, Feature
from sim.testing.generator.programs import random_launch
from tests.sim.testing.evaluator import evaluate


@pytest.fixture(scope="module")
def programs():
    kinds = [Feature.IMAGES | Feature.ATOMICS] * 20 + [~SHAPES & ~ON_REQUEST] * 60
    return [
        random_launch(Choices.seeded(seed % 60), features=Feature.NONE, always=always).program
        for seed, always in enumerate(kinds)
    ]


def test_programs_are_valid_and_survive_the_text_form(programs):
    for program in [
        *programs[16:26],
        *(random_launch(Choices.seeded(n)).program for n in range(6)),
    ]:
        gen9.validate(program, gen9.HARDWARE)
        assert ir.parse(str(program)) == program


def test_programs_reach_every_kind_of_opcode_and_operand(programs):
    instructions = [i for program in programs for i in program.instructions()]
    rare = {name for name, opcode in OPCODES.items() if opcode.has(Trait.CROSS_LANE | Trait.ATOMIC)}
    unused = OPCODES.keys() - {instruction.opcode.name for instruction in instructions}
    unused -= {
        "print",
        "assert",
        "domain",
        "forget",
        "forget_array",
    }  # a generated program only computes
    unused -= {"image_property", "sampler_property"}  # which only OpenCL's binaries ask for
    unused -= {"buffer_address", "buffer_length"}  # which come with pointers
    assert unused <= rare
    assert len(unused) < len(rare) / 4
    operands = {type(o) for i in instructions for o in (*i.reads(), *i.writes())}
    assert operands == set(ir.operands.Operand.__args__) - {ir.Format}
    assert any(i.no_mask and i.channel_offset and i.predicate for i in instructions)


def test_a_seed_gives_one_launch():
    first, second = (random_launch(Choices.seeded(7)) for _ in range(2))
    assert first.program == second.program
    for name, value in first.arguments.items():
        assert value.tobytes() == second.arguments[name].tobytes()


@pytest.mark.parametrize("seed", [0, 2, 3, 4])
def test_a_race_free_program_gives_the_same_at_any_width(seed):
    """Another width interleaves the invocations in another order, which would show a race."""
    features = EVERYTHING & ~(Feature.SUBGROUPS | Feature.MACHINE | Feature.ORDERED_ATOMICS)
    launch = random_launch(Choices.seeded(seed), features=features, widths=(8,))
    narrow, wide = launch.fresh_arguments(), launch.fresh_arguments()
    evaluate(launch.program, narrow, launch.groups)
    evaluate(ir.with_width(launch.program, 32), wide, launch.groups)
    for name in narrow:
        assert narrow[name].tobytes() == wide[name].tobytes()


def test_no_access_strays_unless_asked():
    for seed in range(10):
        launch = random_launch(Choices.seeded(seed), features=~Feature.STRAY_ADDRESSES)
        with warnings.catch_warnings():
            warnings.simplefilter("error", sim.OutOfBoundsWarning)
            sim.run(launch.program, launch.arguments, groups=launch.groups, engine="interpreter")


@pytest.mark.parametrize("seed", range(4))
def test_guarded_counted_loops_end_and_have_no_finding(seed):
    always = Feature.COUNTED_LOOPS | Feature.IDIOMS | Feature.SHARED
    launch = random_launch(
        Choices.seeded(seed),
        features=Feature.NONE,
        always=always,
        statements=10,
        average=99,
        guarded=True,
    )
    assert not sim.check(launch.program, launch.arguments, launch.groups, max_steps=10**6).findings


def test_the_evaluator_runs_a_divergent_loop():
    b = ir.Builder("triangle", workgroup_size=11)
    i, n, total = (b.add_register(ir.u32) for _ in range(3))
    more, zero = b.add_flag(), ir.Imm.of(0)
    entry, head = b.add_block(), b.add_block("head", (n, total))
    body, done = b.add_block(), b.add_block()
    b.emit(entry, "global_id", i, zero)
    b.set_terminator(entry, ir.Jump(ir.Edge(head, (zero, zero))))
    b.emit(head, "cmp", ir.Null(), n, i, modifier=ir.ConditionalModifier("lt", more))
    b.set_terminator(head, ir.Branch(more, body, done))
    b.emit(body, "add", total, total, n)
    b.emit(body, "add", n, n, ir.Imm.of(1))
    b.set_terminator(body, ir.Jump(ir.Edge(head, (n, total))))
    b.emit(done, "shl", i, i, ir.Imm.of(2))
    b.emit(done, "store", (), b.add_buffer("out", ir.u32), i, total)
    b.set_terminator(done, ir.EndThread())
    found = np.zeros(22, np.uint32)
    evaluate(b.finish(), {"out": found}, (2, 1, 1))
    assert found.tolist() == [sum(range(i)) for i in range(22)]
