"""SPIR-V types, each with its memory layout worked in.

A type with no layout decorations is packed, with each scalar aligned to its size.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import attrs

from ir.build.scalars import FeatureError, MalformedError
from ir.images import Dim
from ir.spirv.enums import StorageClass
from ir.types import Type, u32, u64


@attrs.frozen(eq=False, kw_only=True)
class Layout:
    """A SPIR-V type, with its size and alignment in memory."""

    size: int = 0  # in bytes, without a trailing run-time array
    alignment: int = 1
    scalars: int = 0
    depth: int = 0
    types: frozenset[Type | None] = frozenset()  # of its scalars
    explicit: bool = True  # whether decorations give every offset in it
    missing: str = ""  # a feature that it needs and gen9sim lacks


@attrs.frozen(eq=False)
class ScalarType(Layout):
    type: Type | None  # None is a Boolean, which memory holds as a u32


class Kind(enum.Enum):
    vector = "vector"
    matrix = "matrix"
    array = "array"
    descriptors = "descriptors"  # an array of buffers; its stride counts buffers


@attrs.frozen(eq=False)
class Repeated(Layout):
    """A vector, a matrix or an array."""

    kind: Kind
    element: Layout
    length: int | None  # None for a run-time array
    stride: int


@attrs.frozen(eq=False)
class Struct(Layout):
    members: tuple[Layout, ...]
    offsets: tuple[int, ...]
    member_names: tuple[str, ...]
    name: str
    is_block: bool


@attrs.frozen(eq=False)
class PointerType(Layout):
    """A pointer type. As a value it is two u32s: which variable, and the offset in it.

    A physical pointer is one u64, its address.
    """

    storage: int
    pointee: Layout
    stride: int | None

    def point_to(self, pointee: Layout) -> None:
        """Completes a forward pointer, which its own pointee may hold."""
        object.__setattr__(self, "pointee", pointee)


class ImageKind(NamedTuple):
    """What an image type says of its images."""

    dim: Dim
    type: Type
    format: str | None
    storage: bool


@attrs.frozen(eq=False)
class OpaqueType(Layout):
    """An image or sampler type. As a value it is two u32s: which variable, and which element."""

    image: ImageKind | None  # None for a sampler


Leaf: TypeAlias = tuple[int, Type | None]

VOID = Layout()
PHYSICAL = StorageClass.PhysicalStorageBuffer


def scalar_type(type: Type | None) -> ScalarType:
    size = (type or u32).size
    return ScalarType(type, size=size, alignment=size, scalars=1, types=frozenset([type]))


def pointer_type(storage: int, pointee: Layout, stride: int | None) -> PointerType:
    if storage == PHYSICAL:
        return PointerType(
            storage, pointee, stride, size=8, alignment=8, scalars=1, types=frozenset([u64])
        )
    return PointerType(
        storage, pointee, stride, size=8, alignment=4, scalars=2, depth=pointee.depth + 1,
        types=frozenset([u32]), missing=pointee.missing,
    )  # fmt: skip


def opaque_type(image: ImageKind | None) -> OpaqueType:
    return OpaqueType(image, size=8, alignment=4, scalars=2, types=frozenset([u32]), explicit=False)


def repeated(kind: Kind, element: Layout, length: int | None, stride: int | None) -> Repeated:
    step = stride or element.size + -element.size % element.alignment
    return Repeated(
        kind,
        element,
        length,
        step,
        size=(length - 1) * step + element.size if length else 0,
        alignment=element.alignment,
        scalars=(length or 0) * element.scalars,
        depth=element.depth + 1,
        types=element.types,
        explicit=element.explicit and (stride is not None or kind is Kind.vector),
        missing=element.missing,
    )


def struct(
    members: Sequence[Layout],
    given_offsets: Sequence[int | None],
    member_names: Sequence[str],
    name: str,
    is_block: bool,
) -> Struct:
    offsets, end = [], 0
    for member, offset in zip(members, given_offsets, strict=True):
        offsets.append(end + -end % member.alignment if offset is None else offset)
        end = max(end, offsets[-1] + member.size)
    return Struct(
        tuple(members),
        tuple(offsets),
        tuple(member_names),
        name,
        is_block,
        size=end,
        alignment=max((m.alignment for m in members), default=1),
        # An empty struct counts as one, so that arrays of them meet the limits too.
        scalars=max(1, sum(m.scalars for m in members)),
        depth=1 + max((m.depth for m in members), default=0),
        types=frozenset(type for m in members for type in m.types),
        explicit=None not in given_offsets and all(m.explicit for m in members),
        missing=next((m.missing for m in members if m.missing), ""),
    )


def with_matrix_layout(type: Layout, stride: int, row_major: bool) -> Layout:
    """A member's type with its matrix decorations applied, which reach through its arrays."""
    if not isinstance(type, Repeated):
        return type
    if type.kind is Kind.array:
        element = with_matrix_layout(type.element, stride, row_major)
        return repeated(Kind.array, element, type.length, type.stride)
    column = type.element
    if not isinstance(column, Repeated):
        return type
    if row_major:
        column, stride = repeated(Kind.vector, column.element, column.length, stride), column.stride
    return repeated(Kind.matrix, column, type.length, stride)


def strip_layout(type: Layout, known: dict[Layout, Layout]) -> Layout:
    """The type without its layout decorations. `known` keeps shared members from multiplying."""
    if type not in known:
        if isinstance(type, Repeated):
            known[type] = repeated(type.kind, strip_layout(type.element, known), type.length, None)
        elif isinstance(type, Struct):
            members = [strip_layout(member, known) for member in type.members]
            offsets = [None] * len(members)
            known[type] = struct(members, offsets, type.member_names, type.name, type.is_block)
    return known.get(type, type)


def parts(type: Layout) -> Sequence[Layout]:
    """The types of a composite's members."""
    if type.missing:
        raise FeatureError(type.missing)
    if isinstance(type, Struct):
        return type.members
    if isinstance(type, Repeated) and type.length is not None:
        return (type.element,) * type.length
    raise MalformedError("it needs a composite of a known length")


def leaves(type: Layout, start: int = 0) -> Iterator[Leaf]:
    """The byte offset and type of each scalar, in order."""
    if isinstance(type, ScalarType):
        yield start, type.type
    elif isinstance(type, PointerType) and type.storage == PHYSICAL:
        yield start, u64
    elif isinstance(type, PointerType | OpaqueType):
        yield from ((start, u32), (start + 4, u32))
    elif isinstance(type, Struct):
        for member, offset in zip(type.members, type.offsets, strict=True):
            yield from leaves(member, start + offset)
    else:
        for i, element in enumerate(parts(type)):
            assert isinstance(type, Repeated)
            yield from leaves(element, start + i * type.stride)


def member_path(path: str, type: Layout, position: int) -> str:
    """How GLSL spells a member of the composite at `path`. A block may have no name."""
    if isinstance(type, Struct):
        return f"{path}.{type.member_names[position] or position}".removeprefix(".")
    if isinstance(type, Repeated) and type.kind is Kind.vector and position < len("xyzw"):
        return f"{path}.{'xyzw'[position]}"
    return f"{path}[{position}]"


def number_type(type: Layout) -> Type:
    """The scalar type of a number, or of a vector or matrix of numbers."""
    while isinstance(type, Repeated):
        type = type.element
    if type.missing:
        raise FeatureError(type.missing)
    if not isinstance(type, ScalarType) or type.type is None:
        raise MalformedError("it needs a numeric type")
    return type.type


def sole_type(type: Layout) -> Type | None:
    """The type of all of its scalars in memory, if they have one."""
    types = {scalar or u32 for scalar in type.types}
    return types.pop() if len(types) == 1 else None
