"""Emits neighbouring accesses as one, where each alone would go lane by lane."""

from __future__ import annotations

from collections.abc import Sequence

from ir.types import u32
from sim.lanecode import Op
from sim.llvm.text import constant, vector_type
from sim.native.access.base import Access
from sim.native.access.loads import Load
from sim.native.access.neighbours import Record, find_records
from sim.native.access.stores import Store
from sim.native.frame import Frame
from sim.native.routines import stage
from sim.native.routines.records import load_records, store_records
from sim.native.shapes import Shape


class Records:
    """The loads and stores of one block, which must be given in order."""

    def __init__(self, frame: Frame, ops: Sequence[Op]) -> None:
        self.frame, self.code, self.ops = frame, frame.code, ops
        self._records = find_records(ops)
        self._is_joint: dict[int, bool] = {}  # by each record's first member
        self._values: dict[int, str] = {}  # by member: loaded early, or waiting to be stored

    def load(self, position: int, access: Load, shape: Shape) -> str:
        record = self._joint(position, access)
        # An access with the same offset may have a better shape, and must then give a scalar.
        if record is None or shape.proven:
            return access.emit(shape)
        dwords = vector_type(u32, access.lanes)
        if position not in self._values:
            if record.span == 1:
                access.lane_by_lane()
            else:
                self._call(position, access, record)
            for member, field in record.fields.items():
                self._values[member] = self.code.emit(
                    f"load {dwords}, ptr {self._at(field)}, align 32"
                )
        vector = vector_type(access.type, access.lanes)
        return self.code.emit(f"bitcast {dwords} {self._values[position]} to {vector}")

    def store(self, position: int, access: Store) -> None:
        record = self._joint(position, access)
        if record is None:
            access.emit()
            return
        self._values[position] = self.code.spread(access.operands[0]).typed
        if position == max(record.fields):
            for member, field in record.fields.items():
                self.code.do(f"store {self._values[member]}, ptr {self._at(field)}, align 32")
            self._call(position, access, record)

    def _joint(self, position: int, access: Access) -> Record | None:
        record = self._records.get(position)
        if record and self._is_joint.setdefault(min(record.fields), access.is_scattered):
            return record
        return None

    def _at(self, field: int) -> str:
        return self.code.at("%stage", stage.DATA + field * stage.FIELD_BYTES)

    def _call(self, position: int, access: Access, record: Record) -> None:
        code, frame, lanes = self.code, self.frame, access.lanes
        who = [0] * stage.FIELDS
        for member, field in record.fields.items():
            who[field] = self.ops[member].origin + 1
        names = ", ".join(f"i64 {number}" for number in who)
        code.do(
            f"store <{stage.FIELDS} x i64> <{names}>, ptr {code.at('%stage', stage.WHO)}, align 32"
        )
        offsets, before = code.spread(access.offsets), record.fields[position] * u32.size
        offsets = offsets._replace(
            text=code.emit(f"sub {offsets.typed}, {constant(u32, lanes, before)}")
        )
        if access.op.name == "store":
            build, count = store_records, record.span
        else:
            build, count = load_records, 2 if record.span == 2 else stage.FIELDS
        access.call(frame.routines.get(build, u32, count, access.space.wraps), offsets)
