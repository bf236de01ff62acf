"""Gives a read of the register file the values that were last stored there, in every lane.

That serves what is not promoted: moves between lanes, spills, and flags read as numbers.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from ir.types import Type, u32
from sim.lir import opcodes as lir
from sim.lir.code import Const, Space, Value, table
from sim.lir.lower.file_cache import fits
from sim.lir.promote.known_bits import constant_bits

if TYPE_CHECKING:
    from sim.lir.promote.values import Values

_MOST_LANES = 32


class _Byte(NamedTuple):
    value: Value
    lane: int
    byte: int


class KnownBytes:
    def __init__(self, values: Values) -> None:
        self._v = values
        self._spaces: dict[Space, dict[int, _Byte]] = defaultdict(dict)

    def forget(self) -> None:
        self._spaces.clear()

    def load(self, space: Space, offsets: Value, type: Type, enable: Value | None) -> Value:
        v = self._v
        if isinstance(offsets, Const) and fits(space, offsets, type):
            return v.reinterpret(self._read(space, offsets.each, type.size), type)
        if (chosen := self._choice(space, offsets, type.size)) is not None:
            return v.reinterpret(chosen, type)
        return v.make(lir.LOAD, type, offsets.lanes, (self._bounded(offsets),), enable, space)

    def store(self, space: Space, offsets: Value, value: Value, enable: Value | None) -> Value:
        """Notes a store, and gives the offsets to make it with."""
        v, known = self._v, self._spaces[space]
        assert value.type is not None
        if not (isinstance(offsets, Const) and fits(space, offsets, value.type)):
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
        """Engines trust constant offsets into the register file."""
        if isinstance(offsets, Const):
            return self._v.make(lir.MOV, offsets.type, offsets.lanes, (offsets,))
        return offsets

    def _note(self, space: Space, starts: tuple[int, ...], size: int, value: Value) -> None:
        known = self._spaces[space]
        for lane, start in enumerate(starts):
            for n in range(size):
                known[start + n] = _Byte(value, lane, n)

    def _read(self, space: Space, starts: tuple[int, ...], size: int) -> Value:
        v, known, type = self._v, self._spaces[space], Type(f"u{8 * size}")
        sources: dict[tuple[Value, int] | None, dict[int, int]] = defaultdict(dict)
        for lane, start in enumerate(starts):
            first = known.get(start)
            for n in range(1, size):
                if known.get(start + n) != (first and (first.value, first.lane, first.byte + n)):
                    return self._in_halves(space, starts, type)
            sources[first and (first.value, first.byte)][lane] = first.lane if first else lane
        result, every = None, range(len(starts))
        for source, lanes in sources.items():
            part: Value
            if source is None:
                enable = Const(1, None, len(starts))
                part = v.make(lir.LOAD, type, len(starts), (table(starts),), enable, space)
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

    def _in_halves(self, space: Space, starts: tuple[int, ...], type: Type) -> Value:
        v, half = self._v, type.size // 2
        low = v.convert(self._read(space, starts, half), type)
        high = v.convert(self._read(space, tuple(start + half for start in starts), half), type)
        return v.alu(lir.OR, low, v.apply(lir.SHL, high, 8 * half))

    def _choice(self, space: Space, offsets: Value, size: int) -> Value | None:
        """An indirect read among a few elements is a shuffle of them."""
        v, maker = self._v, self._v.maker(offsets)
        start = constant_bits(maker.args[1]) if maker and maker.opcode is lir.ADD else None
        if maker is None or start is None:
            return None
        index = v.reinterpret(maker.args[0], u32)
        count = 1 << (v.ones(index) // size).bit_length()
        if v.ones(index) % size or count > _MOST_LANES or start + count * size > space.size:
            return None
        elements = self._read(space, tuple(range(start, start + count * size, size)), size)
        index = v.apply(lir.SHR, index, size.bit_length() - 1)
        # Known bits say nothing of channels that have no invocation.
        bounded = v.make(lir.AND, u32, index.lanes, (index, v.number(count - 1, index)))
        return v.shuffle(elements, bounded)
