"""Folds whole instructions into the modifiers that the EU gives for nothing. No result changes.

It leaves simple form, so it is the last optimisation.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from ir.analysis.lanes import key_of
from ir.analysis.values import PURE, Values, is_bare
from ir.instruction import Condition, Instruction
from ir.opcodes import (
    ADD,
    CMP,
    CONVERT,
    EXP2,
    FMA,
    FRACT,
    LEADING_ZEROS,
    MAX,
    MIN,
    MOV,
    MUL,
    NOT,
    SUB,
    Trait,
)
from ir.operands import Imm, Null, Operand, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.rewrite import with_blocks, with_code, with_sources
from ir.program import Program, Property
from ir.types import Type, i16, u16

Place = tuple[int, int]  # a block, and a position in it


class Draft:
    def __init__(self, program: Program) -> None:
        self._program, self.values = program, Values(program)
        self.code: list[list[Instruction | None]] = [list(b.instructions) for b in program.blocks]
        self._reads = dict(self.values.reads)
        self._places: dict[int, Place] = {}
        for place, step in self.steps():
            self._note(place, step)

    def steps(self) -> Iterator[tuple[Place, Instruction]]:
        """Each follows the definitions of the values that it reads."""
        for block in self.values.graph.order:
            for position, step in enumerate(self.code[block]):
                if step is not None:
                    yield (block, position), step

    def place(self, value: Operand) -> Place:
        return self._places[key_of(value)]

    def producer(self, operand: Operand) -> Any:
        """The instruction whose one result is this value, if there is one."""
        place = self._places.get(key_of(operand))
        return place and self.code[place[0]][place[1]]

    def uses(self, value: Operand) -> int:
        return self._reads[key_of(value)]

    def put(self, place: Place, step: Instruction | None) -> None:
        """A producer whose value this leaves unread goes too, unless it does more."""
        old, self.code[place[0]][place[1]] = self.code[place[0]][place[1]], step
        assert old is not None
        for result in old.results:
            if self._places.get(key_of(result)) == place:
                del self._places[key_of(result)]
        if step is not None:
            self._note(place, step)
            self._count(step.sources, 1)
        self._count(old.sources, -1)
        for source in old.sources:
            producer = self.producer(source)
            if (
                producer
                and not self.uses(source)
                and producer.opcode in PURE
                and not producer.modifier
            ):
                self.put(self.place(source), None)

    def finish(self) -> Program:
        pairs = zip(self._program.blocks, self.code, strict=True)
        blocks = [with_code(block, [*filter(None, code)]) for block, code in pairs]
        return with_blocks(self._program, blocks)

    def _note(self, place: Place, step: Instruction) -> None:
        if len(step.results) == 1 and self.values.is_value(step.results[0]):
            self._places[key_of(step.results[0])] = place

    def _count(self, operands: Iterable[Operand], change: int) -> None:
        for key in map(key_of, operands):
            self._reads[key] = self._reads.get(key, 0) + change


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


__all__ = ["fuse_modifiers"]


def _fuse(program: Program) -> Program:
    draft = Draft(program)
    for place, step in draft.steps():
        fused = with_narrow_sources(draft, with_source_modifiers(draft, step))
        if fused is not step:
            draft.put(place, fused)
        fuse_saturation(draft, place, fused)
        fuse_condition(draft, place, fused)
    return draft.finish()


fuse_modifiers = Pass("fuse-modifiers", _fuse, needs=Property.CALLS, gives=Property.TYPES)
