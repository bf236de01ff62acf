"""Holds a numpy array's records to the layout that the kernel declares.

A record is bound as its bytes, so one with another stride or other offsets would be misread and
overwritten. A refusal shows the dtype that fits.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

import ir
from ir.declarations import Member, Uniform
from ir.records import holds_records, record_shape, record_type

Layout: TypeAlias = tuple[Member, ...]
_DType: TypeAlias = np.dtype[Any]

_RAW = "or give array.view(np.uint8) to bind its raw bytes"


class _Scalars(NamedTuple):
    """The scalars that a path names in one numpy record, or in one of the kernel's."""

    path: str
    scalar: _DType
    offsets: NDArray[np.int64]


class _RecordLayout(NamedTuple):
    """What one numpy record stands for: an element of the block's only array, or the block."""

    members: Layout
    stride: int | None  # None for the block


def array_misfit(layout: Layout, type: ir.Type | None, array: NDArray[Any]) -> str | None:
    """Why an array does not suit memory of this layout and element type, and how to mend it."""
    dtype = array.dtype
    if holds_records(layout):
        return _other_records(layout, dtype)
    if not dtype.names:
        return None if dtype == np.uint8 else _unpadded_rows(layout, dtype, array.shape[1:])
    why = _record_misfit(layout, type, dtype, min(array.size, 2))
    if why is None and not (hidden := _hidden_bytes(layout, type, array)):
        return None
    if why is None:
        why = f"it is a view that leaves out {hidden}, which the kernel would take as its own"
        if not layout:
            packed = [field for field in dtype.descr if field[0]]
            return f"{why}; give the whole records, or a copy of\n  np.dtype({packed})"
    if not layout:
        return f"{why}; give fields of that type, {_RAW}"
    record = _records(layout)[0]
    which = "one record" if record.stride is None else "an array"
    spec = _dtype_spec(record.members, record.stride, max(array.size, 1))
    return f"{why}; give {which} of\n  np.dtype({spec})\n{_RAW}"


@functools.lru_cache(maxsize=256)
def _other_records(layout: Layout, dtype: _DType) -> str | None:
    """Why a dtype is not the very one that a kernel was built from, or None."""
    size = record_shape(layout)[1]
    try:
        given = record_type(dtype).layout((0,)) if dtype.names else ()
    except ir.BuildError as error:
        why = f"its {str(error).partition(';')[0]}"
    else:
        if given == layout or dtype == np.uint8:
            return None
        ours, theirs = ({_shown(m.path): m for m in members} for members in (layout, given))
        name = next(n for n in ours | theirs if ours.get(n) != theirs.get(n))
        if not given:
            why = f"it holds {dtype}, and the kernel's holds records"
        elif name not in ours or name not in theirs:
            why = f"{'only it has a' if name in theirs else 'it has no'} field {name}"
        elif dtype.itemsize != size:
            why = f"its records have {dtype.itemsize} bytes, and the kernel's {size}"
        else:
            found, wanted = (_spell_field(members[name]) for members in (theirs, ours))
            why = f"its field {name} is {found}, and the kernel's is {wanted}"
    spec = _dtype_spec(tuple(map(_element, layout)), size, 1)
    return f"{why}; give an array of\n  np.dtype({spec})\n{_RAW}"


def _spell_field(member: Member) -> str:
    return f"{member.type}{list(member.shape[1:]) or ''} at byte {member.offset}"


def whole_records(array: NDArray[Any]) -> _DType | None:
    """The records that a view of some fields was cut from, if numpy still knows them."""
    whole = array.base
    if not isinstance(whole, np.ndarray) or not (array.dtype.names and whole.dtype.names):
        return None
    return whole.dtype if whole.itemsize == array.itemsize and whole.dtype != array.dtype else None


def uniform_layout(uniforms: Iterable[Uniform]) -> Layout:
    """The layout of the push constants that hold these uniforms."""
    members = []
    for uniform in uniforms:
        whole = Member("", uniform.type, 0)
        if uniform.length > 1:
            whole = _repeated(whole, uniform.length, uniform.type.size)
        for member in uniform.layout or [whole]:
            path = f".{Member.plain_name(uniform.name)}{member.path}"
            members.append(attrs.evolve(member, path=path, offset=uniform.offset + member.offset))
    return tuple(members)


@functools.lru_cache(maxsize=256)
def _record_misfit(layout: Layout, type: ir.Type | None, dtype: _DType, count: int) -> str | None:
    """Why `count` records of a dtype do not suit any of the layout's blocks, or None."""
    if not layout:
        for path, scalar, _ in _fields(dtype):
            if type and type.is_float and scalar.kind == "f" and scalar.itemsize > type.size:
                return f"its field {_shown(path)} is {scalar}, and the kernel's floats are {type}"
        return None
    reasons = [_misfit(record, dtype, count) for record in _records(layout)]
    return reasons[0] if all(reasons) else None


def _misfit(record: _RecordLayout, dtype: _DType, count: int) -> str | None:
    members, stride = record
    size, inner = dtype.itemsize, dtype[0]
    # A record may wrap its one field, as the block wraps its array.
    is_wrapper = stride is not None and inner.itemsize == size and inner.base.names
    if is_wrapper and not _misfit(record, inner.base, count):
        return None
    if stride is None:
        if count > 1 and any(0 in member.shape for member in members):
            return "it has several records, and the block has members before its array"
    elif _is_unnamed(members):
        is_dense = _bytes(members) == stride
        if size % stride and not (is_dense and size and stride % size == 0):
            return f"its records have {size} bytes, and the kernel's elements {stride}"
        if is_dense:  # such vectors often hold other data, which the kernel unpacks
            return _record_misfit((), members[0].type, dtype, count)
        for name in dtype.names or ():
            field = dtype[name]
            rows = field.shape[0] if field.ndim > 1 else 0
            if rows > 1 and field.itemsize == rows * _bytes(members):
                return f"its field {name} has rows without the padding of the kernel's elements"
        members = (_repeated(members[0], size // stride, stride),)
    elif size != stride:
        return f"its records have {size} bytes, and the kernel's {stride}"
    if (end := _end(members)) > size:
        return f"its record has {size} bytes, and the kernel's members end at byte {end}"
    return _field_misfit(_scalars(members, size), dtype)


def _field_misfit(members: list[_Scalars], dtype: _DType) -> str | None:
    """Why a dtype's fields do not suit the kernel's members, or None.

    A field that is named as a member must be where that member is. Any other must suit the bytes
    that it lies on.
    """
    owners = np.full(dtype.itemsize + 1, -1)
    for number, member in enumerate(members):
        if member.offsets.size and member.offsets.max() + member.scalar.itemsize > dtype.itemsize:
            return f"its record of {dtype.itemsize} bytes ends before {_shown(member.path)} does"
        for byte in range(member.scalar.itemsize):
            owners[member.offsets + byte] = number
    named = {_shown(member.path): member for member in members if member.offsets.size}
    for field in _fields(dtype):
        name, offsets = _shown(field.path), field.offsets
        if not offsets.size:
            continue
        if namesake := named.get(name):
            if (start := namesake.offsets.min()) != offsets[0]:
                return f"its field {name} is at byte {offsets[0]}, and the kernel's at byte {start}"
            if _can_hold(namesake, field) and not np.isin(namesake.offsets, offsets).all():
                return f"its field {name} is not spaced as the kernel's is, or is shorter"
            under = [namesake]
        else:
            hit = owners[offsets]
            if hit[0] < 0 <= hit.max() and field.scalar.itemsize > 1:
                return f"its field {name} starts at byte {offsets[0]}, in the kernel's padding"
            under = [members[number] for number in np.unique(hit[hit >= 0])]
        for member in under:
            if not _can_hold(member, field):
                theirs = f"{_shown(member.path) or 'element'} there is {member.scalar}"
                return f"its field {name} is {field.scalar}, and the kernel's {theirs}"
    return None


def _can_hold(member: _Scalars, field: _Scalars) -> bool:
    """Whether a field's scalars may stand for a member's.

    Bytes suit anything, an integer may hold narrower values, and the sign plays no part.
    """
    ours, theirs = member.scalar, field.scalar
    if np.uint8 in (ours, theirs):
        return True
    if theirs.itemsize == 8 and ours.itemsize == 4 and "f" not in (ours.kind, theirs.kind):
        return member.path.endswith("[]")  # a uvec2 is how a shader holds 64 bits without them
    if theirs.itemsize != ours.itemsize:
        return theirs.itemsize < ours.itemsize and ours.kind != "f"
    return (ours.kind == "f") == (theirs.kind == "f")


def _hidden_bytes(layout: Layout, type: ir.Type | None, array: NDArray[Any]) -> str | None:
    """Names what a view of some fields leaves out, unless the kernel has only padding there."""
    whole, dtype = array.base, array.dtype
    if not isinstance(whole, np.ndarray) or whole.dtype == dtype or not _unpacked(dtype):
        return None
    hidden = ~_covered(_fields(dtype), dtype.itemsize)
    if layout:
        fits = (r for r in _records(layout) if not _misfit(r, dtype, min(array.size, 2)))
        members, stride = next(fits)
        if stride is not None:
            members = tuple(_repeated(member, 0, stride) for member in members)
        hidden &= _covered(_scalars(members, dtype.itemsize), dtype.itemsize)
    if (records := whole_records(array)) is not None:
        left_out = [f for f in _fields(records) if hidden[f.offsets].any()]
        return ", ".join(f"field {_shown(field.path)}" for field in left_out) or None
    # numpy has forgotten the records that it was cut from, so only a compiler's padding is safe.
    aligned = np.dtype([(name, dtype[name]) for name in dtype.names or ()], align=True)
    if hidden.any() and (layout or (type is not None and dtype != aligned)):
        return f"byte {hidden.argmax()} of each record"
    return None


@functools.lru_cache(maxsize=256)
def _unpadded_rows(layout: Layout, dtype: _DType, row: tuple[int, ...]) -> str | None:
    """Why a plain array is refused, if its rows are the kernel's elements without their padding."""
    sizes = {dtype.itemsize * math.prod(row[axis:]) for axis in range(len(row))}
    records = _records(layout)
    for members, stride in records:
        if stride is None or stride in sizes or _bytes(members) not in sizes:
            return None
    if not records:
        return None
    members, stride = records[0]
    return (
        f"its rows have {_bytes(members)} bytes, and the kernel's elements are {stride} apart; pad "
        f"each row to {stride} bytes, or give an array of\n"
        f"  np.dtype({_dtype_spec(members, stride, 1)})\n{_RAW}"
    )


@functools.lru_cache(maxsize=256)
def _records(layout: Layout) -> list[_RecordLayout]:
    """The record of each block that is declared at the binding."""
    return [_record(block) for block in _by_head(layout).values()]


def _record(members: Layout) -> _RecordLayout:
    record = _RecordLayout(members, None)
    while True:
        first = members[0]
        if first.path.startswith("[]") and (record.stride is None or "." in first.path):
            # A row-major matrix has its longest stride on its second axis.
            axis = 0 if "." in first.path else first.strides.index(max(first.strides))
            members = tuple(_element(member, axis) for member in members)
            record = _RecordLayout(members, first.strides[axis])
        elif first.path.startswith(".") and len(inner := _by_head(_unprefixed(members))) == 1:
            (members,) = inner.values()
            if min(member.offset for member in members) or not members[0].path:
                return record
            if record.stride is not None and "." not in members[0].path:
                return record
        else:
            return record


def _by_head(members: Iterable[Member]) -> dict[str, Layout]:
    """Groups the members by the name that starts their paths, and takes that name off."""
    groups: dict[str, list[Member]] = {}
    for member in members:
        head = member.path.replace("[", ".").partition(".")[0]
        groups.setdefault(head, []).append(attrs.evolve(member, path=member.path[len(head) :]))
    return {head: tuple(group) for head, group in groups.items()}


def _unprefixed(members: Layout) -> Iterator[Member]:
    return (attrs.evolve(member, path=member.path.removeprefix(".")) for member in members)


def _element(member: Member, axis: int = 0) -> Member:
    shape, strides = (each[:axis] + each[axis + 1 :] for each in (member.shape, member.strides))
    return attrs.evolve(member, path=member.path[2:], shape=shape, strides=strides)


def _repeated(member: Member, length: int, stride: int) -> Member:
    shape, strides = (length, *member.shape), (stride, *member.strides)
    return attrs.evolve(member, path="[]" + member.path, shape=shape, strides=strides)


def _is_unnamed(members: Layout) -> bool:
    return "." not in members[0].path


def _shown(path: str) -> str:
    return path.replace("[]", "").removeprefix(".")


def _bytes(members: Layout) -> int:
    return sum(member.type.size * math.prod(member.shape) for member in members)


def _end(members: Layout) -> int:
    """The byte at which the last scalar ends, a run-time array aside."""
    return max((member.end for member in members if 0 not in member.shape), default=0)


def _spread(start: int, shape: Sequence[int], strides: Sequence[int]) -> NDArray[np.int64]:
    offsets = np.array([start], np.int64)
    for count, stride in zip(shape, strides, strict=True):
        offsets = (offsets[:, None] + stride * np.arange(count)).ravel()
    return offsets


def _scalars(members: Layout, size: int) -> list[_Scalars]:
    """The members as fields. A run-time array has the elements that start within `size` bytes."""
    start = min((member.offset for member in members if 0 in member.shape), default=0)
    fields = []
    for member in members:
        pairs = zip(member.shape, member.strides, strict=True)
        shape = [count or max(0, -(-(size - start) // stride)) for count, stride in pairs]
        offsets = _spread(member.offset, shape, member.strides)
        fields.append(_Scalars(member.path, member.type.dtype, offsets))
    return fields


def _fields(dtype: _DType) -> Iterator[_Scalars]:
    """The fields of a dtype. A complex number is two floats, and text or void is bytes."""
    if dtype.subdtype:
        element, shape = dtype.subdtype
        starts = _spread(0, [math.prod(shape)], [element.itemsize])
        for field in _fields(element):
            yield field._replace(offsets=(starts[:, None] + field.offsets).ravel())
    elif dtype.fields is not None:
        for name in dtype.names or ():
            for path, scalar, offsets in _fields(dtype[name]):
                yield _Scalars(f".{name}{path}", scalar, offsets + dtype.fields[name][1])
    else:
        scalar = dtype if dtype.kind in "iuf" else np.dtype(np.uint8)
        scalar = np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else scalar
        yield _Scalars(
            "", scalar, _spread(0, [dtype.itemsize // scalar.itemsize], [scalar.itemsize])
        )


def _covered(fields: Iterable[_Scalars], size: int) -> NDArray[np.bool_]:
    covered = np.zeros(size, np.bool_)
    for _, scalar, offsets in fields:
        for byte in range(scalar.itemsize):
            covered[offsets[offsets + byte < size] + byte] = True
    return covered


@functools.lru_cache(maxsize=256)
def _unpacked(dtype: _DType) -> bool:
    """Whether a dtype has bytes that no field covers."""
    return not _covered(_fields(dtype), dtype.itemsize).all()


def _dtype_spec(members: Layout, size: int | None, length: int) -> dict[str, Any]:
    """The argument of `np.dtype` for a struct. A run-time array gets `length` elements."""
    named = {"value": members} if _is_unnamed(members) else _by_head(_unprefixed(members))
    offsets = [min(member.offset for member in group) for group in named.values()]
    formats = [
        _format(tuple(attrs.evolve(m, offset=m.offset - offset) for m in group), length)
        for group, offset in zip(named.values(), offsets, strict=True)
    ]
    end = max(at + np.dtype(format).itemsize for at, format in zip(offsets, formats, strict=True))
    itemsize = max(end, size or 0)
    return {"names": list(named), "formats": formats, "offsets": offsets, "itemsize": itemsize}


def _format(members: Layout, length: int) -> Any:
    """The dtype of one field. numpy has no strides inside a record, so padding widens an axis."""
    first = members[0]
    head, dot, _ = first.path.partition(".")
    axes = sorted(list(zip(first.strides, first.shape, strict=True))[: len(head) // 2])[::-1]
    strides = [stride for stride, _ in axes]
    if dot:
        for _ in axes:
            members = tuple(map(_element, members))
        element: Any = _dtype_spec(members, strides[-1] if axes else None, length)
    else:
        element = first.type.dtype.str[1:]
        strides += [first.type.size] if strides and strides[-1] > first.type.size else []
    if not axes:
        return element
    inner = [outer // stride for outer, stride in itertools.pairwise(strides)]
    return element, (axes[0][1] or length, *inner)
