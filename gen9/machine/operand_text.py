"""Operands in `iga64` syntax."""

from __future__ import annotations

import math

import ir
from gen9.machine.align1 import FIRST_MME, mme_number
from gen9.machine.instruction import ArfKind, Register, Source, VectorImm
from ir.operands import SCALAR

# fmt: off
TYPE_NAMES = {
    ir.u8: "ub", ir.i8: "b", ir.u16: "uw", ir.i16: "w", ir.f16: "hf", ir.u32: "ud", ir.i32: "d",
    ir.f32: "f", ir.u64: "uq", ir.i64: "q", ir.f64: "df",
}
# fmt: on
_UNNUMBERED = (ArfKind.null, ArfKind.ce, ArfKind.sp, ArfKind.ip)
_UNDIVIDED = (ArfKind.null, ArfKind.ce, ArfKind.ip)
_NO_MME = 8
_SMALLEST_NORMAL = {ir.f16: 2.0**-14, ir.f32: 2.0**-126, ir.f64: 2.0**-1022}


def name(register: Register) -> str:
    """`r5`, `acc0` or `r[a0.1,64]`."""
    kind, number = register.arf, register.number
    if register.address is not None:
        return f"r[a0.{register.address}{f',{register.offset}' if register.offset else ''}]"
    if kind is None:
        return f"r{number}"
    if kind is ArfKind.acc and number >= FIRST_MME:
        return f"mme{number - FIRST_MME}"
    return kind.name if kind in _UNNUMBERED and not number else f"{kind.name}{number}"


def start(register: Register) -> str:
    """The name, and the first element."""
    if register.address is not None or (register.arf in _UNDIVIDED and not register.offset):
        return name(register)
    return f"{name(register)}.{register.offset // register.type.size}"


def typed(text: str, register: Register) -> str:
    return f"{text}:{TYPE_NAMES[register.type]}"


def modifiers(register: Register, *, bitwise: bool = False) -> str:
    return ("~" if bitwise else "-") * register.negate + "(abs)" * register.absolute


def destination(register: Register) -> str:
    return typed(f"{start(register)}<{register.region.vstride}>", register)


def source(operand: Source, *, bitwise: bool = False) -> str:
    if not isinstance(operand, Register):
        return immediate(operand)
    region = operand.region
    rows = "" if operand.per_row else f"{region.vstride};"
    shape = f"<{rows}{region.width},{region.hstride}>"
    return typed(modifiers(operand, bitwise=bitwise) + start(operand) + shape, operand)


def ternary_source(register: Register, *, last: bool) -> str:
    scalar, packed = ("<0>", "<1>") if last else ("<0;0>", "<2;1>")
    shape = scalar if register.region == SCALAR else packed
    return typed(modifiers(register) + start(register) + shape, register)


def macro_operand(register: Register) -> str:
    number = mme_number(register)
    mme = "nomme" if number == _NO_MME else f"mme{number}"
    return typed(f"{modifiers(register)}{name(register)}.{mme}", register)


def align16_operand(register: Register) -> str:
    """A spelling of our own, for comments: `iga64` has none."""
    if register.swizzle is not None:
        channels = "".join("xyzw"[channel] for channel in register.swizzle)
        rows = "" if register.per_row else register.region.vstride
        return f"{start(register)}<{rows}>.{channels}"
    mask = register.write_mask or 0
    channels = "".join(channel for n, channel in enumerate("xyzw") if mask >> n & 1)
    return f"{start(register)}.{channels or 'none'}"


def immediate(operand: ir.Imm | VectorImm) -> str:
    if isinstance(operand, VectorImm):
        return f"0x{operand.bits:X}:{operand.kind}"
    type = operand.type
    number = _decimal(operand) if type.is_float else str(operand.value) if type.is_signed else None
    return f"{number or f'0x{operand.bits:X}'}:{TYPE_NAMES[type]}"


def _decimal(operand: ir.Imm) -> str | None:
    """A short decimal that gives these bits, if there is one."""
    value = operand.value
    if math.isinf(value):
        return str(value)
    if math.isnan(value) or 0 < abs(value) < _SMALLEST_NORMAL[operand.type]:
        return None
    short = float(f"{value:.6g}")
    exact = short == value or (operand.type is ir.f32 and ir.f32.to_bits(short) == operand.bits)
    return repr(short) if exact else None
