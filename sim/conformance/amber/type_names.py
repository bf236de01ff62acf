"""The three ways to spell a type: AmberScript's, VkScript's and Vulkan's image formats."""

from __future__ import annotations

import re

import numpy as np

from sim.conformance.amber.layout import Field, Layout, Numbers, lay_out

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


def format_layout(name: str) -> Layout | None:
    """The element of an image format. A script gives a packed one as a single integer."""
    if packed := _PACKED.fullmatch(name):
        dtype = np.dtype(f"uint{packed[1]}")
        return Layout((Field(0, dtype),), dtype.itemsize, name)
    if not (plain := _PLAIN.fullmatch(name)):
        return None
    channels, encoding = plain.groups()
    bits, *others = {int(size) for size in re.findall("[0-9]+", channels)}
    kind, letters = _KINDS[encoding], re.sub("[0-9]", "", channels)
    if others or bits not in _BITS or (kind, bits) == ("f", 8):
        return None
    vector = lay_out(Numbers(f"{kind}{bits // 8}", len(letters)), name)
    return Layout(vector.fields, vector.stride, name, letters, encoding)
