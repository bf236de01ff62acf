"""Keeps one copy, for all invocations, of each private array that only ever holds constants."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from ir.analysis.liveness import BlockUse, Liveness
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Kernel, Op, Space, SpaceKind


def pool_constant_tables(kernel: Kernel) -> Kernel:
    """Moves each private array that only ever holds constants to `Kernel.constants`."""
    if not kernel.private_bytes:
        return kernel
    constants, moved = bytearray(kernel.constants), {}
    for space, contents in _tables(kernel).items():
        start = constants.find(contents)  # a shader has a copy of a table for each use
        if start < 0 or start % 4:
            constants += bytes(-len(constants) % 32)
            start = len(constants)
            constants += contents
        moved[space] = space._replace(kind=SpaceKind.CONSTANT, start=start)
    blocks = [
        block._replace(
            ops=tuple(
                op._replace(space=moved[op.space]) if op.space in moved else op
                for op in block.ops
                if op.space not in moved or op.opcode is not lir.STORE
            )
        )
        for block in kernel.blocks
    ]
    left = (space for block in blocks for _, space in _private_ops(block))
    return attrs.evolve(
        kernel,
        blocks=tuple(blocks),
        constants=bytes(constants),
        private_bytes=max((space.start + space.size for space in left), default=0),
    )


def _private_ops(block: Block) -> Iterator[tuple[Op, Space]]:
    for op in block.ops:
        if op.space is not None and op.space.kind is SpaceKind.PRIVATE:
            yield op, op.space


def _tables(kernel: Kernel) -> dict[Space, bytes]:
    """The contents of each array that is a table.

    Each block that writes one writes the same bytes, and a read always comes after such a write.
    """
    contents: dict[Space, dict[int, int]] = {}
    spoilt: set[Space] = set()
    uses = []
    for block in kernel.blocks:
        written: dict[Space, dict[int, int]] = {}
        read: dict[Space, bool] = {}  # whether that was before any write in this block
        for op, space in _private_ops(block):
            if op.opcode is lir.LOAD and _is_plain(op, kernel):
                read.setdefault(space, space not in written)
            elif space not in read and (bytes_ := _constant_bytes(op, space, kernel)):
                written.setdefault(space, {}).update(bytes_)
            else:
                spoilt.add(space)
        spoilt.update(s for s, own in written.items() if contents.setdefault(s, own) != own)
        steps = [([s.start for s, early in read.items() if early], [s.start for s in written])]
        uses.append(BlockUse(steps, block.targets))
    liveness = Liveness(uses)
    return {
        space: bytes(own.get(offset, 0) for offset in range(space.size))
        for space, own in contents.items()
        if space not in spoilt and not liveness.holds(liveness.live_in[0], space.start)
    }


def _is_plain(op: Op, kernel: Kernel) -> bool:
    """Whether just the lanes that run the block take part in an access."""
    return op.enable is None and op.args[0].lanes == kernel.width and not op.first_channel


def _constant_bytes(op: Op, space: Space, kernel: Kernel) -> dict[int, int] | None:
    """The bytes by offset, if the op stores a constant at a constant offset in bounds."""
    match op.opcode, op.args:
        case lir.STORE, (Const(bits=int(offset)), Const(bits=int(bits))) if _is_plain(op, kernel):
            type = op.access_type
            if offset + type.size <= space.size:
                return dict(enumerate((bits & type.all_ones).to_bytes(type.size, "little"), offset))
    return None
