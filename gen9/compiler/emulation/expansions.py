"""The table of the instructions that the EU lacks, and the expansion that computes each."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

import attrs

from gen9.compiler.emulation import bits, floats, integers
from ir.build.term import Comparison, Term
from ir.instruction import Instruction
from ir.opcodes import ASR, CMP, CONVERT, MOV, OPCODES, SELECT, SHL, SHR, SUB, Opcode
from ir.operands import Imm, RegisterOperand
from ir.types import INTEGER_TYPES, Type, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

_BELOW_F32 = (1 << 29) - 1  # the bits of an f64's fraction that an f32 lacks

# From the instruction's sources, flags aside, to its result.
_Expansion: TypeAlias = Callable[..., Term]
SHIFTS = (SHL, SHR, ASR)
_BYTES, _NARROW, _QWORDS = (u8, i8), (u8, i8, u16, i16), (u64, i64)
_NOT_U32 = tuple(type for type in INTEGER_TYPES if type is not u32)
_ROUNDINGS = ("floor", "ceil", "trunc", "round_even", "fract")
_BYTE_ARITHMETIC = ("add", "sub", "mul", "min", "max", "and", "or", "xor", "not")


def converts_directly(source: Type, result: Type) -> bool:
    """Whether the EU converts between two types in one instruction."""
    if source.size == 1 or result.size == 1:
        other = result if source.size == 1 else source
        return other.size in (2, 4) and other is not f16
    return not (f16 in (source, result) and 8 in (source.size, result.size))


def _rounded_to_odd(a: Term) -> Term:
    """An f64 at f32's precision, with its last bit set if any was lost: safe to round again."""
    bits = a.view(u64)
    return (((bits & _BELOW_F32) + _BELOW_F32 | bits) & ~_BELOW_F32).view(f64)


def _convert_in_steps(a: Term, result: Type, saturate: bool) -> Term:
    """A conversion that the EU makes only in two steps."""
    source = a.type
    if f16 in (source, result):
        # An integer that f32 must round is past f16's range already.
        return (_rounded_to_odd(a) if source is f64 else a).convert(f32).convert(result)
    if source.size == result.size:
        return a.convert(i16).convert(result, saturate=True) if saturate else a.view(result)
    if source.size == 1:
        return a.convert(i32 if source.is_signed else u32).convert(result, saturate=saturate)
    dword = a.convert(i32 if result.is_signed else u32, saturate=saturate)
    return dword.convert(result, saturate=saturate or source.is_float)


def _in_words(opcode: str, a: Term, *others: Term) -> Term:
    return a.convert(i16).op(opcode, *(other.convert(i16) for other in others)).convert(a.type)


def _saturating_in_words(opcode: str, a: Term, b: Term) -> Term:
    return a.convert(i16).op(opcode, b.convert(i16)).convert(a.type, saturate=True)


def _select_in_words(instruction: Instruction, a: Term, b: Term) -> Term:
    return (
        b.convert(i16)
        .replaced(Comparison(a, instruction.sources[0]), a.convert(i16))
        .convert(a.type)
    )


def _modify_in_words(a: Term) -> Term:
    source = a.operand
    assert isinstance(source, RegisterOperand)
    word = Term(a.emitter, attrs.evolve(source, negate=False, absolute=False)).convert(i16)
    word = abs(word) if source.absolute else word
    return (-word if source.negate else word).convert(a.type)


def _suits_shift(count: Type, value: Type) -> bool:
    """Whether a count's type will do. A 64-bit one would make a narrower shift work in 64 bits."""
    return 1 < count.size <= max(value.size, 4)


def _shifted_type(opcode: Opcode, type: Type) -> Type:
    """The type to shift a value as: the EU extends by the type, however the shift fills."""
    if opcode is SHL:
        return type
    return type.signed if opcode is ASR else type.unsigned


def _shift(opcode: Opcode, a: Term, count: Term) -> Term:
    if not _suits_shift(count.type, a.type):
        count = count.convert(u16 if a.type.size < 4 else u32)
    value = a.view(_shifted_type(opcode, a.type))
    if a.type.size == 1:
        value = value.convert(i16 if value.type.is_signed else u16)
    return value.op(opcode.name, count).convert(a.type)


_ROWS: list[tuple[str, Iterable[Type], _Expansion]] = [
    ("mul", _QWORDS, integers.multiply_qwords),
    ("mul_high", INTEGER_TYPES, integers.multiply_high),
    ("quotient", _NARROW, integers.narrow_quotient),
    ("quotient", _QWORDS, integers.qword_quotient),
    ("remainder", _NARROW, integers.narrow_remainder),
    ("remainder", _QWORDS, integers.qword_remainder),
    ("count_ones", _NOT_U32, bits.count_ones),
    ("leading_zeros", _NOT_U32, bits.leading_zeros),
    ("reverse_bits", _NOT_U32, bits.reverse_bits),
    ("trailing_zeros", INTEGER_TYPES, bits.trailing_zeros),
    ("div", [f64], floats.divide),
    ("rcp", [f64], floats.reciprocal),
    ("sqrt", [f64], floats.square_root),
    ("rsqrt", [f64], floats.reciprocal_square_root),
    *((name, [f16], partial(floats.round_half, name)) for name in _ROUNDINGS),
    *((name, [f64], partial(floats.round_double, name)) for name in _ROUNDINGS),
    *((name, _BYTES, partial(_in_words, name)) for name in _BYTE_ARITHMETIC),
]
_BY_TYPE = {(name, type.name): expansion for name, types, expansion in _ROWS for type in types}
_CANDIDATES = {OPCODES[name] for name, _, _ in _ROWS} | {MOV, CONVERT, SELECT, *SHIFTS}


def _type(operand: object) -> Type:
    assert isinstance(operand, RegisterOperand | Imm)
    return operand.type


def _has_negation(operand: object) -> bool:
    """Whether an operand is a constant that can be subtracted by adding another."""
    if not isinstance(operand, Imm) or operand.type in _QWORDS:
        return False
    signed = operand.type.signed
    return signed.lowest <= -operand.value <= signed.highest


def compares_bytes(instruction: Instruction) -> bool:
    return instruction.opcode is CMP and _type(instruction.sources[0]).size == 1


def expansion_of(instruction: Instruction) -> _Expansion | None:
    """An instruction's expansion. None if the EU has it, or if it gives no value lane by lane."""
    opcode = instruction.opcode
    if opcode not in _CANDIDATES:
        return None
    last = instruction.sources[-1]
    type = _type(last)
    if opcode is MOV:
        modified = isinstance(last, RegisterOperand) and (last.negate or last.absolute)
        return _modify_in_words if modified and type.size == 1 else None
    if opcode is SELECT:
        return partial(_select_in_words, instruction) if type.size == 1 else None
    if opcode is CONVERT:
        result = instruction.results[0].type  # type: ignore[union-attr]
        if converts_directly(type, result):
            return None
        return partial(_convert_in_steps, result=result, saturate=instruction.saturate)
    if opcode in SHIFTS:
        value = _type(instruction.sources[0])
        is_direct = value.size > 1 and value is _shifted_type(opcode, value)
        return None if is_direct and _suits_shift(type, value) else partial(_shift, opcode)
    if instruction.saturate and type.size == 1:
        return partial(_saturating_in_words, opcode.name)
    if instruction.saturate and opcode is SUB and type.is_integer and not _has_negation(last):
        return integers.subtract_saturating
    return _BY_TYPE.get((opcode.name, type.name))
