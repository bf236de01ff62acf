"""Gives each variable, constant and table its place in the frame."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim.engines.interpreter.layout import CHUNK_LANES, SLOT_ALIGNMENT, STATE, Ending, stored_type
from sim.lir import opcodes as lir
from sim.lir.code import Const, Exit, Kernel, Op, Value, Var
from sim.lir.opcodes import LaneType

_ENDINGS = {Exit.END: Ending.END, Exit.UNREACHABLE: Ending.UNREACHABLE}


class Segment(NamedTuple):
    """As `layout.SEGMENT`, but its targets are numbers of blocks."""

    block: int
    ops: Sequence[Op]
    steps: int
    ending: Ending
    origin: int
    condition: Value | None = None


def split_at_barriers(kernel: Kernel) -> Iterator[Segment]:
    for number, block in enumerate(kernel.blocks):
        start, steps = 0, block.steps
        for i, op in enumerate(block.ops):
            if op.opcode is lir.BARRIER:
                yield Segment(number, block.ops[start:i], steps, Ending.BARRIER, op.origin)
                start, steps = i + 1, 0
        ending = _ENDINGS.get(block.exit, Ending.BRANCH)
        yield Segment(number, block.ops[start:], steps, ending, block.origin, block.condition)


def chunk_bytes(type: LaneType) -> int:
    return stored_type(type).size * CHUNK_LANES


def chunk_count(lanes: int) -> int:
    return -(-lanes // CHUNK_LANES)


def _slot_bytes(variable: Var) -> int:
    return _aligned(chunk_bytes(variable.type) * chunk_count(variable.lanes))


def _aligned(size: int) -> int:
    return size + -size % SLOT_ALIGNMENT


class Slots:
    """A variable that one segment writes, then reads, is a temporary: others reuse its slot.

    The rest are the thread's state, along with its register file. Lowering never lets a lane that
    isn't running a block show its part of a masked variable, so a temporary needs no masking.
    """

    def __init__(self, kernel: Kernel, segments: Sequence[Segment], kept: Iterable[Var]) -> None:
        self._variables = kernel.variables
        self._offsets: dict[int, int] = {}
        self._constants: dict[Const, int] = {}
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self._last_use: dict[int, int] = {}  # counted in ops and segment endings
        self._state: dict[int, bool] = {}  # whether it may be read before it is written
        self._survey(segments)
        self._state.update((variable.number, True) for variable in kept)

        self.image = bytearray(STATE)
        self.registers = self.reserve(kernel.register_bytes)
        self._place_state(zeroed=True)
        self.zeroed_bytes = len(self.image) - STATE
        self._place_state(zeroed=False)
        self.state_bytes = len(self.image) - STATE

        self._position = 0
        self._dying: defaultdict[int, list[int]] = defaultdict(list)

    def _survey(self, segments: Sequence[Segment]) -> None:
        first_writes: dict[int, int] = {}  # the segment, or -1 if a read comes first
        position = 0

        def note(value: Value | None, segment: int, writes: bool = False) -> None:
            if isinstance(value, Var):
                self._last_use[value.number] = position
                first = first_writes.setdefault(value.number, segment if writes else -1)
                if first != segment:
                    # Every lane runs the first segment before any other.
                    self._state[value.number] = first != 0

        for number, segment in enumerate(segments):
            for op in segment.ops:
                for value in (*op.args, op.enable):
                    note(value, number)
                note(op.result, number, writes=True)
                position += 1
            note(segment.condition, number)
            position += 1

    def _place_state(self, zeroed: bool) -> None:
        for number, needs_zero in self._state.items():
            if needs_zero == zeroed:
                self._offsets[number] = self.reserve(_slot_bytes(self._variables[number]))

    def reserve(self, size: int, contents: bytes = b"") -> int:
        offset = len(self.image)
        self.image += contents.ljust(_aligned(size), b"\0")
        return offset

    def state_offsets(self) -> dict[int, int]:
        return {number: self._offsets[number] for number in self._state}

    def is_state(self, variable: Var) -> bool:
        return variable.number in self._state

    def offset(self, value: Value) -> int:
        """Where its lanes lie, one after another."""
        if isinstance(value, Const):
            return self._constant(value)
        offset = self._offsets.get(value.number)
        if offset is None:
            size = _slot_bytes(value)
            free = self._free[size]
            offset = self._offsets[value.number] = free.pop() if free else self.reserve(size)
            self._dying[self._last_use[value.number]].append(value.number)
        return offset

    def chunks(self, value: Value) -> Sequence[int]:
        """Where each chunk of its lanes lies."""
        if isinstance(value, Const) and isinstance(value.bits, int):
            return [self._constant(Const(value.bits, value.type, 1))] * chunk_count(value.lanes)
        return chunks_at(self.offset(value), value.type, value.lanes)

    def advance(self) -> None:
        """Call this after each op and each segment's ending."""
        for number in self._dying.pop(self._position, ()):
            self._free[_slot_bytes(self._variables[number])].append(self._offsets.pop(number))
        self._position += 1

    def _constant(self, value: Const) -> int:
        if value not in self._constants:
            lanes = chunk_count(value.lanes) * CHUNK_LANES
            bits = (value.bits,) * lanes if isinstance(value.bits, int) else value.bits
            type = stored_type(value.type).unsigned
            scale = type.all_ones if value.type is None else 1
            contents = np.array([b * scale & type.all_ones for b in bits], type.dtype).tobytes()
            self._constants[value] = self.reserve(lanes * type.size, contents)
        return self._constants[value]


def chunks_at(offset: int, type: LaneType, lanes: int) -> range:
    stride = chunk_bytes(type)
    return range(offset, offset + stride * chunk_count(lanes), stride)
