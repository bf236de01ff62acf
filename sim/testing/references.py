"""Calls the reference of `assert_matches`, and fits what it gives to a buffer."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sim.errors import ArgumentError
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import parse_mapping_key
from sim.runtime.images import Image
from sim.runtime.memory import memory_in
from sim.tools.arguments import map_parts


def parameters_of(reference: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """The parameters of a user's function, by name."""
    try:
        return inspect.signature(reference).parameters
    except ValueError:
        raise ArgumentError(f"{reference!r} does not name its parameters; use a lambda") from None


def call_reference(reference: Callable[..., Any], args: dict[str, Any], width: int) -> Any:
    """Calls the reference with the arguments that it names."""
    memory, args = memory_in(args), {n: v for n, v in args.items() if not parse_mapping_key(n)}
    args = {name: map_parts(as_arrays, value) for name, value in args.items()}
    known, positional, named = {"width": width, "memory": memory, **args}, [], {}
    for name, parameter in parameters_of(reference).items():
        if parameter.kind is parameter.VAR_KEYWORD:
            named.update(args)
        elif name in known and parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(known[name])
        elif name in known:
            named[name] = known[name]
        elif parameter.default is parameter.empty:
            raise ArgumentError(
                f"the reference takes {name!r}, which is no argument of the kernel; "
                f"name its parameters from {', '.join(args) or 'none'}"
            )
    return reference(*positional, **named)


def as_arrays(value: Any) -> Any:
    """An image as its array, or as the list of its levels. Any other value stays."""
    if isinstance(value, Image):
        return list(value.levels) if len(value.levels) > 1 else value.array
    return value


def fit_to_buffer(name: str, value: Any, buffer: Array) -> Array:
    """Puts a value in a buffer's shape. Floats round to its type, but integers do not wrap."""
    array = np.asarray(value)
    if buffer.dtype == np.uint8 and array.nbytes == buffer.nbytes and array.itemsize > 1:
        return array  # the buffer is bound as raw bytes
    if (
        array.dtype.names != buffer.dtype.names
        or array.dtype.kind not in "biufVO" + buffer.dtype.kind
    ):
        raise ArgumentError(f"the reference gives {array.dtype} for {name!r}; give {buffer.dtype}")
    if array.size == buffer.size and min(array.ndim, buffer.ndim) <= 1:
        array = array.reshape(buffer.shape)
    if array.ndim and array.shape != buffer.shape:
        raise ArgumentError(
            f"the reference gives shape {array.shape} for {name!r}; give {buffer.shape}"
        )
    if buffer.dtype.kind not in "biu":
        with np.errstate(over="ignore"):
            array = array.astype(buffer.dtype)
    return np.broadcast_to(array, buffer.shape)
