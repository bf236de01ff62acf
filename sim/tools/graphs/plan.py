"""What is worked out once for each graph: its steps, and the buffers that its tensors share."""

from __future__ import annotations

import bisect

import attrs

import gen9
import ir
from gen9.graph.compiled import Compiled
from gen9.profiles import RUNNABLE
from ir.garbage import forget_with
from ir.graph.model import Graph, Node, Tensor
from sim.errors import ArgumentError
from sim.runtime.binaries import binary_facts


@attrs.frozen
class NodeStep:
    """One node of a graph, ready to run.

    `places` has a buffer's number and a size in bytes for each output, then each temporary.
    """

    name: str
    node: Node
    operation: Compiled
    places: tuple[tuple[int, int], ...]


class _BufferPool:
    """Hands out the smallest free buffer that fits, or else enlarges the largest free one."""

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self._free: list[tuple[int, int]] = []  # size and number, in order

    def take(self, size: int) -> int:
        if not self._free:
            self.sizes.append(size)
            return len(self.sizes) - 1
        fitting = bisect.bisect_left(self._free, (size, 0))
        had, number = self._free.pop(min(fitting, len(self._free) - 1))
        self.sizes[number] = max(had, size)
        return number

    def release(self, number: int) -> None:
        bisect.insort(self._free, (self.sizes[number], number))


class GraphPlan:
    """The steps of a graph, and the sizes of the buffers that its tensors share.

    It does not refer to its graph, which can therefore be collected.
    """

    def __init__(self, graph: Graph) -> None:
        operations = [_compiled(graph, node) for node in graph.nodes]
        gen9.validate(graph, RUNNABLE)
        for constant in graph.constants:
            if constant.data is None:
                raise ArgumentError(
                    f"constant {constant.id} of graph {graph.name!r} has no data; give it an array"
                )
        last_uses = _last_uses(graph, operations)
        buffers = _BufferPool()
        freed_after: dict[int, list[int]] = {}
        self.steps: list[NodeStep] = []
        for at, (name, node, operation) in enumerate(
            zip(_unique_names(graph), graph.nodes, operations, strict=True)
        ):
            places = []
            if operation.launches:
                lives = [last_uses.get(t.id, at) for t in node.outputs]
                lives += [at] * len(operation.temporaries)
                for type, last_use in zip(
                    operation.types + operation.temporaries, lives, strict=True
                ):
                    number = buffers.take(type.size)
                    places.append((number, type.size))
                    freed_after.setdefault(last_use, []).append(number)
            for number in freed_after.pop(at, ()):
                buffers.release(number)
            self.steps.append(NodeStep(name, node, operation, tuple(places)))
        self.buffer_sizes = buffers.sizes
        self._kept = {binary_facts(launch.binary) for op in operations for launch in op.launches}


def _compiled(graph: Graph, node: Node) -> Compiled:
    if not isinstance(node.operation, Compiled):
        raise ArgumentError(
            f"graph {graph.name!r} is not lowered: it still holds `{node.operation}`; "
            "call gen9.lower_graph, and run the graph that it returns"
        )
    return node.operation


def _last_uses(graph: Graph, operations: list[Compiled]) -> dict[int, int]:
    """The last step that needs each tensor's bytes, by its id. A view keeps its source alive."""
    last_uses = {write.value.id: len(graph.nodes) for write in graph.writes}

    def needed(tensor: Tensor, at: int) -> None:
        last_uses[tensor.id] = max(at, last_uses.get(tensor.id, at))

    for at, node in reversed(list(enumerate(graph.nodes))):
        is_view = not operations[at].launches
        for tensor in node.inputs:
            needed(tensor, last_uses.get(node.outputs[0].id, at) if is_view else at)
    return last_uses


def _unique_names(graph: Graph) -> list[str]:
    """Names each node. Its first result stands in for a missing name, or sets two apart."""
    names: dict[str, None] = {}
    for node in graph.nodes:
        result = "".join(map(str, node.outputs[:1]))
        name = node.name or result
        while name in names:
            name += f" {result}"
        names[name] = None
    return list(names)


# By identity, as hashing a graph reads all of it.
_plans: dict[int, GraphPlan] = {}


def plan_of(graph: Graph) -> GraphPlan:
    """Validates and plans a graph, the first time that it is seen."""
    key = id(graph)
    if key not in _plans:
        if not isinstance(graph, ir.Graph):
            hint = "; call its finish(), then gen9.lower_graph" if hasattr(graph, "finish") else ""
            raise ArgumentError(f"the graph is a {type(graph).__name__}, not an ir.Graph{hint}")
        plan = GraphPlan(graph)
        forget_with(graph, _plans)
        _plans[key] = plan
    return _plans[key]
