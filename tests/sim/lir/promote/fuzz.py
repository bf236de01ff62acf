"""Binaries before and after promotion. `python -m tests.sim.lir.promote.fuzz 1000`."""

import argparse
import collections
import random
import sys
import warnings

import attrs

import gen9
import ir
import sim
from gen9.machine.instruction import Register
from gen9.profiles import RUNNABLE
from sim.engines import interpreter
from sim.lir.promote import promote_registers
from sim.runtime.binaries import as_program
from sim.runtime.prepared import prepare
from sim.runtime.running import engine_cache
from sim.tools.differences import buffers_of, first_difference
from tests.gen9.compiler.fuzz import launch_of

FEW_STEPS = 200_000  # a spoilt loop may never end


def outcome(binary, launch, engine, max_steps=None):
    """The buffers afterwards, and the warnings or the error."""
    arguments = {name: value.copy() for name, value in launch.arguments.items()}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            sim.run(binary, arguments, launch.groups, engine=engine, threads=1, max_steps=max_steps)
        except sim.ExecutionError as error:
            return None, [type(error).__name__]
    return buffers_of(launch.program, arguments), [str(warning.message) for warning in caught]


def interpreted_after_promotion(binary, launch):
    """The interpreter keeps each thread as it is, so even a race must come out the same."""
    program, _ = as_program(binary, launch.arguments, launch.groups, None)
    prepared = prepare(program)
    engine_cache(prepared).interpreted = interpreter.InterpretedKernel(
        promote_registers(program, prepared.kernel)
    )
    try:
        return outcome(binary, launch, "interpreter", FEW_STEPS)
    finally:
        engine_cache(prepared).interpreted = None


def assert_same(expected, found):
    assert found[1] == expected[1]
    assert expected[0] is None or not first_difference(expected[0], found[0])


def check_compiled(seed):
    launch = launch_of(seed)
    binary = gen9.compile(launch.program)
    expected = outcome(binary, launch, "interpreter", FEW_STEPS)
    assert_same(expected, interpreted_after_promotion(binary, launch))
    buffers, warned = outcome(binary, launch, "native")
    assert not first_difference(expected[0], buffers)
    assert bool(warned) == bool(expected[1])


def _spoilt(instruction, registers, choose):
    """With one of the slips that a register allocator or a legalizer can make."""
    operands = [instruction.destination, *instruction.sources]
    n = choose(range(len(operands)))
    operand, slip = operands[n], choose(range(9))
    if slip == 0:
        return attrs.evolve(instruction, no_mask=not instruction.no_mask)
    if slip == 1:
        return attrs.evolve(instruction, flag=ir.PhysicalFlag(choose((0, 1)), choose((0, 1))))
    if slip == 2:
        return attrs.evolve(instruction, channel_offset=choose((0, 8, 16)))
    if slip == 3:
        return attrs.evolve(instruction, predicate=choose((None, "", "any8h")))
    if not isinstance(operand, Register) or operand.arf or operand.address is not None:
        return instruction
    if slip == 4 and n:
        operands[n] = attrs.evolve(operand, region=ir.Region.stride(choose((0, 1, 2))))
    elif slip == 5:
        operands[n] = attrs.evolve(operand, offset=choose((0, 4, 8, 16, 28)))
    elif slip == 6:
        operands[n] = attrs.evolve(operand, type=choose((ir.u16, ir.i16, ir.u32, ir.u8)))
    else:
        operands[n] = attrs.evolve(operand, number=choose(registers))
    return attrs.evolve(instruction, destination=operands[0], sources=tuple(operands[1:]))


def spoilt_binary(binary, seed, slips=6):
    """It still passes the validator."""
    choose, code = random.Random(seed).choice, list(gen9.decode(binary.code))
    targets = (instruction.destination for instruction in code)
    registers = [target.number for target in targets if target and not target.arf]
    for _ in range(slips * 3):
        n = choose(range(len(code)))
        if code[n].jip is not None or not code[n].destination or not slips:
            continue
        changed = [*code[:n], _spoilt(code[n], registers, choose), *code[n + 1 :]]
        try:
            candidate = attrs.evolve(binary, code=gen9.encode(changed))
            gen9.validate(candidate, RUNNABLE)
        except ir.Error:
            continue
        if len(candidate.code) == len(binary.code) and candidate.code != binary.code:
            binary, code, slips = candidate, changed, slips - 1
    return binary


def check_spoilt(seed, copies):
    """Gives how many of the spoilt copies ran to another answer than the binary's own."""
    launch = launch_of(seed)
    binary, wrong = gen9.compile(launch.program), 0
    right, _ = outcome(binary, launch, "interpreter")
    for copy in range(copies):
        spoilt = spoilt_binary(binary, seed * copies + copy)
        try:
            expected = outcome(spoilt, launch, "interpreter", FEW_STEPS)
        except (ir.UnsupportedError, ir.ValidationError):
            continue
        assert_same(expected, interpreted_after_promotion(spoilt, launch))
        if not copy:
            buffers, _ = outcome(spoilt, launch, "native", FEW_STEPS)
            assert_same(expected, (buffers, expected[1]))
        wrong += expected[0] is not None and bool(first_difference(right, expected[0]))
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--spoilt", type=int, default=0, help="spoilt copies of each, in its place")
    options, totals = parser.parse_args(), collections.Counter()
    for seed in range(options.first, options.first + options.count):
        try:
            if options.spoilt:
                totals["wrong answers kept"] += check_spoilt(seed, options.spoilt)
            else:
                check_compiled(seed)
            totals["programs"] += 1
        except Exception as error:
            totals["FAILED"] += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:600]}", flush=True)
    print(dict(totals))
    return totals["FAILED"] > 0


if __name__ == "__main__":
    sys.exit(main())
