"""The passes that simplify control flow: block merging, if-conversion and their kin."""

from __future__ import annotations

import itertools
from collections import defaultdict

from ir.analysis.liveness import Liveness
from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.builder import Builder
from sim.lir.code import Block, Const, Exit, Kernel, Op, SpaceKind, Value, Var, table
from sim.lir.flow import compact_blocks, liveness_of, loop_depths, predecessors, spine

_MOST_OPS = 8  # in both arms of a branch that is converted, moves aside
_MOST_NESTING = 3


def merge_blocks(kernel: Kernel) -> Kernel:
    """Joins each block to the next, where that is the only way out of one and into the other."""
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
    return kernel.with_blocks(compact_blocks([_join(r) if r else None for r in runs]))


def _join(run: list[Block]) -> Block:
    if len(run) == 1:
        return run[0]
    ops = tuple(op for block in run for op in block.ops)
    return run[-1]._replace(ops=ops, steps=sum(block.steps for block in run))


def convert_ifs(kernel: Kernel) -> Kernel:
    """Turns a branch around a little arithmetic into selects, which cost less than a mask test."""
    for _ in range(_MOST_NESTING):
        blocks, before = kernel.blocks, predecessors(kernel.blocks)
        merges = {p: m for p in range(len(blocks)) if (m := _merge_after(blocks, before, p))}
        if not merges:
            break
        liveness, builder = liveness_of(blocks), Builder(kernel.variables)
        result: list[Block | None] = list(blocks)
        for position, merge in merges.items():
            live = set(liveness.variables(liveness.live_in[merge]))
            result[position:merge] = [None] * (merge - position)
            result[position] = _flatten(blocks, position, merge, live, builder)
        kernel = merge_blocks(builder.finish(kernel, compact_blocks(result)))
    return kernel


def _merge_after(blocks: tuple[Block, ...], before: list[list[int]], position: int) -> int | None:
    """The block where a branch's short arms meet, if they lie between the two."""
    block = blocks[position]
    if block.exit is not Exit.BRANCH or min(block.targets) != position + 1:
        return None
    merge = blocks[position + 1].taken
    arms = range(position + 1, merge)
    if len(arms) not in (1, 2) or max(block.targets) != position + 2:
        return None
    if any(before[p] != [position] or blocks[p].targets != (merge,) for p in arms):
        return None
    ops = [
        op for p in arms for op in blocks[p].ops if op.opcode is not lir.MOV and not _is_free(op)
    ]
    return (
        merge
        if len(ops) <= _MOST_OPS
        and all(op.opcode.is_lanewise and not op.opcode.is_costly for op in ops)
        else None
    )


def _is_free(op: Op) -> bool:
    """Whether an op gives a push constant's value or a buffer's size, which cost nothing."""
    if op.opcode is not lir.LOAD or op.space is None or op.space.kind is not SpaceKind.UNIFORM:
        return op.opcode is lir.SIZE
    return op.args[0] == Const(0, u32, op.args[0].lanes) and op.access_type.size <= op.space.size


def _flatten(
    blocks: tuple[Block, ...], position: int, merge: int, live: set[int], builder: Builder
) -> Block:
    """One block that runs both arms of a branch, then selects the results that are `live`."""
    block = blocks[position]
    assert block.condition is not None
    builder.ops, builder.origin = list(block.ops), block.origin
    # A select may overwrite the original.
    condition = builder.make(lir.MOV, None, block.condition.lanes, block.condition)
    sides = [_speculate(() if t == merge else blocks[t].ops, builder) for t in block.targets]
    for number, written in (sides[0] | sides[1]).items():
        if number in live:
            own = written._replace(number=number)
            a, b = (own._replace(number=side.get(number, own).number) for side in sides)
            builder.write(own, lir.SELECT, condition, a, b)
    steps = block.steps + min(0 if t == merge else blocks[t].steps for t in block.targets)
    return Block(builder.take_ops(), steps, Exit.JUMP, block.origin, merge)


def _speculate(arm: tuple[Op, ...], builder: Builder) -> dict[int, Var]:
    """Appends an arm's ops with new results, and gives each old result's stand-in."""
    renamed: dict[int, Var] = {}

    def value(read: Value) -> Value:
        if isinstance(read, Var) and read.number in renamed:
            return read._replace(number=renamed[read.number].number)
        return read

    for op in arm:
        assert op.result is not None
        result = builder.variable_like(op.result)
        builder.ops.append(op.map_reads(value).with_result(result, masked=False))
        renamed[op.result.number] = result
    return renamed


def straighten_fixed_branches(kernel: Kernel) -> Kernel:
    """Removes the branches whose lanes are known at compile time. All lanes must start."""
    blocks, builder = kernel.blocks, Builder(kernel.variables)
    liveness, result = liveness_of(blocks), list[Block | None](blocks)
    stops = [position for position, is_on in enumerate(spine(blocks)) if is_on]
    for start, end in itertools.pairwise(stops):
        masks = _masks(blocks, start, end, kernel.width) if end > start + 1 else None
        if masks is None:
            continue
        builder.ops = list(blocks[start].ops)
        for position in filter(masks.get, range(start + 1, end)):
            mask = table((masks[position] >> lane for lane in range(kernel.width)), None)
            _run_under(mask, blocks[position], liveness, builder)
        steps = sum(blocks[position].steps for position in range(start, end) if masks[position])
        result[start:end] = [None] * (end - start)
        result[start] = Block(builder.take_ops(), steps, Exit.JUMP, blocks[start].origin, end)
    return builder.finish(kernel, compact_blocks(result))


def _masks(blocks: tuple[Block, ...], start: int, end: int, lanes: int) -> dict[int, int] | None:
    """The lanes that run each block, as bits; None if one is unknown, or in a loop."""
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


def _run_under(mask: Const, block: Block, liveness: Liveness, builder: Builder) -> None:
    """Appends a block's ops for the lanes of `mask`, in a thread in which every lane runs."""
    builder.origin = block.origin
    written = {op.result.number: op.result for op in block.ops if op.result}
    before = {v: builder.alu(lir.MOV, v) for number, v in written.items() if number in liveness.bit}
    for op in block.ops:
        if op.opcode is lir.ENABLED and op.result:
            bits = mask.each[op.first_channel :] + (0,) * op.result.lanes
            op = op.as_move(table(bits[: op.result.lanes], None))
        elif op.opcode.is_access and op.enable is None:
            op = op._replace(enable=mask)
        builder.ops.append(op)
    for variable, old in before.items():
        builder.write(variable, lir.SELECT, mask, variable, old)


def hoist_step_counts(kernel: Kernel) -> Kernel:
    """Counts the steps of all blocks outside loops as one constant, as if each ran."""
    depths = loop_depths(kernel.blocks)
    once = [position for position, depth in enumerate(depths) if not depth]
    if not once:
        return kernel
    blocks = [
        b if depth else b._replace(steps=0) for b, depth in zip(kernel.blocks, depths, strict=True)
    ]
    blocks[once[0]] = blocks[once[0]]._replace(steps=sum(kernel.blocks[p].steps for p in once))
    return kernel.with_blocks(blocks)
