"""The eleven element types, and the types of arrays of them."""

from __future__ import annotations

import enum
import functools
import math
import operator
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs

from ir.errors import BuildError
from ir.location import caller_location

if TYPE_CHECKING:
    import numpy as np

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


class Type(enum.Enum):
    """An element type. `size` is in bytes."""

    u8 = "u8"
    i8 = "i8"
    u16 = "u16"
    i16 = "i16"
    f16 = "f16"
    u32 = "u32"
    i32 = "i32"
    f32 = "f32"
    u64 = "u64"
    i64 = "i64"
    f64 = "f64"

    def __init__(self, spelling: str) -> None:
        self.bits = int(spelling[1:])
        self.size = self.bits // 8
        self.is_float = spelling[0] == "f"
        self.is_integer = not self.is_float
        self.is_signed = spelling[0] == "i"
        self.all_ones = (1 << self.bits) - 1

    __hash__ = object.__hash__  # an enum's own is Python code, and every operand's hash calls it

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"ir.{self.name}"

    def __getitem__(self, dimensions: object) -> ArrayType:
        """The type of an array, as in `ir.f32[:, 4]`: a `:` is a dimension of any length."""
        return ArrayType.of(self, dimensions)

    __iter__ = None  # which `__getitem__` would imply

    @property
    def dtype(self) -> np.dtype[Any]:
        """The numpy type with the same layout."""
        import numpy as np

        return np.dtype(f"{self.name[0]}{self.size}")

    @functools.cached_property
    def unsigned(self) -> Type:
        """The unsigned integer type of the same size."""
        return Type(f"u{self.bits}")

    @functools.cached_property
    def signed(self) -> Type:
        """The signed integer type of the same size."""
        return Type(f"i{self.bits}")

    @property
    def lowest(self) -> int:
        """The least value of an integer type."""
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def highest(self) -> int:
        """The greatest value of an integer type."""
        return self.all_ones >> 1 if self.is_signed else self.all_ones

    def to_bits(self, value: float) -> int:
        """The bit pattern of a number. Integers wrap; floats round to nearest."""
        if self.is_integer:
            return int(value) & self.all_ones
        try:
            packed = struct.pack(_FLOAT_FORMATS[self.size], float(value))
        except OverflowError:
            packed = struct.pack(_FLOAT_FORMATS[self.size], math.inf if value > 0 else -math.inf)
        return int.from_bytes(packed, "little")

    def from_bits(self, bits: int) -> int | float:
        """The number that a bit pattern stands for."""
        bits &= self.all_ones
        if self.is_float:
            raw = bits.to_bytes(self.size, "little")
            return float(struct.unpack(_FLOAT_FORMATS[self.size], raw)[0])
        return bits - (1 << self.bits) if self.is_signed and bits >> self.bits - 1 else bits


@attrs.frozen(repr=False)
class ArrayType:
    """The type of an array. A length of 0 in `shape` is that of the array that a run binds."""

    element: Any
    shape: tuple[int, ...]

    @classmethod
    def of(cls, element: object, dimensions: object) -> ArrayType:
        """The type that is written `element[dimensions]`."""
        given = dimensions if isinstance(dimensions, tuple) else (dimensions,)
        try:
            shape = [0 if _is_whole(each) else operator.index(each) or -1 for each in given]
        except TypeError:
            shape = []
        if min(shape, default=-1) < 0:
            raise BuildError(
                f"{caller_location()}: the dimensions are {dimensions!r}; give `:` or a positive "
                f"int for each, as in {element!r}[:, 4]"
            )
        return cls(element, tuple(shape))

    def __repr__(self) -> str:
        return f"{self.element!r}{spell_shape(self.shape)}"


def spell_shape(declared: Sequence[int]) -> str:
    """A declared shape as the user writes it, such as `[:, 4]`."""
    return f"[{', '.join(str(length or ':') for length in declared)}]"


def fits_shape(declared: Sequence[int], shape: Sequence[int]) -> bool:
    """Whether an array's shape is one that a declared shape allows."""
    if len(declared) != len(shape):
        return False
    return not any(declared) or all(n in (0, m) for n, m in zip(declared, shape, strict=True))


def _is_whole(dimension: object) -> bool:
    return isinstance(dimension, slice) and dimension == slice(None)


u8, i8, u16, i16, f16, u32, i32, f32, u64, i64, f64 = Type

ALL_TYPES = tuple(Type)
INTEGER_TYPES = tuple(t for t in Type if t.is_integer)
FLOAT_TYPES = tuple(t for t in Type if t.is_float)
