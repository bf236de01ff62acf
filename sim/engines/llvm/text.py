"""Builds LLVM IR as text, which is far cheaper to make than llvmlite's objects.

`Module` and `Body` hold the lines. `Lanes` adds typed values, so that arithmetic reads as formulas.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from typing import NamedTuple

from ir.types import Type
from sim.lir.opcodes import LaneType

_FLOAT_ELEMENTS = {Type.f32: "float", Type.f64: "double"}
_LIKELY = '!prof !{!"branch_weights", i32 2000, i32 1}'


class Module:
    """A module's declarations and helper definitions, each kept once.

    `hardware_f16` says whether the target converts f16 itself. None asks the host.
    """

    def __init__(self, hardware_f16: bool | None = None) -> None:
        self.hardware_f16 = hardware_f16
        self._lines: dict[str, None] = {}
        self.helpers: set[str] = set()  # names of the functions that are defined here

    def declare(self, line: str) -> None:
        self._lines[line] = None

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"


class Body:
    """The lines of one function. `label` names the block that they have come to."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines: list[str] = []
        self.label = "entry"
        self._names = 0

    def fresh(self, prefix: str) -> str:
        """An unused name, with no sigil but what `prefix` has."""
        self._names += 1
        return f"{prefix}{self._names}"

    def do(self, line: str) -> None:
        """Appends a line that gives no result."""
        self.lines.append(line)

    def emit(self, rhs: str) -> str:
        """Appends an instruction, and gives the name of its result."""
        name = self.fresh("%v")
        self.lines.append(f"{name} = {rhs}")
        return name

    def start(self, label: str) -> None:
        self.do(f"{label}:")
        self.label = label

    def new_label(self) -> str:
        return self.fresh("L")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: str, yes: str, no: str, likely: bool = False) -> None:
        self.do(f"br i1 {condition}, label %{yes}, label %{no}" + f", {_LIKELY}" * likely)

    def unless(self, condition: str, label: str) -> None:
        """Leaves for `label` in the rare case that the condition fails."""
        rest = self.new_label()
        self.branch(condition, rest, label, likely=True)
        self.start(rest)

    def at(self, pointer: str, offset: int | str) -> str:
        """The address `offset` bytes past a pointer. The offset is an i64."""
        return self.emit(f"getelementptr i8, ptr {pointer}, i64 {offset}") if offset else pointer

    def splat(self, scalar: str, type: LaneType, lanes: int) -> str:
        """A vector with a scalar in every lane."""
        vector = vector_type(type, lanes)
        first = self.emit(f"insertelement {vector} poison, {element_type(type)} {scalar}, i32 0")
        return self.emit(
            f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        )

    def call(self, result_type: str, name: str, *typed_args: str) -> str:
        """Calls a function, and declares it. An argument is its type, a space and its value."""
        name = name.removeprefix("@")
        if name not in self.module.helpers:
            parameters = ", ".join(map(_type_of, typed_args))
            self.module.declare(f"declare {result_type} @{name}({parameters})")
        line = f"call {result_type} @{name}({', '.join(typed_args)})"
        if result_type != "void":
            return self.emit(line)
        self.do(line)
        return ""


def _type_of(typed: str) -> str:
    return typed[: typed.index(">") + 1] if typed[0] == "<" else typed.partition(" ")[0]


def element_type(lane_type: LaneType) -> str:
    """The LLVM type of one lane. An f16 is held as its bits, since few hosts compute in it."""
    if lane_type is None:
        return "i1"
    return _FLOAT_ELEMENTS.get(lane_type) or f"i{lane_type.bits}"


def vector_type(lane_type: LaneType, lanes: int) -> str:
    """The LLVM type of a vector, or of a plain scalar for 0 lanes."""
    element = element_type(lane_type)
    return f"<{lanes} x {element}>" if lanes else element


def constant(lane_type: LaneType, lanes: int, bits: int | tuple[int, ...]) -> str:
    """A literal, without its type, that has exactly these bits: for all lanes, or for each."""
    element = element_type(lane_type)
    if isinstance(bits, tuple):
        if len(set(bits)) > 1:
            return "<" + ", ".join(f"{element} {_scalar(lane_type, b)}" for b in bits) + ">"
        bits = bits[0]
    scalar = _scalar(lane_type, bits)
    return f"splat ({element} {scalar})" if lanes else scalar


def _scalar(lane_type: LaneType, bits: int) -> str:
    if lane_type is None:
        return "true" if bits & 1 else "false"
    bits &= lane_type.all_ones
    if lane_type is Type.f64:
        return f"0x{bits:016X}"
    if lane_type is not Type.f32:
        return str(bits)
    # LLVM spells a float as the double of the same value.
    value = lane_type.from_bits(bits)
    if math.isnan(value):
        return f"bitcast (i32 {bits} to float)"
    return "0x" + struct.pack(">d", value).hex().upper()


class Vector(NamedTuple):
    """An LLVM name or literal, with its lanes' type."""

    type: LaneType
    text: str

    @property
    def numeric(self) -> Type:
        """The type of a value that is not a truth value."""
        assert self.type is not None
        return self.type


class Lanes:
    """Emits operations on vectors of `count` lanes into `body`.

    A Python number stands for a constant of the other operand's type.
    """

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
        """Compares two values, by a `comparison` such as `icmp eq` or `fcmp olt`."""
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
        """Whether any lane is true, as a scalar i1."""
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
