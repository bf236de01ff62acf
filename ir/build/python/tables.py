"""Python's tuples and lists, and numpy's arrays, at an index that only the run knows."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ir.build.kernel.draft import misuse, spell
from ir.build.kernel.values import Value
from ir.build.python.numbers import is_number
from ir.build.python.shapes import Unusable
from ir.types import INTEGER_TYPES

if TYPE_CHECKING:
    from ir.build.python.expressions import Expressions

MOST_ITEMS = 256  # each takes a selection


def _is_array(thing: object) -> bool:
    return type(thing).__module__ == "numpy" and not is_number(thing) and hasattr(thing, "flat")


class Tables:
    """Selects among the items of a sequence, which stay in registers or in the code."""

    def __init__(self, walk: Expressions) -> None:
        self._walk, self._numbers = walk, walk.numbers
        self._is_postponed = False

    @contextlib.contextmanager
    def postponed(self, can_resolve: bool) -> Iterator[None]:
        """Refuses the indices that may become constants if a loop is resolved instead."""
        before = self._is_postponed
        self._is_postponed |= can_resolve
        try:
            yield
        finally:
            self._is_postponed = before

    def takes(self, owner: object, index: object) -> bool:
        """Whether a subscript needs a selection."""
        if _is_array(owner) and isinstance(index, tuple):
            return all(map(is_number, index)) and any(self.takes(owner, part) for part in index)
        if not isinstance(index, Value) or not (
            isinstance(owner, tuple | list) or _is_array(owner)
        ):
            return False
        bounds = self._numbers.bounds(index)
        return not (self._is_postponed and bounds and bounds.literal)

    def read(self, owner: Any, index: Any) -> Any:
        """What `owner[index]` gives."""
        if isinstance(index, tuple):
            for part in index:
                owner = self._walk.item(owner, part)
            return owner
        tests, chosen = self._tests(owner, index), owner[-1]
        for holds, item in zip(tests[:-1], owner, strict=False):
            chosen = self._select(holds, item, chosen)
        return self._frozen(chosen)

    def written(self, owner: Sequence[Any], index: Value, value: Any) -> list[Any]:
        """The items after `owner[index] = value`."""
        pairs = zip(self._tests(owner, index), owner, strict=True)
        if any(isinstance(item, list) or _is_array(item) for item in (value, *owner)):
            raise misuse("a run-time index cannot replace a row; use k.private(...) with a shape")
        return [self._select(holds, value, item) for holds, item in pairs]

    def _tests(self, owner: Any, index: Value) -> list[Value]:
        """For each item, whether an index means it. One that means none stops the run."""
        numbers, count = self._numbers, len(owner)
        if not 0 < getattr(owner, "size", count) <= MOST_ITEMS:
            raise misuse(
                f"a run-time index needs a Python {type(owner).__name__} of 1 to {MOST_ITEMS} "
                "items; pass a longer table as an argument"
            )
        at = numbers.signed(numbers.counted(index))
        if at.type not in INTEGER_TYPES:
            raise misuse(f"an index is an integer, not {spell(at.type)}; write int(x)")
        if not numbers.bounds(at) and at.type.size < 4:
            at = numbers.whole(at)
        bounds, given = numbers.bounds(at), at
        if bounds.low < 0 if bounds else at.type.is_signed:
            wrapped = numbers.binary(operator.add, at, count)
            at = self._select(numbers.binary(operator.lt, at, 0), wrapped, at)
        at = numbers.convert(at, at.type.unsigned)
        if not bounds or bounds.low < -count or bounds.high >= count:
            message = f"IndexError: index {{}} is outside a {type(owner).__name__} of {count}"
            numbers.k.assert_(at < count, message, given)
        return [at == n for n in range(count)]

    def _select(self, holds: Value, a: Any, b: Any) -> Any:
        for item in a, b:
            if isinstance(item, Unusable):
                raise item.error()
        a, b = self._frozen(a), self._frozen(b)
        if type(a) is type(b) is tuple and len(a) == len(b):
            return tuple(self._select(holds, *pair) for pair in zip(a, b, strict=True))
        return self._walk.choose(holds, lambda: a, lambda: b, cheap=True)

    def _frozen(self, item: Any) -> Any:
        """A row as a tuple, since a store to the selected copy would be lost."""
        if not isinstance(item, list) and not _is_array(item):
            return item
        self._walk.paths.note_copy(item)
        return tuple(map(self._frozen, item))
