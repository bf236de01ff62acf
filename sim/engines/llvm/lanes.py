"""Typed LLVM values with a fixed lane count, so that arithmetic reads as formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ir.types import Type
from sim.engines.llvm.text import Body, constant, element_type, vector_type
from sim.lir.opcodes import LaneType


class Vector(NamedTuple):
    type: LaneType
    text: str

    @property
    def numeric(self) -> Type:
        """The type of a value that is not a truth value."""
        assert self.type is not None
        return self.type


class Lanes:
    """Emits into `body`. A Python number stands for a constant of the other operand's type."""

    def __init__(self, body: Body, count: int) -> None:
        self.body = body
        self.count = count

    def spell(self, lane_type: LaneType) -> str:
        return vector_type(lane_type, self.count)

    def typed(self, value: Vector) -> str:
        return f"{self.spell(value.type)} {value.text}"

    def bits(self, lane_type: LaneType, bits: int) -> Vector:
        return Vector(lane_type, constant(lane_type, self.count, bits))

    def number(self, lane_type: LaneType, value: Vector | float) -> Vector:
        if isinstance(value, Vector):
            return value
        return self.bits(lane_type, int(value) if lane_type is None else lane_type.to_bits(value))

    def binary(self, instruction: str, a: Vector, b: Vector | float) -> Vector:
        b = self.number(a.type, b)
        return Vector(a.type, self.body.emit(f"{instruction} {self.typed(a)}, {b.text}"))

    def test(self, comparison: str, a: Vector, b: Vector | float) -> Vector:
        """`comparison` is such as `icmp eq` or `fcmp olt`."""
        return Vector(None, self.binary(comparison, a, b).text)

    def select(self, condition: Vector, a: Vector | float, b: Vector) -> Vector:
        a = self.number(b.type, a)
        operands = ", ".join(map(self.typed, (condition, a, b)))
        return Vector(b.type, self.body.emit(f"select {operands}"))

    def cast(self, instruction: str, value: Vector, to: LaneType) -> Vector:
        if element_type(value.type) == element_type(to):
            return Vector(to, value.text)
        return Vector(to, self.body.emit(f"{instruction} {self.typed(value)} to {self.spell(to)}"))

    def view(self, value: Vector, to: Type) -> Vector:
        return self.cast("bitcast", value, to)

    def resize(self, value: Vector, to: Type) -> Vector:
        """Truncates an integer, or extends it by its own type."""
        if to.bits < value.numeric.bits:
            return self.cast("trunc", value, to)
        return self.cast("sext" if value.numeric.is_signed else "zext", value, to)

    def intrinsic(
        self, name: str, first: Vector, *others: Vector | float, flag: str | None = None
    ) -> Vector:
        """Calls `llvm.<name>`, whose operands and result have one type."""
        args = [self.typed(self.number(first.type, value)) for value in (first, *others)]
        if flag:
            args.append(flag)
        full_name = f"llvm.{name}.{self._suffix(first.numeric)}"
        return Vector(first.type, self.body.call(self.spell(first.type), full_name, *args))

    def any(self, truths: Vector) -> str:
        """A scalar i1."""
        if not self.count:
            return truths.text
        packed = self.body.emit(f"bitcast {self.typed(truths)} to i{self.count}")
        return self.body.emit(f"icmp ne i{self.count} {packed}, 0")

    def outlined(self, build: Callable[..., Vector], result: Type, *args: Vector) -> Vector:
        """Calls `build(lanes, *args)` as a function that the module defines once."""
        module = self.body.module
        name = f"gen9sim.{build.__name__.strip('_')}.{self._suffix(args[0].numeric)}"
        if name not in module.helpers:
            module.helpers.add(name)
            inner = Lanes(Body(module), self.count)
            parameters = [Vector(arg.type, f"%a{i}") for i, arg in enumerate(args)]
            inner.body.do(f"ret {self.typed(build(inner, *parameters))}")
            head = f"{self.spell(result)} @{name}({', '.join(map(self.typed, parameters))})"
            lines = "\n".join(inner.body.lines)
            module.declare(f"define internal {head} nounwind memory(none) {{\nentry:\n{lines}\n}}")
        return Vector(result, self.body.call(self.spell(result), name, *map(self.typed, args)))

    def _suffix(self, element: Type) -> str:
        name = element.name if element in (Type.f32, Type.f64) else f"i{element.bits}"
        return f"v{self.count}{name}" if self.count else name
