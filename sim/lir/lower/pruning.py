"""Packs the register file down to the rows that are in use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from sim.lir.code import Block, Const, Op, Space, SpaceKind, table

_ROW_BYTES = 32


def pack_register_file(blocks: Sequence[Block], traceable: bool = False) -> tuple[list[Block], int]:
    """Closes the gaps between the rows in use, since every thread starts by clearing them.

    Gives the blocks, and the file's new size. If `traceable`, accesses note their `moved_down`.
    """
    rows: dict[Space, set[int]] = defaultdict(set)
    whole: set[Space] = set()
    for op in (op for block in blocks for op in block.ops):
        if (space := op.space) is None or space.kind is not SpaceKind.REGISTERS:
            continue
        if (touched := op.fixed_register_bytes) is None:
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

    def relocate(op: Op) -> Op:
        if op.space is None or op.space not in moved:
            return op
        (space, shifts), offsets = moved[op.space], op.args[0]
        if shifts and isinstance(offsets, Const):
            each = offsets.each
            offsets = table(offset - shifts[offset // _ROW_BYTES] for offset in each)
            op = op._replace(moved_down=shifts[each[0] // _ROW_BYTES]) if traceable else op
        return op._replace(space=space, args=(offsets, *op.args[1:]))

    return [block._replace(ops=tuple(map(relocate, block.ops))) for block in blocks], end
