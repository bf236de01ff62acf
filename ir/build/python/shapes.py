"""What a variable holds where paths meet: the common shape of its values, and registers for it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs

from ir.build.kernel.draft import Use, ValueType, misuse, spell
from ir.build.kernel.operands import default_type, fresh
from ir.build.kernel.records import Composite
from ir.build.kernel.values import Value
from ir.build.python.numbers import Bounds, Numbers, is_number, is_truth
from ir.errors import BuildError
from ir.location import Location, caller_location

Items: TypeAlias = Callable[[Any], Sequence[Any]]


@attrs.frozen
class Unusable:
    """What a variable holds if it is an error to read it. `place` is the assignment to blame."""

    reason: str = attrs.field(eq=False)
    name: str = attrs.field(default="this value", eq=False)
    place: Location | None = attrs.field(default=None, eq=False)

    def error(self) -> BuildError:
        here = caller_location()
        read = f" (it is read at {here})" if self.place and self.place != here else ""
        return misuse(f"{self.name} {self.reason}{read}", self.place)

    def __bool__(self) -> bool:
        raise self.error()

    def __repr__(self) -> str:
        return f"({self.name} {self.reason})"


UNSET: Any = Unusable("is not set")
PARTLY_SET = Unusable(
    "is set on only some of the paths that lead here; give it a value before the branch or loop"
)


@attrs.frozen
class Shape:
    """One number of a `type`, a sequence of `parts`, or with neither, some other object.

    If every path has the same thing, that is `value`, and `identity` tells it from others.
    """

    identity: object = None
    value: Any = attrs.field(default=None, eq=False)
    type: ValueType | None = None
    bounds: Bounds | None = None
    sequence: Any = None
    parts: tuple[Shape, ...] = ()
    is_difference: bool = False  # on some path, of u32 values

    def __str__(self) -> str:
        if self.bounds and self.bounds.literal:
            return "a float" if self.bounds.type.is_float else "an int"
        if self.type:
            return spell(self.type)
        if self.sequence:
            return f"a {self.sequence.__name__} of {len(self.parts)}"
        return repr(self.value)


def identity_of(thing: object) -> object:
    return (type(thing), repr(thing)) if isinstance(thing, int | float | str) else id(thing)


def shape_of(numbers: Numbers, thing: Any, items: Items = list) -> Shape | Unusable:
    """The shape of one thing. `items` reads a list as the path that has the thing left it."""
    if isinstance(thing, Unusable):
        return thing
    identity = identity_of(thing)
    if is_number(thing):
        if is_truth(thing):
            return Shape(identity, thing, bool)
        if not isinstance(thing, Value) and hasattr(thing, "dtype") and thing.dtype.itemsize < 8:
            return Shape(identity, thing, default_type([thing]))
        bounds = numbers.bounds(thing)
        if bounds:
            return Shape(identity, thing, bounds.type, bounds)
        return Shape(identity, thing, thing.type, is_difference=thing in numbers.differences)
    if isinstance(thing, tuple | list | Composite):
        parts = []
        for item in items(thing):
            if isinstance(part := shape_of(numbers, item, items), Unusable):
                return part
            parts.append(part)
        return Shape(identity, thing, sequence=type(thing), parts=tuple(parts))
    return Shape(identity, thing)


def join(numbers: Numbers, a: Shape | Unusable, b: Shape | Unusable) -> Shape | Unusable:
    """The shape that holds either of two."""
    if isinstance(a, Unusable) or isinstance(b, Unusable):
        unusable = a if isinstance(a, Unusable) else b
        return PARTLY_SET if unusable is UNSET and a is not b else unusable
    if a.identity is not None and a.identity == b.identity:
        return a
    if a.sequence and a.sequence is b.sequence and len(a.parts) == len(b.parts):
        parts = []
        for pair in zip(a.parts, b.parts, strict=True):
            if isinstance(part := join(numbers, *pair), Unusable):
                return part
            parts.append(part)
        return Shape(sequence=a.sequence, parts=tuple(parts))
    if not a.type or not b.type:
        return Unusable(
            f"is {a} on one path and {b} on another; only numbers, and tuples or lists of "
            "them with one length, can depend on a run-time condition or change in a loop"
        )
    is_difference = a.is_difference or b.is_difference
    if a.bounds and b.bounds:
        both = numbers.hull(a.bounds, b.bounds)
        if both.type.is_integer or (a.bounds.literal and b.bounds.literal):
            return Shape(type=both.type, bounds=both)
    elif (bounds := a.bounds or b.bounds) is None:
        if a.type is b.type:
            return Shape(type=a.type, is_difference=is_difference)
    elif not isinstance(typed := b.type if a.bounds else a.type, type):
        if typed.is_float and bounds.literal:
            return Shape(type=typed)
        if typed.is_integer and bounds.type.is_integer:
            is_count = bounds.literal and bounds.high == math.inf and bounds.low >= 0
            if is_count or bounds.fits(typed):
                return Shape(type=typed, is_difference=is_difference)
            return Unusable(
                f"is {spell(typed)} on one path, and on another an int that may not fit it; "
                "give both one type, as in ir.i32(x)"
            )
    return Unusable(
        f"changes its type from {a} to {b}; convert one of them, as in ir.f32(x), "
        "or use another name"
    )


def vary(shape: Shape) -> Shape:
    """The shape of a number, with a register of its own."""
    return attrs.evolve(shape, identity=None, value=None)


def shaped(numbers: Numbers, shape: Shape, value: Value) -> Value:
    """A new value, with what its shape knows of it."""
    if shape.bounds:
        return numbers.make(value, shape.bounds)
    return numbers.mark(value, shape.is_difference)


def widen(numbers: Numbers, shape: Shape) -> Shape:
    """A shape whose ints may go on changing, but keep their sign."""
    if shape.identity is not None:
        return shape
    if (old := shape.bounds) and old.type.is_integer:
        low = -math.inf if old.low < 0 else 0
        bounds = numbers.integer(low, math.inf, old.literal, old.type.size)
        return Shape(type=bounds.type, bounds=bounds)
    return attrs.evolve(shape, parts=tuple(widen(numbers, part) for part in shape.parts))


def allocate(numbers: Numbers, shape: Shape, name: str) -> Any:
    """A thing of some shape, with a new register for each number that varies."""
    if shape.identity is not None:
        return shape.value
    if shape.type is None:
        parts = [allocate(numbers, part, name) for part in shape.parts]
        return getattr(shape.sequence, "_make", shape.sequence)(parts)
    draft = numbers.draft
    storage = fresh(shape.type, caller_location(), name, once=False)
    value = Value(draft, shape.type, storage)
    return shaped(numbers, shape, value)


def pair_up(
    shape: Shape, target: Any, thing: Any, items: Items, lists: list[Any]
) -> Iterator[tuple[Use, Any]]:
    """Each register that `allocate` gave, with its part of a thing. Adds the copied `lists`."""
    if shape.identity is not None:
        return
    if shape.type:
        yield target._source, thing
        return
    if isinstance(thing, list):
        lists += target, thing
    for part in zip(shape.parts, list(target), items(thing), strict=True):
        yield from pair_up(*part, items, lists)
