"""Clamps of floats to [0, 1], as the saturation of the instruction that gives them."""

from __future__ import annotations

from typing import Any

import attrs

from gen9.compiler.fusion.draft import Draft, Place
from ir.analysis.values import is_bare
from ir.opcode import Trait
from ir.opcodes import ADD, CONVERT, EXP2, FRACT, MAX, MIN, MOV, MUL, SUB
from ir.operands import Imm


def _producer(draft: Draft, operand: Any) -> Any:
    step = draft.producer(operand)
    is_alike = step and step.results[0].type is operand.type
    return step if is_alike and not (operand.negate or operand.absolute) else None


def _is_never_minus_zero(draft: Draft, operand: Any) -> bool:
    if isinstance(operand, Imm):
        return operand != Imm.of(-0.0, operand.type)
    if operand.absolute:
        return not operand.negate
    step = _producer(draft, operand)
    if not step or step.saturate or step.opcode is EXP2:
        return bool(step)
    sources = step.sources
    if step.opcode is CONVERT:
        return bool(sources[0].type.is_integer)
    if step.opcode not in (ADD, SUB, MUL, FRACT):
        return False
    if any(source.type is not operand.type for source in sources):
        return False
    if step.opcode is FRACT or (step.opcode is MUL and sources[0] == sources[1]):
        return True
    # A sum is -0 only if both of its terms are.
    terms = {ADD: sources, SUB: sources[:1]}.get(step.opcode, ())
    return any(isinstance(term, Imm) and _is_never_minus_zero(draft, term) for term in terms)


def _clamped(draft: Draft, step: Any) -> Any:
    """The x of min(max(x, 0), 1), if saturating it gives the same bits."""
    type = step.results[0].type
    one, zero = Imm.of(1, type), Imm(0, type)
    if not is_bare(step) or one not in step.sources:
        return None
    inner = _producer(draft, step.sources[step.sources[0] == one])
    if not inner or inner.opcode is not MAX or zero not in inner.sources:
        return None
    x = inner.sources[inner.sources[0] == zero]
    if x.type is not type or not draft.values.is_stable(x):
        return None
    # Of two zeros, `max` gives its first; saturation gives +0.
    return x if inner.sources[0] == zero or _is_never_minus_zero(draft, x) else None


def fuse_saturation(draft: Draft, place: Place, step: Any) -> None:
    if step.opcode not in (MIN, MOV) or not step.results[0].type.is_float:
        return
    if step.opcode is MIN and (x := _clamped(draft, step)):
        step = attrs.evolve(step, opcode=MOV, sources=(x,), saturate=True)
        draft.put(place, step)
    if step.opcode is not MOV or not step.saturate or step.modifier:
        return
    (result,), (source,) = step.results, step.sources
    producer = _producer(draft, source)
    if (
        producer
        and producer.opcode.has(Trait.SATURATES)
        and producer.opcode is not FRACT  # the EU's cannot
        and not producer.modifier
        and draft.uses(source) == 1
        and source.type is result.type
        and draft.values.is_value(result)
    ):
        draft.put(draft.place(source), attrs.evolve(producer, results=(result,), saturate=True))
        draft.put(place, None)
