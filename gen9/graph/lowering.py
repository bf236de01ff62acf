"""Lowers a graph: groups its nodes, compiles each group, and links the launches of a subgraph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import attrs

import ir
from gen9 import devices
from gen9.graph import kernels
from gen9.graph.compiled import Compiled, Launch
from gen9.graph.grouping import Group, find_groups, group_operators, is_elementwise, type_of
from gen9.graph.kernels import copy, elementwise
from gen9.graph.target import Target
from ir.graph.model import Dispatch, Graph, Node, Operator, Placeholder, Tensor, TensorType

# Each takes the operator, the target, the operands' types and the result's.
_KERNELS: dict[str, Callable[..., Launch]] = {
    "reduce_sum": kernels.reduce,
    "reduce_max": kernels.reduce,
    "reduce_min": kernels.reduce,
    "matmul": kernels.matmul,
    "conv2d": kernels.conv2d,
    "max_pool2d": kernels.max_pool2d,
    "transpose": kernels.transpose,
}


def lower_graph(
    graph: Graph, *, width: int | None = None, device: ir.DeviceInfo | str | int | None = None
) -> Graph:
    """Validates a graph, fuses its elementwise operators and compiles every node.

    `width` is for the operators' kernels; a dispatch keeps its program's. `device`, which may be a
    name or a PCI id, is for all kernels.
    """
    if not isinstance(graph, Graph):
        hint = "; call its finish()" if hasattr(graph, "finish") else ""
        raise ir.BuildError(f"the graph is a {type(graph).__name__}, not an ir.Graph{hint}")
    if not isinstance(device, ir.DeviceInfo | None):
        device = devices.device(device)
    if width not in (None, 8, 16, 32):
        raise ir.BuildError(f"width is {width!r}; give 8, 16 or 32")
    ir.validate(graph)
    target = Target(device, width)
    graph = compile_placeholders(group_operators(graph, target), target)
    ir.validate(graph)
    return graph


def compile_placeholders(graph: Graph, target: Target) -> Graph:
    """The second pass: replaces each placeholder by the binaries compiled from its subgraph.

    Each node keeps its place, its inputs and outputs, its name and its location.
    """

    def replaced(node: Node) -> Node:
        if not isinstance(node.operation, Placeholder):
            return node
        return attrs.evolve(node, operation=_compile_subgraph(node.operation.subgraph, target))

    return attrs.evolve(graph, nodes=[replaced(node) for node in graph.nodes])


def _compile_subgraph(graph: Graph, target: Target) -> Compiled:
    groups = find_groups(graph, target.most_fused)
    return _link_steps(graph, [(group, _compile_group(group, target)) for group in groups], target)


def _compile_group(group: Group, target: Target) -> Compiled:
    node, types = group.nodes[-1], tuple(map(type_of, group.outputs))
    match operation := node.operation:
        case Compiled():
            return operation
        case Placeholder():
            return _compile_subgraph(operation.subgraph, target)
        case Dispatch():
            return _compile_dispatch(operation, tuple(map(type_of, node.inputs)), target)
        case Operator(name="reshape"):
            return Compiled((), types)
        case Operator():
            launch = target.cached(_key(group), lambda: _kernel(operation, group, target))
            return Compiled((launch,), types)
    raise ir.BuildError(
        f"{node.location or 'a node'}: {operation} cannot be lowered; "
        "use a tensor operator, a dispatch or a placeholder"
    )


def _kernel(operator: Operator, group: Group, target: Target) -> Launch:
    if is_elementwise(group.nodes[-1]):
        return elementwise(group, target)
    return _KERNELS[operator.name](operator, target, *map(type_of, group.inputs + group.outputs))


def _key(group: Group) -> Hashable:
    """A key for what a group computes, whatever its ids and names. A repr tells 0.0 from -0.0."""
    tensors = [*group.inputs, *(node.outputs[0] for node in group.nodes)]
    numbers = {tensor.id: number for number, tensor in enumerate(tensors)}
    return (
        tuple(tensor.type for tensor in group.inputs),
        tuple((repr(n.operation), *(numbers[t.id] for t in n.inputs)) for n in group.nodes),
        tuple(numbers[tensor.id] for tensor in group.outputs),
    )


def _compile_dispatch(
    dispatch: Dispatch, input_types: tuple[TensorType, ...], target: Target
) -> Compiled:
    names = dispatch.inputs + dispatch.outputs
    buffers = tuple((name, position) for position, name in enumerate(names))
    clears = tuple(range(len(input_types), len(names)))
    binary = target.compile(dispatch.program)
    launch = Launch(binary, dispatch.groups, buffers, dispatch.uniforms, clears)
    return Compiled((launch,), dispatch.types)


def _link_steps(graph: Graph, steps: Sequence[tuple[Group, Compiled]], target: Target) -> Compiled:
    """Joins the compiled nodes of a subgraph into one operation.

    What passes between the steps lies in temporaries, each used again once it is dead.
    """
    viewed: dict[int, int] = {}

    def owner(tensor: Tensor) -> int:
        """The id of the tensor whose bytes these are."""
        return viewed.get(tensor.id, tensor.id)

    for group, compiled in steps:
        if not compiled.launches:
            viewed[group.outputs[0].id] = owner(group.inputs[0])
    steps = [step for step in steps if step[1].launches]
    results = [write.value for write in sorted(graph.writes, key=lambda write: write.index)]
    types, first_output = tuple(map(type_of, results)), len(graph.input_types)
    if not steps and first_output == len(results) == 1:
        return Compiled((), types, label=graph.name)

    places = {read.result.id: read.index for read in graph.reads}
    copies = []
    for place, result in enumerate(results, first_output):
        source = places.setdefault(owner(result), place)
        if source != place:  # an input, or another output too
            copies.append(_renumber_buffers(copy(target, type_of(result)), (source, place)))

    pool = _Temporaries(first_output + len(results))
    last_use = {owner(t): group for group, _ in steps for t in group.inputs + group.outputs}
    launches: list[Launch] = []
    for group, compiled in steps:
        for tensor in group.outputs:
            if tensor.id not in places:
                places[tensor.id] = pool.take(type_of(tensor))
        owners = [owner(tensor) for tensor in group.inputs + group.outputs]
        own = [pool.take(type) for type in compiled.temporaries]
        positions = [places[id] for id in owners] + own
        launches += (_renumber_buffers(launch, positions) for launch in compiled.launches)
        for place in own + [places[id] for id in dict.fromkeys(owners) if last_use[id] is group]:
            pool.release(place)
    return Compiled((*launches, *copies), types, tuple(pool.types), graph.name)


def _renumber_buffers(launch: Launch, positions: Sequence[int]) -> Launch:
    """The launch with each position n changed to `positions[n]`."""
    buffers = tuple((name, positions[n]) for name, n in launch.buffers)
    return attrs.evolve(launch, buffers=buffers, clears=tuple(positions[n] for n in launch.clears))


class _Temporaries:
    """A pool of temporary tensors, by type."""

    def __init__(self, first_position: int) -> None:
        self.types: list[TensorType] = []
        self._first = first_position
        self._free: defaultdict[TensorType, list[int]] = defaultdict(list)

    def take(self, type: TensorType) -> int:
        if self._free[type]:
            return self._free[type].pop()
        self.types.append(type)
        return self._first + len(self.types) - 1

    def release(self, position: int) -> None:
        if position >= self._first:
            self._free[self.types[position - self._first]].append(position)
