"""Turns a branch around a little arithmetic into selects, which cost less than testing a mask."""

from __future__ import annotations

from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Exit, Kernel, Op, SpaceKind, Value, Var
from sim.lir.editing import Variables, compacted, liveness_of, predecessors, with_reads
from sim.lir.passes.merging import merged

_MOST_OPS = 8  # in both arms, moves aside
_MOST_NESTING = 3


def without_short_branches(kernel: Kernel) -> Kernel:
    for _ in range(_MOST_NESTING):
        blocks, before = kernel.blocks, predecessors(kernel.blocks)
        merges = {p: m for p in range(len(blocks)) if (m := _merge_after(blocks, before, p))}
        if not merges:
            break
        liveness, variables = liveness_of(blocks), Variables(kernel)
        result: list[Block | None] = list(blocks)
        for position, merge in merges.items():
            live = set(liveness.variables(liveness.live_in[merge]))
            result[position:merge] = [None] * (merge - position)
            result[position] = _flattened(blocks, position, merge, live, variables)
        kernel = merged(variables.kernel(compacted(result)))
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
    """A push constant's value, or a buffer's size."""
    if op.opcode is not lir.LOAD or op.space is None or op.space.kind is not SpaceKind.UNIFORM:
        return op.opcode is lir.SIZE
    return op.args[0] == Const(0, u32, op.args[0].lanes) and op.access_type.size <= op.space.size


def _flattened(
    blocks: tuple[Block, ...], position: int, merge: int, live: set[int], variables: Variables
) -> Block:
    block = blocks[position]
    assert block.condition is not None
    condition = variables.like(block.condition)  # a select may overwrite the original
    ops = [*block.ops, Op(lir.MOV, condition, (block.condition,), block.origin)]
    sides = [
        _speculated(() if target == merge else blocks[target].ops, ops, variables)
        for target in block.targets
    ]
    for number, written in (sides[0] | sides[1]).items():
        if number in live:
            own = written._replace(number=number)
            a, b = (own._replace(number=side.get(number, own).number) for side in sides)
            ops.append(Op(lir.SELECT, own, (condition, a, b), block.origin, masked=True))
    steps = block.steps + min(0 if t == merge else blocks[t].steps for t in block.targets)
    return Block(tuple(ops), steps, Exit.JUMP, block.origin, merge)


def _speculated(arm: tuple[Op, ...], ops: list[Op], variables: Variables) -> dict[int, Var]:
    """Appends an arm's ops with new results, and gives each old result's stand-in."""
    renamed: dict[int, Var] = {}

    def value(read: Value) -> Value:
        if isinstance(read, Var) and read.number in renamed:
            return read._replace(number=renamed[read.number].number)
        return read

    for op in arm:
        assert op.result is not None
        result = variables.like(op.result)
        ops.append(with_reads(op, value)._replace(result=result, masked=False))
        renamed[op.result.number] = result
    return renamed
