"""Emits neighbouring accesses as one, where each alone would go lane by lane."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from ir.types import u32
from sim.engines.llvm.text import constant, vector_type
from sim.engines.native.access.base import Access
from sim.engines.native.access.loads import Load
from sim.engines.native.access.neighbours import Record, find_records
from sim.engines.native.access.stores import Store
from sim.engines.native.frame import Frame
from sim.engines.native.routines import stage
from sim.engines.native.routines.records import load_records, store_records
from sim.engines.native.shapes import Shape
from sim.engines.native.vectors import Vec
from sim.lir import opcodes as lir
from sim.lir.code import Op


class Records:
    """The loads and stores of one block, which must be given in order."""

    def __init__(self, frame: Frame, ops: Sequence[Op]) -> None:
        self.frame, self.code, self.ops = frame, frame.code, ops
        self._records = find_records(ops)
        self._is_joint: dict[int, bool] = {}  # by each record's first member
        self._values: dict[int, str] = {}  # by member, loaded early
        self._stores: dict[int, Store] = {}  # by member, waiting for the last
        self._noted: set[str] = set()  # the tests whose strays have been noted

    def load(self, position: int, access: Load, shape: Shape) -> str:
        """All members load with no regard to their bounding selects, and then apply their own."""
        record = self._joint(position, access)
        # An access with the same offset may have a better shape, and must then give a scalar.
        if record is None or shape.proven:
            return access.emit(shape)
        code, dwords = self.code, vector_type(u32, access.lanes)
        if position not in self._values:
            if record.span == 1:
                access.lane_by_lane(access.unbounded)
            else:
                self._call(position, access, record)
            for member, field in record.fields.items():
                self._values[member] = code.emit(f"load {dwords}, ptr {self._at(field)}, align 32")
        value = self._values[position]
        if access.inside:
            self._note_strays(access, access.inside)
            value = code.emit(f"and {dwords} {value}, {code.spread(access.inside).text}")
        return code.emit(f"bitcast {dwords} {value} to {vector_type(access.type, access.lanes)}")

    def store(self, position: int, access: Store) -> None:
        """If a lane may stray in just some members and does, each is stored by itself."""
        code, record = self.code, self._joint(position, access)
        if record is None:
            access.emit()
            return
        self._stores[position] = access
        if position != max(record.fields):
            return
        members = [self._stores[member] for member in record.fields]
        insides = [member.inside for member in members if member.inside]
        if len(insides) == len(members) and len({inside.text for inside in insides}) == 1:
            self._note_strays(members[0], insides[0])
            access.enabled, insides = code.logic("and", access.enabled, insides[0]), []
        apart, done = code.new_label(), code.new_label()
        if insides:
            code.unless(access.has_no_strays(reduce(partial(code.logic, "and"), insides)), apart)
        for member, field in zip(members, record.fields.values(), strict=True):
            value = code.spread(member.operands[0])
            code.do(f"store {value.typed}, ptr {self._at(field)}, align 32")
        self._call(position, access, record)
        if insides:
            code.jump(done)
            code.start(apart)
            for member in members:
                member.lane_by_lane()
            code.jump(done)
            code.start(done)

    def _note_strays(self, access: Access, inside: Vec) -> None:
        if inside.text not in self._noted:
            self._noted.add(inside.text)
            access.note_strays(inside)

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
        offsets, before = code.spread(access.unbounded), record.fields[position] * u32.size
        offsets = offsets._replace(
            text=code.emit(f"sub {offsets.typed}, {constant(u32, lanes, before)}")
        )
        if access.op.opcode is lir.STORE:
            build, count = store_records, record.span
        else:
            build, count = load_records, 2 if record.span == 2 else stage.FIELDS
        access.call(frame.routines.get(build, u32, count, access.space.wraps), offsets)
