"""Shared-memory promotion, which keeps the shared memory of a lone thread in variables.

A variable holds a row: one dword for each lane.
"""

from __future__ import annotations

from collections import defaultdict

import attrs

from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.builder import Builder
from sim.lir.code import Const, Kernel, Op, SpaceKind, Value, Var, table
from sim.lir.flow import spine

_MOST_ROWS_TOUCHED = 4  # by one access


def promote_shared_memory(kernel: Kernel) -> Kernel:
    """Moves shared memory to variables, if every address is a constant. All lanes must start."""
    rows, blocks = _Rows(kernel), []
    for block, every_lane_runs in zip(kernel.blocks, spine(kernel.blocks), strict=True):
        for op in block.ops:
            if op.space is None or op.space.kind is not SpaceKind.SHARED:
                rows.ops.append(op)
            elif not rows.access(op, every_lane_runs):
                return kernel
        blocks.append(block._replace(ops=rows.take_ops()))
    return attrs.evolve(rows.finish(kernel, blocks), shared_bytes=0)


class _Rows(Builder):
    """Builds the ops that stand for accesses to the rows."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.variables)
        self.lanes = kernel.width
        self._rows: dict[int, Var] = defaultdict(lambda: self.variable(u32, self.lanes))

    def access(self, op: Op, every_lane_runs: bool) -> bool:
        """Appends ops that do what an access does, and says whether that was possible."""
        places = self._places(op)
        if places is None or len(places) > _MOST_ROWS_TOUCHED:
            return False
        crosses = any(lane != column for row in places.values() for lane, column in row.items())
        if not every_lane_runs and (crosses or op.enable is not None):
            return False  # a variable need not keep the lanes that are elsewhere
        self.origin = op.origin
        if op.opcode is lir.STORE:
            self._store(op, places)
        else:
            self._load(op, places)
        return True

    def _places(self, op: Op) -> dict[int, dict[int, int]] | None:
        """The column that each lane reaches, by row and then by lane; None if that is unknown."""
        assert op.space is not None
        if op.opcode not in (lir.LOAD, lir.STORE) or op.access_type.size != u32.size:
            return None
        offsets, enable = op.args[0], op.enable or Const(1, None, self.lanes)
        if not (isinstance(offsets, Const) and isinstance(enable, Const)):
            return None
        places: dict[int, dict[int, int]] = defaultdict(dict)
        for lane, offset in enumerate(offsets.each):
            if enable.each[lane]:
                dword, misaligned = divmod(op.space.start + offset, u32.size)
                if misaligned or offset + u32.size > op.space.size:
                    return None
                places[dword // self.lanes][lane] = dword % self.lanes
        return places if offsets.lanes == self.lanes else None

    def _gather(self, source: Value, sources: dict[int, int], others: Value | None) -> Value:
        """Lane n takes lane `sources[n]` of `source`; the rest are from `others`, or any value."""
        every = range(self.lanes)
        if any(lane != column for lane, column in sources.items()):
            any_source = next(iter(sources.values()))
            source = self.shuffle(source, table(sources.get(n, any_source) for n in every))
        if others is None or len(sources) == self.lanes:
            return source
        return self.alu(lir.SELECT, table((n in sources for n in every), None), source, others)

    def _load(self, op: Op, places: dict[int, dict[int, int]]) -> None:
        value: Value | None = None
        for row, columns in places.items():
            value = self._gather(self._rows[row], columns, value)
        value = value or Const(0, u32, self.lanes)
        self.ops.append(Op(lir.BITCAST, op.result, (value,), op.origin, op.masked))

    def _store(self, op: Op, places: dict[int, dict[int, int]]) -> None:
        value = self.value(lir.BITCAST, u32, self.lanes, op.args[1])
        for row, columns in places.items():
            writers = {column: lane for lane, column in columns.items()}  # the last lane wins
            new = self._gather(value, writers, self._rows[row])
            self.write(self._rows[row], lir.MOV, new)
