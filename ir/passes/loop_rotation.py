"""Loop rotation: tests a loop at its bottom too, so that each turn takes one branch and not two.

Lanes that jump back run the blocks there before any waiting lane runs anything. So a copy of those
blocks in place of the jump changes nothing about which lanes run together.
"""

from __future__ import annotations

import attrs

from ir.blocks import Block, Branch, Jump, LoopMerge
from ir.instruction import Instruction
from ir.opcodes import PARALLEL_COPY, Trait
from ir.passes.base import Pass
from ir.program import Program, Property

_MOST_COPIED = 8  # blocks and instructions
_KEPT_SINGLE = Trait.WRITES_MEMORY | Trait.ORDERS | Trait.CROSS_LANE


def _rotate_latch(program: Program, positions: dict[str, int], latch: Block) -> Block:
    """A latch with a copy of its loop's test in place of its jump, if that test is small."""
    end, at = latch.terminator, positions[latch.name]
    copied: list[Instruction] = []
    for passed in range(_MOST_COPIED):
        if not isinstance(end, Jump) or positions[end.edge.target] >= at:
            break
        head = program.blocks[positions[end.edge.target]]
        if len(copied) + len(head.instructions) + passed > _MOST_COPIED:
            break
        if head.parameters:
            copy = Instruction(PARALLEL_COPY, head.parameters, end.edge.arguments, program.width)
            copied.append(attrs.evolve(copy, location=end.location))
        copied += head.instructions
        end = head.terminator
        if isinstance(end, Branch):
            leaves = sorted(positions[edge.target] > at for edge in end.edges) == [False, True]
            if leaves and not any(s.volatile or s.opcode.has(_KEPT_SINGLE) for s in copied):
                code = (*latch.instructions, *copied)
                return attrs.evolve(latch, instructions=code, terminator=end)
    return latch


def _move_annotation(blocks: list[Block], positions: dict[str, int], head: int, body: int) -> None:
    """Gives a rotated loop's annotation to the block at which its turns now start."""
    merge = blocks[head].merge
    if (
        isinstance(merge, LoopMerge)
        and not isinstance(blocks[body].merge, LoopMerge)
        and head < body <= positions[merge.continue_at]
    ):
        blocks[head] = attrs.evolve(blocks[head], merge=None)
        blocks[body] = attrs.evolve(blocks[body], merge=merge)


def _rotate(program: Program) -> Program:
    positions = {block.name: position for position, block in enumerate(program.blocks)}
    blocks = [_rotate_latch(program, positions, block) for block in program.blocks]
    if all(new is old for new, old in zip(blocks, program.blocks, strict=True)):
        return program
    for old, new in zip(program.blocks, list(blocks), strict=True):
        if new is not old:
            head = positions[old.edges[0].target]
            body = min(positions[edge.target] for edge in new.edges)
            _move_annotation(blocks, positions, head, body)
    properties = program.properties & ~Property.PARALLEL_COPIES
    return attrs.evolve(program, blocks=blocks, properties=properties)


rotate_loops = Pass("rotate-loops", _rotate, needs=Property.CALLS)
