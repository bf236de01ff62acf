"""Divergence analysis: where lanes may wait while a block runs.

Sets of blocks are bits of an int.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Container, Sequence

from ir.analysis.worklist import Worklist
from ir.bit_sets import lowest, members
from ir.blocks import Block, Branch
from ir.instruction import PredicateMode
from ir.operands import FlagImm
from ir.program import Program


def is_uniform(block: Block, width: int) -> bool:
    """Whether a block's terminator shows that all of its lanes go the same way."""
    if not isinstance(block.terminator, Branch):
        return True
    predicate = block.terminator.predicate
    if predicate.mode is PredicateMode.first or isinstance(predicate.flag, FlagImm):
        return True
    return predicate.group >= width


def successors(program: Program) -> list[list[int]]:
    """For each block, the positions that a lane may go to."""
    position = {block.name: i for i, block in enumerate(program.blocks)}
    return [[position[edge.target] for edge in block.edges] for block in program.blocks]


def waiting_sets(program: Program, uniform: Container[int] = ()) -> list[int]:
    """For each block, the later blocks at which lanes may wait while it runs.

    `uniform` has the positions of more blocks whose branch is known not to diverge.
    """
    blocks, targets = program.blocks, successors(program)
    waiting, reached = [0] * len(blocks), {0}
    queue = Worklist([0])
    for position in queue:
        # With no lane leaving, the thread moves on to those that wait.
        departures = [0, *(1 << target for target in targets[position])]
        if position not in uniform and not is_uniform(blocks[position], program.width):
            departures.append(departures[1] | departures[2])
        for departure in departures:
            if pending := waiting[position] | departure:
                following, rest = lowest(pending), pending & pending - 1
                if following not in reached or rest & ~waiting[following]:
                    reached.add(following)
                    waiting[following] |= rest
                    queue.add(following)
    return waiting


def thread_successors(targets: Sequence[Sequence[int]], waiting: Sequence[int]) -> list[list[int]]:
    """For each block, those that the thread may run next: its targets, or a waiting one before."""
    return [
        [*own, *members(others & (1 << max(own)) - 1 if own else others)]
        for own, others in zip(targets, waiting, strict=True)
    ]


def held_for_waiting(live_in: Sequence[int], waiting: Sequence[int]) -> list[int]:
    """For each block, the union of `live_in` over the blocks at which lanes may wait."""
    unions, previous = {0: 0}, 0
    for blocks in waiting:
        # A set is mostly the last one with more blocks, or one seen before without its earliest.
        if blocks not in unions and not previous & ~blocks:
            added = (live_in[block] for block in members(blocks & ~previous))
            unions[blocks] = functools.reduce(operator.or_, added, unions[previous])
        missing, previous = [], blocks
        while blocks not in unions:
            missing.append(blocks)
            blocks &= blocks - 1
        for blocks in reversed(missing):
            unions[blocks] = unions[blocks & blocks - 1] | live_in[lowest(blocks)]
    return [unions[blocks] for blocks in waiting]


def last_latches(targets: Sequence[Sequence[int]]) -> dict[int, int]:
    """For each block that a backward edge leads to, the last block that has such an edge."""
    return {
        target: position
        for position, following in enumerate(targets)
        for target in following
        if target <= position
    }


def loop_depths(program: Program) -> list[int]:
    """The loop depth of each block: how many repeated ranges of the layout it lies in."""
    changes = [0] * (len(program.blocks) + 1)
    for head, latch in last_latches(successors(program)).items():
        changes[head] += 1
        changes[latch + 1] -= 1
    return list(itertools.accumulate(changes[:-1]))
