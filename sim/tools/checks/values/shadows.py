"""Shadows, and the builder of the lane code that carries them."""

from __future__ import annotations

from typing import NamedTuple

from ir.types import Type, u32
from sim.lir import opcodes as lir
from sim.lir.builder import Builder
from sim.lir.code import Const, Kernel, Op, Space, Value, like
from sim.lir.opcodes import LaneType


class Shadow(NamedTuple):
    """A value's unset bits, and in each lane that has any, their origin. None stands for none."""

    bits: Value
    origin: Value


def bits_type(type: LaneType) -> LaneType:
    """The type of a value's shadow bits: unsigned, or None for a truth value."""
    return type and type.unsigned


def all_unset(value: Value, origin: int) -> Shadow:
    """The shadow of a value whose every bit is unset."""
    bits = like(value.as_type(bits_type(value.type)), -1)
    return Shadow(bits, Const(origin, u32, value.lanes))


class ShadowBuilder(Builder):
    """Builds a kernel again, with shadows. An op stays only if it is kept or a kept op needs it."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.variables)
        self.width = kernel.width
        self._kept: set[int] = set()  # by identity

    def keep(self, op: Op) -> None:
        """Appends one of the kernel's own ops, or a hook."""
        self.ops.append(op)
        self._kept.add(id(op))

    def is_kept(self, op: Op) -> bool:
        return id(op) in self._kept

    def access(
        self, model: Op, opcode: lir.Opcode, space: Space, type: Type | None, *args: Value
    ) -> Value:
        """Accesses memory in the lanes of `model`. It has a result if it has a `type`."""
        result = type and self.variable(type, args[0].lanes)
        op = Op(opcode, result, args, self.origin, False, model.enable, space)
        self.ops.append(op._replace(first_channel=model.first_channel))
        return result or args[0]

    def any(self, bits: Value) -> Value:
        """Whether each lane has any of these bits set."""
        return bits if bits.type is None else self.compare(lir.CMP_NE, bits, like(bits, 0))

    def spread(self, truths: Value, type: LaneType) -> Value:
        """The bits of a `type` that are all ones where the truths hold, and else zero."""
        zero = Const(0, bits_type(type), truths.lanes)
        return truths if type is None else self.alu(lir.SELECT, truths, like(zero, -1), zero)

    def among(self, truths: Value, enable: Value | None) -> Value:
        """The truths, in just the lanes of an op with this `enable`."""
        return self.alu(lir.AND, truths, enable or self.enabled(truths.lanes))

    def first_origin(self, *shadows: Shadow | None) -> Value:
        """In each lane, the origin of the first shadow that has an unset bit there."""
        *others, origin = (shadow for shadow in shadows if shadow)
        chosen = origin.origin
        for shadow in reversed(others):
            if shadow.origin != chosen:
                chosen = self.alu(lir.SELECT, self.any(shadow.bits), shadow.origin, chosen)
        return chosen
