"""Checks an `ir.Graph`: its fields, its dataflow, and the rules of docs/reference/spirv.md."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import attrs

from ir.errors import BuildError, Diagnostic
from ir.graph import model, rules
from ir.graph.model import Graph, Node, Placeholder, Tensor, listed
from ir.graph.rules import GraphCode
from ir.location import Location
from ir.program import Program
from ir.types import Type


def diagnostics(graph: Graph) -> list[Diagnostic]:
    """The faults of a graph and its subgraphs.

    The kernels that nodes hold are for the caller to check.
    """
    found: list[Diagnostic] = []
    for part in _graphs_within(graph):
        # Every other rule, and the search for subgraphs, relies on the fields.
        if malformed := list(_field_faults(part)):
            return [place.diagnostic(code.name, text) for place, code, text in malformed]
        faults = (*rules.faults(describe(part)), *_data_faults(part), *_dataflow_faults(part))
        found += (place.diagnostic(code.name, text) for place, code, text in faults)
    return found


def _graphs_within(graph: Graph) -> Iterator[Graph]:
    """The graph, then each of its subgraphs once, however deep they nest."""
    graphs, seen = [graph], {id(graph)}
    for part in graphs:
        yield part
        for node in part.nodes:
            operation = node.operation
            if isinstance(operation, Placeholder) and id(operation.subgraph) not in seen:
                seen.add(id(operation.subgraph))
                graphs.append(operation.subgraph)


def nodes_within(graph: Graph) -> Iterator[tuple[GraphSite, Node]]:
    for part in _graphs_within(graph):
        yield from _placed_nodes(part)


class GraphSite(NamedTuple):
    """A part of a graph that a diagnostic points at."""

    graph: str
    part: str = ""
    location: Location | None = None

    def diagnostic(self, code: str, text: str) -> Diagnostic:
        return self.holding(Diagnostic(code, text))

    def holding(self, inner: Diagnostic) -> Diagnostic:
        """Places a fault that is in something here, such as a node's kernel."""
        where = f"graph {self.graph!r}{self.part and ', '}{self.part}"
        location = inner.location or self.location
        return attrs.evolve(inner, message=f"{where}: {inner.message}", location=location)


Fault: TypeAlias = rules.Fault[GraphSite]


def _placed_nodes(graph: model.Graph) -> Iterator[tuple[GraphSite, model.Node]]:
    for position, node in enumerate(graph.nodes):
        yield GraphSite(graph.name, f"node {_node_name(graph, position)}", node.location), node


def _node_name(graph: model.Graph, position: int) -> str:
    name = graph.nodes[position].name
    return f"{position} ({name})" if name else str(position)


def describe(graph: model.Graph) -> rules.Description[GraphSite]:
    """Describes a built graph to the graph rules."""

    def access(verb: str, tensor: model.Tensor, of: model.Read | model.Write) -> _Access:
        place = GraphSite(graph.name, f"{verb} of {tensor}")
        elements = [] if of.element is None else [_index(of.element)]
        return rules.PortAccess(place, _type(tensor.type), _index(of.index), elements)

    types = [_type(type_) for type_ in (*graph.input_types, *graph.output_types)]
    signature = rules.Signature(GraphSite(graph.name), len(graph.input_types), types)
    reads = [access("read", read.result, read) for read in graph.reads]
    writes = [access("write", write.value, write) for write in graph.writes]
    body = rules.Body(GraphSite(graph.name), signature, reads, writes)
    constants = [
        rules.Constant(GraphSite(graph.name, f"constant {c.result}"), _type(c.result.type), c.id)
        for c in graph.constants
    ]
    entries = [
        rules.Entry(_entry_place(graph, e), e.name, body, list(map(_variable, e.interface)))
        for e in graph.entry_points
    ]
    return rules.Description([signature], constants, entries, [body])


_Access: TypeAlias = rules.PortAccess[GraphSite]


def _entry_place(graph: model.Graph, entry: model.EntryPoint) -> GraphSite:
    return GraphSite(graph.name, f"entry point {entry.name!r}")


def _type(type_: object) -> rules.Type:
    if isinstance(type_, model.TensorArrayType) and isinstance(type_.tensor, model.TensorType):
        element = _type(type_.tensor)
        return rules.Type(type_, str(type_), element=element, length=type_.length)
    return rules.Type(type_, str(type_), is_tensor=isinstance(type_, model.TensorType))


def _index(index: object) -> rules.Index:
    if type(index) is int and -(2**31) <= index < 2**32:
        return rules.Index(str(index), True, index)
    return rules.Index(f"{index!r:.40}", False)


def _variable(port: object) -> rules.Variable:
    if isinstance(port, model.Port):
        return rules.Variable(f"port {port.name!r}", _type(port.type))
    return rules.Variable(f"{port!r:.60}, being no Port,", None)


def _data_faults(graph: model.Graph) -> Iterator[Fault]:
    """Checks the data of constants and the names of ports."""
    for constant in graph.constants:
        place, type_ = GraphSite(graph.name, f"constant {constant.result}"), constant.result.type
        if constant.data is None:
            if constant.id is None:
                yield (
                    place,
                    GraphCode.ConstantData,
                    "it needs data, or an id by which to give it some",
                )
        elif isinstance(type_, model.TensorType) and len(constant.data) != type_.size:
            text = f"{type_} takes {type_.size} bytes, but its data has {len(constant.data)}"
            yield place, GraphCode.ConstantData, text
    inputs = len(graph.input_types)
    for entry in graph.entry_points:
        for noun, ports in (
            ("input", entry.interface[:inputs]),
            ("output", entry.interface[inputs:]),
        ):
            names: set[str] = set()
            for port in ports:
                # A port with a binding can be told from its namesake.
                if isinstance(port, model.Port) and port.binding is None:
                    if port.name in names:
                        text = f"another {noun} is named {port.name!r}"
                        yield _entry_place(graph, entry), GraphCode.DuplicatePortName, text
                    names.add(port.name)


# Fields

_Need = tuple[str, Callable[[Any], bool]]


def _one(kind: type) -> _Need:
    return f"a {kind.__name__}", lambda value: isinstance(value, kind)


def _each(kind: type) -> _Need:
    return (
        f"a tuple of {kind.__name__}",
        lambda items: isinstance(items, tuple) and all(isinstance(item, kind) for item in items),
    )


def _optional(need: _Need) -> _Need:
    return f"{need[0]} or None", lambda value: value is None or need[1](value)


_SIZE: _Need = "an int of 1 or more", lambda value: type(value) is int and value > 0
_ID: _Need = "an int of 0 or more", lambda value: type(value) is int and value >= 0
_SHAPE: _Need = (
    "a tuple of sizes of 1 or more",
    lambda shape: isinstance(shape, tuple) and all(map(_SIZE[1], shape)),
)
_OPERATION: _Need = "an operation", lambda value: hasattr(value, "output_types")
_ANY: _Need = "anything", lambda _: True

# A subgraph has its own turn, so the walk stops at a placeholder's.
_NEEDS: dict[type, dict[str, _Need]] = {
    model.Graph: {
        "name": _one(str),
        "input_types": _each(object),
        "output_types": _each(object),
        "reads": _each(model.Read),
        "constants": _each(model.Constant),
        "nodes": _each(model.Node),
        "writes": _each(model.Write),
        "entry_points": _each(model.EntryPoint),
    },
    model.TensorType: {"element": _one(Type), "shape": _SHAPE},
    model.TensorArrayType: {"tensor": _ANY, "length": _optional(_SIZE)},
    model.Tensor: {"id": _ID, "type": _ANY},
    model.Port: {"name": _one(str), "type": _ANY, "binding": _optional(_ID), "set": _ID},
    model.Read: {"result": _one(model.Tensor)},
    model.Write: {"value": _one(model.Tensor)},
    model.Constant: {
        "result": _one(model.Tensor),
        "id": _optional(_ID),
        "data": _optional(_one(bytes)),
    },
    model.Node: {
        "operation": _OPERATION,
        "inputs": _each(model.Tensor),
        "outputs": _each(model.Tensor),
    },
    model.EntryPoint: {"name": _one(str), "interface": _each(object)},
    model.Operator: {"name": _one(str), "attributes": _each(tuple)},
    model.Dispatch: {"program": _one(Program), "types": _each(model.TensorType)},
    model.Placeholder: {"subgraph": _one(model.Graph)},
}


def _field_faults(graph: model.Graph) -> Iterator[Fault]:
    """Checks that each field holds what its class declares, as far as no numbered rule says so."""
    owners: list[object] = [graph]
    seen: set[int] = set()
    for owner in owners:
        for name, (wanted, fits) in _NEEDS[type(owner)].items():
            value = getattr(owner, name)
            if not fits(value):
                text = f"{type(owner).__name__}.{name} holds {value!r:.60}; it takes {wanted}"
                yield GraphSite(str(graph.name)), GraphCode.MalformedGraph, text
                continue
            for item in value if isinstance(value, tuple) else (value,):
                if type(item) in _NEEDS and type(item) is not model.Graph and id(item) not in seen:
                    seen.add(id(item))
                    owners.append(item)


# Dataflow

_BEFORE_ANY_NODE = -1
_MOST_NODES_SHOWN = 8


def _dataflow_faults(graph: Graph) -> Iterator[Fault]:
    """Checks that each tensor is made once, before its use, with the type of its operation."""
    nodes = list(_placed_nodes(graph))
    results = [
        *((_BEFORE_ANY_NODE, _place(graph, "read of", r.result), r.result) for r in graph.reads),
        *(
            (_BEFORE_ANY_NODE, _place(graph, "constant", c.result), c.result)
            for c in graph.constants
        ),
        *((at, place, out) for at, (place, node) in enumerate(nodes) for out in node.outputs),
    ]
    uses = [
        *((at, place, tensor) for at, (place, node) in enumerate(nodes) for tensor in node.inputs),
        *((len(nodes), _place(graph, "write of", w.value), w.value) for w in graph.writes),
    ]
    defs: dict[int, tuple[int, GraphSite, Tensor]] = {}
    for at, place, tensor in results:
        if tensor.id in defs:
            yield (
                place,
                GraphCode.TensorDefinedTwice,
                f"{defs[tensor.id][1].part} made {tensor} already",
            )
        else:
            defs[tensor.id] = at, place, tensor

    sources: dict[int, list[int]] = {}  # the nodes that each node waits for
    early: list[Fault] = []
    for at, place, tensor in uses:
        if tensor.id not in defs:
            yield place, GraphCode.UndefinedTensor, f"nothing in this graph makes {tensor}"
            continue
        made_at, definer, made = defs[tensor.id]
        sources.setdefault(at, []).append(made_at)
        if tensor.type != made.type:
            text = f"{tensor} is used as {tensor.type}, but {definer.part} made it as {made.type}"
            yield place, GraphCode.TensorTypeChanged, text
        if made_at >= at:
            text = f"{tensor} is not made until {definer.part}; put that node first"
            early.append((place, GraphCode.TensorUsedBeforeDefinition, text))
    # With a cycle, no other order would help.
    if early and (cycle := _cycle(sources)):
        yield nodes[cycle[0]][0], GraphCode.GraphCycle, _cycle_text(graph, cycle)
    else:
        yield from early
    for place, node in nodes:
        yield from _types(place, node)


def _place(graph: Graph, role: str, tensor: Tensor) -> GraphSite:
    return GraphSite(graph.name, f"{role} {tensor}")


def _cycle(sources: dict[int, list[int]]) -> list[int]:
    """A cycle of nodes, of which each feeds the next and the last feeds the first; or nothing."""
    try:
        graphlib.TopologicalSorter(sources).prepare()
    except graphlib.CycleError as error:
        return list(error.args[1][:-1])
    return []


def _cycle_text(graph: Graph, cycle: list[int]) -> str:
    names = [_node_name(graph, at) for at in cycle[:_MOST_NODES_SHOWN]]
    if more := len(cycle) - len(names):
        names.append(f"{more} more")
    return f"it needs its own result, through nodes {' -> '.join([*names, names[0]])}"


def _types(place: GraphSite, node: Node) -> Iterator[Fault]:
    holds_subgraph = isinstance(node.operation, Placeholder)
    try:
        inferred = tuple(node.operation.output_types(tuple(tensor.type for tensor in node.inputs)))
    except BuildError as error:
        yield (
            place,
            GraphCode.SubgraphMismatch if holds_subgraph else GraphCode.OperandTypes,
            str(error),
        )
        return
    declared = tuple(tensor.type for tensor in node.outputs)
    if declared != inferred:
        text = f"it declares ({listed(declared)}), but {node.operation} gives ({listed(inferred)})"
        yield (
            place,
            GraphCode.SubgraphMismatch if holds_subgraph else GraphCode.NodeOutputTypes,
            text,
        )
