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
from gen9.compiler.checker.flags import FlagTranslation
from gen9.compiler.checker.registers import RegisterTranslation
from sim.testing.generator.choices import SHAPES, Choices, Feature
from sim.testing.generator.programs import random_launch
from sim.tools.differences import buffers_of, first_difference

PROGRAMS = int(os.environ.get("GEN9SIM_MUTATED_PROGRAMS", 2))
MUTANTS = int(os.environ.get("GEN9SIM_MUTANTS", 16))  # of each program


def is_transfer(instruction):
    return any(isinstance(o, ir.Message) and o.moves_registers for o in instruction.sources)


def originals(before, after):
    """By the identity of each instruction of `after`, what it was, or None if it was added."""
    translation = (FlagTranslation if before.flag_count else RegisterTranslation)(before, after)
    translation.code()
    return {
        id(new): (line := translation.origins.get((b, n)))
        and before.blocks[b].instructions[line[1]]
        for b, block in enumerate(after.blocks)
        for n, new in enumerate(block.instructions)
    }


def added(before, after):
    olds = originals(before, after)
    return [i for i in after.instructions() if olds[id(i)] is None]


def rewritten(before, after, change):
    """`change(old, new)` gives an instruction, a branch or None. `old` is None for added code."""
    blocks, olds = [], originals(before, after)
    for old_block, block in zip(before.blocks, after.blocks, strict=True):
        news = [change(olds[id(i)], i) for i in block.instructions]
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
    victim = rng.choice(added(before, after) or [None])
    return rewritten(before, after, lambda old, new: None if new is victim else new)


def share_a_slot(before, after, rng):
    requests = [i.sources[1] for i in after.instructions() if is_transfer(i)]
    source, target = (rng.choice(requests).offset if requests else 0 for _ in range(2))

    def change(old, new):
        if old is not None or not is_transfer(new) or new.sources[1].offset != source:
            return new
        surface, request, *spans = new.sources
        return attrs.evolve(new, sources=(surface, attrs.evolve(request, offset=target), *spans))

    return rewritten(before, after, change)


def with_block(program, number, code):
    blocks = list(program.blocks)
    blocks[number] = attrs.evolve(blocks[number], instructions=code)
    return attrs.evolve(program, blocks=blocks)


def misplace(before, after, rng, victims):
    """Has one of some added instructions run a little too early or too late."""
    victim = rng.choice(victims or [None])
    for number, block in enumerate(after.blocks):
        for position, instruction in enumerate(code := list(block.instructions)):
            if instruction is victim:
                code.insert(max(position + rng.choice((-6, -2, -1, 1, 3)), 0), code.pop(position))
                return with_block(after, number, code)
    return after


def misplace_a_transfer(before, after, rng):
    return misplace(before, after, rng, list(filter(is_transfer, after.instructions())))


def recomputations(before, after):
    return [i for i in added(before, after) if not is_transfer(i)]


def misplace_a_recomputation(before, after, rng):
    return misplace(before, after, rng, recomputations(before, after))


def spoil_a_recomputation(before, after, rng):
    """Drops one, or gives it another source."""
    victim = rng.choice(recomputations(before, after) or [None])

    def spoil(source):
        if isinstance(source, ir.Imm):
            return attrs.evolve(source, bits=source.bits ^ 1)
        return attrs.evolve(source, number=source.number + 2)

    spoiled = None
    if victim and rng.random() < 0.7:
        sources = list(victim.sources)
        sources[at] = spoil(sources[(at := rng.randrange(len(sources)))])
        spoiled = attrs.evolve(victim, sources=sources)
    return rewritten(before, after, lambda old, new: spoiled if new is victim else new)


def move_away_and_back(before, after, rng):
    """Two moves, which may be masked, or pass through a register in use, or miss a write."""
    number = rng.choice([n for n, block in enumerate(after.blocks) if block.instructions])
    code, homes = list(after.blocks[number].instructions), written(after, ir.Grf)
    here, there = (ir.Grf(rng.choice(homes).number, ir.f32) for _ in range(2))
    there = rng.choice((there, ir.Grf(100, ir.f32)))
    at = rng.randrange(len(code))
    for position, target, source in ((at + rng.randrange(4), here, there), (at, there, here)):
        move = ir.Instruction("mov", [target], [source], 8, no_mask=rng.random() < 0.7)
        code.insert(position, move)
    return with_block(after, number, code)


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


def objects(check, before, mutant, may_change):
    try:
        check(before, mutant)
    except ir.ValidationError as error:
        codes = {diagnostic.code for diagnostic in error.diagnostics}
        assert may_change or "ProgramChanged" not in codes
        return True
    return False


# What these add may be no copy of an instruction, or be taken for one of the program's own.
CONFUSING = (spoil_a_recomputation, misplace_a_recomputation, move_away_and_back)


@pytest.mark.parametrize(
    ("stage", "check", "always", "spoilers"),
    [
        ("allocate-registers", check_allocation, Feature.NESTED_LOOPS, [move_a_register]),
        (
            "allocate-registers",
            check_allocation,
            Feature.REGISTER_PRESSURE,
            [drop_spill_code, share_a_slot, misplace_a_transfer],
        ),
        pytest.param(
            "allocate-registers",
            check_allocation,
            Feature.REGISTER_PRESSURE,
            [spoil_a_recomputation, misplace_a_recomputation],
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "allocate-registers",
            check_allocation,
            Feature.NESTED_LOOPS,
            [move_away_and_back],
            marks=pytest.mark.slow,
        ),
        (
            "allocate-flags",
            check_flag_allocation,
            Feature.FLAG_PRESSURE,
            [move_a_flag, drop_spill_code],
        ),
    ],
    ids=["registers", "spills", "recomputations", "moves", "flags"],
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
            mutant = (spoil := rng.choice(spoilers))(before, after, rng)
            if objects(check, before, mutant, spoil in CONFUSING):
                refused.append(mutant)
            elif mutant != after:
                after, passed = mutant, passed + 1
                assert not is_harmful(launch, mutant, expected), f"{seed}:\n{before}\n{mutant}"
        caught += any(is_harmful(launch, mutant, expected) for mutant in refused)
    assert passed > 0
    assert caught > PROGRAMS / 2
