"""Matches the caller's keys and arrays with the ports of a graph's entry point."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ir.graph.model import Graph, Port, TensorType
from sim.errors import ArgumentError
from sim.runtime.binding.buffers import Array
from sim.runtime.exports import view_export

Key: TypeAlias = str | int | tuple[int, int]


class Ports:
    """The inputs, or the outputs, of an entry point. `keys` has the usual key of each."""

    def __init__(self, ports: Sequence[Port], kind: str) -> None:
        self.ports, self._kind = ports, kind
        sets = Counter(binding for _, binding in {(port.set, port.binding) for port in ports})
        self.keys: list[Key] = []
        self._meanings: dict[object, set[Key]] = {}
        for port in ports:
            key: Key = port.name
            aliases: list[Key] = [port.name]
            if port.binding is not None:
                pair = (port.set, port.binding)
                key = pair if port.set and sets[port.binding] > 1 else port.binding
                aliases += [key, pair]
            self.keys.append(key)
            for alias in aliases:
                self._meanings.setdefault(alias, set()).add(key)

    def key_for(self, given: object) -> Key:
        """The usual key of the port that the caller calls `given`."""
        meanings = self._meanings.get(given)
        if not meanings:
            have = ", ".join(map(self.describe, range(len(self.ports)))) or "none"
            raise ArgumentError(f"the graph has no {self._kind} {given!r}; it has {have}")
        if len(meanings) > 1:
            raise ArgumentError(f"several {self._kind}s are named {given!r}; give a binding")
        return next(iter(meanings))

    def describe(self, index: int) -> str:
        port = self.ports[index]
        in_set = f"set {port.set}, " if port.set else ""
        binding = "" if port.binding is None else f" ({in_set}binding {port.binding})"
        return f"{self._kind} {port.name!r}{binding}"


def ports_of(graph: Graph, entry: str | None) -> tuple[Ports, Ports]:
    """The inputs and the outputs of an entry point, by default the first."""
    chosen = [point for point in graph.entry_points if entry in (None, point.name)]
    if not chosen:
        have = ", ".join(repr(point.name) for point in graph.entry_points) or "none"
        wanted = "" if entry is None else f" {entry!r}"
        raise ArgumentError(f"graph {graph.name!r} has no entry point{wanted}; it has {have}")
    interface, count = chosen[0].interface, len(graph.input_types)
    inputs, outputs = Ports(interface[:count], "input"), Ports(interface[count:], "output")
    for key, times in Counter(outputs.keys).items():
        if times > 1:
            sharing = (outputs.describe(n) for n, own in enumerate(outputs.keys) if own == key)
            raise ArgumentError(f"{' and '.join(sharing)} clash; give each a binding of its own")
    return inputs, outputs


def bind_inputs(graph: Graph, inputs: Ports, given: Mapping[Any, Any]) -> list[Any]:
    """Checks the inputs, and gives the bytes of each in order; a list for an array of tensors."""
    if not isinstance(given, Mapping):
        raise ArgumentError(f"inputs is a {type(given).__name__}; give a dict of arrays")
    values: dict[Key, Any] = {}
    for alias, value in given.items():
        key = inputs.key_for(alias)
        if key in values:
            sharing = (inputs.describe(n) for n, own in enumerate(inputs.keys) if own == key)
            raise ArgumentError(f"{', which is also '.join(sharing)} is given twice")
        values[key] = value
    checked: list[Any] = []
    for index, (key, port) in enumerate(zip(inputs.keys, inputs.ports, strict=True)):
        what = inputs.describe(index)
        if key not in values:
            raise ArgumentError(f"{what} is missing; give it a {port.type}")
        value = values[key]
        if isinstance(port.type, TensorType):
            checked.append(_tensor_bytes(what, port.type, value))
            continue
        if not isinstance(value, list | tuple):
            raise ArgumentError(f"{what} is an array of tensors; give a list of numpy arrays")
        if port.type.length not in (None, len(value)):
            raise ArgumentError(f"{what} has {len(value)} tensors; give {port.type.length}")
        tensor = port.type.tensor
        checked.append(
            [_tensor_bytes(f"element {n} of {what}", tensor, v) for n, v in enumerate(value)]
        )
    for read in graph.reads:
        if read.element is not None and read.element >= len(checked[read.index]):
            raise ArgumentError(
                f"the graph reads element {read.element} of {inputs.describe(read.index)}, which "
                f"has {len(checked[read.index])} tensors; give a longer list"
            )
    return checked


def _tensor_bytes(what: str, type: TensorType, array: object) -> Array:
    dtype, array = type.element.dtype, view_export(array, what)
    if not isinstance(array, np.ndarray | np.generic):
        kind = array.__class__.__name__
        raise ArgumentError(f"{what} is a {kind}; give np.array(values, np.{dtype})")
    if array.dtype != dtype:
        raise ArgumentError(
            f"{what} holds {type.element}, but its array has dtype {array.dtype}; "
            f"give array.astype(np.{dtype})"
        )
    if array.shape != type.shape:
        raise ArgumentError(f"{what} has shape {array.shape}; give an array of shape {type.shape}")
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def collect_outputs(graph: Graph, outputs: Ports, values: Mapping[int, Any]) -> dict[Any, Any]:
    """Copies the outputs from the bytes of each tensor, which `values` has by id."""
    whole: dict[int, Any] = {}
    elements: dict[int, dict[int, Array]] = {}
    for write in graph.writes:
        type, data = write.value.type, values[write.value.id]
        if not isinstance(type, TensorType):
            whole[write.index] = [_copy(type.tensor, element) for element in data]
        elif write.element is None:
            whole[write.index] = _copy(type, data)
        else:
            elements.setdefault(write.index, {})[write.element] = _copy(type, data)
    for index, parts in elements.items():
        if unset := set(range(len(parts))) - parts.keys():
            raise ArgumentError(
                f"the graph never sets element {min(unset)} of {outputs.describe(index)}"
            )
        whole[index] = [parts[n] for n in range(len(parts))]
    return {key: whole[index] for index, key in enumerate(outputs.keys)}


def _copy(type: TensorType, data: Array) -> Array:
    return data.view(type.element.dtype).reshape(type.shape).copy()
