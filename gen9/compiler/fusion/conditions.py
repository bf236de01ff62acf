"""A comparison with zero, as the conditional modifier of the instruction that gives the value."""

from __future__ import annotations

from typing import Any

import attrs

from gen9.compiler.fusion.draft import Draft, Place
from ir.analysis.values import is_bare
from ir.instruction import Condition
from ir.opcode import Trait
from ir.opcodes import CMP, CONVERT, FMA, LEADING_ZEROS, MUL, SUB
from ir.operands import Imm, Null, VFlag

_MOST_BETWEEN = 12  # instructions that the flag's life may grow by


def _may_set_flag(step: Any) -> bool:
    if step.modifier or not step.opcode.has(Trait.SETS_FLAG):
        return False
    if step.opcode in (CONVERT, LEADING_ZEROS):
        return False
    types = [operand.type for operand in (*step.results, *step.sources)]
    # The EU may test an integer product, or a negated unsigned value, before it has wrapped.
    if (step.opcode is MUL and types[0].is_integer) or _negates_unsigned(step):
        return False
    return all(type.size in (2, 4) for type in types)


def _negates_unsigned(step: Any) -> bool:
    return any(
        not isinstance(source, Imm)
        and source.type.is_integer
        and not source.type.is_signed
        and source.negate != (step.opcode is SUB and position == 1)
        for position, source in enumerate(step.sources)
    )


def _is_clear(between: list[Any], flag: VFlag) -> bool:
    """Whether these instructions leave the flag alone, and need no new one beside it."""
    return not any(
        flag in step.reads() or step.modifier or any(isinstance(r, VFlag) for r in step.results)
        for step in between
        if step is not None
    )


def fuse_condition(draft: Draft, place: Place, step: Any) -> None:
    if step.opcode is not CMP or not isinstance(step.results[0], Null) or not is_bare(step):
        return
    (value, zero), modifier = step.sources, step.modifier
    if not isinstance(zero, Imm) or zero.value != 0 or not isinstance(modifier.flag, VFlag):
        return
    producer = draft.producer(value)
    if not producer or not _may_set_flag(producer) or modifier.condition is Condition.un:
        return
    type = producer.results[0].type
    either_sign = modifier.condition in (Condition.eq, Condition.ne)
    if type is not value.type and not (either_sign and type.is_integer and value.type.is_integer):
        return
    (block, start), end = draft.place(value), place[1]
    if block != place[0] or end - start - 1 > _MOST_BETWEEN:
        return
    if not _is_clear(draft.code[block][start + 1 : end], modifier.flag):
        return
    # A three-source instruction must write a register.
    is_read = draft.uses(value) > 1 or producer.opcode is FMA
    results = producer.results if is_read else (Null(type),)
    draft.put((block, start), attrs.evolve(producer, results=results, modifier=modifier))
    draft.put(place, None)
