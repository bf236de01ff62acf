"""Orders each block's instructions so that other work fills the wait for a result."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import attrs

import ir
from gen9.compiler.schedule.dependences import dependences, is_movable
from gen9.compiler.schedule.ordering import best_order
from gen9.compiler.schedule.pressure import Lifetimes
from gen9.timing.latencies import cycles
from ir.analysis.thread_liveness import ThreadLiveness

__all__ = ["schedule"]

# Enough instructions to fill the wait for a load. No more are weighed at once, so time is linear.
_WINDOW = 128


def _schedule(program: ir.Program) -> ir.Program:
    liveness = ThreadLiveness(program)
    lifetimes = Lifetimes(program, liveness)
    constants = {uniform.surface for uniform in program.uniforms}
    blocks, first_step = [], 0
    for block, steps in zip(program.blocks, liveness.steps, strict=True):
        instructions, is_changed = list(block.instructions), False
        for start, end in _windows(instructions):
            window = instructions[start:end]
            order = best_order(
                dependences(window, steps[start:end], constants),
                [cycles(instruction) for instruction in window],
                lifetimes.pressure(first_step + start, steps[start:end]),
            )
            if order is not None:
                instructions[start:end], is_changed = [window[n] for n in order], True
        blocks.append(attrs.evolve(block, instructions=instructions) if is_changed else block)
        first_step += len(steps)
    if all(new is old for new, old in zip(blocks, program.blocks, strict=True)):
        return program
    return attrs.evolve(program, blocks=blocks)


def _windows(instructions: Sequence[ir.Instruction]) -> Iterator[tuple[int, int]]:
    fixed = [n for n, instruction in enumerate(instructions) if not is_movable(instruction)]
    for before, after in itertools.pairwise([-1, *fixed, len(instructions)]):
        length = after - before - 1
        if length > 1:
            count = -(-length // _WINDOW)
            yield from itertools.pairwise(
                before + 1 + length * n // count for n in range(count + 1)
            )


schedule = ir.Pass(
    "schedule",
    _schedule,
    needs=ir.Property.CALLS | ir.Property.BLOCK_PARAMETERS | ir.Property.MESSAGES,
)
