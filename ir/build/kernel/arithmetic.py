"""What Python's operators mean on kernel values, as instructions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from ir import opcodes
from ir.bit_sets import is_power_of_two
from ir.build.kernel.draft import Draft, Source, Use, ValueType, misuse, spell
from ir.build.kernel.operands import (
    BaseValue,
    common_type,
    constant_of,
    fresh,
    plain,
    read,
    type_for,
    viewed_as,
)
from ir.instruction import Condition
from ir.location import caller_location
from ir.opcodes import Opcode
from ir.operands import Imm
from ir.types import FLOAT_TYPES, Type, f16, f32, u32

Operator: TypeAlias = Callable[[Draft, object, object], BaseValue]

_MOST_MULTIPLIED = 1 << 16  # of a float's exponent


def compute(
    draft: Draft,
    opcode: Opcode,
    type: ValueType,
    *sources: Source,
    condition: Condition | None = None,
) -> BaseValue:
    """Emits one instruction into a fresh temporary."""
    location = caller_location()
    result = fresh(type, location)
    draft.emit(opcode, (result,), sources, location, condition)
    return BaseValue(draft, type, result, draft.scope)


def apply(draft: Draft, opcode: Opcode, *operands: object) -> BaseValue:
    """Emits an opcode whose result and sources have one type."""
    type = type_for(opcode, operands)
    return compute(draft, opcode, type, *(read(draft, operand, type) for operand in operands))


def copy_opcode(type: ValueType) -> Opcode:
    return opcodes.FLAG_MOV if type is bool else opcodes.MOV


def snapshot(draft: Draft, operand: object, type: ValueType) -> BaseValue:
    """What an operand holds now, as a value that never changes."""
    draft.guard.check_operands()  # as this may emit nothing
    source = read(draft, operand, type)
    if not isinstance(source, Use):
        return BaseValue(draft, type, source)
    if isinstance(operand, BaseValue) and not operand._changes:
        return BaseValue(draft, type, source, operand._scope or draft.scope)
    return compute(draft, copy_opcode(type), type, source)


def plain_operator(opcode: Opcode) -> Operator:
    return lambda draft, a, b: apply(draft, opcode, a, b)


def _logic(on_integers: Opcode, on_flags: Opcode) -> Callable[..., BaseValue]:
    def operate(draft: Draft, *operands: object) -> BaseValue:
        if common_type(operands) is not bool:
            return apply(draft, on_integers, *operands)
        return compute(draft, on_flags, bool, *(read(draft, o, bool) for o in operands))

    return operate


and_ = _logic(opcodes.AND, opcodes.FLAG_AND)
or_ = _logic(opcodes.OR, opcodes.FLAG_OR)
xor = _logic(opcodes.XOR, opcodes.FLAG_XOR)
invert = _logic(opcodes.NOT, opcodes.FLAG_NOT)


def compare(draft: Draft, condition: Condition, a: object, b: object) -> BaseValue:
    if common_type((a, b)) is bool and condition in (Condition.eq, Condition.ne):
        differ = xor(draft, a, b)
        return differ if condition is Condition.ne else invert(draft, differ)
    type = type_for(opcodes.CMP, (a, b))
    sources = read(draft, a, type), read(draft, b, type)
    return compute(draft, opcodes.CMP, bool, *sources, condition=condition)


def select(draft: Draft, condition: object, a: object, b: object) -> BaseValue:
    type, flag = common_type((a, b)), read(draft, condition, bool)
    if type is bool:
        return xor(draft, b, and_(draft, condition, xor(draft, a, b)))
    return compute(draft, opcodes.SELECT, type, flag, read(draft, a, type), read(draft, b, type))


def change_sign(draft: Draft, operand: object, *, absolute: bool) -> BaseValue:
    """Emits `-x` or `abs(x)`.

    It takes a move, as a later source modifier would see the unwrapped value.
    """
    type = type_for(opcodes.MOV, (operand,))
    source = read(draft, operand, type)
    if isinstance(source, Imm):
        return BaseValue(
            draft, type, Imm.of(abs(source.value) if absolute else -source.value, type)
        )
    assert isinstance(source, Use)
    changed = Use(source.cell, type, negate=not absolute, absolute=absolute)
    return compute(draft, opcodes.MOV, type, changed)


def shift(draft: Draft, opcode: Opcode, a: object, count: object) -> BaseValue:
    type = type_for(opcode, (a,) if isinstance(a, BaseValue) else (a, count))
    if isinstance(count, BaseValue):
        by = read(draft, count, type_for(opcode, (count,)))
    else:
        if isinstance(plain(count), int) and not 0 <= plain(count) < type.bits:
            raise misuse(f"{spell(type)} cannot shift by {count}; give 0 to {type.bits - 1}")
        by = read(draft, count, u32)
    return compute(draft, opcode, type, read(draft, a, type), by)


def shift_left(draft: Draft, a: object, count: object) -> BaseValue:
    return shift(draft, opcodes.SHL, a, count)


def shift_right(draft: Draft, a: object, count: object) -> BaseValue:
    type = type_for(opcodes.SHR, (a if isinstance(a, BaseValue) else count,))
    return shift(draft, opcodes.ASR if type.is_signed else opcodes.SHR, a, count)


def divide(draft: Draft, a: object, b: object) -> BaseValue:
    type = common_type((a, b))
    if isinstance(type, Type) and type.is_integer:
        raise misuse(f"/ divides floats, not {spell(type)}; write a // b, or a.cast(ir.f32) / ...")
    return apply(draft, opcodes.DIV, a, b)


def _divisor(draft: Draft, a: object, b: object) -> tuple[Type, int | None]:
    """The type of an integer division, and its divisor if that is a constant."""
    type = type_for(opcodes.QUOTIENT, (a, b))
    divisor = constant_of(read(draft, b, type))
    if divisor == 0:
        raise misuse("this divides by the constant zero; give another divisor")
    return type, None if divisor is None else int(divisor)


def _rounded_up(draft: Draft, remainder: BaseValue, b: object, divisor: int | None) -> BaseValue:
    """Whether truncation gave more than the floor: the remainder's sign is not the divisor's."""
    if divisor is not None:
        return compare(draft, Condition.lt if divisor > 0 else Condition.gt, remainder, 0)
    signs_differ = compare(draft, Condition.lt, xor(draft, remainder, b), 0)
    return and_(draft, signs_differ, compare(draft, Condition.ne, remainder, 0))


def _divide_floats(draft: Draft, a: object, b: object, *, whole: bool) -> BaseValue:
    """What `//` gives for floats if `whole`, and otherwise what `%` gives.

    A fused step takes off the nearest multiple with no rounding, and leaves at most 2**-24 of what
    there was. The result is NaN if two steps were too few.
    """
    type = type_for(opcodes.DIV, (a, b))
    rest, by = typed(draft, a, type), typed(draft, b, type)
    if type is f16:  # whose quotients would overflow
        wide = _divide_floats(draft, cast(draft, rest, f32), cast(draft, by, f32), whole=whole)
        return cast(draft, wide, f16)
    negated, counts = change_sign(draft, by, absolute=False), []
    for _ in range(2):
        counts.append(count := apply(draft, opcodes.ROUND_EVEN, divide(draft, rest, by)))
        less = apply(draft, opcodes.FMA, count, negated, rest)
        rest = select(draft, compare(draft, Condition.eq, count, 0), rest, less)  # by may be inf
    sizes = [change_sign(draft, x, absolute=True) for x in (rest, by)]
    signs_differ = xor(draft, *(compare(draft, Condition.lt, x, 0) for x in (rest, by)))
    too_high = and_(draft, signs_differ, compare(draft, Condition.ne, rest, 0))
    if whole:
        last = select(draft, too_high, apply(draft, opcodes.SUB, count, 1), count)
        return select(
            draft,
            compare(draft, Condition.lt, *sizes),
            apply(draft, opcodes.ADD, counts[0], last),
            counts[0],
        )
    result = select(draft, too_high, apply(draft, opcodes.ADD, rest, by), rest)
    return select(draft, compare(draft, Condition.lt, *sizes), result, math.nan)


def floor_divide(draft: Draft, a: object, b: object) -> BaseValue:
    if common_type((a, b)) in FLOAT_TYPES:
        return _divide_floats(draft, a, b, whole=True)
    type, divisor = _divisor(draft, a, b)
    if divisor and is_power_of_two(divisor):
        return shift_right(draft, typed(draft, a, type), divisor.bit_length() - 1)
    quotient = apply(draft, opcodes.QUOTIENT, a, b)
    if not type.is_signed:
        return quotient
    too_high = _rounded_up(draft, apply(draft, opcodes.REMAINDER, a, b), b, divisor)
    return select(draft, too_high, apply(draft, opcodes.SUB, quotient, 1), quotient)


def modulo(draft: Draft, a: object, b: object) -> BaseValue:
    if common_type((a, b)) in FLOAT_TYPES:
        return _divide_floats(draft, a, b, whole=False)
    type, divisor = _divisor(draft, a, b)
    if divisor and is_power_of_two(divisor):
        return and_(draft, typed(draft, a, type), divisor - 1)
    remainder = apply(draft, opcodes.REMAINDER, a, b)
    if not type.is_signed:
        return remainder
    too_high = _rounded_up(draft, remainder, b, divisor)
    return select(draft, too_high, apply(draft, opcodes.ADD, remainder, b), remainder)


def typed(draft: Draft, operand: object, type: Type) -> BaseValue:
    """A value as it is, or a number as a constant."""
    return operand if isinstance(operand, BaseValue) else snapshot(draft, operand, type)


def power(draft: Draft, base: object, exponent: object) -> BaseValue:
    type = type_for(opcodes.MUL, (base, exponent))
    count = constant_of(read(draft, exponent, type))
    if type.is_float and (count is None or count % 1 or abs(count) >= _MOST_MULTIPLIED):
        return apply(draft, opcodes.POW, base, exponent)
    if count is None or (count < 0 and type.is_integer):
        raise misuse(
            "an integer's exponent must be a constant of at least 0; "
            "write 1 << n for a power of two, or convert with x.cast(ir.f32)"
        )
    if count in (0, 1):
        return snapshot(draft, base if count else 1, type)
    result = factor = typed(draft, base, type) if count > 0 else divide(draft, 1, base)
    for bit in f"{abs(int(count)):b}"[1:]:
        result = apply(draft, opcodes.MUL, result, result)
        if bit == "1":
            result = apply(draft, opcodes.MUL, result, factor)
    return result


def bitcast(draft: Draft, value: BaseValue, type: ValueType) -> BaseValue:
    old = value.type
    if not isinstance(old, Type) or not isinstance(type, Type) or old.size != type.size:
        raise misuse(
            f"bitcast needs number types of one size, not {spell(old)} and {spell(type)}; "
            f"write x.cast({spell(type)}) to convert the value"
        )
    fixed = snapshot(draft, value, old)
    return BaseValue(draft, type, viewed_as(fixed._source, type), fixed._scope)


def cast(draft: Draft, value: BaseValue, type: ValueType) -> BaseValue:
    old = value.type
    if old is type:
        return snapshot(draft, value, type)
    if not isinstance(type, Type):
        return compare(draft, Condition.ne, value, 0)
    if not isinstance(old, Type):
        return select(draft, value, typed(draft, 1, type), 0)
    if old.is_integer and type.is_integer and old.size == type.size:
        return bitcast(draft, value, type)
    return compute(draft, opcodes.CONVERT, type, read(draft, value, old))
