"""What the rewrites share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

import attrs

from ir.analysis.liveness import BlockUse, Liveness
from sim.lir import opcodes as lir
from sim.lir.code import Block, Exit, Kernel, Op, Value, Var
from sim.lir.lower.indices import is_bounding
from sim.lir.opcodes import LaneType


class Variables:
    """A kernel's variables, and the new ones that a rewrite needs."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._all = list(kernel.variables)

    def like(self, value: Value) -> Var:
        return self.new(value.type, value.lanes)

    def new(self, type: LaneType, lanes: int) -> Var:
        self._all.append(Var(len(self._all), type, lanes))
        return self._all[-1]

    def kernel(self, blocks: Iterable[Block]) -> Kernel:
        return attrs.evolve(self._kernel, blocks=tuple(blocks), variables=tuple(self._all))


def liveness_of(blocks: Sequence[Block]) -> Liveness:
    def numbers(*values: Value | None) -> list[int]:
        return [value.number for value in values if isinstance(value, Var)]

    def steps(block: Block) -> Iterator[tuple[list[int], list[int]]]:
        for op in block.ops:
            yield numbers(*op.args, op.enable), numbers(op.result)
        yield numbers(block.condition), []

    return Liveness([BlockUse(steps(block), block.targets) for block in blocks])


def predecessors(blocks: Sequence[Block]) -> list[list[int]]:
    """In ascending order. The first block has -1 for the thread's start."""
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


def count_ops(ops: Iterable[Op]) -> int:
    """How many ops there are, but for bounding selects and their tests, which accesses absorb."""
    return sum(-1 if is_bounding(op) else 1 for op in ops)


def with_reads(op: Op, change: Callable[[Value], Value]) -> Op:
    return op._replace(args=tuple(map(change, op.args)), enable=op.enable and change(op.enable))


def retargeted(block: Block, moved: Callable[[int], int]) -> Block:
    taken, otherwise = (moved(t) if t >= 0 else t for t in (block.taken, block.otherwise))
    return block._replace(taken=taken, otherwise=otherwise)


def compacted(blocks: Sequence[Block | None]) -> list[Block]:
    """Without the missing blocks, which nothing may lead to."""
    kept = {position: block for position, block in enumerate(blocks) if block}
    moved = {position: n for n, position in enumerate(kept)}
    return [retargeted(block, moved.__getitem__) for block in kept.values()]


def split_at_barriers(blocks: Sequence[Block]) -> tuple[list[Block], dict[int, int]]:
    """Blocks that end where a barrier stood, and the origin of the barrier after each such one."""
    starts, total = [], 0
    for block in blocks:
        starts.append(total)
        total += 1 + sum(op.opcode is lir.BARRIER for op in block.ops)
    pieces: list[Block] = []
    barriers: dict[int, int] = {}
    for block in blocks:
        ops: list[Op] = []
        steps = block.steps
        for op in block.ops:
            if op.opcode is not lir.BARRIER:
                ops.append(op)
                continue
            barriers[len(pieces)] = op.origin
            pieces.append(Block(tuple(ops), steps, Exit.JUMP, op.origin, len(pieces) + 1))
            ops, steps = [], 0
        pieces.append(retargeted(block, starts.__getitem__)._replace(ops=tuple(ops), steps=steps))
    return pieces, barriers
