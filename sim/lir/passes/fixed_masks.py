"""Straightens the branches whose lanes are known at compile time. All lanes must start."""

from __future__ import annotations

import itertools
from collections import defaultdict

from ir.analysis.liveness import Liveness
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Exit, Kernel, Op, table
from sim.lir.editing import Variables, compacted, liveness_of, spine


def without_fixed_branches(kernel: Kernel) -> Kernel:
    blocks, variables = kernel.blocks, Variables(kernel)
    liveness, result = liveness_of(blocks), list[Block | None](blocks)
    stops = [position for position, is_on in enumerate(spine(blocks)) if is_on]
    for start, end in itertools.pairwise(stops):
        masks = _masks(blocks, start, end, kernel.width) if end > start + 1 else None
        if masks is None:
            continue
        ops = list(blocks[start].ops)
        for position in filter(masks.get, range(start + 1, end)):
            mask = table((masks[position] >> lane for lane in range(kernel.width)), None)
            ops += _under(mask, blocks[position], liveness, variables)
        steps = sum(blocks[position].steps for position in range(start, end) if masks[position])
        result[start:end] = [None] * (end - start)
        result[start] = Block(tuple(ops), steps, Exit.JUMP, blocks[start].origin, end)
    return variables.kernel(compacted(result))


def _masks(blocks: tuple[Block, ...], start: int, end: int, lanes: int) -> dict[int, int] | None:
    """The lanes that run each block, as bits."""
    masks = defaultdict(int, {start: (1 << lanes) - 1})
    for position in range(start, end):
        block, going = blocks[position], masks[position]
        if min(block.targets, default=0) <= position:
            return None
        if block.exit is Exit.BRANCH:
            if not isinstance(block.condition, Const):
                return None
            going &= sum(bit << lane for lane, bit in enumerate(block.condition.each))
            masks[block.otherwise] |= masks[position] & ~going
        masks[block.taken] |= going
    return masks


def _under(mask: Const, block: Block, liveness: Liveness, variables: Variables) -> list[Op]:
    """The block's ops, for a thread in which every lane runs."""
    ops, later = [], []
    written = {op.result.number: op.result for op in block.ops if op.result}
    for variable in (written[number] for number in written if number in liveness.bit):
        old = variables.like(variable)
        ops.append(Op(lir.MOV, old, (variable,), block.origin))
        later.append(Op(lir.SELECT, variable, (mask, variable, old), block.origin, masked=True))
    for op in block.ops:
        if op.opcode is lir.ENABLED and op.result:
            bits = mask.each[op.first_channel :] + (0,) * op.result.lanes
            op = op.as_move(table(bits[: op.result.lanes], None))
        elif op.opcode.is_access and op.enable is None:
            op = op._replace(enable=mask)
        ops.append(op)
    return ops + later
