"""The builder that lowering uses, with what it remembers for the length of a block."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

import attrs

from ir.analysis.bounds import Reach
from ir.blocks import Terminator
from ir.instruction import Instruction
from sim.lir import opcodes as lir
from sim.lir.builder import Builder
from sim.lir.code import Op, Space, Value, Var
from sim.lir.opcodes import LaneType

# The channels in whose lanes a cached value is right, as (first, count); None for every lane.
Channels: TypeAlias = tuple[int, int] | None

_MOST_ENTRIES = 48


@attrs.frozen
class FileRegion:
    """Some bytes of the register file, and how lanes lie in them."""

    space: Space
    bytes: int
    layout: Hashable  # equal for regions whose lanes lie alike


@attrs.define
class _Entry:
    value: Value
    channels: Channels
    store: Callable[[], None] | None  # makes the write, if that is still to do


class FileCache:
    """Keeps the register file's contents in variables for the length of a block.

    A read of just what was written takes the value as it is, with its lane shape and no blend.
    Writes wait until something overlaps them or the block ends, so one that is overwritten is never
    made.
    """

    def __init__(self) -> None:
        self._entries: dict[FileRegion, _Entry] = {}

    def find(self, region: FileRegion, channels: Channels) -> Value | None:
        """The value that a region holds, if that is known for these channels."""
        entry = self._entries.get(region)
        return entry.value if entry and entry.channels in (None, channels) else None

    def keep(
        self,
        region: FileRegion,
        value: Value,
        channels: Channels,
        store: Callable[[], None] | None = None,
    ) -> None:
        """Remembers what a region holds. With `store`, the value is a write that can wait."""
        old = self._entries.get(region)
        if store and old and channels in (None, old.channels):
            del self._entries[region]
        if store:
            self.settle(region.space, region.bytes, forget=True)
        if len(self._entries) >= _MOST_ENTRIES:
            self._settle(next(iter(self._entries)), forget=True)
        self._entries[region] = _Entry(value, channels, store)

    def settle(self, space: Space | None = None, bytes: int = -1, *, forget: bool) -> None:
        """Makes the waiting writes to these bytes, of one space or of all."""
        for region in [p for p in self._entries if p.bytes & bytes and space in (None, p.space)]:
            self._settle(region, forget)

    def _settle(self, region: FileRegion, forget: bool) -> None:
        entry = self._entries.pop(region) if forget else self._entries[region]
        store, entry.store = entry.store, None
        if store:
            store()


class Offset(NamedTuple):
    """The result of an `index`: `wrapped` where `within` holds, or everywhere if that is None."""

    wrapped: Value
    within: Value | None
    reach: Reach


class LaneEmitter(Builder):
    """Builds a program's lane code, one block at a time, and records each op's origin."""

    def __init__(self, width: int, stepwise: bool = False) -> None:
        super().__init__()
        self.width = width
        self.stepwise = stepwise
        self.origins: list[Instruction | Terminator] = []
        self.origin_blocks: list[str] = []
        self.block = ""
        self.width_matters = False
        self.file = FileCache()
        self.offsets: dict[int, Offset] = {}  # by virtual register
        # The results of ops on an index and a constant.
        self.by_index: dict[tuple[Value, lir.Opcode, int], Value] = {}
        self._mutable: set[int] = set()
        self._pinned: set[int] = set()
        self._enabled: dict[tuple[int, int], Value] = {}

    def begin(self, origin: Instruction | Terminator) -> None:
        """Makes later ops stand for this piece of the program."""
        if self.stepwise:
            self.settle()
        self.origin = len(self.origins)
        self.origins.append(origin)
        self.origin_blocks.append(self.block)
        if self.stepwise:
            self.effect(lir.BOUNDARY)

    def take_ops(self) -> tuple[Op, ...]:
        self.settle()
        return super().take_ops()

    def settle(self) -> None:
        """Makes the waiting writes and forgets all temporaries, at a block's end or a barrier."""
        self.file.settle(forget=True)
        self._enabled.clear()
        self.offsets.clear()
        self.by_index.clear()

    def register(self, type: LaneType) -> Var:
        """A new variable that many ops may write."""
        self._mutable.add(len(self.variables))
        return self.variable(type, self.width)

    def pin(self, value: Value) -> Value:
        """Gives the value in a variable that will keep it until the block ends."""
        if isinstance(value, Var):
            if value.number in self._mutable:
                value = self.make(lir.MOV, value.type, value.lanes, value)
            self._pinned.add(value.number)
        return value

    def shuffle(self, values: Value, indices: Value) -> Value:
        self.width_matters = True
        return super().shuffle(values, indices)

    def ballot(self, truths: Value, lanes: int) -> Value:
        self.width_matters = True
        return super().ballot(truths, lanes)

    def enabled(self, lanes: int, first_channel: int = 0) -> Value:
        key = lanes, first_channel
        if key not in self._enabled:
            self._enabled[key] = super().enabled(lanes, first_channel)
        return self._enabled[key]

    def assign(self, target: Var, value: Value, *, last_use: bool) -> None:
        """Writes a value to a variable, in the channels that run the block."""
        last = self.ops[-1] if self.ops else None
        if (
            last_use
            and last is not None
            and not last.masked
            and isinstance(value, Var)
            and last.result is not None
            and last.result.number == value.number
            and value.number not in self._pinned
        ):
            # The op that made this temporary can write the target itself.
            self.ops[-1] = last.with_result(target.as_type(last.result.type), masked=True)
        else:
            self.write(target.as_type(value.type), lir.MOV, value)
