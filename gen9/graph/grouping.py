"""The first pass of lowering: puts each set of nodes that compiles as one into a placeholder."""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import cast

import attrs

import ir
from gen9.graph.compiled import Compiled
from gen9.graph.target import Target
from ir.graph.model import (
    Constant,
    Dispatch,
    Graph,
    Node,
    Operator,
    Placeholder,
    Read,
    Tensor,
    TensorType,
    Write,
)
from ir.graph.operators import OPERATORS


def group_operators(graph: Graph, target: Target) -> Graph:
    """Wraps every operator and dispatch. Elementwise operators that fuse share a placeholder."""
    graph = _hoist_inputs(graph)
    return attrs.evolve(
        graph, nodes=[_wrap_group(g) for g in find_groups(graph, target.most_fused)]
    )


def _wrap_group(group: Group) -> Node:
    last = group.nodes[-1]
    if isinstance(last.operation, Placeholder | Compiled):
        return last
    inputs = tuple(dict.fromkeys(group.inputs))
    subgraph = Graph(
        group.label,
        [tensor.type for tensor in inputs],
        [tensor.type for tensor in group.outputs],
        reads=[Read(tensor, index) for index, tensor in enumerate(inputs)],
        constants=(),
        nodes=group.nodes,
        writes=[Write(tensor, index) for index, tensor in enumerate(group.outputs)],
    )
    name = next((node.name for node in reversed(group.nodes) if node.name), "")
    return Node(Placeholder(subgraph), inputs, group.outputs, name, last.location)


@attrs.frozen
class Group:
    """Nodes that compile as one: any single node, or elementwise ones with outputs of one shape."""

    nodes: tuple[Node, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    @property
    def label(self) -> str:
        """The group's name, such as "add_mul_tanh"."""
        names = [_label(node) for node in self.nodes]
        if len(names) > 6:
            names[4:] = [f"and_{len(names) - 4}_more"]
        return "_".join(names)


def find_groups(graph: Graph, most_fused: int) -> list[Group]:
    """Partitions a graph's nodes into groups, in an order that can run.

    Going backwards, an elementwise node joins the group that holds all of its users. So other
    groups read only a group's last node, and no cycle can form.
    """
    written = {write.value.id for write in graph.writes}
    members: list[list[Node]] = []
    users: defaultdict[int, set[int]] = defaultdict(set)  # of each tensor, as places in `members`

    def group_to_join(node: Node) -> int | None:
        if not is_elementwise(node) or len(users[node.outputs[0].id]) != 1:
            return None
        (result,), (place,) = node.outputs, users[node.outputs[0].id]
        last = members[place][0]
        if not is_elementwise(last) or len(members[place]) >= most_fused:
            return None
        # Many invocations would store each element of an output that is broadcast.
        return None if result.id in written and result.type != last.outputs[0].type else place

    for node in reversed(graph.nodes):
        place = group_to_join(node)
        if place is None:
            place = len(members)
            members.append([])
        members[place].append(node)
        for tensor in node.inputs:
            users[tensor.id].add(place)
    return [_group(tuple(reversed(nodes)), written) for nodes in reversed(members)]


def _group(nodes: tuple[Node, ...], written: set[int]) -> Group:
    *others, last = nodes
    if not is_elementwise(last):
        return Group(nodes, last.inputs, last.outputs)
    made = {node.outputs[0].id for node in nodes}
    inputs = {t.id: t for node in nodes for t in node.inputs if t.id not in made}
    kept = [node.outputs[0] for node in others if node.outputs[0].id in written]
    return Group(nodes, tuple(inputs.values()), (*kept, *last.outputs))


def is_elementwise(node: Node) -> bool:
    return isinstance(node.operation, Operator) and OPERATORS[node.operation.name].is_elementwise


def type_of(tensor: Tensor) -> TensorType:
    """The type of a node's input or output. Once arrays are hoisted, none is an array."""
    return cast(TensorType, tensor.type)


def _label(node: Node) -> str:
    match node.operation:
        case Operator(name=name):
            return name
        case Dispatch(program=program):
            return program.name
        case Placeholder(subgraph=subgraph):
            return subgraph.name
    return str(node.operation)


def _hoist_inputs(graph: Graph) -> Graph:
    """Moves constants and reads of arrays out of placeholders, since a kernel has only buffers.

    Each placeholder then takes its tensors, then the array elements and constants that it uses.
    """
    outer = _Outer(graph)
    nodes = [outer.hoist_from(node) for node in graph.nodes]
    # An input may be read whole or by element, but not both ways.
    split = {read.index for read in outer.elements.values()}
    reads = [read for read in graph.reads if read.index not in split]
    gone = {read.result.id for read in graph.reads if read.index in split}
    writes: list[Write] = []
    for write in graph.writes:
        writes += outer.by_element(write) if write.value.id in gone else (write,)
    reads += outer.elements.values()
    return attrs.evolve(graph, reads=reads, constants=outer.constants, nodes=nodes, writes=writes)


class _Outer:
    """The graph that takes over what its placeholders give up."""

    def __init__(self, graph: Graph) -> None:
        self.constants = list(graph.constants)
        self.elements: dict[tuple[int, int], Read] = {}
        self._name = graph.name
        self._input_of = {read.result.id: read.index for read in graph.reads}
        tensors = [item.result for item in graph.reads + graph.constants]
        tensors += (tensor for node in graph.nodes for tensor in node.outputs)
        self._ids = itertools.count(max((tensor.id for tensor in tensors), default=0) + 1)

    def hoist_from(self, node: Node) -> Node:
        if not isinstance(node.operation, Placeholder):
            return node
        inner = _hoist_inputs(node.operation.subgraph)
        kept = [n for n, tensor in enumerate(node.inputs) if isinstance(tensor.type, TensorType)]
        inputs, moved_to = [node.inputs[n] for n in kept], {n: to for to, n in enumerate(kept)}
        reads = [Read(r.result, moved_to[r.index]) for r in inner.reads if r.index in moved_to]
        for read in inner.reads:
            if read.element is not None:
                reads.append(Read(read.result, len(inputs)))
                inputs.append(self._element(node.inputs[read.index], read.element))
        for constant in inner.constants:
            reads.append(Read(constant.result, len(inputs)))
            inputs.append(Tensor(next(self._ids), constant.result.type))
            # Ids may clash between graphs, and matter only while the data is missing.
            number = constant.id if constant.data is None else None
            self.constants.append(Constant(inputs[-1], number, constant.data))
        types = [tensor.type for tensor in inputs]
        inner = attrs.evolve(inner, input_types=types, reads=reads, constants=())
        return attrs.evolve(node, operation=Placeholder(inner), inputs=inputs)

    def by_element(self, write: Write) -> list[Write]:
        array = write.value
        if isinstance(array.type, TensorType) or array.type.length is None:
            raise self._refusal(array, "has no length, and is an output too")
        return [Write(self._element(array, n), write.index, n) for n in range(array.type.length)]

    def _element(self, array: Tensor, element: int) -> Tensor:
        index = self._input_of.get(array.id)
        if index is None or isinstance(array.type, TensorType):
            raise self._refusal(array, "is not an input")
        if (index, element) not in self.elements:
            result = Tensor(next(self._ids), array.type.tensor)
            self.elements[index, element] = Read(result, index, element)
        return self.elements[index, element].result

    def _refusal(self, array: Tensor, reason: str) -> ir.BuildError:
        return ir.BuildError(
            f"graph {self._name!r} passes a placeholder the array {array}, which {reason}; "
            "pass its elements one by one"
        )
