"""Negation, absolute value, bitwise not and widening, as parts of the source that reads them."""

from __future__ import annotations

from typing import Any

import attrs

from gen9.compiler.fusion.draft import Draft
from ir.instruction import Instruction
from ir.opcode import Trait
from ir.opcodes import ADD, CONVERT, MOV, MUL, NOT, SUB
from ir.operands import Imm, VReg
from ir.passes.rewrite import with_sources
from ir.types import Type, i16, u16


def _unary(draft: Draft, operand: Any) -> Any:
    """The producer of a register, if all that it does is one operation on a stable register."""
    step = draft.producer(operand)
    if not step or len(step.sources) != 1 or step.saturate or step.modifier:
        return None
    source = step.sources[0]
    return step if isinstance(source, VReg) and draft.values.is_stable(source) else None


def _wraps(step: Any) -> bool:
    """Whether its result depends only on the low bits of its sources, all of its own size."""
    size = step.results[0].type.size
    return (
        step.opcode in (MOV, ADD, SUB, MUL)
        and not step.saturate
        and all(source.type.size == size for source in step.sources)
    )


def _modified(draft: Draft, step: Any, operand: Any) -> Any:
    producer = _unary(draft, operand)
    if not producer or (inner := producer.sources[0]).type is not producer.results[0].type:
        return operand
    if step.opcode.has(Trait.INVERTS):
        if producer.opcode is not NOT or any(
            s.type is not step.results[0].type for s in step.sources
        ):
            return operand
        negate = operand.negate == inner.negate
        return attrs.evolve(inner, type=operand.type, negate=negate)
    if producer.opcode is not MOV or not (inner.negate or inner.absolute):
        return operand
    if operand.type.is_float or inner.absolute:
        fits = operand.type is inner.type
    else:
        fits = inner.type.is_integer
    if not fits or (operand.type.is_integer and (operand.absolute or not _wraps(step))):
        return operand
    if operand.absolute:
        return attrs.evolve(inner, negate=operand.negate, absolute=True)
    return attrs.evolve(inner, type=operand.type, negate=operand.negate != inner.negate)


def with_source_modifiers(draft: Draft, step: Instruction) -> Instruction:
    if not step.opcode.has(Trait.MODIFIERS | Trait.INVERTS):
        return step
    return with_sources(
        step, [_modified(draft, step, s) if isinstance(s, VReg) else s for s in step.sources]
    )


def _narrow(draft: Draft, operand: Any, is_subtracted: bool) -> Any:
    """The word that a dword was widened from, or else the operand."""
    producer = _unary(draft, operand)
    if not producer or producer.opcode is not CONVERT or operand.absolute:
        return operand
    word = producer.sources[0]
    if word.type not in (u16, i16) or word.negate or word.absolute:
        return operand
    # The EU may negate before it widens, and the least i16 would stay negative.
    if word.type is i16 and operand.negate != is_subtracted:
        return operand
    return (
        attrs.evolve(word, negate=operand.negate)
        if producer.results[0].type.is_integer
        else operand
    )


def _as_word(constant: Imm) -> Imm | None:
    number = Type.i32.from_bits(constant.bits)
    type = i16 if number < 0 else u16
    return Imm.of(number, type) if type.lowest <= number <= type.highest else None


def with_narrow_sources(draft: Draft, step: Any) -> Instruction:
    if step.opcode not in (ADD, SUB, MUL) or step.results[0].type not in (Type.u32, Type.i32):
        return step  # type: ignore[no-any-return]
    a, b = step.sources
    if _wraps(step):
        a, b = _narrow(draft, a, False), _narrow(draft, b, step.opcode is SUB)
    if step.opcode is MUL and a is not step.sources[0] and b.type.size > a.type.size:
        # The EU wants a product's dword first, and a constant last.
        if not isinstance(b, Imm):
            a, b = b, a
        elif word := _as_word(b):
            b = word
        else:
            a = step.sources[0]
    return with_sources(step, (a, b))
