"""Spoils real allocations. Whenever the simulator's result changes, the checker must object."""

import os
import random
import warnings

import attrs
import pytest

import gen9
import ir
import sim
from gen9.compiler.checker import check_allocation, check_flag_allocation
from sim.testing.generator.choices import SHAPES, Choices, Feature
from sim.testing.generator.programs import random_launch
from sim.tools.differences import buffers_of, first_difference

PROGRAMS = int(os.environ.get("GEN9SIM_MUTATED_PROGRAMS", 2))
MUTANTS = int(os.environ.get("GEN9SIM_MUTANTS", 16))  # of each program


def is_spill_code(instruction, before):
    operands = (*instruction.results, *instruction.sources)
    return any(
        (isinstance(o, ir.Message) and o.moves_registers)
        or (isinstance(o, ir.VReg) and o.index >= len(before.registers))
        for o in operands
    )


def rewritten(before, after, change):
    """`change(old, new)` gives an instruction, a branch or None. `old` is None for spill code."""
    blocks = []
    for old_block, block in zip(before.blocks, after.blocks, strict=True):
        olds = iter(old_block.instructions)
        news = [
            change(None if is_spill_code(i, before) else next(olds), i) for i in block.instructions
        ]
        end = block.terminator
        if isinstance(end, ir.Branch):
            end = change(old_block.terminator, end)
        blocks.append(attrs.evolve(block, instructions=filter(None, news), terminator=end))
    return attrs.evolve(after, blocks=blocks)


def with_operands(before, after, change):
    def pair(old, new):
        if isinstance(new, tuple):
            return tuple(map(pair, old, new))
        if isinstance(new, ir.Span):
            return attrs.evolve(new, start=change(old.start, new.start))
        if isinstance(new, ir.Predicate | ir.ConditionalModifier):
            return attrs.evolve(new, flag=change(old.flag, new.flag))
        return new and change(old, new)

    def line(old, new):
        if old is None:
            return new
        fields = ["predicate"] + ["results", "sources", "modifier"] * isinstance(
            new, ir.Instruction
        )
        changes = {name: pair(getattr(old, name), getattr(new, name)) for name in fields}
        same = all(getattr(new, name) == value for name, value in changes.items())
        return new if same else attrs.evolve(new, **changes)

    return rewritten(before, after, line)


def written(program, kind):
    return [o for i in program.instructions() for o in i.writes() if isinstance(o, kind)]


def move_a_register(before, after, rng):
    """What an allocator does that misses an interference."""
    victim, step = (
        rng.choice(written(before, ir.VReg)).index,
        rng.choice((-8, -4, -2, -2, -1, 1, 2)),
    )

    def change(old, new):
        is_victim = isinstance(old, ir.VReg) and old.index == victim
        return attrs.evolve(new, number=max(new.number + step, 0)) if is_victim else new

    return with_operands(before, after, change)


def move_a_flag(before, after, rng):
    victim = rng.choice(written(before, ir.VFlag))
    home = ir.PhysicalFlag(rng.randrange(2), rng.randrange(1 + (before.width < 32)))
    return with_operands(before, after, lambda old, new: home if old == victim else new)


def drop_spill_code(before, after, rng):
    victim = rng.choice([i for i in after.instructions() if is_spill_code(i, before)] or [None])
    return rewritten(before, after, lambda old, new: None if new is victim else new)


def share_a_slot(before, after, rng):
    requests = [i.sources[1] for i in after.instructions() if is_spill_code(i, before)]
    source, target = (rng.choice(requests).offset if requests else 0 for _ in range(2))

    def change(old, new):
        if old is not None or new.sources[1].offset != source:
            return new
        surface, request, *spans = new.sources
        return attrs.evolve(new, sources=(surface, attrs.evolve(request, offset=target), *spans))

    return rewritten(before, after, change)


def results(launch, program):
    args = launch.fresh_arguments()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sim.OutOfBoundsWarning)
        sim.run(program, args, launch.groups, engine="interpreter", max_steps=10**7)
    return buffers_of(launch.program, args)


def is_harmful(launch, mutant, expected):
    try:
        return first_difference(expected, results(launch, mutant)) is not None
    except sim.ExecutionError:
        return True
    except ir.ValidationError:
        return False  # it cannot run, so it gives no wrong result


def objects(check, before, mutant):
    try:
        check(before, mutant)
    except ir.ValidationError as error:
        assert "ProgramChanged" not in {diagnostic.code for diagnostic in error.diagnostics}
        return True
    return False


@pytest.mark.parametrize(
    ("stage", "check", "always", "spoilers"),
    [
        ("allocate-registers", check_allocation, Feature.NESTED_LOOPS, [move_a_register]),
        (
            "allocate-registers",
            check_allocation,
            Feature.REGISTER_PRESSURE,
            [drop_spill_code, share_a_slot],
        ),
        (
            "allocate-flags",
            check_flag_allocation,
            Feature.FLAG_PRESSURE,
            [move_a_flag, drop_spill_code],
        ),
    ],
    ids=["registers", "spills", "flags"],
)
def test_no_harmful_mutant_passes(stage, check, always, spoilers):
    """A mutant that passes is spoiled further, so they drift to the edge of what is allowed."""
    passed = caught = 0
    for seed in range(PROGRAMS):
        launch = random_launch(Choices.seeded(seed), features=~SHAPES, always=always, statements=10)
        stages = gen9.stages(launch.program)
        names = list(stages)
        before, after = stages[names[names.index(stage) - 1]], stages[stage]
        expected, rng, refused = results(launch, after), random.Random(seed), []
        for _ in range(MUTANTS):
            mutant = rng.choice(spoilers)(before, after, rng)
            if objects(check, before, mutant):
                refused.append(mutant)
            elif mutant != after:
                after, passed = mutant, passed + 1
                assert not is_harmful(launch, mutant, expected), f"{seed}:\n{before}\n{mutant}"
        caught += any(is_harmful(launch, mutant, expected) for mutant in refused)
    assert passed > 0
    assert caught > PROGRAMS / 2
