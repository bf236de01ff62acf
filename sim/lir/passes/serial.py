"""Makes a small workgroup into one thread with no barriers.

Each thread gets a copy of the kernel in which its ids are constants. If that reveals the barriers
that it will meet, the copies' pieces are laid end to end in the order in which they would run. A
thread that a phase leaves idle then has no code there, and shared memory may become variables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Exit, Kernel, Op, SpaceKind, Value, Var, table
from sim.lir.editing import Variables, count_ops, retargeted, spine, split_at_barriers, with_reads
from sim.lir.passes.fixed_masks import without_fixed_branches
from sim.lir.passes.merging import merged
from sim.lir.passes.propagation import propagated
from sim.lir.passes.shared_rows import with_shared_in_variables

_MOST_OPS = 400  # in all the copies, to bound compile time
_MOST_THREADS = 32
_FEWEST_BARRIERS = 3  # with fewer, too little time goes on them to pay for the copies


def serialised(kernel: Kernel, lanes: int) -> Kernel | None:
    """For threads of `lanes` lanes. None if it cannot be done, or the code would be too long."""
    names = {op.opcode for op in kernel.ops()}
    threads, left_over = divmod(kernel.invocations, lanes)
    if lir.BARRIER not in names or lir.HOOK in names:
        return None
    if left_over or threads > _MOST_THREADS or _size(kernel) > _MOST_OPS:
        return None

    variables, room = Variables(kernel), _MOST_OPS
    wide = _widened(kernel, lanes)
    copies: list[list[list[Block]]] = []
    for thread in range(threads):
        # The first threads tend to have the most to do.
        share = min(room, _MOST_OPS * 4 // threads)
        copy = propagated(wide, _with_ids(kernel, thread, lanes), barrier_budget=share)
        room -= _size(copy)
        pieces, barriers = split_at_barriers(copy.blocks)
        on_spine = spine(pieces)
        if room < 0 or _size(copy) > share or not all(on_spine[p] for p in barriers):
            return None
        if len(barriers) < _FEWEST_BARRIERS:
            return None
        pieces = _with_own_memory(pieces, kernel, thread)
        copies.append(_phases(_with_own_variables(pieces, variables), list(barriers)))
    if len(set(map(len, copies))) > 1:
        return None
    blocks = _end_to_end([piece for phase in zip(*copies, strict=True) for piece in phase])
    serial = attrs.evolve(
        variables.kernel(blocks),
        width=lanes,
        workgroup_size=(lanes, 1, 1),
        private_bytes=kernel.private_bytes * threads,
        register_bytes=kernel.register_bytes * threads,
    )
    serial = merged(without_fixed_branches(_with_group_starts(serial, kernel.workgroup_size)))
    return with_shared_in_variables(merged(propagated(serial)))


def _size(kernel: Kernel) -> int:
    return count_ops(op for op in kernel.ops() if op.opcode not in (lir.MOV, lir.BARRIER))


def _changed(blocks: Sequence[Block], change: Callable[[Value], Value]) -> list[Block]:
    """With every read and every result changed."""

    def changed(op: Op) -> Op:
        result = op.result and change(op.result)
        assert not isinstance(result, Const)
        return with_reads(op, change)._replace(result=result)

    return [
        b._replace(ops=tuple(map(changed, b.ops)), condition=b.condition and change(b.condition))
        for b in blocks
    ]


def _widened(kernel: Kernel, lanes: int) -> Kernel:
    if lanes == kernel.width:
        return kernel
    blocks = _changed(kernel.blocks, lambda value: value._replace(lanes=lanes))
    return attrs.evolve(kernel, blocks=tuple(blocks))


def _with_own_variables(blocks: Sequence[Block], variables: Variables) -> list[Block]:
    numbers: dict[int, int] = {}

    def renamed(value: Value) -> Value:
        if isinstance(value, Const):
            return value
        if value.number not in numbers:
            numbers[value.number] = variables.like(value).number
        return Var(numbers[value.number], value.type, value.lanes)

    return _changed(blocks, renamed)


def _with_own_memory(blocks: Sequence[Block], kernel: Kernel, thread: int) -> list[Block]:
    sizes = {SpaceKind.PRIVATE: kernel.private_bytes, SpaceKind.REGISTERS: kernel.register_bytes}

    def moved(op: Op) -> Op:
        if op.space is None or op.space.kind not in sizes:
            return op
        start = op.space.start + thread * sizes[op.space.kind]
        return op._replace(space=op.space._replace(start=start))

    return [block._replace(ops=tuple(map(moved, block.ops))) for block in blocks]


def _with_ids(kernel: Kernel, thread: int, lanes: int) -> Callable[[Op], Op]:
    """A `global_id` gets the local id as an argument, for `_with_group_starts`."""
    x, y, _ = kernel.workgroup_size
    indices = range(thread * lanes, (thread + 1) * lanes)
    ids = [
        table(axis)
        for axis in zip(*((i % x, i // x % y, i // (x * y)) for i in indices), strict=True)
    ]
    others = {lir.LOCAL_INDEX: table(indices), lir.SUBGROUP_ID: Const(thread, u32, lanes)}

    def given(op: Op) -> Op:
        if op.opcode is lir.GLOBAL_ID:
            return op._replace(args=(ids[op.axis],))
        constant = ids[op.axis] if op.opcode is lir.LOCAL_ID else others.get(op.opcode)
        return op.as_move(constant) if constant else op

    return given


def _with_group_starts(kernel: Kernel, size: tuple[int, int, int]) -> Kernel:
    variables = Variables(kernel)

    def expanded(op: Op) -> tuple[Op, ...]:
        if op.opcode is not lir.GLOBAL_ID:
            return (op,)
        group, start = variables.new(u32, kernel.width), variables.new(u32, kernel.width)
        return (
            Op(lir.WORKGROUP_ID, group, (), op.origin, axis=op.axis),
            Op(lir.MUL, start, (group, Const(size[op.axis], u32, kernel.width)), op.origin),
            op._replace(opcode=lir.ADD, args=(start, op.args[0]), axis=0),
        )

    return variables.kernel(
        [b._replace(ops=tuple(new for op in b.ops for new in expanded(op))) for b in kernel.blocks]
    )


def _phases(blocks: list[Block], barriers: list[int]) -> list[list[Block]]:
    """The blocks between barriers, each run numbered from 0. It leaves by jumping past its end."""
    phases = []
    starts = [0, *(position + 1 for position in barriers)]
    for start, end in zip(starts, [*starts[1:], len(blocks)], strict=True):
        leaving = [
            block._replace(exit=Exit.JUMP, taken=end) if block.exit is Exit.END else block
            for block in blocks[start:end]
        ]
        phases.append([retargeted(block, (-start).__add__) for block in leaving])
    return phases


def _end_to_end(pieces: list[list[Block]]) -> list[Block]:
    blocks: list[Block] = []
    for piece in pieces:
        blocks += [retargeted(block, len(blocks).__add__) for block in piece]
    return [*blocks, Block((), 0, Exit.END, blocks[-1].origin)]
