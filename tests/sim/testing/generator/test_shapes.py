"""Each hard shape is in the programs that ask for it, and no optimisation takes it away."""

import pytest

import gen9
import ir
from ir.instruction import PredicateMode
from sim.testing.generator.choices import SHAPES, Choices, Feature
from sim.testing.generator.programs import random_launch
from tests.sim.testing.agreement import assert_all_agree

widths = pytest.mark.parametrize("width", [8, 16, 32])


def compiled(feature, width, seed=0):
    """The stages of a program that has little else."""
    launch = random_launch(
        Choices.seeded(seed + width),
        features=Feature.NONE,
        always=feature,
        widths=(width,),
        statements=0,
    )
    return gen9.stages(launch.program)


def loops(program, *, uniform):
    """The first and last block of each, by whether all lanes leave it together."""
    number = {block.name: n for n, block in enumerate(program.blocks)}
    return [
        (number[edge.target], n)
        for n, block in enumerate(program.blocks)
        for edge in block.edges
        if number[edge.target] <= n
        and uniform == all(map(is_uniform, exits(program, number, number[edge.target], n)))
    ]


def exits(program, number, first, last):
    for block in program.blocks[first : last + 1]:
        if any(number[edge.target] > last for edge in block.edges):
            yield block.terminator


def is_uniform(terminator):
    return isinstance(terminator, ir.Branch) and terminator.predicate.mode is PredicateMode.first


def requests(program):
    return [o for i in program.instructions() for o in i.sources if isinstance(o, ir.Message)]


@widths
def test_register_pressure_overfills_the_file(width):
    program = compiled(Feature.REGISTER_PRESSURE, width)["allocate-registers"]
    assert any(request.kind is ir.MessageKind.spill for request in requests(program))


@widths
def test_flag_pressure_overfills_the_flags(width):
    program = compiled(Feature.FLAG_PRESSURE, width)["allocate-flags"]
    assert any(isinstance(o, ir.Arf) for i in program.instructions() for o in i.results)


@widths
def test_divergent_loops_nest(width):
    found = loops(compiled(Feature.NESTED_LOOPS, width)["allocate-registers"], uniform=False)
    assert any(a <= c and d < b for a, b in found for c, d in found)


@widths
def test_uniform_flow_has_loops_of_both_kinds(width):
    program = compiled(Feature.UNIFORM_FLOW, width)["allocate-registers"]
    assert loops(program, uniform=True)
    assert loops(program, uniform=False)


def test_neighbours_can_be_merged():
    programs = [compiled(Feature.NEIGHBOURS, 8, seed)["lower-messages"] for seed in range(12)]
    merged = {r.kind for p in programs for r in requests(p) if r.components.bit_count() > 1}
    assert merged == {ir.MessageKind.read, ir.MessageKind.write}


def test_a_program_with_every_shape_runs():
    launch = random_launch(Choices.seeded(32), always=SHAPES, widths=(32,), statements=10)
    assert_all_agree(launch, engines=["interpreter"])


def test_a_shape_is_in_some_default_programs_and_not_in_most():
    def has_shape(program):
        return any(buffer.name.startswith("records") for buffer in program.buffers)

    programs = [random_launch(Choices.seeded(seed), statements=0).program for seed in range(60)]
    assert 0 < sum(map(has_shape, programs)) < 20
