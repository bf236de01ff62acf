"""Joins each block to the next, where that is the only way out of one and into the other."""

from __future__ import annotations

import attrs

from sim.lir.code import Block, Exit, Kernel
from sim.lir.editing import compacted, predecessors


def merged(kernel: Kernel) -> Kernel:
    blocks, before = kernel.blocks, predecessors(kernel.blocks)
    runs: list[list[Block]] = []
    first = 0
    for position, block in enumerate(blocks):
        if not (position and before[position] == [position - 1]) or (
            blocks[position - 1].exit is not Exit.JUMP
        ):
            first = position
        runs.append([])
        runs[first].append(block)
    return attrs.evolve(kernel, blocks=tuple(compacted([_joined(r) if r else None for r in runs])))


def _joined(run: list[Block]) -> Block:
    if len(run) == 1:
        return run[0]
    ops = tuple(op for block in run for op in block.ops)
    return run[-1]._replace(ops=ops, steps=sum(block.steps for block in run))
