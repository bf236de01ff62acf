"""Joins the parts of a load or store that was split by channels, so that it is done once."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from ir.types import Type
from sim.lir import opcodes as lir
from sim.lir.code import Const, Space, SpaceKind, Value, table
from sim.lir.promote.values import Values

_FURTHEST = 500  # ops between two parts, which bounds the search for an access between them


def acting_lanes(v: Values, guard: Value | None, channels: Container[int]) -> Value | None:
    """The `enable` of an op for the whole thread."""
    chosen: Value = table((channel in channels for channel in range(v.width)), None)
    if guard is not None:
        chosen = v.alu(lir.AND, guard, chosen)
    return None if chosen == Const(1, None, v.width) else v.alu(lir.AND, v.enabled(v.width), chosen)


class _Part(NamedTuple):
    region: int
    position: int
    channels: range
    whole_enable: Value | None


class SplitAccesses:
    """The first part acts for both. The second stays as a load, to report its own bounds."""

    def __init__(self, values: Values) -> None:
        self._v = values
        self._first: dict[object, _Part] = {}

    def load(
        self, space: Space, offsets: Value, type: Type, guard: Value | None, channels: range
    ) -> Value:
        v, enable = self._v, acting_lanes(self._v, guard, channels)
        first = self._join((space, offsets, type, guard), guard, channels, is_store=False)
        if first is None:
            return v.make(lir.LOAD, type, v.width, offsets, enable=enable, space=space)
        self._report(space, offsets, type, enable)
        result = v.ops[first].result
        assert result is not None
        return result

    def store(
        self, space: Space, offsets: Value, value: Value, guard: Value | None, channels: range
    ) -> None:
        v, enable = self._v, acting_lanes(self._v, guard, channels)
        if self._join((space, offsets, value, guard), guard, channels, is_store=True) is None:
            v.effect(lir.STORE, offsets, value, enable=enable, space=space)
        else:
            assert value.type is not None
            self._report(space, offsets, value.type, enable)

    def _report(self, space: Space, offsets: Value, type: Type, enable: Value | None) -> None:
        v = self._v
        if space.kind is SpaceKind.BUFFER or v.ones(offsets) + type.size > space.size:
            v.make(lir.LOAD, type, v.width, offsets, enable=enable, space=space)

    def _join(
        self, key: object, guard: Value | None, channels: range, is_store: bool
    ) -> int | None:
        """Where the other part stands, if it now does all. Else the next op is a first part."""
        v, first = self._v, self._first.pop(key, None)
        if first is None or not self._fits(first, channels, is_store):
            whole = acting_lanes(v, guard, range(v.width))
            self._first[key] = _Part(len(v.regions), len(v.ops), channels, whole)
            return None
        v.ops[first.position] = op = v.ops[first.position]._replace(enable=first.whole_enable)
        if op.result is not None:
            v.defs[op.result.number] = op
        return first.position

    def _fits(self, first: _Part, channels: range, is_store: bool) -> bool:
        v = self._v
        if first.region != len(v.regions) or len(v.ops) - first.position > _FURTHEST:
            return False
        # The highest lane wins a store, so its parts must be in order.
        order = [*first.channels, *channels]
        if (order if is_store else sorted(order)) != list(range(v.width)):
            return False
        space = v.ops[first.position].space
        assert space is not None
        return not any(
            op.space and op.space.kind is space.kind and (is_store or op.opcode is not lir.LOAD)
            for op in v.ops[first.position + 1 :]
        )
