"""Drops the register-file bytes that nothing reads, and the work that only went into them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Op, Space, SpaceKind, Var, table
from sim.lir.lower.file_cache import touched_bytes

_ROW_BYTES = 32
_ROUNDS = 2  # dropping a write can leave another's only read unused


def pruned(blocks: Sequence[Block], traceable: bool = False) -> tuple[list[Block], int]:
    """The blocks, and the size of the register file that they still need.

    If `traceable`, the `moved_down` of an access at fixed offsets says how far they have moved.
    """
    for _ in range(_ROUNDS):
        read: dict[Space, int] = defaultdict(int)
        for op, space in _file_ops(blocks):
            if op.opcode is lir.LOAD:
                read[space] |= _bytes(op)
        blocks = [_swept(block, read) for block in blocks]
    return _packed(blocks, traceable)


def _file_ops(blocks: Sequence[Block]) -> Iterator[tuple[Op, Space]]:
    for block in blocks:
        for op in block.ops:
            if op.space is not None and op.space.kind is SpaceKind.REGISTERS:
                yield op, op.space


def _bytes(op: Op) -> int:
    """All of them, -1, if the offsets are not constant."""
    offsets, type = op.args[0], (op.result or op.args[-1]).type
    return touched_bytes(offsets, type.size) if isinstance(offsets, Const) and type else -1


def _swept(block: Block, read: dict[Space, int]) -> Block:
    """A result that is not masked is a temporary of its block."""
    used = {block.condition.number} if isinstance(block.condition, Var) else set()
    kept: list[Op] = []
    for op in reversed(block.ops):
        # Any other access may be out of bounds, which must be reported.
        is_fixed = op.space and op.space.kind is SpaceKind.REGISTERS and _bytes(op) != -1
        if op.result is None:
            is_dead = op.space and is_fixed and not _bytes(op) & read[op.space]
        else:
            is_dead = not (op.masked or op.result.number in used or (op.space and not is_fixed))
        if not is_dead:
            kept.append(op)
            used.update(value.number for value in (*op.args, op.enable) if isinstance(value, Var))
    return block._replace(ops=tuple(reversed(kept)))


def _packed(blocks: Sequence[Block], traceable: bool) -> tuple[list[Block], int]:
    """Closes the gaps between the rows in use, since every thread starts by clearing them."""
    rows: dict[Space, set[int]] = defaultdict(set)
    whole: set[Space] = set()
    for op, space in _file_ops(blocks):
        if (touched := _bytes(op)) == -1:
            whole.add(space)
            rows[space].add(0)
        else:
            first, last = (touched & -touched).bit_length() - 1, touched.bit_length() - 1
            rows[space].update(range(first // _ROW_BYTES, last // _ROW_BYTES + 1))
    moved: dict[Space, tuple[Space, dict[int, int]]] = {}
    end = 0
    for space, used in rows.items():
        size = space.size if space in whole else len(used) * _ROW_BYTES
        shifts = {row: (row - n) * _ROW_BYTES for n, row in enumerate(sorted(used))}
        moved[space] = space._replace(start=end, size=size), {} if space in whole else shifts
        end += size + -size % _ROW_BYTES

    def relocated(op: Op) -> Op:
        if op.space is None or op.space not in moved:
            return op
        (space, shifts), offsets = moved[op.space], op.args[0]
        if shifts and isinstance(offsets, Const):
            each = offsets.each
            offsets = table(offset - shifts[offset // _ROW_BYTES] for offset in each)
            op = op._replace(moved_down=shifts[each[0] // _ROW_BYTES]) if traceable else op
        return op._replace(space=space, args=(offsets, *op.args[1:]))

    return [block._replace(ops=tuple(map(relocated, block.ops))) for block in blocks], end
