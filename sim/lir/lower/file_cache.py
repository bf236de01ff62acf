"""Keeps the register file's contents in variables for the length of a block.

A read of just what was written takes the value as it is, with its lane shape and no blend. Writes
wait until something overlaps them or the block ends, so one that is overwritten is never made.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeAlias

import attrs

from sim.lir.code import Space, Value

# The channels whose lanes hold the truth, as (first, count); None for every lane.
Channels: TypeAlias = tuple[int, int] | None

_MOST_ENTRIES = 48


@attrs.frozen
class Place:
    space: Space
    bytes: int
    layout: Hashable  # equal for places whose lanes lie alike


@attrs.define
class _Entry:
    value: Value
    channels: Channels
    store: Callable[[], None] | None  # makes the write, if that is still to do


class FileCache:
    def __init__(self) -> None:
        self._entries: dict[Place, _Entry] = {}

    def find(self, place: Place, channels: Channels) -> Value | None:
        entry = self._entries.get(place)
        return entry.value if entry and entry.channels in (None, channels) else None

    def keep(
        self,
        place: Place,
        value: Value,
        channels: Channels,
        store: Callable[[], None] | None = None,
    ) -> None:
        """With `store`, the value is a write that can wait; without, it is what memory holds."""
        old = self._entries.get(place)
        if store and old and channels in (None, old.channels):
            del self._entries[place]
        if store:
            self.settle(place.space, place.bytes, forget=True)
        if len(self._entries) >= _MOST_ENTRIES:
            self._settle(next(iter(self._entries)), forget=True)
        self._entries[place] = _Entry(value, channels, store)

    def settle(self, space: Space | None = None, bytes: int = -1, *, forget: bool) -> None:
        """Makes the waiting writes to these bytes, of one space or of all."""
        for place in [p for p in self._entries if p.bytes & bytes and space in (None, p.space)]:
            self._settle(place, forget)

    def _settle(self, place: Place, forget: bool) -> None:
        entry = self._entries.pop(place) if forget else self._entries[place]
        store, entry.store = entry.store, None
        if store:
            store()
