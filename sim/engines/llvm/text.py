"""LLVM IR as text, which is far cheaper to make than llvmlite's objects."""

from __future__ import annotations

import math
import struct

from ir.types import Type
from sim.lir.opcodes import LaneType

_FLOAT_ELEMENTS = {Type.f32: "float", Type.f64: "double"}


class Module:
    """Declarations and helper definitions, each kept once.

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
    """The lines of one function."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines: list[str] = []
        self._names = 0

    def fresh(self, prefix: str) -> str:
        """An unused name, with no sigil but what `prefix` has."""
        self._names += 1
        return f"{prefix}{self._names}"

    def do(self, line: str) -> None:
        self.lines.append(line)

    def emit(self, rhs: str) -> str:
        """Appends an instruction, and gives the name of its result."""
        name = self.fresh("%v")
        self.lines.append(f"{name} = {rhs}")
        return name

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
    """An f16 is held as its bits, since few hosts compute in it."""
    if lane_type is None:
        return "i1"
    return _FLOAT_ELEMENTS.get(lane_type) or f"i{lane_type.bits}"


def vector_type(lane_type: LaneType, lanes: int) -> str:
    """With 0 lanes, a plain scalar."""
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
