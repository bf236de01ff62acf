"""A kernel's arguments by their declared names, and copies of them for one run."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

import gen9
import ir
from sim.errors import MemoryFor
from sim.runtime.binaries import argument_names
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import Arguments
from sim.runtime.binding.records import whole_records
from sim.runtime.prepared import prepare
from sim.testing.under_hypothesis import untraced

Kernel: TypeAlias = ir.Program | gen9.Binary


@untraced()
def by_name(kernel: Kernel, args: Arguments | None) -> dict[str, Any]:
    names = argument_names(kernel) if isinstance(kernel, gen9.Binary) else prepare(kernel).names
    return names.resolve({} if args is None else args)


@untraced()
def buffer_types(kernel: Kernel) -> dict[str, ir.Type | None]:
    if isinstance(kernel, gen9.Binary):
        return {a.name: a.type for a in kernel.arguments if isinstance(a, gen9.BufferArgument)}
    return {buffer.name: buffer.type for buffer in prepare(kernel).kernel.buffers}


def as_array(value: Any) -> Array:
    return value if isinstance(value, np.ndarray) else np.frombuffer(value, np.uint8)


@MemoryFor("a copy of the arguments")
def copied(values: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays that share memory have copies that do."""
    copies = {}
    for names in sharing_memory(values):
        bounds = [_bounds(values[name]) for name in names]
        start, end = min(low for low, _ in bounds), max(high for _, high in bounds)
        memory = np.empty(end - start, np.uint8)
        ctypes.memmove(memory.ctypes.data, start, end - start)
        for name in names:
            old = values[name]
            offset = old.ctypes.data - start
            copies[name] = np.ndarray(old.shape, old.dtype, memory, offset, old.strides)
    return {
        name: copies[name] if name in copies else _copy(value) for name, value in values.items()
    }


def sharing_memory(values: Mapping[str, Any]) -> list[list[str]]:
    """The groups of two or more arrays whose extents overlap."""
    extents = sorted(
        (*_bounds(value), name)
        for name, value in values.items()
        if isinstance(value, np.ndarray) and value.size and not value.dtype.hasobject
    )
    groups: list[list[str]] = []
    reach = 0
    for start, end, name in extents:
        if start >= reach:
            groups.append([])
        groups[-1].append(name)
        reach = max(reach, end)
    return [names for names in groups if len(names) > 1]


def _bounds(array: Array) -> tuple[int, int]:
    spans = [(count - 1) * step for count, step in zip(array.shape, array.strides, strict=True)]
    start = array.ctypes.data + sum(span for span in spans if span < 0)
    return start, start + sum(map(abs, spans)) + array.itemsize


def _copy(value: Any) -> Any:
    """A view of some fields stays one, so that a run judges it as it would the original."""
    whole = whole_records(value) if isinstance(value, np.ndarray) else None
    if whole is not None and not whole.hasobject:
        return value.view(whole).copy().view(value.dtype)
    return value.copy() if isinstance(value, np.ndarray | bytearray | list) else value
