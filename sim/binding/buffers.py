"""Binds arrays to buffers: in place where they are contiguous, else through a copy."""

from __future__ import annotations

import itertools
import mmap
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ir.declarations import Buffer
from sim.errors import ArgumentError
from sim.prepared import Prepared
from sim.protocol import READABLE_BYTES

Array: TypeAlias = NDArray[Any]

_MOST_BYTES = 2**32 - 1
_NOTHING = np.zeros(READABLE_BYTES, np.uint8)


class BoundBuffers:
    """`arrays` are the contiguous arrays that the kernel works on."""

    def __init__(self, prepared: Prepared, values: Mapping[str, Any]) -> None:
        buffers, written = prepared.kernel.buffers, prepared.written
        given = [_checked(b, values, i in written) for i, b in enumerate(buffers)]
        self.arrays = list(given)
        self.addresses = [_address(array) for array in given]
        self._copies: list[tuple[Array, Array]] = []
        awkward = {
            self._layout(i)
            for i, array in enumerate(given)
            if not _usable_in_place(array, self.addresses[i], prepared.alignments.get(i, 1))
        }
        if awkward:
            self._copy(awkward, prepared)

    def write_back(self) -> None:
        for array, copy in self._copies:
            array[...] = copy

    def overlap(self, a: int, b: int) -> bool:
        (start, first), (later, _) = sorted((self.addresses[i], i) for i in (a, b))
        return later < start + self.arrays[first].nbytes

    def _layout(self, index: int) -> tuple[object, ...]:
        array = self.arrays[index]
        return self.addresses[index], array.shape, array.strides, array.itemsize

    def _copy(self, awkward: set[tuple[object, ...]], prepared: Prepared) -> None:
        """An array that is bound twice gets one copy, so that it stays one array."""
        layouts = [self._layout(i) for i in range(len(self.arrays))]
        for a, b in itertools.combinations(sorted(prepared.written), 2):
            at_odds = layouts[a] != layouts[b] and {layouts[a], layouts[b]} & awkward
            if at_odds and np.shares_memory(self.arrays[a], self.arrays[b]):
                names = " and ".join(repr(prepared.kernel.buffers[i].name) for i in (a, b))
                raise ArgumentError(
                    f"the kernel writes buffers {names}, which are different views of the same "
                    "memory, not both contiguous; pass a copy of one"
                )
        copies: dict[tuple[object, ...], Array] = {}
        for i, (array, layout) in enumerate(zip(list(self.arrays), layouts, strict=True)):
            if layout not in awkward:
                continue
            if layout not in copies:
                memory = np.zeros(array.nbytes + READABLE_BYTES, np.uint8)
                copies[layout] = np.ndarray(array.shape, array.dtype, memory)
                copies[layout][...] = array
            self.arrays[i] = copies[layout].view(array.dtype)
            self.addresses[i] = _address(self.arrays[i])
            if i in prepared.written:
                self._copies.append((array, self.arrays[i]))


def _address(array: Array) -> int:
    return (array if array.size else _NOTHING).ctypes.data


def _usable_in_place(array: Array, address: int, alignment: int) -> bool:
    near_page_end = array.nbytes < READABLE_BYTES and -address % mmap.PAGESIZE < READABLE_BYTES
    return array.flags.c_contiguous and not address % alignment and not near_page_end


def _checked(buffer: Buffer, values: Mapping[str, Any], is_written: bool) -> Array:
    name, type = f"buffer {buffer.name!r}", buffer.type
    if buffer.contents:
        return np.frombuffer(bytearray(buffer.contents), np.uint8)
    if buffer.name not in values:
        if buffer.optional:
            return np.zeros(0, np.uint8)
        raise ArgumentError(
            f"{name} (set {buffer.set}, binding {buffer.binding}) is missing; add an array to args"
        )
    array = values[buffer.name]
    if isinstance(array, bytes | bytearray):
        array = np.frombuffer(array, np.uint8)
    if not isinstance(array, np.ndarray):
        example = f"np.array(values, np.{type.dtype if type else 'uint32'})"
        raise ArgumentError(f"{name} is a {array.__class__.__name__}; give {example}")
    dtype = array.dtype
    if type is not None and dtype != type.dtype and dtype != np.uint8 and not dtype.names:
        raise ArgumentError(
            f"{name} holds {type}, but its array is {dtype}; give array.astype(np.{type.dtype}), "
            "or array.view(np.uint8) to bind its raw bytes"
        )
    if dtype.hasobject or not dtype.isnative:
        raise ArgumentError(f"{name} is an array of {dtype}; give numbers in native byte order")
    if array.nbytes > _MOST_BYTES:
        raise ArgumentError(
            f"{name} has {array.nbytes} bytes; offsets are 32 bits, so split it below 4 GiB"
        )
    if is_written and not array.flags.writeable:
        raise ArgumentError(f"the kernel writes {name}, but its array is read-only; pass a copy")
    return np.asarray(array)
