"""The shadows of shared memory, private memory and the register file.

Each kind of memory grows to three times its size: the data, a mask of its set bits, and an origin
for each dword. The engine clears all three just when their contents are lost, and zero means unset.
"""

from __future__ import annotations

from ir.types import Type, u8, u16, u32
from sim.lir import opcodes as lir
from sim.lir.code import Const, Kernel, Op, Space, SpaceKind, Value, like
from sim.tools.checks.values.rules import ShadowedValue
from sim.tools.checks.values.shadows import Shadow, ShadowBuilder
from sim.tools.checks.values.sites import UNKNOWN, Origins

_ALIGNMENT = 32
_DWORD = u32.size
_MASKS, _ORIGINS = 1, 2


class ShadowMemory:
    """Emits the accesses to shadow memory that go with each load, store and atomic."""

    def __init__(self, kernel: Kernel, code: ShadowBuilder, origins: Origins) -> None:
        self._code, self._origins = code, origins
        sizes = {
            SpaceKind.SHARED: kernel.shared_bytes,
            SpaceKind.PRIVATE: kernel.private_bytes,
            SpaceKind.REGISTERS: kernel.register_bytes,
        }
        self._strides = {kind: size + -size % _ALIGNMENT for kind, size in sizes.items()}

    def load(self, op: Op, space: Space) -> Shadow:
        type = _type(op)
        set_bits = self._code.access(op, lir.LOAD, self._masks(space), type, op.args[0])
        return self._loaded(op, space, set_bits)

    def store(self, op: Op, space: Space, shadow: Shadow | None) -> None:
        code, offsets = self._code, op.args[0]
        code.access(op, lir.STORE, self._masks(space), None, offsets, self._set_bits(op, shadow))
        self._store_origin(op, space, shadow)

    def forget(self, op: Op) -> None:
        """Makes all of a private array unset, as it is when a thread starts."""
        code, space = self._code, op.space
        assert space is not None
        start = op._replace(opcode=lir.STORE, args=op.args * 2)
        for area in (self._masks(space), self._dwords(start, space)[0]):
            type = next(t for t in (u32, u16, u8) if not (area.start | area.size) % t.size)
            zero = Const(0, type, code.width)
            for offset in range(0, area.size, type.size):
                code.access(op, lir.STORE, area, None, Const(offset, u32, code.width), zero)

    def atomic(self, op: Op, space: Space, operands: list[ShadowedValue]) -> Shadow:
        """Shadows an atomic. The same lanes update the mask in the same order as the data."""
        code, offsets, masks, type = self._code, op.args[0], self._masks(space), _type(op)
        shadows = [operand.shadow for operand in operands if operand.shadow]
        unset = None
        if shadows:
            bits = shadows[0].bits
            bits = code.alu(lir.OR, bits, shadows[1].bits) if shadows[1:] else bits
            unset = Shadow(bits, code.first_origin(*shadows))
        set_bits = self._set_bits(op, unset)
        if op.opcode in (lir.ATOMIC_STORE, lir.ATOMIC_EXCHANGE):
            old = code.access(op, lir.ATOMIC_EXCHANGE, masks, type, offsets, set_bits)
        elif op.opcode in (lir.ATOMIC_AND, lir.ATOMIC_OR):
            forced = code.unsigned(operands[0].value)
            forced = code.alu(lir.NOT, forced) if op.opcode is lir.ATOMIC_AND else forced
            old = code.access(op, lir.ATOMIC_OR, masks, type, offsets, forced)
            if unset:
                code.access(op, lir.ATOMIC_AND, masks, None, offsets, set_bits)
        elif unset:
            old = code.access(op, lir.ATOMIC_AND, masks, type, offsets, set_bits)
        else:
            old = code.access(op, lir.ATOMIC_LOAD, masks, type, offsets)
        misaligned = code.any(code.alu(lir.AND, offsets, like(offsets, type.size - 1)))
        found = self._loaded(op, space, code.alu(lir.SELECT, misaligned, like(old, -1), old))
        self._store_origin(op, space, unset)
        return found

    def _set_bits(self, op: Op, shadow: Shadow | None) -> Value:
        if shadow is None:
            return Const(_type(op).all_ones, _type(op), op.args[0].lanes)
        return self._code.alu(lir.NOT, shadow.bits)

    def _loaded(self, op: Op, space: Space, set_bits: Value) -> Shadow:
        code, offsets, type = self._code, op.args[0], _type(op)
        bits = code.alu(lir.NOT, set_bits)
        if not (isinstance(offsets, Const) and space.kind is SpaceKind.REGISTERS):
            # What lies out of bounds is another check's finding.
            inside = code.compare(
                lir.CMP_LT, offsets, like(offsets, max(space.size - type.size + 1, 0))
            )
            bits = code.alu(lir.SELECT, inside, bits, like(bits, 0))
        area, dwords = self._dwords(op, space)
        stored = code.access(op, lir.LOAD, area, u32, dwords[0])
        if dwords[1:]:
            low = code.any(code.value(lir.CONVERT, u32, bits.lanes, bits))
            stored = code.alu(
                lir.SELECT, low, stored, code.access(op, lir.LOAD, area, u32, dwords[1])
            )
        first = self._origins.add(op)
        fresh = like(offsets, UNKNOWN) if first == UNKNOWN else self._plus(offsets, first)
        return Shadow(bits, code.alu(lir.SELECT, code.any(stored), stored, fresh))

    def _store_origin(self, op: Op, space: Space, shadow: Shadow | None) -> None:
        """Stores an origin only where something is unset, so a set byte spares its neighbours'."""
        if shadow is not None:
            code = self._code
            where = op._replace(enable=code.among(code.any(shadow.bits), op.enable))
            area, dwords = self._dwords(op, space)
            for offsets in dwords:
                code.access(where, lir.STORE, area, None, offsets, shadow.origin)

    def _masks(self, space: Space) -> Space:
        start = space.start + _MASKS * self._strides[space.kind]
        return Space(space.kind, start, space.size, "masks")

    def _dwords(self, op: Op, space: Space) -> tuple[Space, list[Value]]:
        """The space and the offsets that hold the origins of an access's unset bits."""
        skew, offsets = space.start % _DWORD, op.args[0]
        start = space.start - skew + _ORIGINS * self._strides[space.kind]
        size = skew + space.size
        first = self._plus(offsets, skew, keep=-_DWORD)
        return Space(space.kind, start, size + -size % _DWORD, "origins"), [
            self._plus(first, byte) for byte in range(0, _type(op).size, _DWORD)
        ]

    def _plus(self, offsets: Value, addend: int, keep: int = -1) -> Value:
        """Adds to offsets. Constants stay so, which makes register accesses plain moves."""
        if isinstance(offsets, Const):
            keep &= u32.all_ones
            if isinstance(offsets.bits, int):
                return offsets._replace(bits=offsets.bits + addend & keep)
            return offsets._replace(bits=tuple(bits + addend & keep for bits in offsets.bits))
        total = self._code.alu(lir.ADD, offsets, like(offsets, addend)) if addend else offsets
        return total if keep == -1 else self._code.alu(lir.AND, total, like(offsets, keep))


def _type(op: Op) -> Type:
    return op.access_type.unsigned
