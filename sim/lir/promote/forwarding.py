"""The builder that promotion uses, which emits no op whose value it has already.

It folds each op, shares equal ones, and gives a load from the register file the values that were
last stored there. That forwarding serves what is not promoted: moves between lanes, spills, and
flags read as numbers.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ir.types import Type, u32
from sim.lir import opcodes as lir
from sim.lir.code import Const, Space, SpaceKind, Value, constant_bits, like, table
from sim.lir.folding import fold
from sim.lir.opcodes import LaneType
from sim.lir.promote.idioms import undo_idiom
from sim.lir.promote.values import Values

_MOST_LANES = 32


class SimplifyingValues(Values):
    """Values that are simplified as they are made, and made only once in each region."""

    def __init__(self, width: int, workgroup_size: tuple[int, int, int], carried: int) -> None:
        super().__init__(width, workgroup_size, carried)
        self._made: dict[object, Value] = {}
        self._bytes = _KnownBytes(self)

    def settle(self) -> None:
        super().settle()
        self._made.clear()
        self._bytes.forget()

    def value(
        self,
        opcode: lir.Opcode,
        type: LaneType,
        lanes: int,
        *args: Value,
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> Value:
        if opcode is lir.LOAD and space and type and space.kind is SpaceKind.REGISTERS:
            return self._bytes.load(space, args[0], type, enable)
        if opcode.has_effects:
            return self.make(opcode, type, lanes, *args, enable=enable, space=space, **fields)
        if opcode is lir.LOCAL_ID and self.workgroup_size[fields["axis"]] == 1:
            return Const(0, type, lanes)
        key = opcode, type, lanes, args, space, *fields.values()
        value = self._made.get(key)
        if value is None:
            value = (
                fold(opcode, type, lanes, args)
                or undo_idiom(self, opcode, type, args)
                or self.make(opcode, type, lanes, *args, enable=None, space=space, **fields)
            )
            self._made[key] = value = value if value.type is type else value.as_type(type)
        return value

    def effect(
        self,
        opcode: lir.Opcode,
        *args: Value,
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> None:
        if opcode is lir.STORE and space and space.kind is SpaceKind.REGISTERS:
            args = self._bytes.store(space, args[0], args[1], enable), args[1]
        super().effect(opcode, *args, enable=enable, space=space, **fields)


class _Byte(NamedTuple):
    """One byte of one lane of a value."""

    value: Value
    lane: int
    byte: int


class _KnownBytes:
    """What each byte of the register file holds, as far as this region's stores show."""

    def __init__(self, values: Values) -> None:
        self._v = values
        self._spaces: dict[Space, dict[int, _Byte]] = defaultdict(dict)

    def forget(self) -> None:
        self._spaces.clear()

    def load(self, space: Space, offsets: Value, type: Type, enable: Value | None) -> Value:
        v = self._v
        if isinstance(offsets, Const) and space.holds(offsets, type):
            return v.reinterpret(self._read(space, offsets.each, type.size), type)
        if (chosen := self._read_by_shuffle(space, offsets, type.size)) is not None:
            return v.reinterpret(chosen, type)
        return v.make(
            lir.LOAD, type, offsets.lanes, self._bounded(offsets), enable=enable, space=space
        )

    def store(self, space: Space, offsets: Value, value: Value, enable: Value | None) -> Value:
        """Notes a store, and gives the offsets to make it with."""
        v, known = self._v, self._spaces[space]
        assert value.type is not None
        if not (isinstance(offsets, Const) and space.holds(offsets, value.type)):
            known.clear()
            return self._bounded(offsets)
        starts, size = offsets.each, value.type.size
        if len({start + n for start in starts for n in range(size)}) < len(starts) * size:
            known.clear()
            return offsets
        value, enable = v.unsigned(value), enable or v.enabled(offsets.lanes)
        if constant_bits(enable) != 1:
            value = v.alu(lir.SELECT, enable, value, self._read(space, starts, size))
        self._note(space, starts, size, value)
        return offsets

    def _bounded(self, offsets: Value) -> Value:
        """The offsets as a variable, since engines trust constant ones to be in bounds."""
        if isinstance(offsets, Const):
            return self._v.make(lir.MOV, offsets.type, offsets.lanes, offsets)
        return offsets

    def _note(self, space: Space, starts: tuple[int, ...], size: int, value: Value) -> None:
        known = self._spaces[space]
        for lane, start in enumerate(starts):
            for n in range(size):
                known[start + n] = _Byte(value, lane, n)

    def _read(self, space: Space, starts: tuple[int, ...], size: int) -> Value:
        """The elements at fixed offsets, from known values where possible, else from the file."""
        v, known, type = self._v, self._spaces[space], Type(f"u{8 * size}")
        sources: dict[tuple[Value, int] | None, dict[int, int]] = defaultdict(dict)
        for lane, start in enumerate(starts):
            first = known.get(start)
            for n in range(1, size):
                if known.get(start + n) != (first and (first.value, first.lane, first.byte + n)):
                    return self._read_in_halves(space, starts, type)
            sources[first and (first.value, first.byte)][lane] = first.lane if first else lane
        result, every = None, range(len(starts))
        for source, lanes in sources.items():
            part: Value
            if source is None:
                enable = Const(1, None, len(starts))
                part = v.make(
                    lir.LOAD, type, len(starts), table(starts), enable=enable, space=space
                )
                if len(sources) == 1:
                    self._note(space, starts, size, part)
            else:
                any_lane = next(iter(lanes.values()))
                part = v.shuffle(source[0], table(lanes.get(n, any_lane) for n in every))
                part = v.convert(v.apply(lir.SHR, part, 8 * source[1]), type)
            chosen = table((n in lanes for n in every), None)
            result = part if result is None else v.alu(lir.SELECT, chosen, part, result)
        assert result is not None
        return result

    def _read_in_halves(self, space: Space, starts: tuple[int, ...], type: Type) -> Value:
        v, half = self._v, type.size // 2
        low = v.convert(self._read(space, starts, half), type)
        high = v.convert(self._read(space, tuple(start + half for start in starts), half), type)
        return v.alu(lir.OR, low, v.apply(lir.SHL, high, 8 * half))

    def _read_by_shuffle(self, space: Space, offsets: Value, size: int) -> Value | None:
        """An indirect read among a few elements as a shuffle of them, if it is one."""
        v = self._v
        if (added := v.match_constant(offsets, lir.ADD)) is None:
            return None
        index, start = v.reinterpret(added[0], u32), added[1]
        count = 1 << (v.ones(index) // size).bit_length()
        if v.ones(index) % size or count > _MOST_LANES or start + count * size > space.size:
            return None
        elements = self._read(space, tuple(range(start, start + count * size, size)), size)
        index = v.apply(lir.SHR, index, size.bit_length() - 1)
        # Known bits say nothing of channels that have no invocation.
        bounded = v.make(lir.AND, u32, index.lanes, index, like(index, count - 1))
        return v.shuffle(elements, bounded)
