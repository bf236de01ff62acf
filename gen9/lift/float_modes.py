"""cr0's rounding and denormal modes, on top of an IR that rounds to nearest and keeps denormals."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import ir
from gen9.lift.emitter import LiftEmitter, NotModelledError, Number
from gen9.lift.operands import OperandLifter
from gen9.machine.instruction import ArfKind, Instruction, Register, Source
from ir.operands import Operand

_ALL = 0xFFFFFFFF

_ALT_MODE = 0x1
_ROUNDING, _UP, _DOWN, _TOWARD_ZERO = 0x30, 0x10, 0x20, 0x30
_KEEPS_DENORMALS = {ir.f64: 0x40, ir.f32: 0x80, ir.f16: 0x400}
_LEAST_NORMAL = {ir.f64: 2.0**-1022, ir.f32: 2.0**-126, ir.f16: 2.0**-14}
_ONE, _ZERO = ir.Imm.of(1, ir.f64), ir.Imm.of(0, ir.f64)


class KnownBits(NamedTuple):
    """What is known of cr0.0: the bits that are set in `known` are those of `value`."""

    value: int
    known: int

    def field(self, mask: int) -> int | None:
        return self.value & mask if self.known & mask == mask else None

    def meet(self, other: KnownBits) -> KnownBits:
        known = self.known & other.known & ~(self.value ^ other.value)
        return KnownBits(self.value & known, known)


_UNKNOWN = KnownBits(0, 0)


def track_cr0(
    code: Mapping[int, Instruction], successors: Callable[[int], Iterable[int]]
) -> dict[int, KnownBits]:
    """What is known of cr0.0 at each instruction, so that most float code need not read it.

    `successors` must give every instruction that the thread may run next.
    """
    states, pending = {0: KnownBits(0, _ALL)}, [0]
    while pending:
        offset = pending.pop()
        after = _cr0_after(code[offset], states[offset])
        for target in successors(offset):
            met = states[target].meet(after) if target in states else after
            if states.get(target) != met:
                states[target] = met
                pending.append(target)
    return states


def _is_cr0(operand: Source | None) -> bool:
    if not isinstance(operand, Register) or operand.arf is not ArfKind.cr:
        return False
    return not (operand.offset or operand.negate or operand.absolute) and operand.type.size == 4


def _cr0_after(instruction: Instruction, old: KnownBits) -> KnownBits:
    target, sources = instruction.destination, instruction.sources
    if target is None or target.arf is not ArfKind.cr or target.offset >= 4:
        return old
    last = sources[-1] if sources else None
    if not (_is_cr0(target) and isinstance(last, ir.Imm) and last.type.is_integer):
        return _UNKNOWN
    bits, opcode = int(last.value) & _ALL, instruction.opcode
    if instruction.saturate or not (opcode == "mov" or _is_cr0(sources[0])):
        return _UNKNOWN
    new = {
        "mov": KnownBits(bits, _ALL),
        "or": KnownBits(old.value | bits, old.known | bits),
        "and": KnownBits(old.value & bits, old.known | ~bits & _ALL),
        "xor": KnownBits((old.value ^ bits) & old.known, old.known),
    }.get(opcode, _UNKNOWN)
    return new if instruction.no_mask and instruction.predicate is None else new.meet(old)


class FloatModes:
    """Applies cr0's modes to one instruction. Bits that are not known are read at run time."""

    def __init__(self, e: LiftEmitter, operands: OperandLifter, cr0: KnownBits) -> None:
        self.e, self.operands, self.cr0 = e, operands, cr0

    def flushes(self, type: ir.Type) -> bool:
        """Whether denormals of this type may be flushed to zero."""
        if type.is_float and self.cr0.field(_ALT_MODE):
            raise NotModelledError("float arithmetic in cr0's ALT mode")
        return type.is_float and not self.cr0.field(_KEEPS_DENORMALS[type])

    @property
    def is_directed(self) -> bool:
        """Whether rounding may be other than to nearest."""
        return self.cr0.field(_ROUNDING) != 0

    @property
    def is_surely_directed(self) -> bool:
        return bool(self.cr0.field(_ROUNDING))

    def flushed(self, number: Number) -> Number:
        e, type = self.e, number.type
        if not self.flushes(type):
            return number
        value = e.value("mov", type, number)
        tiny = e.compare("lt", abs(value), _LEAST_NORMAL[type])
        sign = e.value("and", type.unsigned, value.view(type.unsigned), 1 << type.bits - 1)
        flushes = e.logic("and", tiny, self._has(_KEEPS_DENORMALS[type], 0))
        return e.value("select", type, flushes, sign.view(type), value)

    def rounded(self, opcode: str, sources: Sequence[Number], nearest: ir.VReg) -> ir.VReg:
        """The result of add, mul, fma or convert in cr0's mode, given the nearest one.

        It is the nearest or its neighbour, by the sign of the exact error.
        """
        e, type = self.e, nearest.type
        a, b, c = self._as_multiply_add(opcode, sources)
        error = self._error(a, b, c, e.value("convert", ir.f64, nearest))
        up, down, inward = (self._has(_ROUNDING, mode) for mode in (_UP, _DOWN, _TOWARD_ZERO))
        bits = nearest.view(type.signed)
        negative = e.compare("lt", bits, 0)
        positive = e.logic("not", negative)
        too_low, too_high = e.compare("gt", error, 0), e.compare("lt", error, 0)
        rises = e.logic("and", too_low, e.logic("or", up, e.logic("and", inward, negative)))
        falls = e.logic("and", too_high, e.logic("or", down, e.logic("and", inward, positive)))
        step = e.value("select", bits.type, e.logic("xor", rises, negative), 1, -1)
        moved = e.value("add", bits.type, bits, step).view(type)
        result = e.value("select", type, e.logic("or", rises, falls), moved, nearest)
        if opcode in ("add", "fma"):
            # Terms that cancel exactly give -0 when rounding down.
            mirrored = e.value("fma", ir.f64, -a, b, -c)
            cancels = e.logic("and", down, e.compare("eq", mirrored, 0))
            cancels = e.logic("and", cancels, e.compare("eq", result, 0))
            is_exact = e.logic("and", cancels, e.compare("eq", error, 0))
            e.emit("convert", result, -mirrored, predicate=is_exact)
        return result

    def _has(self, mask: int, value: int) -> Operand:
        if (known := self.cr0.field(mask)) is not None:
            return ir.FlagImm(known == value)
        return self.e.compare("eq", self.e.value("and", ir.u32, self.operands.control, mask), value)

    def _as_multiply_add(self, opcode: str, sources: Sequence[Number]) -> list[ir.VReg]:
        """Three f64 values a, b and c, such that the operation's exact result is a * b + c."""
        e, first = self.e, sources[0]
        if first.type.is_integer and first.type.size == 8:
            whole = e.value("mov", first.type, first)
            low = e.value("and", first.type, whole, 0xFFFFFFFF)
            opcode, sources = "add", (e.value("xor", first.type, whole, low), low)
        terms = {
            "convert": (first, _ONE, _ZERO),
            "add": (sources[0], _ONE, sources[-1]),
            "mul": (*sources, _ZERO),
        }.get(opcode, sources)
        return [e.value("convert", ir.f64, term) for term in terms]

    def _error(self, a: ir.VReg, b: ir.VReg, c: ir.VReg, result: ir.VReg) -> ir.VReg:
        """A value with the sign of a * b + c - result, by Boldo and Muller's exact fma error."""
        e = self.e

        def f64(opcode: str, *sources: Operand) -> ir.VReg:
            return e.value(opcode, ir.f64, *sources)

        def two_sum(x: ir.VReg, y: ir.VReg) -> tuple[ir.VReg, ir.VReg]:
            total = f64("add", x, y)
            from_y = f64("sub", total, x)
            return total, f64(
                "add", f64("sub", x, f64("sub", total, from_y)), f64("sub", y, from_y)
            )

        product = f64("mul", a, b)
        partial, first_rest = two_sum(c, f64("fma", a, b, -product))
        total, second_rest = two_sum(product, partial)
        error = f64("add", f64("add", f64("sub", total, result), second_rest), first_rest)
        largest = f64("max", f64("max", abs(a), abs(b)), abs(c))
        overflowed = e.logic(
            "and", e.compare("lt", largest, math.inf), e.compare("eq", abs(result), math.inf)
        )
        return f64("select", overflowed, -result, error)
