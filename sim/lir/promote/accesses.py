"""Loads and stores for the whole thread, as near as can be to what they were before compiling."""

from __future__ import annotations

from typing import NamedTuple

from ir.types import Type, u32, u64
from sim.lir import opcodes as lir
from sim.lir.code import Const, Space, SpaceKind, Value
from sim.lir.promote.guards import unguarded
from sim.lir.promote.scratch import Scratch
from sim.lir.promote.split_accesses import SplitAccesses, acting_lanes
from sim.lir.promote.values import Values


class Who(NamedTuple):
    """The channels that act, where `guard` holds."""

    channels: range
    guard: Value | None


class _LowHalf(NamedTuple):
    """The first dword of a message that moves a qword."""

    place: tuple[Space, Value]  # of the qword
    value: Value  # the qword that was loaded, or the dword to store


class Accesses:
    def __init__(self, values: Values, scratch: Scratch) -> None:
        self._v, self._scratch, self._parts = values, scratch, SplitAccesses(values)
        self._low: _LowHalf | None = None

    def load(self, space: Space, offsets: Value, type: Type, who: Who, is_low: bool) -> Value:
        """`is_low`: the next access is of the dword after this one."""
        v = self._v
        if low := self._take_low():
            return v.convert(v.apply(lir.SHR, low.value, u32.bits), u32)
        if is_low and (place := self._qword(space, offsets)):
            qword = self._load(*place, u64, who)
            self._low = _LowHalf(place, qword)
            return v.convert(qword, u32)
        return self._load(*self._place(space, offsets, type.size), type, who)

    def store(self, space: Space, offsets: Value, value: Value, who: Who, is_low: bool) -> None:
        v = self._v
        assert value.type is not None
        if low := self._take_low():
            high = v.apply(lir.SHL, v.convert(value, u64), u32.bits)
            self._store(*low.place, v.alu(lir.OR, v.convert(low.value, u64), high), who)
            return
        # Unless it is aligned, one lane's second dword may be another's first.
        place = self._qword(space, offsets) if is_low else None
        if place and not v.ones(place[1]) % u64.size:
            self._low = _LowHalf(place, value)
        else:
            self._store(*self._place(space, offsets, value.type.size), value, who)

    def _take_low(self) -> _LowHalf | None:
        low, self._low = self._low, None
        return low

    def _qword(self, space: Space, offsets: Value) -> tuple[Space, Value] | None:
        """If both of its dwords are in bounds, or neither is."""
        if space.kind is SpaceKind.REGISTERS:
            is_whole = self._scratch.has_qwords(space, offsets)
            return self._scratch.place(space, offsets, u64.size) if is_whole else None
        return unguarded(self._v, space, offsets, u64.size)

    def _place(self, space: Space, offsets: Value, size: int) -> tuple[Space, Value]:
        if space.kind is SpaceKind.REGISTERS:
            return self._scratch.place(space, offsets, size)
        return unguarded(self._v, space, offsets, size) or (space, offsets)

    def _is_part(self, space: Space, who: Who) -> bool:
        return len(who.channels) < self._v.width and space.kind is not SpaceKind.REGISTERS

    def _load(self, space: Space, offsets: Value, type: Type, who: Who) -> Value:
        v, enable = self._v, acting_lanes(self._v, who.guard, who.channels)
        if enable == Const(0, None, v.width):
            return Const(0, type, v.width)
        if self._is_part(space, who):
            return self._parts.load(space, offsets, type, who.guard, who.channels)
        return v.value(lir.LOAD, type, v.width, offsets, enable=enable, space=space)

    def _store(self, space: Space, offsets: Value, value: Value, who: Who) -> None:
        v, enable = self._v, acting_lanes(self._v, who.guard, who.channels)
        if enable == Const(0, None, v.width):
            return
        if self._is_part(space, who):
            self._parts.store(space, offsets, value, who.guard, who.channels)
        else:
            v.effect(lir.STORE, offsets, value, enable=enable, space=space)
