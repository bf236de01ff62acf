"""Builds a tensor graph: its interface, and the nodes that are not operators."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

import attrs

from ir.build.builder import three_dimensions
from ir.build.kernel.draft import misuse
from ir.errors import BuildError
from ir.graph.expressions import (
    ArrayValue,
    ExpressionBuilder,
    Operand,
    Sizes,
    TensorValue,
    as_shape,
    plain,
)
from ir.graph.model import (
    Dispatch,
    EntryPoint,
    Graph,
    Placeholder,
    Port,
    Read,
    Tensor,
    TensorArrayType,
    TensorType,
    ValueType,
    Write,
    listed,
)
from ir.graph.operators import check_tensor_type, is_integer
from ir.program import Program
from ir.types import Type
from ir.validation import validate


class GraphBuilder(ExpressionBuilder):
    """Builds a `Graph`. Each call checks its shapes and types, and an error names its line.

    An operand is a tensor, a numpy array or a number. `name=` labels a node.
    """

    def __init__(self, name: str = "graph") -> None:
        super().__init__()
        self._read_order: list[tuple[int, int | None]] = []
        with self._step():
            self._name = _checked_name(name)
        self._interface = _Interface()
        self._inputs: list[Port] = []
        self._outputs: list[Port] = []
        self._reads: list[dict[int | None, Tensor]] = []  # by input, then by element
        self._writes: list[Write] = []
        self._entry_points: dict[str, EntryPoint] = {}  # past the first

    @overload
    def input(
        self, name: str, type: TensorArrayType, *, binding: int | None = None, set: int = 0
    ) -> ArrayValue: ...

    @overload
    def input(
        self,
        name: str,
        type: Type | TensorType,
        shape: Sizes | None = None,
        *,
        binding: int | None = None,
        set: int = 0,
    ) -> TensorValue: ...

    def input(
        self,
        name: str,
        type: Type | ValueType,
        shape: Sizes | None = None,
        *,
        binding: int | None = None,
        set: int = 0,
    ) -> TensorValue | ArrayValue:
        """Declares the next input.

        `type` is an element type with a `shape`, or a whole type without.
        """
        with self._step():
            whole = _value_type(type, shape)
            self._inputs.append(self._declare(name, whole, binding, set))
        self._reads.append({})
        read = functools.partial(self._read, len(self._inputs) - 1)
        if isinstance(whole, TensorArrayType):
            return ArrayValue(self, whole, read)
        return TensorValue(self, read(None).id, whole)

    def output(
        self,
        name: str,
        value: Operand | ArrayValue | Sequence[TensorValue],
        *,
        binding: int | None = None,
        set: int = 0,
    ) -> None:
        """Declares the next output. A list of tensors of one type makes an array of them."""
        with self._step():
            parts: dict[int | None, Tensor]
            if isinstance(value, list | tuple) and any(isinstance(v, TensorValue) for v in value):
                items = self._operands(*value)
                types = list(dict.fromkeys(item.type for item in items))
                if len(types) > 1:
                    raise BuildError(
                        f"output {name!r} mixes {listed(types)}; "
                        "give an array's tensors one type, or make each an output"
                    )
                type: ValueType = TensorArrayType(types[0], len(items))
                parts = {element: item.tensor for element, item in enumerate(items)}
            else:
                parts = {None: self._whole(value)}
                type = parts[None].type
            self._outputs.append(self._declare(name, type, binding, set))
        index = len(self._outputs) - 1
        self._writes += [Write(tensor, index, element) for element, tensor in parts.items()]

    def dispatch(
        self,
        program: Program,
        groups: Sizes,
        inputs: Mapping[str, Operand] | None = None,
        outputs: Mapping[str, TensorType | tuple[Type, Sizes]] | None = None,
        *,
        uniforms: Mapping[str, Any] | None = None,
        name: str = "",
    ) -> Any:
        """Runs a kernel, with a tensor for each buffer. Outputs start as zeros.

        Gives the one output, or a tuple of them in the order of `outputs`.
        """
        with self._step():
            if not isinstance(program, Program):
                raise BuildError(
                    f"dispatch takes an ir.Program, not a {type(program).__name__}; "
                    "get one from a kernel builder's finish() or from ir.from_spirv"
                )
            inputs, outputs = _mapping("inputs", inputs), _mapping("outputs", outputs)
            operation = Dispatch(
                program,
                three_dimensions(groups, "groups"),
                tuple(inputs),
                tuple(outputs),
                tuple(_output_type(*item) for item in outputs.items()),
                plain(list(_mapping("uniforms", uniforms).items())),
            )
            return _one_or_all(self._node(operation, [*map(self._whole, inputs.values())], name))

    def placeholder(
        self, subgraph: Graph, inputs: Sequence[Operand | ArrayValue] = (), *, name: str = ""
    ) -> Any:
        """Adds a node that holds another graph, and gives its one output or a tuple of them."""
        with self._step():
            if not isinstance(subgraph, Graph):
                raise BuildError(
                    f"placeholder takes an ir.Graph, not a {type(subgraph).__name__}; "
                    "get one from a graph builder's finish()"
                )
            if not isinstance(inputs, list | tuple):
                raise BuildError(f"inputs is {inputs!r}; give a list of tensors")
            operation = Placeholder(attrs.evolve(subgraph, entry_points=()))
            return _one_or_all(self._node(operation, [*map(self._whole, inputs)], name))

    def entry_point(
        self,
        name: str,
        *,
        names: Mapping[str, str] | None = None,
        bindings: Mapping[str, int] | None = None,
    ) -> None:
        """Adds another entry point, after the last output. Both mappings are keyed by port name."""
        with self._step():
            if _checked_name(name) == self._name or name in self._entry_points:
                raise BuildError(f"there is an entry point {name!r} already; choose another name")
            names, bindings = _mapping("names", names), _mapping("bindings", bindings)
            for key in (*names, *bindings):
                if key not in self._interface.names:
                    known = listed([port.name for port in (*self._inputs, *self._outputs)])
                    raise BuildError(f"there is no input or output {key!r}; use one of {known}")
            claim = _Interface().claim
            ports = [
                claim(names.get(p.name, p.name), p.type, bindings.get(p.name, p.binding), p.set)
                for p in (*self._inputs, *self._outputs)
            ]
        self._entry_points[name] = EntryPoint(name, ports)

    def finish(self) -> Graph:
        """The graph so far, validated. Its first entry point has its name."""
        if not self._outputs:
            raise misuse(f"graph {self._name!r} has no output; call output(name, tensor) first")
        first = EntryPoint(self._name, (*self._inputs, *self._outputs))
        graph = Graph(
            self._name,
            [port.type for port in self._inputs],
            [port.type for port in self._outputs],
            [
                Read(tensor, index, element)
                for index, reads in enumerate(self._reads)
                for element, tensor in reads.items()
            ],
            self._constants,
            self._nodes,
            self._writes,
            (first, *self._entry_points.values()),
        )
        validate(graph)
        return graph

    @contextlib.contextmanager
    def _step(self) -> Iterator[None]:
        """Wraps one call. If it fails, its reads are undone, so an array can be used either way."""
        count = len(self._read_order)
        try:
            with super()._step():
                yield
        except BuildError:
            while len(self._read_order) > count:
                index, element = self._read_order.pop()
                del self._reads[index][element]
            raise

    def _declare(self, name: str, type: ValueType, binding: int | None, set: int) -> Port:
        for entry in self._entry_points:
            raise BuildError(f"entry point {entry!r} would lack {name!r}; add entry points last")
        return self._interface.claim(name, type, binding, set)

    def _read(self, index: int, element: int | None) -> Tensor:
        """The tensor that reads an input. An input is read once: whole, or element by element."""
        port, reads = self._inputs[index], self._reads[index]
        if element not in reads:
            if reads and (element is None or None in reads):
                raise BuildError(
                    f"input {port.name!r} is used both whole and by element; "
                    "use it one way, with list(x) for the whole"
                )
            type = port.type
            is_element = element is not None
            reads[element] = self._tensor(
                type.tensor if is_element and isinstance(type, TensorArrayType) else type
            )
            self._read_order.append((index, element))
        return reads[element]

    def _whole(self, value: Any) -> Tensor:
        if isinstance(value, ArrayValue):
            self._check_owner(value)
            return value.read(None)
        return self._operands(value)[0].tensor


class _Interface:
    """The names and bindings that one entry point has used."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._bindings: dict[tuple[int, int], str] = {}

    def claim(self, name: str, type: ValueType, binding: int | None, set: int) -> Port:
        binding, set = plain(binding), plain(set)
        if _checked_name(name) in self.names:
            raise BuildError(f"there is an input or output {name!r} already; choose another name")
        for what, number in (("binding", 0 if binding is None else binding), ("set", set)):
            if not is_integer(number) or number < 0:
                raise BuildError(f"the {what} of {name!r} is {number!r}; give an integer from 0 up")
        if binding is not None:
            holder = self._bindings.setdefault((set, binding), name)
            if holder != name:
                raise BuildError(f"{holder!r} has binding {binding} of set {set}; choose another")
        self.names.add(name)
        return Port(name, type, binding, set)


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise BuildError(f"the name is {name!r}; give a string that is not empty")
    return name


def _value_type(type: Any, shape: Sizes | None) -> ValueType:
    if not isinstance(type, TensorType | TensorArrayType):
        if shape is None:
            raise BuildError("the input has no shape; give one, as in input('x', ir.f32, (2, 3))")
        return _tensor_type(type, shape)
    if shape is not None:
        raise BuildError(f"{type} has its shape already; leave out shape={shape!r}")
    if isinstance(type, TensorType):
        return _tensor_type(type.element, type.shape)
    length = plain(type.length)
    if length is not None and not (is_integer(length) and length > 0):
        raise BuildError(f"the array's length is {length!r}; give a positive integer, or None")
    tensor = type.tensor
    if not isinstance(tensor, TensorType):
        raise BuildError(f"an array holds tensors, not {tensor}; give it an ir.TensorType")
    return TensorArrayType(_tensor_type(tensor.element, tensor.shape), length)


def _tensor_type(element: Type, shape: Sizes) -> TensorType:
    return check_tensor_type(TensorType(element, as_shape(shape)))


def _output_type(buffer: str, type: Any) -> TensorType:
    match type:
        case TensorType(element, shape) | (element, shape):
            return _tensor_type(element, shape)
    raise BuildError(f"output {buffer!r} is {type!r}; give a type and a shape, as (ir.f32, (2, 3))")


def _mapping(what: str, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise BuildError(f"{what} is a {type(given).__name__}; give a dict keyed by name")
    return given or {}


def _one_or_all(values: tuple[TensorValue, ...]) -> TensorValue | tuple[TensorValue, ...]:
    return values[0] if len(values) == 1 else values
