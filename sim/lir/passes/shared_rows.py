"""Keeps a lone thread's shared memory in variables, if every address is known at compile time.

A variable holds a row: one dword for each lane. All lanes must start.
"""

from __future__ import annotations

from collections import defaultdict

import attrs

from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.code import Const, Kernel, Op, SpaceKind, Value, Var, table
from sim.lir.editing import Variables, spine

_MOST_ROWS_TOUCHED = 4  # by one access


def with_shared_in_variables(kernel: Kernel) -> Kernel:
    rows, blocks = _Rows(kernel), []
    for block, every_lane_runs in zip(kernel.blocks, spine(kernel.blocks), strict=True):
        rows.ops = []
        for op in block.ops:
            if op.space is None or op.space.kind is not SpaceKind.SHARED:
                rows.ops.append(op)
            elif not rows.access(op, every_lane_runs):
                return kernel
        blocks.append(block._replace(ops=tuple(rows.ops)))
    return attrs.evolve(rows.variables.kernel(blocks), shared_bytes=0)


class _Rows:
    def __init__(self, kernel: Kernel) -> None:
        self.lanes = kernel.width
        self.variables = Variables(kernel)
        self.ops: list[Op] = []
        self._rows: dict[int, Var] = defaultdict(lambda: self.variables.new(u32, self.lanes))

    def access(self, op: Op, every_lane_runs: bool) -> bool:
        """Appends the ops that do as `op` does, if there are such."""
        places = self._places(op)
        if places is None or len(places) > _MOST_ROWS_TOUCHED:
            return False
        crosses = any(lane != column for row in places.values() for lane, column in row.items())
        if not every_lane_runs and (crosses or op.enable is not None):
            return False  # a variable need not keep the lanes that are elsewhere
        if op.opcode is lir.STORE:
            self._store(op, places)
        else:
            self._load(op, places)
        return True

    def _places(self, op: Op) -> dict[int, dict[int, int]] | None:
        """For each row, the column of each lane that goes there."""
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

    def _value(self, opcode: lir.Opcode, op: Op, *args: Value) -> Var:
        result = self.variables.new(u32, self.lanes)
        self.ops.append(Op(opcode, result, args, op.origin))
        return result

    def _moved(self, op: Op, source: Value, sources: dict[int, int], others: Value | None) -> Value:
        """Lane n takes lane `sources[n]` of `source`; the rest are from `others`, or any value."""
        every = range(self.lanes)
        if any(lane != column for lane, column in sources.items()):
            any_source = next(iter(sources.values()))
            source = self._value(
                lir.SHUFFLE, op, source, table(sources.get(n, any_source) for n in every)
            )
        if others is None or len(sources) == self.lanes:
            return source
        return self._value(
            lir.SELECT, op, table((n in sources for n in every), None), source, others
        )

    def _load(self, op: Op, places: dict[int, dict[int, int]]) -> None:
        value: Value | None = None
        for row, columns in places.items():
            value = self._moved(op, self._rows[row], columns, value)
        value = value or Const(0, u32, self.lanes)
        self.ops.append(Op(lir.BITCAST, op.result, (value,), op.origin, op.masked))

    def _store(self, op: Op, places: dict[int, dict[int, int]]) -> None:
        value = self._value(lir.BITCAST, op, op.args[1])
        for row, columns in places.items():
            writers = {column: lane for lane, column in columns.items()}  # the last lane wins
            new = self._moved(op, value, writers, self._rows[row])
            self.ops.append(Op(lir.MOV, self._rows[row], (new,), op.origin, masked=True))
