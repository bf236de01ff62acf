"""Analyses and edits of the control flow between a kernel's blocks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ir.analysis.liveness import BlockUse, Liveness
from sim.lir import opcodes as lir
from sim.lir.code import Block, Exit, Op, Var


def liveness_of(blocks: Sequence[Block]) -> Liveness:
    """Which variables are live into and out of each block, for one lane."""

    def steps(block: Block) -> Iterator[tuple[list[int], tuple[int, ...]]]:
        for op in block.ops:
            yield op.reads(), (op.result.number,) if op.result else ()
        if isinstance(block.condition, Var):
            yield [block.condition.number], ()

    return Liveness([BlockUse(steps(block), block.targets) for block in blocks])


def predecessors(blocks: Sequence[Block]) -> list[list[int]]:
    """The blocks that lead to each block, in ascending order. -1 is the thread's start."""
    found: list[list[int]] = [[-1], *([] for _ in blocks[1:])]
    for position, block in enumerate(blocks):
        for target in block.targets:
            found[target].append(position)
    return found


def spine(blocks: Sequence[Block]) -> list[bool]:
    """Whether each block is run exactly once, by all the lanes of a thread together."""
    crossings = [0] * (len(blocks) + 1)
    for position, block in enumerate(blocks):
        for target in (len(blocks),) if block.exit is Exit.END else block.targets:
            first, end = (position + 1, target) if target > position else (target, position + 1)
            crossings[first] += 1
            crossings[end] -= 1
    return [not crossing for crossing in accumulate(crossings[:-1])]


def loop_depths(blocks: Sequence[Block]) -> list[int]:
    """How many backward edges span each block."""
    changes = [0] * (len(blocks) + 1)
    for position, block in enumerate(blocks):
        for target in block.targets:
            if target <= position:
                changes[target] += 1
                changes[position + 1] -= 1
    return list(accumulate(changes[:-1]))


def retarget(block: Block, moved: Callable[[int], int]) -> Block:
    """The block with each of its targets replaced by where it has `moved`."""
    taken, otherwise = (moved(t) if t >= 0 else t for t in (block.taken, block.otherwise))
    return block._replace(taken=taken, otherwise=otherwise)


def compact_blocks(blocks: Sequence[Block | None]) -> list[Block]:
    """Closes the gaps that the missing blocks leave. Nothing may lead to one of those."""
    kept = {position: block for position, block in enumerate(blocks) if block}
    moved = {position: n for n, position in enumerate(kept)}
    return [retarget(block, moved.__getitem__) for block in kept.values()]


class Segments(NamedTuple):
    """Blocks that have been split wherever a thread may let another run."""

    blocks: list[Block]
    barriers: dict[int, int]  # each barrier's origin, by the block before it
    yields: set[int]  # the blocks that end in a yield


def split_at_barriers(blocks: Sequence[Block]) -> tuple[list[Block], dict[int, int]]:
    """Ends a block at each barrier. Also gives each barrier's origin, by the block before it."""
    return split_into_segments(blocks, ())[:2]


def split_into_segments(blocks: Sequence[Block], yielding: Collection[int]) -> Segments:
    """Ends a block at each barrier, and on both sides of the ops of each `yielding` origin."""
    marked = [_mark_yields(block.ops, yielding) if yielding else block.ops for block in blocks]
    starts, total = [], 0
    for items in marked:
        starts.append(total)
        total += 1 + sum(op is None or op.opcode is lir.BARRIER for op in items)
    pieces, barriers, yields = segments = Segments([], {}, set())
    for block, items in zip(blocks, marked, strict=True):
        ops: list[Op] = []
        steps = block.steps
        for op in items:
            if op is None:
                yields.add(len(pieces))
            elif op.opcode is lir.BARRIER:
                barriers[len(pieces)] = op.origin
            else:
                ops.append(op)
                continue
            origin = (op or block).origin
            pieces.append(Block(tuple(ops), steps, Exit.JUMP, origin, len(pieces) + 1))
            ops, steps = [], 0
        pieces.append(retarget(block, starts.__getitem__)._replace(ops=tuple(ops), steps=steps))
    return segments


def _mark_yields(ops: Sequence[Op], yielding: Collection[int]) -> Sequence[Op | None]:
    """The ops, with None before the first and after the last of each origin that yields here."""
    here = {op.origin for op in ops if op.opcode.is_access or op.opcode is lir.FENCE}
    places = [(op.origin, n) for n, op in enumerate(ops) if op.origin in here]
    firsts, lasts = dict(reversed(places)), dict(places)
    marked: list[Op | None] = []
    for n, op in enumerate(ops):
        yields = op.origin in yielding
        marked += [None] * (yields and firsts.get(op.origin) == n)
        marked.append(op)
        marked += [None] * (yields and lasts.get(op.origin) == n)
    return marked
