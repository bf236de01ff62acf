"""Binds arrays to buffers: in place where they are contiguous, else through a copy."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ir.addresses import buffer_address
from ir.declarations import LONGEST_DIMENSION, Buffer
from ir.records import holds_records
from ir.types import fits_shape, spell_shape
from sim.engines.abi import address_of
from sim.errors import ArgumentError
from sim.runtime.binding.records import array_misfit

Array: TypeAlias = NDArray[Any]

_MOST_BYTES = 2**32 - 1
_NOTHING = np.zeros(1, np.uint64)  # an empty array may have any address
_ABSENT, NOTHING_ADDRESS = np.zeros(0, np.uint8), address_of(_NOTHING)


class BufferUse(NamedTuple):
    """A declared buffer, and what the kernel asks of its array."""

    buffer: Buffer
    dtype: np.dtype[Any] | None
    is_written: bool
    alignment: int  # which the host's atomics need
    may_be_written: bool = False  # through a pointer, unless its array is read-only


class BoundBuffers:
    """The contiguous `arrays` that a launch's kernel works on, and their `addresses`."""

    def __init__(self, uses: Sequence[BufferUse], values: Mapping[str, Any], limit: int) -> None:
        self.arrays: list[Array] = []
        self.addresses: list[int] = []
        # Each with its copy and, where pointers may write the same memory, with what that held.
        self._copies: list[tuple[Array, Array, Array | None]] = []
        awkward, tables = set(), []
        for index, (buffer, dtype, is_written, alignment, _) in enumerate(uses):
            if buffer.optional and buffer.name not in values and not buffer.contents:
                self.arrays.append(_ABSENT)  # quickly, as an array of buffers may lack hundreds
                self.addresses.append(NOTHING_ADDRESS)
                continue
            array = _checked(buffer, dtype, values, is_written)
            if array.nbytes > limit:
                most = f"machine code takes at most {limit}, so split it"
                raise _refusal(buffer, f"has {array.nbytes} bytes; {most}")
            address = _address(array)
            self.arrays.append(array)
            self.addresses.append(address)
            if not array.flags.c_contiguous or address % alignment:
                awkward.add(self._layout(index))
            if buffer.describes:
                tables.append(index)
        for index in tables:
            self._describe(index, uses)
        self.has_copies = bool(awkward)
        if awkward:
            self._copy(awkward, uses)

    def write_back(self) -> None:
        """Copies the results into the caller's arrays that could not be used in place."""
        for array, copy, before in self._copies:
            if before is None:
                array[...] = copy
                continue
            raw = f"V{array.itemsize}"
            np.copyto(array, copy, where=copy.view(raw) != before.view(raw))
            before[...] = copy

    def overlap(self, a: int, b: int) -> bool:
        (start, first), (later, _) = sorted((self.addresses[i], i) for i in (a, b))
        return later < start + self.arrays[first].nbytes

    def _describe(self, index: int, uses: Sequence[BufferUse]) -> None:
        """Puts the address and the size of each buffer that a table describes before its bytes."""
        positions = {use.buffer.name: position for position, use in enumerate(uses)}
        described = [positions[name] for name in uses[index].buffer.describes]
        entries = np.array([(buffer_address(n), self.arrays[n].nbytes) for n in described], "u8")
        self.arrays[index] = np.concatenate([entries.view(np.uint8).ravel(), self.arrays[index]])
        self.addresses[index] = _address(self.arrays[index])

    def _layout(self, index: int) -> tuple[object, ...]:
        array = self.arrays[index]
        return self.addresses[index], array.shape, array.strides, array.itemsize

    def _copy(self, awkward: set[tuple[object, ...]], uses: Sequence[BufferUse]) -> None:
        """Replaces the arrays with these layouts by contiguous, aligned copies.

        An array that is bound twice gets one copy, so that it stays one array.
        """
        layouts = [self._layout(i) for i in range(len(self.arrays))]
        written = [i for i, use in enumerate(uses) if use.is_written]
        for a, b in itertools.combinations(written, 2):
            at_odds = layouts[a] != layouts[b] and {layouts[a], layouts[b]} & awkward
            if at_odds and np.shares_memory(self.arrays[a], self.arrays[b]):
                names = " and ".join(repr(uses[i].buffer.name) for i in (a, b))
                raise ArgumentError(
                    f"the kernel writes buffers {names}, which are different views of the same "
                    "memory, not both contiguous; pass a copy of one"
                )
        copies: dict[tuple[object, ...], Array] = {}
        for i, (array, layout) in enumerate(zip(list(self.arrays), layouts, strict=True)):
            if layout not in awkward:
                continue
            if uses[i].is_written and _repeats_elements(array):
                why = "is written, but elements of its array share memory; pass a contiguous copy"
                raise _refusal(uses[i].buffer, why)
            if layout not in copies:
                copies[layout] = array.copy(order="C")
            self.arrays[i] = copies[layout].view(array.dtype)
            self.arrays[i].flags.writeable = array.flags.writeable
            self.addresses[i] = _address(self.arrays[i])
            if uses[i].may_be_written and array.flags.writeable:
                self._copies.append((array, self.arrays[i], self.arrays[i].copy()))
            elif uses[i].is_written:
                self._copies.append((array, self.arrays[i], None))


def check_layout(buffer: Buffer, array: Array) -> None:
    """Refuses an array whose records or rows are not laid out as the buffer's are."""
    if why := array_misfit(buffer.layout, buffer.type, array):
        raise _refusal(buffer, f"does not fit its array: {why}")


def _repeats_elements(array: Array) -> bool:
    """Whether an array is broadcast along an axis, as an expanded tensor is."""
    axes = zip(array.shape, array.strides, strict=True)
    return bool(array.size) and any(length > 1 and not stride for length, stride in axes)


def _address(array: Array) -> int:
    return address_of(array) if array.size else NOTHING_ADDRESS


def _checked(
    buffer: Buffer, wanted: np.dtype[Any] | None, values: Mapping[str, Any], is_written: bool
) -> Array:
    """The array for a buffer, or an `ArgumentError` that says why it will not do."""
    if buffer.contents and buffer.name not in values:  # only the runtime can put it there
        return np.frombuffer(bytearray(buffer.contents), np.uint8)
    if buffer.name not in values:
        place = f"(set {buffer.set}, binding {buffer.binding})"
        raise _refusal(buffer, f"{place} is missing; add an array to args")
    array = values[buffer.name]
    if not isinstance(array, np.ndarray):
        if not isinstance(array, bytes | bytearray):
            example = f"np.array(values, np.{'uint32' if wanted is None else wanted})"
            raise _refusal(buffer, f"is a {array.__class__.__name__}; give {example}")
        array = np.frombuffer(array, np.uint8)
    dtype = array.dtype
    if buffer.shape:
        _check_shape(buffer, wanted, array)
    if wanted is not None and dtype != wanted and dtype != np.uint8 and not dtype.names:
        raise _refusal(
            buffer,
            f"holds {buffer.type}, but its array is {dtype}; give array.astype(np.{wanted}), "
            "or array.view(np.uint8) to bind its raw bytes",
        )
    if dtype.hasobject or not dtype.isnative:
        raise _refusal(buffer, f"is an array of {dtype}; give numbers in native byte order")
    has_parts = dtype.names or (buffer.layout and (array.ndim > 1 or holds_records(buffer.layout)))
    if has_parts:
        check_layout(buffer, array)
    if array.nbytes > _MOST_BYTES:
        raise _refusal(
            buffer, f"has {array.nbytes} bytes; offsets are 32 bits, so split it below 4 GiB"
        )
    if is_written and not array.flags.writeable:
        raise ArgumentError(
            f"the kernel writes buffer {buffer.name!r}, but its array is read-only; pass a copy"
        )
    return np.asarray(array)


def _check_shape(buffer: Buffer, wanted: np.dtype[Any] | None, array: Array) -> None:
    """Refuses an array that lacks a buffer's dimensions, or whose elements are not the buffer's."""
    if wanted is not None and array.dtype != wanted and not buffer.layout:
        mend = f"give array.astype(np.{wanted})"
        raise _refusal(buffer, f"holds {buffer.type}, but its array is {array.dtype}; {mend}")
    if not fits_shape(buffer.shape, array.shape):
        raise _refusal(
            buffer,
            f"has the dimensions {spell_shape(buffer.shape)}, but its array has shape "
            f"{array.shape}; reshape the array, or declare the buffer with its dimensions",
        )
    if max(array.shape) > LONGEST_DIMENSION:
        raise _refusal(buffer, f"has shape {array.shape}; each length must fit an i32")


def _refusal(buffer: Buffer, why: str) -> ArgumentError:
    return ArgumentError(f"buffer {buffer.name!r} {why}")
