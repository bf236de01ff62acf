"""A tensor graph, as one immutable value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import attrs

from ir.errors import BuildError
from ir.fields import as_tuple
from ir.location import Location
from ir.program import Program
from ir.types import Type


@attrs.frozen
class TensorType:
    """An element type and a shape. The elements lie in row-major order, with no gaps."""

    element: Type
    shape: tuple[int, ...] = attrs.field(converter=as_tuple)

    @property
    def rank(self) -> int:
        """How many axes it has."""
        return len(self.shape)

    @property
    def count(self) -> int:
        """How many elements it has."""
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        """How many bytes it takes."""
        return self.count * self.element.size

    def __str__(self) -> str:
        return f"{self.element}[{', '.join(map(str, self.shape))}]"


@attrs.frozen
class TensorArrayType:
    """Tensors of one type. A `length` of None is known only when the graph runs."""

    tensor: TensorType
    length: int | None

    def __str__(self) -> str:
        return f"array<{self.tensor}{'' if self.length is None else f', {self.length}'}>"


ValueType: TypeAlias = TensorType | TensorArrayType


@attrs.frozen
class Tensor:
    """A value of a graph, written once.

    `id` is unique in its graph; a subgraph has ids of its own.
    """

    id: int
    type: ValueType

    def __str__(self) -> str:
        return f"%{self.id}"


@attrs.frozen
class Port:
    """An input or an output, as an entry point names it."""

    name: str
    type: ValueType
    binding: int | None = None
    set: int = 0


@attrs.frozen
class Read:
    """A read of an input, or of one element of an input that is an array."""

    result: Tensor
    index: int
    element: int | None = None


@attrs.frozen
class Write:
    """A write of an output, or of one element of an output that is an array."""

    value: Tensor
    index: int
    element: int | None = None


@attrs.frozen
class Constant:
    """A tensor known before the graph runs. `id` is its GraphConstantID; a literal has none."""

    result: Tensor
    id: int | None
    data: bytes | None = attrs.field(repr=False)


class Operation(Protocol):
    """What a node does. Its `str` is one line."""

    def output_types(self, input_types: Sequence[ValueType], /) -> tuple[TensorType, ...]:
        """The types of the outputs.

        Raises `BuildError` with the reason if it cannot take these inputs.
        """


@attrs.frozen
class Operator:
    """A TOSA operator. `ir.graph.operators` has the names and their attributes."""

    name: str
    attributes: tuple[tuple[str, Any], ...] = attrs.field(default=(), converter=as_tuple)

    def get(self, name: str) -> Any:
        return dict(self.attributes)[name]

    def output_types(self, input_types: Sequence[ValueType]) -> tuple[TensorType, ...]:
        from ir.graph.operators import result_type  # the table imports this module

        return (result_type(self, input_types),)

    def __str__(self) -> str:
        return " ".join([self.name, *(f"{name}={value}" for name, value in self.attributes)])


@attrs.frozen
class Dispatch:
    """The user's own kernel. `inputs` and `outputs` name its buffers; outputs start as zeros."""

    program: Program
    groups: tuple[int, int, int]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    types: tuple[TensorType, ...]
    uniforms: tuple[tuple[str, Any], ...] = ()

    def output_types(self, input_types: Sequence[ValueType]) -> tuple[TensorType, ...]:
        from ir.graph.operators import check_dispatch  # it imports this module

        check_dispatch(self, input_types)
        return self.types

    def __str__(self) -> str:
        buffers = f"({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})"
        uniforms = "".join(f" {name}={value}" for name, value in self.uniforms)
        return f"dispatch @{self.program.name}{buffers} groups={self.groups}{uniforms}"


@attrs.frozen
class Placeholder:
    """An operation that stands for one subgraph, whose inputs and outputs are the node's."""

    subgraph: Graph

    def output_types(self, input_types: Sequence[ValueType]) -> tuple[TensorType, ...]:
        graph = self.subgraph
        if tuple(input_types) != graph.input_types:
            raise BuildError(
                f"subgraph {graph.name!r} takes ({listed(graph.input_types)}), "
                f"not ({listed(input_types)}); pass one tensor of each type, in that order"
            )
        tensors = tuple(type for type in graph.output_types if isinstance(type, TensorType))
        if tensors != graph.output_types:
            raise BuildError(
                f"subgraph {graph.name!r} gives ({listed(graph.output_types)}), but a node gives "
                "only tensors; make each element of the array an output of its own"
            )
        return tensors

    def __str__(self) -> str:
        return f"placeholder @{self.subgraph.name}"


@attrs.frozen
class Node:
    """One operation, applied to tensors."""

    operation: Operation
    inputs: tuple[Tensor, ...] = attrs.field(converter=as_tuple)
    outputs: tuple[Tensor, ...] = attrs.field(converter=as_tuple)
    name: str = ""
    location: Location | None = attrs.field(default=None, eq=False, repr=False)


@attrs.frozen
class EntryPoint:
    """A name by which a graph runs. `interface` has the inputs, then the outputs."""

    name: str
    interface: tuple[Port, ...] = attrs.field(converter=as_tuple)


@attrs.frozen(repr=False)
class Graph:
    """A tensor graph. `nodes` are in an order that can run; a subgraph has no entry point."""

    name: str
    input_types: tuple[ValueType, ...] = attrs.field(converter=as_tuple)
    output_types: tuple[ValueType, ...] = attrs.field(converter=as_tuple)
    reads: tuple[Read, ...] = attrs.field(converter=as_tuple)
    constants: tuple[Constant, ...] = attrs.field(converter=as_tuple)
    nodes: tuple[Node, ...] = attrs.field(converter=as_tuple)
    writes: tuple[Write, ...] = attrs.field(converter=as_tuple)
    entry_points: tuple[EntryPoint, ...] = attrs.field(default=(), converter=as_tuple)

    @property
    def inputs(self) -> tuple[Port, ...]:
        """The first entry point's input ports."""
        return self._interface[: len(self.input_types)]

    @property
    def outputs(self) -> tuple[Port, ...]:
        """The first entry point's output ports."""
        return self._interface[len(self.input_types) :]

    @property
    def _interface(self) -> tuple[Port, ...]:
        return self.entry_points[0].interface if self.entry_points else ()

    def __str__(self) -> str:
        from ir.graph.printer import print_graph  # the printer imports this module

        return print_graph(self)

    def __repr__(self) -> str:
        return f"<ir.Graph {self.name!r}: {len(self.nodes)} nodes>"


def listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))
