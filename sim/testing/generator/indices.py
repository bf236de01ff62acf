"""Random indices as real code has them: sums of loop counters, ids and constants, each scaled."""

from __future__ import annotations

import ir
from ir.addresses import UNBOUNDED
from ir.operands import Operand
from ir.types import Type, i32, u32
from sim.testing.generator.draft import Index, ProgramDraft

# A scaled index wraps at these, and may come back into bounds.
_FAR = (1 << 30, 1 << 31, -(1 << 30), (1 << 31) - 2, 1 << 29, 1 << 16, (1 << 15) - 2)


def _term(draft: ProgramDraft) -> Index:
    """Chooses a number that is no loop counter: uniform, stepping from lane to lane, or neither."""
    choices = draft.choices
    shape = choices.pick(("uniform", "row", "local", "group", "any"))
    if shape == "row":
        return Index(draft.row(), 0, draft.rows - 1)
    if shape == "local":
        return Index(draft.system("local_index"), 0, draft.invocations - 1)
    if shape == "group":
        return Index(draft.system("workgroup_id", 0), 0, draft.groups[0] - 1)
    number = draft.uniform_number() if shape == "uniform" else draft.register(u32)
    mask = choices.pick((3, 1, 7, 15))
    return Index(draft.compute("and", u32, number, mask), 0, mask)


def _scale(draft: ProgramDraft, index: Index, factor: int, type: Type) -> Index:
    value = draft.converted(index.value, type)
    if factor != 1:
        value = draft.compute("mul", type, value, ir.Imm.of(factor, type))
    return Index(value, *sorted((index.lowest * factor, index.highest * factor)))


def add_constant(draft: ProgramDraft, index: Index, number: int) -> Index:
    if not number:
        return index
    type = index.value.type
    value = draft.compute("add", type, index.value, ir.Imm.of(number, type))
    return Index(value, index.lowest + number, index.highest + number)


def affine_index(draft: ProgramDraft, length: int) -> Index:
    """Emits a sum whose least value is zero. It stays below `length` if its first term does."""
    choices, type = draft.choices, draft.choices.pick((u32, i32))
    terms = [index for index in reversed(draft.inductions()) if not choices.one_in(4)][:2]
    if not terms or choices.one_in(2):
        terms.append(_term(draft))
    total, span = None, 0
    for term in terms:
        factors = (1, 1, 1, 2, 3, 4, 8, -1, span + 1, span + 1)
        fitting = [n for n in factors if span + abs(n) * (term.highest - term.lowest) < length]
        if total and not fitting:
            break
        part = _scale(draft, term, choices.pick(fitting or (1,)), type)
        if total:
            value = draft.compute("add", type, total.value, part.value)
            part = Index(value, total.lowest + part.lowest, total.highest + part.highest)
        total, span = part, part.highest - part.lowest
    assert total
    return add_constant(draft, total, -total.lowest)


def led_astray(draft: ProgramDraft, index: Index, length: int) -> Index:
    """Moves an index so that some or all of its values lie outside `length` elements."""
    past_end = length - index.highest + draft.choices.below(3)
    far = draft.choices.pick(_FAR)
    return add_constant(draft, index, draft.choices.pick((past_end, past_end, -1, -3, far)))


def index_below(draft: ProgramDraft, length: int, *, may_stray: bool = True) -> ir.VReg | ir.Imm:
    """Emits an index into `length` elements."""
    choices, strays = draft.choices, may_stray and draft.strays()
    if choices.one_in(4):
        return ir.Imm.of(choices.pick((length, -1)) if strays else choices.below(length), i32)
    index = affine_index(draft, length)
    if strays:
        return led_astray(draft, index, length).value
    if index.highest < length:
        return add_constant(draft, index, choices.pick((0, length - 1 - index.highest))).value
    opcode, type = choices.pick(("remainder", "min", "and")), index.value.type
    return draft.compute(
        opcode, type, index.value, ir.Imm.of(length - (opcode != "remainder"), type)
    )


def offset_of(draft: ProgramDraft, index: ir.VReg | ir.Imm, type: Type, more: int = 0) -> Operand:
    """Emits the offset of the element that lies `more` past an index."""
    way = draft.choices.pick(("index", "index", "mul", "shl"))
    if isinstance(index, ir.Imm):
        if way != "index":
            return ir.Imm.of((index.bits + more) * type.size, u32)
    elif more and draft.choices.below(2):
        index, more = draft.compute("add", index.type, index, ir.Imm.of(more, index.type)), 0
    if way == "index":
        return draft.compute("index", u32, more * type.size, index, UNBOUNDED, type.size)
    assert isinstance(index, ir.VReg)
    by = type.size if way == "mul" else type.size.bit_length() - 1
    offset = draft.compute(way, u32, draft.converted(index, u32), by)
    return draft.compute("add", u32, offset, more * type.size) if more else offset
