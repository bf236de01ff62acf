"""Loads and stores that have a mask, or that move a vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ir import opcodes
from ir.build.kernel import control
from ir.build.kernel.arithmetic import compute, snapshot
from ir.build.kernel.draft import Draft, misuse
from ir.build.kernel.operands import BaseValue, plain, read
from ir.build.kernel.records import assign, conform, variable_like
from ir.build.kernel.shapes import check_index
from ir.build.kernel.values import Value, wrap
from ir.build.kernel.vectors import LENGTHS, Vector, map_components, vector_of
from ir.location import caller_location
from ir.types import ArrayType, Type, u32

if TYPE_CHECKING:
    from ir.build.kernel.arrays import Array


def load(array: Array, index: Any, count: object, mask: Any, default: object) -> Any:
    """What `Array.load` gives."""
    draft = array._draft
    indices, length = _start(array, index, count)
    if isinstance(mask, tuple | list):
        masks = vector_of(draft, mask, bool, _require_vector(length))
        return map_components(
            lambda n, on, other: load(array, _step(indices, n), None, on, other),
            tuple(range(len(masks))),
            masks,
            default,
        )
    type = ArrayType(array.type, (length,)) if length else array.type
    other = conform(draft, type, default)
    mask = _mask(draft, mask)
    if mask is False:
        return other

    def each() -> Any:
        if not length:
            return array[indices]
        return Vector(array[_step(indices, n)] for n in range(length))

    def together() -> Vector:
        offsets = _run(array, indices, length)
        loads = [compute(draft, opcodes.LOAD, array.type, array._symbol, at) for at in offsets]
        return Vector(map(wrap, loads))

    if mask is True and not _may_straddle(array, indices, length):
        return each()
    result = variable_like(draft, other)
    _branch(
        array,
        indices,
        length,
        mask,
        lambda: assign(result, together()),
        lambda: assign(result, each()),
    )
    return _settled(result)


def store(array: Array, index: Any, value: Any, mask: Any) -> None:
    """Does what `Array.store` says."""
    draft, is_vector = (
        array._draft,
        isinstance(value, tuple | list) and isinstance(array.type, Type),
    )
    indices, length = _start(array, index, len(value) if is_vector else None)
    if length:
        value = conform(draft, ArrayType(array.type, (length,)), value)
    if isinstance(mask, tuple | list):
        for n, on in enumerate(vector_of(draft, mask, bool, _require_vector(length))):
            store(array, _step(indices, n), value[n], on)
        return

    def each() -> None:
        for n, part in enumerate(value if length else [value]):
            array[_step(indices, n)] = part

    def together() -> None:
        for at, part in zip(_run(array, indices, length), value, strict=True):
            sources = array._symbol, at, read(draft, part, array.type)
            draft.emit(opcodes.STORE, (), sources, caller_location())

    if (mask := _mask(draft, mask)) is not False:
        _branch(array, indices, length, mask, together, each)


def _start(array: Array, index: Any, count: object) -> tuple[tuple[Any, ...], int]:
    """The indices of the first element, and the length of the vector, or 0 for a scalar."""
    indices, row = index if isinstance(index, tuple) else (index,), array._row_length
    is_row = len(indices) == array.ndim - 1 and isinstance(row, int) and row in LENGTHS
    if is_row and isinstance(array.type, Type):
        if count not in (None, row):
            raise misuse(f"a row of {array.name!r} has {row} elements, not {count}")
        indices, count = (*indices, 0), row
    if count is None:
        return array._indices(indices), 0
    if not isinstance(array.type, Type):
        raise misuse(f"a vector holds numbers, not records; take a field, as in {array.name}['x']")
    if not isinstance(number := plain(count), int) or number not in LENGTHS:
        raise misuse(f"a vector has 2 to 4 components, not {count!r}")
    return array._indices(indices), number


def _require_vector(length: int) -> int:
    if not length:
        raise misuse("the mask is a vector, but the access is of one element; give one bool")
    return length


def _mask(draft: Draft, mask: object) -> Value | bool:
    if isinstance(constant := plain(mask), bool):
        return constant
    return wrap(snapshot(draft, mask, bool))


def _step(indices: tuple[Any, ...], n: int) -> tuple[Any, ...]:
    return (*indices[:-1], indices[-1] + n) if n else indices


def _may_straddle(array: Array, indices: Sequence[Any], length: int) -> bool:
    """Whether each component has a bounds test of its own, which would keep them apart."""
    row, is_known = array._row_length, not isinstance(indices[-1], BaseValue)
    if not length or row is None or array._memory == "private":
        return False
    return not isinstance(row, int) or (row >= length and not is_known)


def _run(array: Array, indices: tuple[Any, ...], length: int) -> list[Any]:
    return [array._offset(indices, n * array.type.size, length) for n in range(length)]


def _branch(
    array: Array,
    indices: tuple[Any, ...],
    length: int,
    mask: Value | bool,
    together: Callable[[], None],
    each: Callable[[], None],
) -> None:
    """Emits an access under its mask: all together where the vector lies within its row."""
    draft = array._draft
    if mask is not True:
        with control.if_(draft, mask):
            _branch(array, indices, length, True, together, each)
        draft.routine.current()  # it takes no `else_`
    elif _may_straddle(array, indices, length):
        first, row = check_index(repr(array.name), indices[-1], u32.highest), array._row_length
        start: Any = first if isinstance(first, int) else wrap(snapshot(draft, first, first.type))
        start = start if isinstance(start, int) else start.bitcast(u32)
        assert row is not None
        is_fixed = isinstance(row, int)
        fits = start < row - length + 1 if is_fixed else (start < row) & (row - start >= length)
        with control.if_(draft, fits):
            together()
        with control.else_(draft):
            each()
    else:
        each()


def _settled(variable: Any) -> Any:
    """A variable that nothing will set again, as a value."""
    if isinstance(variable, Value):
        return wrap(variable)
    parts = [_settled(part) for part in variable]
    return Vector(parts) if isinstance(variable, Vector) else variable._make(parts)
