"""The types of records, read from numpy's structured dtypes, and their layouts."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs

from ir.declarations import Member
from ir.errors import BuildError
from ir.types import ArrayType, Type, u8

FieldType: TypeAlias = "Type | RecordType | ArrayType"


class Field(NamedTuple):
    """A field of a record. `offset` is in bytes."""

    name: str
    type: FieldType
    offset: int


@attrs.frozen(repr=False, cache_hash=True)
class RecordType:
    """Named fields in `size` bytes."""

    fields: tuple[Field, ...]
    size: int

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def unit(self) -> Type:
        """The unsigned type that is as wide as the widest scalar."""
        return max((member.type for member in self.layout()), key=lambda type: type.size).unsigned

    def layout(self, shape: Sequence[int] = ()) -> tuple[Member, ...]:
        """The members of one record, or of an array of them, whose first length may be 0."""
        members = _members(ArrayType(self, tuple(shape)), Member("", u8, 0))
        return tuple(sorted(members, key=lambda member: (member.offset, member.path)))

    def __repr__(self) -> str:
        return f"record({', '.join(f'{name}: {type!r}' for name, type, _ in self.fields)})"


def size_of(type: FieldType) -> int:
    """The bytes that a field takes."""
    if isinstance(type, ArrayType):
        return size_of(type.element) * math.prod(type.shape)
    return type.size


def row_of(type: ArrayType) -> FieldType:
    """What one index into an array gives."""
    return ArrayType(type.element, type.shape[1:]) if type.shape[1:] else type.element


def _members(type: FieldType, at: Member) -> Iterator[Member]:
    if isinstance(type, Type):
        yield attrs.evolve(at, type=type)
    elif isinstance(type, RecordType):
        for name, inner, offset in type.fields:
            start = attrs.evolve(at, path=f"{at.path}.{name}", offset=at.offset + offset)
            yield from _members(inner, start)
    elif not type.shape:
        yield from _members(type.element, at)
    else:
        shape, strides = (*at.shape, type.shape[0]), (*at.strides, size_of(row_of(type)))
        row = attrs.evolve(at, path=f"{at.path}[]", shape=shape, strides=strides)
        yield from _members(row_of(type), row)


def is_structured(dtype: object) -> bool:
    """Whether a thing is a structured numpy dtype."""
    return type(dtype).__module__.startswith("numpy") and bool(getattr(dtype, "names", None))


@functools.lru_cache(maxsize=256)
def record_type(dtype: Any) -> RecordType:
    """The type that a structured dtype describes. It raises `BuildError` if Gen9 cannot use it."""
    type = _field_type(dtype, "")
    assert isinstance(type, RecordType)
    for member in type.layout((0,)):
        if any(step % member.type.size for step in (member.offset, *member.strides)):
            raise BuildError(
                f"field {member.path.replace('[]', '')[1:]!r} is not aligned to its "
                f"{member.type.size} bytes in every record; write np.dtype(..., align=True)"
            )
    return type


def _field_type(dtype: Any, path: str) -> FieldType:
    what = f"field {path[1:]!r}"
    if not dtype.itemsize:
        raise BuildError(f"{what if path else 'the record'} has no bytes; leave it out")
    if dtype.subdtype:
        element, shape = _field_type(dtype.base, path), dtype.shape
        if isinstance(element, ArrayType):
            return ArrayType(element.element, shape + element.shape)
        return ArrayType(element, shape)
    if dtype.names:
        for name in (name for name in dtype.names if name != Member.plain_name(name) or not name):
            raise BuildError(f"a field is named {name!r}; give a name with no dot or bracket")
        fields = (
            Field(name, _field_type(dtype[name], f"{path}.{name}"), dtype.fields[name][1])
            for name in dtype.names
        )
        return RecordType(tuple(fields), dtype.itemsize)
    if not dtype.isnative:
        native = dtype.newbyteorder("=")
        raise BuildError(f"{what} is big-endian; declare it as np.{native}, and convert the array")
    for type in (type for type in Type if type.dtype == dtype):
        return type
    if dtype.kind == "b":
        return u8
    raise BuildError(
        f"{what} is {dtype}; a field holds bools, integers, floats of up to 64 bits, "
        "records, or arrays of those"
    )


def holds_records(layout: Sequence[Member]) -> bool:
    """Whether a layout is that of a bare array of records, as the kernel builder declares it."""
    return bool(layout) and all(m.path.startswith("[]") and "." in m.path for m in layout)


def record_shape(layout: Sequence[Member]) -> tuple[tuple[int, ...], int]:
    """The shape of a bare array of records, and the bytes of each."""
    axes = layout[0].path.partition(".")[0].count("[]")
    return layout[0].shape[:axes], layout[0].strides[axes - 1]


def field_at(layout: Sequence[Member], offset: int) -> str:
    """The scalar at a byte of a bare array's record, as ".pos[2]". In padding, it is ""."""
    axes = len(record_shape(layout)[0])
    for member in layout:
        rest, path = offset - member.offset, member.path[2 * axes :]
        for length, stride in zip(member.shape[axes:], member.strides[axes:], strict=True):
            index = min(max(rest // stride, 0), length - 1)
            rest, path = rest - index * stride, path.replace("[]", f"[{index}]", 1)
        if 0 <= rest < member.type.size:
            return path
    return ""
