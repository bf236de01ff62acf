"""Finds the private arrays in scratch memory: addresses in which each channel has its own part."""

from __future__ import annotations

from typing import NamedTuple

from ir.addresses import NOWHERE
from ir.types import u32, u64
from sim.lir import opcodes as lir
from sim.lir.code import Const, Space, SpaceKind, Value, constant_bits, like, table
from sim.lir.folding import shift_count
from sim.lir.promote.values import Values

_DEEPEST = 8
_FAR = 1 << 31  # an offset that is out of bounds, and stays so with a channel's part added


class NotPrivateError(Exception):
    """Some access to scratch memory may reach another channel's bytes."""


class _Address(NamedTuple):
    """Channel c is at `rest + c * step`, unless both are out of bounds."""

    rest: Value
    step: int


class Scratch:
    """With `private`, it becomes memory that each channel has for itself, so threads can fuse."""

    def __init__(self, values: Values, private: bool) -> None:
        self._v, self._private = values, private
        self._step = 0
        self.private_bytes = 0

    def place(self, space: Space, offsets: Value, size: int) -> tuple[Space, Value]:
        """Where an access of `size` bytes for each channel goes."""
        v = self._v
        address = self._split(v.unsigned(offsets), 0, space, _DEEPEST)
        if not self._private:
            if address is None:
                return space, offsets
            own = table(channel * address.step for channel in range(v.width))
            return space, v.alu(lir.ADD, address.rest, own)
        if address is None:
            raise NotPrivateError
        self._step = step = self._step or address.step
        row = step * v.width
        if address.step != step or step & step - 1 or space.size % row:
            raise NotPrivateError
        if v.ones(address.rest) % row + size > step:
            raise NotPrivateError
        self.private_bytes = space.size // v.width
        index = v.apply(lir.SHR, address.rest, row.bit_length() - 1)
        start = v.apply(lir.SHL, index, step.bit_length() - 1)
        private = Space(SpaceKind.PRIVATE, 0, self.private_bytes, space.name)
        return private, v.alu(lir.ADD, start, v.apply(lir.AND, address.rest, step - 1))

    def has_qwords(self, space: Space, offsets: Value) -> bool:
        """Whether each channel's offset is that of its own aligned qword."""
        address = self._split(self._v.unsigned(offsets), 0, space, _DEEPEST)
        if address is None or address.step != u64.size:
            return False
        return not (self._v.ones(address.rest) | space.size) % u64.size

    def keep_shared(self) -> None:
        """For an access that is not one for each channel."""
        if self._private:
            raise NotPrivateError

    def _split(self, value: Value, added: int | None, space: Space, depth: int) -> _Address | None:
        """The address `value + added`. With None, more is still to be added."""
        v, op = self._v, self._v.def_of(value)
        if op is None or not depth:
            return None
        args = [arg.as_type(u32) for arg in op.args[-2:]]
        if op.opcode is lir.SELECT and added is not None:
            other = constant_bits(args[1])
            if other is None or not space.size <= (other + added) & u32.all_ones <= NOWHERE.bits:
                return None
            inside = self._split(args[0], added, space, depth - 1)
            far = Const(_FAR, u32, value.lanes)
            return inside and inside._replace(rest=v.alu(lir.SELECT, op.args[0], inside.rest, far))
        if op.opcode is lir.ADD and added is not None and (bits := constant_bits(args[1])):
            return self._split(args[0], added + bits, space, depth - 1)
        if op.opcode is lir.ADD:
            for own, other_part in (args, args[::-1]):
                if found := self._split(own, None, space, depth - 1):
                    rest = v.alu(lir.ADD, found.rest, other_part)
                    return found._replace(rest=v.apply(lir.ADD, rest, added or 0))
            return None
        step = _factor(op.opcode, args[-1]) if op.opcode in (lir.MUL, lir.SHL) else 1
        channel = args[0] if op.opcode in (lir.MUL, lir.SHL) else value
        if step and step < space.size and self._is_channel(channel):
            return _Address(like(value, added or 0), step)
        return None

    def _is_channel(self, value: Value) -> bool:
        """Whether it is the local index, less the thread's first."""
        v, masked = self._v, self._v.match_constant(value, lir.AND)
        if masked and masked[1] == v.width - 1:
            value = masked[0]
        elif v.ones(value) >= v.width:
            return False
        factors, (x, y, _) = self._id_factors(value, _DEEPEST), v.workgroup_size
        return factors is not None and all(
            count == 1 or (factor - wanted) % v.width == 0
            for factor, wanted, count in zip(factors, (1, x, x * y), v.workgroup_size, strict=True)
        )

    def _id_factors(self, value: Value, depth: int) -> list[int] | None:
        """If it is a sum of multiples of the local ids."""
        op = self._v.def_of(value)
        if op is None or not depth:
            return None
        if op.opcode is lir.LOCAL_ID:
            return [int(axis == op.axis) for axis in range(3)]
        first = self._id_factors(op.args[0], depth - 1) if len(op.args) == 2 else None
        if first and op.opcode is lir.ADD and (second := self._id_factors(op.args[1], depth - 1)):
            return [a + b for a, b in zip(first, second, strict=True)]
        if first and (factor := _factor(op.opcode, op.args[1])):
            return [n * factor for n in first]
        return None


def _factor(opcode: lir.Opcode, operand: Value) -> int | None:
    if opcode is lir.SHL and (count := shift_count(operand)) is not None:
        return 1 << count
    return constant_bits(operand) if opcode is lir.MUL else None
