"""Values, dominators and loops."""

import gc
import random
import weakref

import pytest

import ir
from ir.analysis.cfg import FlowGraph, Loops
from ir.analysis.lanes import LaneVariables, key_of
from ir.analysis.values import Values
from ir.operands import VFlag, VReg
from sim.testing.generator.choices import Choices
from sim.testing.generator.programs import random_launch
from tests.ir.passes.optimising import kernel


def test_a_value_has_one_whole_definition_before_every_read():
    program = kernel("""%id = local_id 0
        $odd = cmp.gt %id, 3
        %twice = add %id, 1
        %twice = add %twice, 1
        (W) %wide:u32 = mov 1
        branch $odd, then, after
        then:
        %maybe = add %id, %id
        jump after
        after:
        %sum = add %maybe, %wide
        store @out, %twice, %sum""")
    values = Values(program)
    named = {r.name: VReg(n, r.type) for n, r in enumerate(program.registers)}
    assert {name for name, register in named.items() if values.is_value(register)} == {"id", "sum"}
    assert values.definition(named["id"]) is program.blocks[0].instructions[0]
    assert values.definition(named["twice"]) is None
    assert values.uses(named["id"]) == 4
    assert values.is_value(VFlag(0))


@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_on_what_a_lane_variable_is(seed):
    program = ir.inline_calls(random_launch(Choices.seeded(seed)).program)
    values, variables = Values(program), LaneVariables(program)
    for step in program.instructions():
        for operand in (*step.reads(), *step.writes()):
            is_variable = values.is_value(operand) or key_of(operand) in values.variables
            assert is_variable == (variables.key(operand) is not None)


def test_an_analysis_lives_as_long_as_its_program():
    program = kernel("%id = local_id 0")
    assert Values(program) is Values(program)
    analysis = weakref.ref(Values(program))
    del program
    gc.collect()
    assert analysis() is None


def reached(successors, start, avoiding=None):
    seen, pending = set(), [start]
    while pending:
        if (block := pending.pop()) not in seen and block != avoiding:
            seen.add(block)
            pending += successors[block]
    return seen


@pytest.mark.parametrize("seed", range(60))
def test_dominators_frontiers_and_loops_meet_their_definitions(seed):
    rng = random.Random(seed)
    blocks = range(rng.randrange(1, 12))
    successors = [rng.choices(blocks, k=rng.choice((1, 2, 2))) for _ in blocks]
    graph, live = FlowGraph(successors), reached(successors, 0)
    loops = Loops(graph)
    for above in live:
        below = live - reached(successors, 0, avoiding=above)
        assert {block for block in blocks if graph.dominates(above, block)} == below
        exits = {target for block in below for target in successors[block]}
        assert set(graph.frontiers[above]) == exits - (below - {above})
        latches = {block for block in below if above in successors[block]}
        body = {b for b in below if latches & reached(successors, b, avoiding=above)}
        members = set()
        for block in live:
            head = loops.innermost[block]
            while head not in (None, above):
                head = loops.parent[head]
            members |= {block} if head == above else set()
        assert members == (body | {above} if latches else set())
