"""The types that a script can name, and their layouts under the std140 and std430 rules.

There are three ways to spell a type: AmberScript's, VkScript's and Vulkan's image formats.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import attrs
import numpy as np

_VEC4_BYTES = 16


class ElementField(NamedTuple):
    """One number of an element. `component` is its place in its vector or matrix column."""

    offset: int
    dtype: np.dtype[Any]
    component: int = 0


@attrs.frozen
class ElementLayout:
    """One element of a buffer. Layouts are equal if they put the same numbers in the same places.

    `channels` and `encoding` say how to read an element as a pixel; no channels means it is none.
    """

    fields: tuple[ElementField, ...]
    stride: int
    name: str = attrs.field(eq=False)
    channels: str = attrs.field(default="", eq=False)
    encoding: str = attrs.field(default="", eq=False)

    def field(self, index: int) -> ElementField:
        """The number at an index of a run of elements, with its offset from the run's start."""
        element, within = divmod(index, len(self.fields))
        offset, dtype, component = self.fields[within]
        return ElementField(element * self.stride + offset, dtype, component)


@attrs.frozen
class Numbers:
    """A scalar, vector or column-major matrix, or an element of an array of them."""

    dtype: np.dtype[Any] = attrs.field(converter=np.dtype)
    rows: int = 1
    columns: int = 1
    in_array: bool = False


@attrs.frozen
class Member:
    name: str
    type: Numbers | Struct
    offset: int | None = None
    array_stride: int | None = None
    matrix_stride: int | None = None


@attrs.frozen(eq=False)
class Struct:
    members: tuple[Member, ...]
    stride: int | None = None


class _Placed(NamedTuple):
    """The fields of a type, with its size and alignment in bytes."""

    fields: list[ElementField]
    size: int
    alignment: int


def lay_out(type: Numbers | Struct, name: str, std140: bool = False) -> ElementLayout:
    """Lays a type out. Raises ValueError if an explicit offset or stride leaves too little room."""
    fields, size, alignment = _place(type, std140)
    if isinstance(type, Struct):
        return ElementLayout(tuple(fields), size, name)
    channels = "RGBA"[: type.rows] if type.columns == 1 else ""
    return ElementLayout(tuple(fields), _round_up(size, alignment), name, channels)


def _round_up(size: int, alignment: int) -> int:
    return size + -size % alignment


def _with_room(given: int | None, natural: int, least: int, what: str) -> int:
    if given is not None and given < least:
        raise ValueError(f"{what} is {given}, which makes data overlap; give at least {least}")
    return natural if given is None else given


def _place(type: Numbers | Struct, std140: bool, matrix_stride: int | None = None) -> _Placed:
    if isinstance(type, Struct):
        return _place_struct(type, std140)
    item = type.dtype.itemsize
    size, alignment = type.rows * item, (4 if type.rows == 3 else type.rows) * item
    if type.columns > 1 or type.in_array:
        alignment = _round_up(alignment, _VEC4_BYTES) if std140 else alignment
        size = _with_room(matrix_stride, alignment, size, "MATRIX_STRIDE")
    fields = [
        ElementField(column * size + row * item, type.dtype, row)
        for column in range(type.columns)
        for row in range(type.rows)
    ]
    return _Placed(fields, size * type.columns, alignment)


def _end(fields: list[ElementField]) -> int:
    return fields[-1].offset + fields[-1].dtype.itemsize if fields else 0


def _place_struct(struct: Struct, std140: bool) -> _Placed:
    fields: list[ElementField] = []
    size, alignment = 0, _VEC4_BYTES if std140 else 1
    for member in struct.members:
        placed = _place(member.type, std140, member.matrix_stride)
        natural = _round_up(size, placed.alignment)
        start = _with_room(member.offset, natural, _end(fields), f"the OFFSET of {member.name}")
        fields += (field._replace(offset=start + field.offset) for field in placed.fields)
        size = start + _with_room(
            member.array_stride, placed.size, _end(placed.fields), "ARRAY_STRIDE"
        )
        alignment = max(alignment, placed.alignment)
    size = _with_room(struct.stride, _round_up(size, alignment), _end(fields), "STRIDE")
    return _Placed(fields, size, alignment)


_BITS = (8, 16, 32, 64)
_SIZES = (2, 3, 4)
_SHAPES = [(columns, rows) for columns in _SIZES for rows in _SIZES]


def _amberscript_types() -> dict[str, Numbers]:
    scalars = {f"{kind}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in _BITS}
    scalars |= {"float16": "float16", "float": "float32", "double": "float64"}
    types: dict[str, Numbers] = {}
    for scalar, dtype in scalars.items():
        shapes = {scalar: (1, 1)}
        shapes |= {f"vec{rows}<{scalar}>": (1, rows) for rows in _SIZES}
        shapes |= {f"mat{columns}x{rows}<{scalar}>": (columns, rows) for columns, rows in _SHAPES}
        for name, (columns, rows) in shapes.items():
            types[name] = Numbers(dtype, rows, columns)
            types[f"{name}[]"] = Numbers(dtype, rows, columns, in_array=True)
    return types


def _vkscript_types() -> dict[str, Numbers]:
    families = [("int", "i", "int32"), ("uint", "u", "uint32")]
    families += [("float", "", "float32"), ("double", "d", "float64")]
    for kind in ("int", "uint"):
        families += [(f"{kind}{bits}_t", f"{kind[0]}{bits}", f"{kind}{bits}") for bits in _BITS]
    types: dict[str, Numbers] = {}
    for scalar, prefix, dtype in families:
        shapes = {scalar: (1, 1), f"{prefix}vec": (1, 4)}
        shapes |= {f"{prefix}vec{rows}": (1, rows) for rows in _SIZES}
        if dtype.startswith("float"):
            shapes[f"{prefix}mat"] = (4, 4)
            shapes |= {f"{prefix}mat{size}": (size, size) for size in _SIZES}
            shapes |= {f"{prefix}mat{columns}x{rows}": (columns, rows) for columns, rows in _SHAPES}
        types |= {name: Numbers(dtype, rows, columns) for name, (columns, rows) in shapes.items()}
    return types


AMBERSCRIPT_TYPES = _amberscript_types()
VKSCRIPT_TYPES = _vkscript_types()

_KINDS = {"UINT": "u", "UNORM": "u", "USCALED": "u", "SRGB": "u", "UFLOAT": "f"}
_KINDS |= {"SINT": "i", "SNORM": "i", "SSCALED": "i", "SFLOAT": "f"}
_CHANNEL = r"[RGBADSX][0-9]{1,2}"
_ENCODING = "|".join(_KINDS)
_PACKED = re.compile(rf"(?:{_CHANNEL}_?){{1,4}}_(?:{_ENCODING})_PACK(8|16|32)")
_PLAIN = re.compile(rf"((?:{_CHANNEL}){{1,4}})_({_ENCODING})")
_DEPTH_STENCIL = re.compile(r"D(?:16_UNORM|24_UNORM|32_SFLOAT)_S8_UINT")


def is_depth_stencil(name: str) -> bool:
    return bool(_DEPTH_STENCIL.fullmatch(name))


def format_layout(name: str) -> ElementLayout | None:
    """The layout of an image format, or None. A script gives a packed one as a single integer."""
    if packed := _PACKED.fullmatch(name):
        dtype = np.dtype(f"uint{packed[1]}")
        return ElementLayout((ElementField(0, dtype),), dtype.itemsize, name)
    if not (plain := _PLAIN.fullmatch(name)):
        return None
    channels, encoding = plain.groups()
    bits, *others = {int(size) for size in re.findall("[0-9]+", channels)}
    kind, letters = _KINDS[encoding], re.sub("[0-9]", "", channels)
    if others or bits not in _BITS or (kind, bits) == ("f", 8):
        return None
    vector = lay_out(Numbers(f"{kind}{bits // 8}", len(letters)), name)
    return ElementLayout(vector.fields, vector.stride, name, letters, encoding)
