"""Turns the numbers of a script into the bytes of a buffer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sim.conformance.amber.layout import ElementLayout
from sim.conformance.amber.reader import Reader

Number: TypeAlias = int | float

_HALF_OVERFLOW = 65536


def convert_number(reader: Reader, value: Number, dtype: np.dtype[Any]) -> Number:
    """Converts a number of the script to the kind that `dtype` holds."""
    if dtype.kind == "f":
        return float(value)
    if isinstance(value, float) and not value.is_integer():
        raise reader.error(f"{value} is not a whole number, and the data is {dtype}")
    return int(value)


def read_value(reader: Reader, layout: ElementLayout, index: int) -> Number:
    dtype = layout.fields[index % len(layout.fields)].dtype
    return convert_number(reader, reader.number(f"a value of type {dtype}"), dtype)


def read_values(reader: Reader, layout: ElementLayout) -> list[Number]:
    """Reads the rest of the line, which must hold at least one value."""
    values: list[Number] = []
    while not values or reader.peek():
        values.append(read_value(reader, layout, len(values)))
    return values


def read_expected(reader: Reader, layout: ElementLayout) -> tuple[Number, ...]:
    """Reads the rest of the line, as the values to compare a buffer's with."""
    values = read_values(reader, layout)
    return tuple(_expected(reader, v, layout.field(i).dtype) for i, v in enumerate(values))


def _expected(reader: Reader, value: Number, dtype: np.dtype[Any]) -> Number:
    if dtype.kind == "f":
        # Amber compares halves as single floats.
        with np.errstate(over="ignore"):
            return value if dtype.itemsize == 8 else float(np.float32(value))
    span = 1 << 8 * dtype.itemsize
    if not -span // 2 <= value < span:
        raise reader.error(f"{value} does not fit the {8 * dtype.itemsize} bits of {dtype}")
    lowest = -span // 2 if dtype.kind == "i" else 0
    return (value - lowest) % span + lowest


def encode(layout: ElementLayout, values: Sequence[Number]) -> bytes:
    """Encodes values as whole elements, with zeros for padding and for what the last lacks."""
    step = len(layout.fields)
    data = np.zeros(-(-len(values) // step) * layout.stride, np.uint8)
    for index, (offset, dtype, _) in enumerate(layout.fields[: len(values)]):
        _store(data, layout, offset, _narrow(_widen(values[index::step], dtype), dtype))
    return data.tobytes()


def encode_series(layout: ElementLayout, start: Number, step: Number, count: int) -> bytes:
    """Encodes a series in which each value is the one before plus `step`, added in 64 bits."""
    ((offset, dtype, _),) = layout.fields
    terms = np.repeat(_widen([start, step], dtype), [min(count, 1), max(count - 1, 0)])
    data = np.zeros(count * layout.stride, np.uint8)
    with np.errstate(all="ignore"):
        _store(data, layout, offset, _narrow(np.cumsum(terms, out=terms), dtype))
    return data.tobytes()


def column(data: NDArray[np.uint8], layout: ElementLayout, index: int) -> NDArray[Any]:
    """A view of one field of every element."""
    offset, dtype, _ = layout.fields[index]
    return np.ndarray(len(data) // layout.stride, dtype, data, offset, (layout.stride,))


def _store(
    data: NDArray[np.uint8], layout: ElementLayout, offset: int, values: NDArray[Any]
) -> None:
    if len(values):
        np.ndarray(len(values), values.dtype, data, offset, (layout.stride,))[:] = values


def _widen(values: Sequence[Number], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "f":
        return np.array(values, np.float64)
    return np.array([value % 2**64 for value in values], np.uint64)


def _narrow(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        if dtype != np.float16:
            return values.astype(dtype)
        # Amber cuts a single float's mantissa short, and scripts' tolerances allow for just that.
        singles = values.astype(np.float32)
        halves = singles.astype(np.float16)
    rounded_up = (abs(halves) > abs(singles)) & (abs(singles) < _HALF_OVERFLOW)
    return np.where(rounded_up, np.nextafter(halves, np.float16(0)), halves)
