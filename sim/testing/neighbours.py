"""Runs of accesses at consecutive addresses, which a compiler may merge, and some it may not."""

from __future__ import annotations

import ir
from ir.operands import Operand
from ir.types import Type, u32
from sim.testing.generator import memory
from sim.testing.generator.choices import Feature
from sim.testing.generator.draft import Draft

_LONGEST = 6  # more than one message holds


def _type(draft: Draft) -> Type:
    return draft.type() if draft.choices.one_in(2) else u32


def _offsets(draft: Draft, start: Operand, type: Type, count: int) -> list[ir.VReg]:
    """Mostly in order. Now and then they are turned round, or one of a long run is missing."""
    steps = list(range(count))
    if count > 2 and draft.choices.one_in(5):
        del steps[draft.choices.pick((0, -1)) if count == 3 else 1]
    if draft.choices.one_in(4):
        steps.reverse()
    return [draft.compute("add", u32, start, step * type.size) for step in steps]


def _load(draft: Draft, type: Type, array: Operand, offset: ir.VReg) -> None:
    draft.declare(draft.compute("load", type, array, offset))


def loads(draft: Draft) -> None:
    """From an input, at an address of the lane's or of the workgroup's."""
    type, choices = _type(draft), draft.choices
    index = draft.system("workgroup_id", 0) if choices.one_in(4) else draft.row()
    start = draft.scaled(index, choices.pick((1, 2, 3)) * type.size, choices.below(3) * type.size)
    for offset in _offsets(draft, start, type, 2 + choices.below(_LONGEST - 1)):
        _load(draft, type, draft.input(type), offset)


def record(draft: Draft) -> None:
    """Stores to the invocation's own elements. Loads of them may come between, or after."""
    type, choices = _type(draft), draft.choices
    space = choices.pick(("buffer", "private", "buffer", *["shared"] * draft.has(Feature.SHARED)))
    start: Operand
    if space == "buffer":
        count = 2 + choices.below(_LONGEST - 1)
        # With stray addresses, the buffer ends inside the last invocation's run.
        length = draft.rows * count - draft.has(Feature.STRAY_ADDRESSES)
        array = draft.once(("records", type, count), lambda: draft.buffer("records", type, length))
        start = draft.scaled(draft.row(), count * type.size)
    else:
        count = min(memory.SLOT_BYTES // type.size, _LONGEST)
        array, start = memory.own_slot(draft, space)
    offsets = _offsets(draft, start, type, count)
    values = [draft.without_nan(draft.register(type)) for _ in offsets]
    for offset, value in zip(offsets, values, strict=True):
        draft.emit("store", (), array, offset, value)
        if choices.one_in(8):
            _load(draft, type, array, choices.pick(offsets))
    if space != "buffer" or choices.one_in(3):
        for offset in offsets:
            _load(draft, type, array, offset)
