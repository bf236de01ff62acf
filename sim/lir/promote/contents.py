"""The values that a block's lanes have in their available columns."""

from __future__ import annotations

from collections.abc import Sequence

from ir.types import Type
from sim.lir import opcodes as lir
from sim.lir.code import Const, Value, table
from sim.lir.opcodes import LaneType
from sim.lir.promote.availability import Availability
from sim.lir.promote.places import GROUP, Column, Located, Place, Slot
from sim.lir.promote.steps import Step
from sim.lir.promote.values import Values
from sim.lir.promote.webs import Webs


def _type(size: int) -> LaneType:
    return Type(f"u{8 * size}") if size else None


class Contents:
    """Numbers are held as unsigned integers."""

    def __init__(self, values: Values, facts: Availability, webs: Webs) -> None:
        self._v, self._facts, self._webs = values, facts, webs
        self._position = self._available = 0
        self._written: dict[Column, tuple[Value, int]] = {}  # which byte of which value
        self._left: dict[tuple[int, Slot], Value] = {}  # by the blocks done so far

    def enter(self, position: int) -> None:
        self._position, self._available = position, self._facts.at_entry[position]
        self._written = {}

    def read(self, place: Place) -> Value | None:
        if not self._facts.has(self._available, place):
            return None
        return self._joined(place.slots, [self._element(slot) for slot in place.slots])

    def write(self, step: Step, results: dict[Located, Value]) -> None:
        self._available = self._facts.after(step, self._available)
        for operand, value in results.items():
            for column, byte in self._facts.effect(step, step.writes[operand]).given.items():
                self._written[column] = value, byte

    def leave(self) -> dict[int, Value]:
        """What the block leaves in each home."""
        leaving = {}
        for home, slots in self._webs.written[self._position].items():
            values = [self._element(slot) for slot in slots]
            for slot, value in zip(slots, values, strict=True):
                self._left[self._position, slot] = value
            leaving[home] = self._joined(slots, values)
        return leaving

    def _joined(self, slots: Sequence[Slot], values: list[Value]) -> Value:
        v, result = self._v, values[0]
        for slot, value in zip(slots[1:], values[1:], strict=True):
            if value != values[0]:
                own = table((channel // GROUP == slot.group for channel in range(v.width)), None)
                result = v.alu(lir.SELECT, own, value, result)
        return result

    def _element(self, slot: Slot) -> Value:
        """Bytes that are not available may hold anything."""
        v, type, whole = self._v, _type(slot.size), self._facts.widest(slot)
        runs: dict[tuple[Value, int], int] = {}  # a value, how far it moves up, the bits it fills
        for n, column in enumerate(slot.columns):
            if self._facts.has_column(self._available, column):
                value, byte = self._written.get(column) or (
                    self._entering(whole),
                    column.start - whole.start,
                )
                runs[value, n - byte] = runs.get((value, n - byte), 0) | 0xFF << 8 * n
        result: Value = Const(0, type, v.width)
        for (value, moved), bits in runs.items():
            if type is None:
                return value
            if not moved and value.type is type and bits == type.all_ones:
                return value
            value = v.convert(v.apply(lir.SHR, value, 8 * max(-moved, 0)), type)
            value = v.apply(lir.AND, v.apply(lir.SHL, value, 8 * max(moved, 0)), bits)
            result = value if len(runs) == 1 else v.alu(lir.OR, result, value)
        return result

    def _entering(self, slot: Slot) -> Value:
        v, position, type = self._v, self._position, _type(slot.size)
        if not position:
            return Const(0, type, v.width)
        web = self._webs.read[position, slot]
        value = self._left.get((web.writers[0], slot)) if len(web.writers) == 1 else None
        # Where lanes that waited may have joined, a copy keeps the original from being blended.
        may_have_joined = self._facts.waiting[web.writers[0]] & (2 << position) - 1
        if value is not None and (isinstance(value, Const) or not may_have_joined):
            return value
        return v.value(lir.ENTERING, type, v.width, variable=web.home)
