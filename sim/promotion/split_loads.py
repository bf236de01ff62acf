"""Joins the parts of a load that was split by channels, so that what follows is done once."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from ir.types import Type
from sim.lanecode import Const, Space, SpaceKind, Value, Var
from sim.lowering.emitter import table
from sim.promotion.values import Values

_FURTHEST = 500  # ops between two parts, to bound the search for a store between them


def acting_lanes(v: Values, guard: Value | None, channels: Container[int]) -> Value | None:
    """The `enable` of an op for the whole thread."""
    chosen: Value = table((channel in channels for channel in range(v.width)), None)
    if guard is not None:
        chosen = v.alu("and", guard, chosen)
    return None if chosen == Const(1, None, v.width) else v.alu("and", v.enabled(v.width), chosen)


class _Load(NamedTuple):
    result: Var
    stretch: int
    index: int
    channels: set[int]


class SplitLoads:
    def __init__(self, values: Values) -> None:
        self._v = values
        self._first: dict[object, _Load] = {}

    def part(
        self, space: Space, offsets: Value, type: Type, guard: Value | None, channels: range
    ) -> Value:
        """The first part loads for the later ones, which stay only to report their own bounds."""
        v, key = self._v, (space, offsets, type)
        enable, first = acting_lanes(v, guard, channels), self._first.get(key)
        result = v.make("load", type, v.width, (offsets,), enable, space)
        if guard is not None:
            return result
        if first is None or not self._can_join(first, channels):
            self._first[key] = _Load(result, len(v.stretches), len(v.ops) - 1, set(channels))
            return result
        first.channels.update(channels)
        if len(first.channels) < v.width:
            return result
        joined = v.ops[first.index]._replace(enable=None)
        v.ops[first.index] = v.makers[first.result.number] = joined
        return first.result

    def _can_join(self, first: _Load, channels: range) -> bool:
        v = self._v
        if first.stretch != len(v.stretches) or not first.channels.isdisjoint(channels):
            return False
        if len(v.ops) - first.index > _FURTHEST:
            return False
        return not any(
            op.space and op.space.kind is not SpaceKind.REGISTERS and op.name != "load"
            for op in v.ops[first.index :]
        )
