"""Values at translation time: a scalar, a pointer, an image, a sampler, or a tuple of values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import attrs

from ir.build.scalars import FeatureError, MalformedError, Scalar, view
from ir.identities import Number
from ir.operands import FlagImm, Imm, Symbol, VFlag, VReg
from ir.spirv.enums import StorageClass
from ir.spirv.translate.types import (
    PHYSICAL,
    VOID,
    ImageKind,
    Layout,
    OpaqueType,
    PointerType,
    ScalarType,
    parts,
)
from ir.types import u64

# Which shapes fit where is known only from the module, and `conform` checks it.
Value: TypeAlias = Any

ZERO = Imm.of(0)


@attrs.frozen(eq=False)
class Registers:
    """A variable with a register or flag for each scalar, by byte offset."""

    variable: int
    scalars: dict[int, Scalar]
    read_only: bool = False


@attrs.frozen(eq=False)
class Memory:
    """A buffer, an array or a uniform. `number` tells it apart at run time; 0 is null.

    A buffer's number is one more than its position in the program.
    """

    variable: int
    symbol: Symbol
    number: int = 0
    read_only: bool = False


Target: TypeAlias = Registers | Memory


class Subscript(NamedTuple):
    """An index that is not known to lie inside its array."""

    value: Number
    length: int | None  # None for an array that ends where its memory does
    stride: int
    path: str  # of the array


@attrs.frozen(eq=False)
class Pointer:
    """A pointer, as far as it is known at translation time.

    It points to byte `base + offset` of the one of `targets` whose number is `selector`, and then
    through `subscripts`. Those are applied only where it is used, so that nothing is added to an
    offset that is outside. A physical pointer has no targets or subscripts, and a u64 `base`.
    """

    storage: int
    type: Layout
    targets: tuple[Target, ...]
    selector: Number = ZERO
    base: Number = ZERO
    offset: int = 0
    bases: tuple[int, ...] | None = (0,)  # all that subscripts can add, if they are of vectors
    path: str = ""  # as the source spells it, with `[]` for an index that is not a constant
    subscripts: tuple[Subscript, ...] = ()
    strides: int = 0  # the bits of the strides by which run-time indices have moved a physical one

    def part(self, type: Layout, path: str, offset: int = 0) -> Pointer:
        """The pointer to what lies `offset` bytes further on."""
        place = self.selector, self.base, self.offset + offset, self.bases
        return Pointer(
            self.storage, type, self.targets, *place, path, self.subscripts, self.strides
        )


@attrs.frozen
class Opaque:
    """An image or a sampler, or an array of them. `number` tells it apart at run time."""

    number: int
    symbol: Symbol
    image: ImageKind | None  # None for a sampler


@attrs.frozen(eq=False)
class Descriptor:
    """An image or a sampler as a value: an element of the target whose number is `selector`."""

    targets: tuple[Opaque, ...]
    selector: Number
    element: Number

    @classmethod
    def of(cls, target: Opaque, element: Number) -> Descriptor:
        return cls((target,), Imm.of(target.number), element)


@attrs.frozen(eq=False)
class Texel:
    """A pointer to a texel of an image, for atomics."""

    image: Descriptor
    position: tuple[Number, ...]
    type: Layout


@attrs.frozen
class Unavailable:
    """A global that needs a missing feature. Only using it is an error."""

    feature: str


def physical_pointer(type: Layout, address: Number) -> Pointer:
    """The pointer of some type that holds an address."""
    if not isinstance(type, PointerType) or type.storage != PHYSICAL:
        raise MalformedError("only a PhysicalStorageBuffer pointer can be made from an address")
    return Pointer(PHYSICAL, type.pointee, (), base=view(address, u64), bases=None)


def each(function: Callable[..., Value], *values: Value) -> Value:
    """Applies a function to matching scalars. A scalar beside composites serves all members."""
    lengths = [len(value) for value in values if isinstance(value, tuple)]
    if not lengths:
        return function(*values)
    rows = [value if isinstance(value, tuple) else (value,) * lengths[0] for value in values]
    return tuple(each(function, *members) for members in zip(*rows, strict=True))


def components(value: Value) -> tuple[Value, ...]:
    return value if isinstance(value, tuple) else (value,)


def conform(value: Value, type: Layout) -> Value:
    """Checks that a value has a type's shape, and gives it the type's signedness."""
    if isinstance(type, ScalarType):
        if isinstance(value, VReg) and value.type is type.type:
            return value
        if type.type is None and isinstance(value, VFlag | FlagImm):
            return value
        if (
            type.type
            and isinstance(value, VReg | Imm)
            and value.type.is_float == type.type.is_float
        ):
            return view(value, type.type)
    elif isinstance(type, PointerType):
        if isinstance(value, Pointer) and value.storage == type.storage:
            return value
        if isinstance(value, Texel) and type.storage == StorageClass.Image:
            return value
    elif isinstance(type, OpaqueType):
        if isinstance(value, Descriptor) and all(t.image == type.image for t in value.targets):
            return value
    elif type is VOID:
        if value is None:
            return None
    elif len(members := parts(type)) == (len(value) if isinstance(value, tuple) else None):
        return tuple(map(conform, value, members))
    raise MalformedError("a value does not have the type that it must have")


def zero(type: Layout) -> Value:
    if isinstance(type, ScalarType):
        return FlagImm(False) if type.type is None else Imm(0, type.type)
    if isinstance(type, PointerType):
        if type.missing:
            raise FeatureError(type.missing)
        if type.storage == PHYSICAL:
            return physical_pointer(type, Imm(0, u64))
        return Pointer(type.storage, type.pointee, ())
    if isinstance(type, OpaqueType):
        return Descriptor((), ZERO, ZERO)
    members = parts(type)
    zeros = {member: zero(member) for member in set(members)}
    return tuple(zeros[member] for member in members)
