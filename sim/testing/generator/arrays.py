"""Random statements that walk arrays, as the bodies of counted loops do. None has a race."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import ir
from ir.instruction import Condition
from ir.operands import Operand
from ir.types import Type, i32, u32
from sim.testing.generator.choices import Feature
from sim.testing.generator.draft import Array, ProgramDraft
from sim.testing.generator.indices import affine_index, index_below, led_astray, offset_of

_LENGTHS = (4, 2, 3, 8, 1, 5, 6, 9, 16, 40)
_LONGEST_INPUT = 2000


def _element_type(draft: ProgramDraft) -> Type:
    return draft.type() if draft.choices.below(2) else u32


def _value(draft: ProgramDraft, type: Type) -> Operand:
    """Emits a value to store, which mostly differs from turn to turn."""
    value = draft.register(type)
    if (counters := draft.inductions()) and not draft.choices.one_in(4):
        value = draft.compute("add", type, value, draft.converted(counters[-1].value, type))
    return draft.without_nan(value)


def _use(draft: ProgramDraft, value: ir.VReg) -> None:
    draft.output(value)
    if draft.choices.one_in(3):
        draft.scopes[-1].variables.append(value)


def new_private_array(draft: ProgramDraft, name: str, length: int | None = None) -> Array:
    type, length = _element_type(draft), length or draft.choices.pick(_LENGTHS)
    symbol = draft.builder.add_private_array(name, type, length)
    return Array(symbol, type, length, is_constant=length <= 16 and draft.choices.one_in(4))


def fill_element(draft: ProgramDraft, array: Array, index: ir.VReg | ir.Imm) -> None:
    is_constant = array.is_constant or draft.choices.one_in(3)
    value = draft.constant(array.type) if is_constant else _value(draft, array.type)
    if isinstance(value, ir.Imm) and value.value != value.value:  # a NaN's bits are not defined
        value = ir.Imm.of(1, array.type)
    draft.emit("store", (), array.symbol, offset_of(draft, index, array.type), value)


def output_element(draft: ProgramDraft, array: Array, index: ir.VReg | ir.Imm) -> None:
    offset = offset_of(draft, index, array.type)
    draft.output(draft.compute("load", array.type, array.symbol, offset))


def _access(draft: ProgramDraft, array: Array, offset: Operand) -> None:
    """Emits a load, a store or an update of an element that no other invocation writes."""
    choices, type = draft.choices, array.type
    action = "load" if array.is_constant else choices.pick(("update", "load", "store"))
    if action == "load":
        return _use(draft, draft.compute("load", type, array.symbol, offset))
    value = _value(draft, type)
    if action == "update":
        old = draft.compute("load", type, array.symbol, offset)
        value = draft.without_nan(draft.compute("add", type, old, value))
    predicate = draft.predicate() if choices.one_in(8) else None
    return draft.emit("store", (), array.symbol, offset, value, predicate=predicate)


def private_access(draft: ProgramDraft) -> None:
    if not (arrays := draft.private_arrays()):
        return walk_input(draft)
    array = draft.choices.pick(arrays)
    size, columns = array.type.size, draft.choices.pick((2, 3, 4))
    if array.length > columns and draft.choices.one_in(4):
        rows = array.length // columns
        row = draft.compute("index", u32, 0, index_below(draft, rows), rows, columns * size)
        offset = draft.compute("index", u32, row, index_below(draft, columns), columns, size)
        return _access(draft, array, offset)
    return _access(draft, array, offset_of(draft, index_below(draft, array.length), array.type))


def _input(draft: ProgramDraft, length: int) -> Array:
    """A buffer that nothing writes. It has at least so many elements, and often no more."""
    type = _element_type(draft)
    if not draft.choices.one_in(3):
        length = 1 << (length - 1).bit_length()
    symbol = draft.once(("walked", type, length), lambda: draft.buffer("walked", type, length))
    return Array(symbol, type, length, is_constant=True)


def load_run(draft: ProgramDraft, array: Array, index: ir.VReg | ir.Imm, count: int) -> None:
    offsets = [offset_of(draft, index, array.type, more) for more in range(count)]
    for value in [draft.compute("load", array.type, array.symbol, offset) for offset in offsets]:
        _use(draft, value)


def walk_input(draft: ProgramDraft) -> None:
    """Emits loads of neighbouring elements at an affine index."""
    index, count = affine_index(draft, _LONGEST_INPUT), draft.choices.pick((1, 1, 1, 2, 3, 4, 8))
    array = _input(draft, index.highest + count)
    if draft.strays():
        index = led_astray(draft, index, array.length - count + 1)
    load_run(draft, array, index.value, count)


def walk_own(draft: ProgramDraft) -> None:
    """Emits an access to a matrix in which each invocation has a row or a column to itself."""
    choices, type = draft.choices, _element_type(draft)
    length, by_rows = choices.pick((4, 9)), bool(choices.below(2))
    shared = draft.has(Feature.SHARED) and not draft.guarded and choices.one_in(2)
    owners = draft.invocations if shared else draft.rows
    owner = draft.system("local_index") if shared else draft.row()

    def make() -> ir.Symbol:
        size = owners * length - choices.pick((1, 2)) * draft.strays()
        if shared:
            return draft.builder.add_shared_array("matrix", type, size)
        return draft.buffer("matrix", type, size)

    if shared:  # one is enough, and shared memory is small
        type, length, by_rows = draft.once("matrix shape", lambda: (type, length, by_rows))
    symbol = draft.once(("matrix", shared, type, length, by_rows), make)
    place = index_below(draft, length, may_stray=False)
    within = draft.converted(place, u32) if isinstance(place, ir.VReg) else ir.Imm.of(place.bits)
    major, step, minor = (owner, length, within) if by_rows else (within, owners, owner)
    index = draft.compute("add", u32, draft.compute("mul", u32, major, step), minor)
    _access(draft, Array(symbol, type, owners * length), offset_of(draft, index, type))


def range_check(draft: ProgramDraft) -> tuple[ir.VFlag, Callable[[], None]]:
    """Emits a test of an index, and gives it with the access that it guards.

    With stray addresses, the test may let too much through.
    """
    choices, arrays = draft.choices, draft.private_arrays()
    is_private = bool(arrays) and choices.one_in(2)
    array = choices.pick(arrays) if is_private else _input(draft, choices.pick(_LENGTHS))
    index = led_astray(draft, affine_index(draft, 2 * array.length), array.length).value
    if choices.one_in(4):
        index = draft.converted(draft.narrowed(draft.register(u32)), index.type)
    limit: Operand = ir.Imm.of(array.length + draft.strays(), index.type)
    if not is_private and choices.below(2):
        length = draft.compute("array_length", u32, array.symbol, 0, array.type.size)
        limit = draft.converted(length, index.type)
    inside = draft.compare(Condition.le if draft.strays() else Condition.lt, index, limit)
    if index.type is i32 and not draft.strays():
        below, inside = inside, draft.builder.add_flag()
        draft.emit("flag_and", inside, below, draft.compare(Condition.ge, index, ir.Imm(0, i32)))
    return inside, partial(_access_element, draft, array, index)


def _access_element(draft: ProgramDraft, array: Array, index: ir.VReg) -> None:
    _access(draft, array, offset_of(draft, index, array.type))
