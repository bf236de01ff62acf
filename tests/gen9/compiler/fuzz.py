"""Random programs before and after compiling. `python -m tests.gen9.compiler.fuzz 10000`."""

import argparse
import collections
import contextlib
import functools
import operator
import random
import statistics
import sys
import time
import traceback
from pathlib import Path

import attrs

import gen9
import ir
import sim
from ir.garbage import collection_paused
from sim.testing.generator.choices import EVERYTHING, Choices, Feature
from sim.testing.generator.programs import RandomLaunch, random_launch
from sim.tools.differences import buffers_of, first_difference
from tests.gen9.compiler.expansion import run

# These make long programs, so each has its turn. The rest come at random.
COSTLY = (
    Feature.NESTED_LOOPS,
    Feature.FLAG_PRESSURE,
    Feature.REGISTER_PRESSURE,
    Feature.MACHINE,
)
CHEAP = EVERYTHING & ~functools.reduce(operator.or_, COSTLY)
MOST_STEPS = 200_000_000  # a wrong loop test must not hang the run


def low_power(launch):
    return attrs.evolve(launch, program=attrs.evolve(launch.program, device=gen9.device("glk")))


def launch_of(seed):
    """A short program, for the test suite.

    Of each twenty seeds, one has each costly feature, one is longer, two are low-power and two
    have images.
    """
    turn = seed % 20
    launch = random_launch(
        Choices.seeded(seed),
        features=CHEAP,
        always=COSTLY[turn]
        if turn < len(COSTLY)
        else Feature.IMAGES
        if turn >= 18
        else Feature.NONE,
        statements=40 if turn == 4 else 8,
        average=8 if turn >= 18 else None,
    )
    return low_power(launch) if turn in (5, 6) else launch


def long_launch_of(seed, statements=None):
    """A program with counted loops and idioms, whose length has a long tail.

    Of each twenty seeds, one has each costly feature, one has images and two are low-power.
    """
    turn, choices = seed % 20, Choices.seeded(seed)
    drawn = random.Random(f"length {seed}").lognormvariate(2.45, 0.95)
    statements = statements or min(round(drawn) + 2, 250)
    always = (
        Feature.IDIOMS
        | Feature.COUNTED_LOOPS
        | (*COSTLY, Feature.IMAGES, *[Feature.NONE] * 15)[turn]
    )
    launch = random_launch(
        choices, features=CHEAP, always=always, statements=statements, average=50 * statements
    )
    return low_power(launch) if turn in (5, 6) else launch


def check(launch, pipeline=None, *, by_stage=True):
    """Gives what the compiler had to do for it, and the names of the passes that changed it.

    Without `by_stage` it is a user's default compile, which is quicker and names no passes.
    """
    program, done = launch.program, set()
    before = program

    def note(stage, _):
        nonlocal before
        if stage.name == "allocate-flags" and any(r.name == "flag" for r in stage.kernel.registers):
            done.add("spilled flags")
        if isinstance(stage.kernel, ir.Program):
            if stage.kernel.blocks != before.blocks:
                done.add(stage.name)
            before = stage.kernel

    binary = gen9.compile(program, pipeline=pipeline, runner=note if by_stage else None)
    gen9.validate(binary)  # running it leaves the precautions out
    expected = buffers_of(program, run(program, launch.arguments, launch.groups))
    try:
        found = run(binary, launch.arguments, launch.groups, max_steps=MOST_STEPS)
        failure = first_difference(expected, buffers_of(program, found))
    except ir.Error as error:
        failure = error
    if failure:
        fault = sim.testing.find_faulty_pass(
            program, launch.arguments, launch.groups, pipeline=pipeline
        )
        raise AssertionError(str(fault or failure))
    if binary.spills:
        done.add("spilled registers")
    return done | {f"SIMD{program.width}"}


def describe(error):
    """The head of a failure. The compiler names the pass in the message or in a note."""
    lines = [*str(error).splitlines()[:4], *getattr(error, "__notes__", ())]
    if not isinstance(error, AssertionError | ir.Error):
        lines.append(traceback.format_tb(error.__traceback__)[-1].rstrip())
    return f"{type(error).__name__}: " + "\n    ".join(line[:300] for line in lines)


def save_reduced(launch, error, path):
    """Saves the smallest case that still fails in the same way."""

    def fails(case):
        try:
            check(RandomLaunch(case.program, dict(case.args), case.groups))
        except Exception as other:
            return type(other) is type(error)
        return False

    case = sim.testing.Case(launch.program, launch.arguments, launch.groups)
    path.parent.mkdir(parents=True, exist_ok=True)
    sim.testing.reduce(case, fails).save(path)


def summarize(lengths, totals):
    passes = [step.name for step in gen9.PIPELINE]
    print(
        f"instructions: mean {statistics.mean(lengths):.0f}, most {max(lengths)};"
        f" {sum(n > 1000 for n in lengths)} programs have over 1,000"
    )
    if totals.keys() & passes:
        print("programs changed by", ", ".join(f"{name} {totals[name]}" for name in passes))
    others = sorted({*totals, "spilled registers"} - {*passes})
    print(", ".join(f"{name} {totals[name]}" for name in others))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--short", action="store_true", help="the test suite's short programs")
    parser.add_argument("--stages", action="store_true", help="validates and counts each pass")
    parser.add_argument("--reduce", type=Path, metavar="FOLDER", help="saves failures, reduced")
    options, totals, lengths, failed = parser.parse_args(), collections.Counter(), [], []
    seeds = range(options.first, options.first + options.count)
    with contextlib.suppress(KeyboardInterrupt):
        for seed in seeds:
            with collection_paused():
                launch = (launch_of if options.short else long_launch_of)(seed)
                try:
                    totals.update(check(launch, by_stage=options.stages))
                except Exception as error:
                    failed.append(seed)
                    print(f"seed {seed}: {describe(error)}", flush=True)
                    if options.reduce:
                        save_reduced(launch, error, options.reduce / f"{seed}.gir")
            lengths.append(sum(1 for _ in launch.program.instructions()))
            if not len(lengths) % 100 and seed != seeds[-1]:
                print(f"{len(failed)} failed so far; resume with --first {seed + 1}", flush=True)
    if lengths:
        summarize(lengths, totals)
        seconds, last = time.process_time(), seeds[len(lengths) - 1]
        print(
            f"seeds {seeds[0]} to {last} took {seconds:.0f} CPU seconds; failed: {failed or 'none'}"
        )
    return bool(failed) or len(lengths) < len(seeds)


if __name__ == "__main__":
    sys.exit(main())
