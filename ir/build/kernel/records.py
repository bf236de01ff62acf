"""Records and their subarrays as values, and the places in memory that they are read from.

`p[i]` loads nothing at first. It marks its point in the code, and each field that is then used is
loaded at that point. So it is a copy of the record, and costs only what the kernel reads of it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, TypeAlias

import attrs

from ir import opcodes
from ir.addresses import UNBOUNDED
from ir.build.kernel.arithmetic import compute, snapshot
from ir.build.kernel.draft import Deferred, Draft, Source, misuse
from ir.build.kernel.operands import BaseValue, BaseVector, read
from ir.build.kernel.shapes import check_index, element_offset
from ir.build.kernel.slips.targets import is_assigned_through, user_instruction
from ir.build.kernel.values import NoAttributeError, Value, new_variable, wrap
from ir.build.kernel.vectors import LENGTHS, Vector, VectorVariable, pick, position
from ir.location import caller_location
from ir.operands import Format, Imm, Symbol
from ir.phrases import did_you_mean
from ir.records import FieldType, RecordType, row_of, size_of
from ir.types import ArrayType, Type, u32

Indices: TypeAlias = tuple[Any, ...]

_MOST_PICKED = 1024  # bytes of a copy that a run-time index may choose from


class Axis(NamedTuple):
    """A dimension of a subarray, with its name in findings."""

    name: str
    length: int
    stride: int


@attrs.frozen(eq=False)
class Column:
    """One field of every record of an array, or the records themselves.

    `outer` is the array's shape: None if a run gives its one length, and empty for a uniform.
    """

    draft: Draft
    symbol: Symbol
    outer: tuple[int, ...] | None
    record_bytes: int
    element: Type | RecordType
    path: str
    start: int = 0
    inner: tuple[Axis, ...] = ()

    @property
    def rank(self) -> int:
        """How many indices choose a record."""
        return 1 if self.outer is None else len(self.outer)

    def field(self, number: int) -> Column:
        assert isinstance(self.element, RecordType)
        name, type, offset = self.element.fields[number]
        path, inner = f"{self.path}.{name}", self.inner
        while isinstance(type, ArrayType):
            inner += (Axis(path, type.shape[0], size_of(row_of(type))),)
            path, type = f"{path}[]", row_of(type)
        return attrs.evolve(self, element=type, path=path, start=self.start + offset, inner=inner)

    def check(self, axis: int, index: object) -> BaseValue | int:
        """An index for one of the dimensions, the records' first."""
        if axis >= self.rank:
            return check_index(self.inner[axis - self.rank].name, index, self.limit(axis))
        return check_index(repr(self.symbol.name), index, self.limit(axis))

    def limit(self, axis: int) -> int:
        if axis >= self.rank:
            return self.inner[axis - self.rank].length
        return self.outer[axis] if self.outer else (u32.highest + 1) // self.record_bytes

    def offset(self, indices: Indices, start: int = 0, run: int = 1) -> Source:
        """The offset of an element, as `element_offset` gives it."""
        draft, rank = self.draft, self.rank
        steps: list[tuple[Any, ...]] = []
        checked = [self.check(axis, index) for axis, index in enumerate(indices)]
        axes = [*self.inner]
        if run > 1:
            axes[-1] = axes[-1]._replace(length=axes[-1].length - run + 1)
        start += self.start
        for index, (name, length, stride) in zip(checked[rank:], axes, strict=True):
            if isinstance(index, int):
                start += index * stride
            else:
                steps.append((index, Imm.of(length), Imm.of(stride), Format(name)))
        offset: Source = Imm.of(start)
        if self.outer and rank > 1:
            name, size = self.symbol.name, self.record_bytes
            offset = element_offset(draft, name, self.outer, checked[:rank], size, start)
        elif rank and isinstance(checked[0], int):
            offset = Imm.of(start + checked[0] * self.record_bytes)
        elif rank:
            steps.insert(0, (checked[0], UNBOUNDED, Imm.of(self.record_bytes)))
        for index, *rest in steps:
            source = read(draft, index, index.type)
            offset = compute(draft, opcodes.INDEX, u32, offset, source, *rest)._source
        return offset


class Reading:
    """The point in the code at which a record is read."""

    def __init__(self, draft: Draft, is_target: bool = False) -> None:
        self.draft, self.is_target = draft, is_target
        self._maker = user_instruction()
        self._scope, self._writes, self._loops = draft.scope, draft.writes, [*draft.routine.loops]
        self._step = Deferred(opcodes.LOAD, (), (), caller_location())
        self._loaded: dict[object, Value] = {}
        draft.guard.check_operands()
        draft.routine.current().steps.append(self._step)

    @property
    def is_place(self) -> bool:
        """Whether it is the `p[i]` of an assignment such as `p[i].mass = x`."""
        return self.is_target or is_assigned_through(*self._maker)

    @property
    def is_current(self) -> bool:
        """Whether memory surely holds what it held at that point."""
        draft, loops = self.draft, self.draft.routine.loops
        is_visible = self._scope.open and self._scope.routine is draft.routine
        return is_visible and draft.writes == self._writes and loops == self._loops[: len(loops)]

    def load(self, column: Column, indices: Indices) -> Value:
        key = column.path, *(index for index in indices if isinstance(index, int))
        if key not in self._loaded:
            assert isinstance(column.element, Type)
            with self.draft.deferring(self._step):
                offset = column.offset(indices)
                loaded = compute(self.draft, opcodes.LOAD, column.element, column.symbol, offset)
            self._loaded[key] = Value(self.draft, loaded.type, loaded._source, self._scope)
        return self._loaded[key]


@attrs.frozen(eq=False)
class Place:
    """A record or a part of one, in memory. A uniform never changes, so it has no `reading`."""

    column: Column
    indices: Indices
    reading: Reading | None = None

    @classmethod
    def read_now(cls, column: Column, indices: Indices, is_target: bool = False) -> Place:
        """The place as it is at this point of the code."""
        draft, fixed = column.draft, []
        for axis, index in enumerate(indices):
            if isinstance(index := column.check(axis, index), BaseValue):
                # With no scope, as it is only used at this point.
                index = Value(draft, index.type, snapshot(draft, index, index.type)._source)
            fixed.append(index)
        return cls(column, tuple(fixed), Reading(draft, is_target))

    @property
    def type(self) -> FieldType:
        column = self.column
        shape = tuple(axis.length for axis in column.inner[len(self.indices) - column.rank :])
        return ArrayType(column.element, shape) if shape else column.element

    def part(self, key: int | Value) -> Place:
        if isinstance(self.type, ArrayType):
            return attrs.evolve(self, indices=(*self.indices, key))
        assert isinstance(key, int)
        return attrs.evolve(self, column=self.column.field(key))

    def value(self) -> Any:
        type = self.type
        if isinstance(type, Type):
            return (self.reading or Reading(self.column.draft)).load(self.column, self.indices)
        if _is_vector(type):
            made: Any = Vector(self.part(n).value() for n in range(_count(type)))
        else:
            made = _class_of(type)()
        vars(made).update(_origin=self)
        return made

    def pick(self, whole: Any, index: Value) -> Any:
        """The part that a run-time index chooses."""
        reading, indices = self.reading, (*self.indices, index)
        if reading is None or reading.is_current:
            place = Place.read_now(self.column, indices, bool(reading and reading.is_target))
            if reading and place.reading:
                place.reading._maker = reading._maker
            return place.value()
        if reading.is_place:
            return Place.read_now(self.column, indices, is_target=True).value()
        if size_of(self.type) > _MOST_PICKED:
            name = self.column.inner[len(self.indices) - self.column.rank].name
            raise misuse(
                f"this copy of {name} is too large to index at run time, once memory may have "
                "changed; index the array itself, as in p[i].field[j]"
            )
        return pick(whole, index)

    def write(self, key: Any, value: object) -> None:
        """Assigns to a part."""
        if not self.reading:
            raise misuse(f"{self.column.symbol.name!r} is a uniform, so it cannot change")
        if not self.reading.is_place:
            raise _is_a_copy()
        self.part(key if isinstance(key, Value) else position(key, _count(self.type))).store(value)

    def store(self, value: object) -> None:
        type, column = self.type, self.column
        if isinstance(type, Type):
            data = read(column.draft, value, type)
            sources = column.symbol, column.offset(self.indices), data
            column.draft.emit(opcodes.STORE, (), sources, caller_location())
            return
        for n, part in enumerate(_parts_for(type, value)):
            self.part(n).store(part)


def _is_a_copy() -> Exception:
    return misuse(
        "this is a copy of a record, which cannot change; write p[i].field = x to change the "
        "array, or r = r._replace(field=x) for a new copy"
    )


class Composite:
    """A record, or a subarray that is no vector. It changes only if `k.var` made it.

    As with named tuples, each type has a class, and the methods start with `_`.
    """

    _type: ClassVar[RecordType | ArrayType]
    _origin: Place | None = None
    _parts: Sequence[Any] = ()  # if it has no origin
    _changes = False

    @classmethod
    def _make(cls, parts: Iterable[Any]) -> Composite:
        made = cls()
        vars(made).update(_parts=tuple(parts))
        return made

    def _replace(self, **fields: object) -> Composite:
        """A copy with new values for some fields."""
        parts = list(self)
        for name, value in fields.items():
            parts[self._key(name)] = value
        return conform(_first_value(self)._draft, self._type, parts)  # type: ignore[no-any-return]

    def _key(self, key: object) -> Any:
        type = self._type
        if isinstance(type, ArrayType):
            return key if isinstance(key, Value) else position(key, len(self))
        return field_number(type, key) if isinstance(key, str) else position(key, len(self))

    def _set(self, value: object) -> None:
        assign(self, conform(_first_value(self)._draft, self._type, value))

    def __len__(self) -> int:
        return _count(self._type)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return functools.reduce(lambda part, index: part[index], key, self)
        key, origin = self._key(key), self._origin
        if isinstance(key, Value):
            return origin.pick(self, key) if origin else pick(self, key)
        return origin.part(key).value() if origin else self._parts[key]

    def __setitem__(self, key: Any, value: object) -> None:
        if isinstance(key, tuple):
            self[key[:-1]][key[-1]] = value
        elif self._origin:
            self._origin.write(self._key(key), value)
        elif not self._changes:
            raise _is_a_copy()
        elif value is not (variable := self._parts[position(self._key(key), len(self))]):
            (variable._set if isinstance(variable, Composite) else variable.set)(value)

    def __bool__(self) -> NoReturn:
        raise misuse("a record is not a truth value; test one of its fields")

    def __eq__(self, other: object) -> bool:
        if other is None:
            return False
        raise misuse("records and their subarrays cannot be compared; compare their numbers")

    __hash__ = object.__hash__

    if not TYPE_CHECKING:  # which would take any attribute as declared

        def __getattr__(self, name):
            names = getattr(self._type, "names", ())
            if name == "set" and self._changes and name not in names:
                return self._set
            if name not in names and (name.startswith("_") or not names):
                raise AttributeError(f"{self!r} has no attribute {name!r}")
            return self[name]

        __setattr__ = __setitem__

    def __repr__(self) -> str:
        return f"<kernel {self._type!r}>"


@functools.cache
def _class_of(kind: RecordType | ArrayType) -> type[Composite]:
    return type(repr(kind), (Composite,), {"_type": kind})


def _count(type: FieldType) -> int:
    assert not isinstance(type, Type)
    return type.shape[0] if isinstance(type, ArrayType) else len(type.fields)


def _is_vector(type: FieldType) -> bool:
    return (
        isinstance(type, ArrayType) and isinstance(row_of(type), Type) and _count(type) in LENGTHS
    )


def _first_value(thing: Any) -> Value:
    return thing if isinstance(thing, Value) else _first_value(thing[0])


def field_number(type: RecordType, name: str) -> int:
    if name not in type.names:
        hint = did_you_mean(name, type.names) or f"it has {', '.join(type.names)}"
        raise NoAttributeError(*misuse(f"the record has no field {name!r}; {hint}").args)
    return type.names.index(name)


def _parts_for(type: RecordType | ArrayType, value: Any) -> Sequence[Any]:
    """What a value gives each part of a record or a subarray. One number goes to all of them."""
    if type_of := getattr(value.__class__, "_type", None):
        if isinstance(type, RecordType) and isinstance(type_of, RecordType):
            value = dict(zip(type_of.names, value, strict=True))
    elif value.__class__.__module__ == "numpy":
        names = value.dtype.names
        value = {name: value[name] for name in names} if names else value.tolist()
    if isinstance(value, Mapping) and isinstance(type, RecordType):
        if set(value) != set(type.names):
            given = ", ".join(map(str, value))
            raise misuse(f"the fields {given} do not make a {type!r}; give just its fields")
        return [value[name] for name in type.names]
    if not isinstance(value, tuple | list | Composite):
        return [value] * _count(type)
    if len(value) != _count(type):
        raise misuse(f"{type!r} has {_count(type)} parts, but is given {len(value)}")
    return list(value)


def conform(draft: Draft, type: FieldType, value: object) -> Any:
    """What a number, a sequence, a dict or a record holds now, as a value of some type."""
    if isinstance(type, Type):
        return wrap(snapshot(draft, value, type))
    types = [f.type for f in type.fields] if isinstance(type, RecordType) else None
    parts = _parts_for(type, value)
    made = [
        conform(draft, types[n] if types else row_of(type), part)  # type: ignore[arg-type]
        for n, part in enumerate(parts)
    ]
    return Vector(made) if _is_vector(type) else _class_of(type)._make(made)


def variable_like(draft: Draft, initial: Any, name: str = "") -> Any:
    """A variable for a value, a vector or a record."""
    if isinstance(initial, BaseValue):
        return new_variable(draft, initial, initial.type, name)
    parts = [variable_like(draft, part, name) for part in initial]
    if isinstance(initial, BaseVector):
        return VectorVariable(parts)
    made = initial._make(parts)
    vars(made).update(_changes=True)
    return made


def assign(variable: Any, value: Any) -> None:
    """Sets each number of a variable from the same one of a value."""
    if isinstance(variable, Value):
        variable.set(value)
        return
    for part in zip(variable, value, strict=True):
        assign(*part)
