"""Checks and copies the arguments of a tool that runs a kernel several times."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

import gen9
import ir
from ir import declarations
from ir.device import DISPATCH_WIDTHS
from ir.phrases import how_to_get_a_kernel
from sim.errors import ArgumentError, MemoryFor
from sim.runtime.binaries import argument_names
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.images import ImageMemory, level_arrays
from sim.runtime.binding.names import ArgumentNames, Arguments, parse_mapping_key
from sim.runtime.binding.records import whole_records
from sim.runtime.images import Image
from sim.runtime.memory import Memory, as_arguments
from sim.runtime.prepared import prepare

Kernel: TypeAlias = ir.Program | gen9.Binary
_T = TypeVar("_T")


def require_kernel(kernel: object, what: str) -> None:
    """Refuses anything but a program or a binary. The message calls it `what`."""
    if not isinstance(kernel, ir.Program | gen9.Binary):
        hint = how_to_get_a_kernel(kernel)
        raise ArgumentError(f"{what} is a {type(kernel).__name__}, not a program or a binary{hint}")


def require_width(kernel: Kernel, width: int) -> None:
    """Refuses a kernel that the caller's function built at another width than it was given."""
    if kernel.width != width:
        raise ArgumentError(
            f"kernel {kernel.name!r} is SIMD{kernel.width} where SIMD{width} is wanted; "
            "give a function that builds it at the width that it is called with"
        )


def parse_widths(widths: Iterable[int] | int) -> list[int]:
    """Gives one width or several as a list, and refuses any that Gen9 does not have."""
    chosen = list(widths) if isinstance(widths, Iterable) else [widths]
    if not chosen or any(width not in DISPATCH_WIDTHS for width in chosen):
        raise ArgumentError(f"widths is {widths!r}; give one or more of 8, 16 and 32")
    return [int(width) for width in chosen]


def resolve_names(kernel: Kernel, args: Arguments | None) -> dict[str, Any]:
    """Keys `args` by the names that the kernel declares, whichever keys the caller used."""
    return _names(kernel).resolve({} if args is None else args)


def _names(kernel: Kernel) -> ArgumentNames:
    return argument_names(kernel) if isinstance(kernel, gen9.Binary) else prepare(kernel).names


def image_arrays(kernel: Kernel, values: Mapping[str, Any]) -> dict[str, Any]:
    """The array of each level of the images among `values`, by the level's name."""
    return level_arrays(_names(kernel).images, values)


def buffer_types(kernel: Kernel) -> dict[str, ir.Type | None]:
    """The element type of each of a kernel's buffers by name, or None if it has none."""
    if isinstance(kernel, gen9.Binary):
        return {a.name: a.type for a in kernel.arguments if isinstance(a, gen9.BufferArgument)}
    lowered = prepare(kernel).kernel
    return {b.name: b.type for n, b in enumerate(lowered.buffers) if n not in lowered.levels}


def buffer_shapes(kernel: Kernel) -> dict[str, tuple[int, ...]]:
    """The shape of each buffer that declares one, by name. A length of 0 stands for any."""
    declared = kernel.arguments if isinstance(kernel, gen9.Binary) else kernel.buffers
    return {each.name: shape for each in declared if (shape := getattr(each, "shape", ()))}


def with_memory(args: Arguments | None, memory: Memory | None) -> Arguments | None:
    """The arguments with the mapped arrays among them, so that a copy of them has those too."""
    if memory is None or not isinstance(args, Mapping | None):
        return args
    return {**(args or {}), **as_arguments(memory)}


def array_types(kernel: Kernel, values: Mapping[str, Any]) -> dict[str, ir.Type | None]:
    """The `buffer_types` of the buffers among `values`, and then None for each mapping."""
    bound = {
        name: type for name, type in buffer_types(kernel).items() if values.get(name) is not None
    }
    return bound | dict.fromkeys(filter(parse_mapping_key, values))


def declared_images(
    kernel: Kernel,
) -> tuple[Sequence[declarations.Image], Sequence[declarations.Sampler]]:
    """The declarations of a kernel's images, and of its samplers."""
    names = _names(kernel)
    return names.images, names.samplers


def as_array(value: Any) -> Array:
    """Gives a buffer as a numpy array, which for raw bytes is a view of them."""
    return value if isinstance(value, np.ndarray) else np.frombuffer(value, np.uint8)


@MemoryFor("a copy of the arguments")
def copy_arguments(values: Mapping[str, Any]) -> dict[str, Any]:
    """Copies the arguments for one run. Arrays that share memory get copies that share it too."""
    copies = {}
    for start, end, members in _overlaps(values):
        memory = np.empty(end - start, np.uint8)
        ctypes.memmove(memory.ctypes.data, start, end - start)
        for _, old in members:
            offset = old.ctypes.data - start
            copies[id(old)] = np.ndarray(old.shape, old.dtype, memory, offset, old.strides)

    def copy(value: Any) -> Any:
        if isinstance(value, Image):
            return Image([*map(copy, value.levels)], value.format)
        if isinstance(value, ImageMemory):
            levels = [level._replace(array=copy(level.array)) for level in value.levels]
            return value._replace(levels=tuple(levels))
        return copies[id(value)] if id(value) in copies else _copy(value)

    return {name: map_parts(copy, value) for name, value in values.items()}


def map_parts(change: Callable[[Any], Any], value: Any) -> Any:
    """Changes an argument, or each of the things in its lists and pairs."""
    if type(value) in (list, tuple):
        return type(value)(map_parts(change, each) for each in value)
    return change(value)


def overlapping_arrays(values: Mapping[str, Any]) -> list[list[str]]:
    """The groups of two or more arrays whose extents overlap, by the arguments that hold them."""
    return [[name for name, _ in members] for _, _, members in _overlaps(values)]


def _overlaps(values: Mapping[str, Any]) -> list[tuple[int, int, list[tuple[str, Array]]]]:
    return [group for group in array_extents(values) if len(group[2]) > 1]


def array_extents(values: Mapping[str, Any]) -> list[tuple[int, int, list[tuple[str, Array]]]]:
    """The start and end of each stretch of the arguments' memory, with its arrays, by name."""
    extents = [
        (*_bounds(array), (name, array))
        for name, value in values.items()
        for array in arrays_in(value)
        if array.size and not array.dtype.hasobject
    ]
    extents.sort(key=lambda extent: (*extent[:2], str(extent[2][0])))
    return merge_extents(extents)


def arrays_in(value: Any) -> Iterator[Array]:
    """The arrays of an argument, which may be an image, a list or a pair."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, ImageMemory):
        yield from (level.array for level in value.levels)
    elif isinstance(value, Image) or type(value) in (list, tuple):
        for part in value.levels if isinstance(value, Image) else value:
            yield from arrays_in(part)


def merge_extents(extents: Iterable[tuple[int, int, _T]]) -> list[tuple[int, int, list[_T]]]:
    """Merges the extents that overlap, and lists their owners. They must come by rising start."""
    merged: list[tuple[int, int, list[_T]]] = []
    for start, end, owner in extents:
        owners: list[_T] = []
        if merged and start < merged[-1][1]:
            start, reach, owners = merged.pop()
            end = max(end, reach)
        merged.append((start, end, [*owners, owner]))
    return merged


def _bounds(array: Array) -> tuple[int, int]:
    """The address of an array's lowest byte, and the address after its highest."""
    spans = [(count - 1) * step for count, step in zip(array.shape, array.strides, strict=True)]
    start = array.ctypes.data + sum(span for span in spans if span < 0)
    return start, start + sum(map(abs, spans)) + array.itemsize


def _copy(value: Any) -> Any:
    """Copies one value.

    A view of some fields stays such a view, so that a run judges it as it would the original.
    """
    whole = whole_records(value) if isinstance(value, np.ndarray) else None
    if whole is not None and not whole.hasobject:
        return value.view(whole).copy().view(value.dtype)
    return value.copy() if isinstance(value, np.ndarray | bytearray) else value
