"""The target's rules for a tensor graph: its kernels, and how its nodes launch them."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import ir
from gen9.binary.arguments import BufferArgument
from gen9.binary.model import Binary
from gen9.graph.compiled import Compiled, Launch
from ir.graph.model import Dispatch, Graph, Node, TensorArrayType, TensorType
from ir.graph.validation import GraphSite, nodes_within


def diagnostics(
    graph: Graph, validate: Callable[[ir.Program | Binary], None]
) -> Iterator[ir.Diagnostic]:
    """The faults of a graph that `ir.validate` accepts. Each kernel goes to `validate` once."""
    yield from _unset_elements(graph)
    seen: set[int] = set()
    for place, node in nodes_within(graph):
        operation = node.operation
        kernels: list[ir.Program | Binary] = []
        if isinstance(operation, Dispatch):
            kernels = [operation.program]
        elif isinstance(operation, Compiled):
            kernels = [launch.binary for launch in operation.launches]
            for text in _launch_faults(node, operation):
                yield place.diagnostic("InvalidLaunch", text)
        for kernel in kernels:
            if id(kernel) not in seen:
                seen.add(id(kernel))
                try:
                    validate(kernel)
                except ir.ValidationError as error:
                    yield from map(place.holding, error.diagnostics)


def _unset_elements(graph: Graph) -> Iterator[ir.Diagnostic]:
    """Checks that each output array is set whole: SPIR-V allows a part, but a run does not."""
    elements: dict[int, set[int]] = {}
    for write in graph.writes:
        if write.element is not None:
            elements.setdefault(write.index, set()).add(write.element)
    for index, written in elements.items():
        array = graph.output_types[index]
        assert isinstance(array, TensorArrayType)
        if len(written) < (array.length or max(written) + 1):
            first = min(set(range(len(written) + 1)) - written)
            text = f"element {first} of output {index} is never set; to run it, set each one"
            yield GraphSite(graph.name).diagnostic("OutputElementNotSet", text)


def _launch_faults(node: Node, operation: Compiled) -> Iterator[str]:
    types = [tensor.type for tensor in (*node.inputs, *node.outputs)]
    if not operation.launches:
        sizes = [type_.size for type_ in types if isinstance(type_, TensorType)]
        if len(node.inputs) != 1 or len(types) != 2 or len(sizes) != 2 or sizes[0] != sizes[1]:
            yield "with no launches it is a view, and needs one input and one output of its size"
    for launch in operation.launches:
        for text in _binding_faults(launch, len(types) + len(operation.temporaries)):
            yield f"the launch of {launch.binary.name!r} {text}"


def _binding_faults(launch: Launch, count: int) -> Iterator[str]:
    for position in (*(position for _, position in launch.buffers), *launch.clears):
        if not 0 <= position < count:
            yield f"names tensor {position}, but the node has {count}"
    buffers = [a for a in launch.binary.arguments if isinstance(a, BufferArgument)]
    by_name = {name: a for a in buffers if a.contents is None for name in (a.name, *a.aliases)}
    bound: set[str] = set()
    for name, _ in launch.buffers:
        if name not in by_name:
            yield f"binds {name!r}, which is not one of its buffers"
        elif by_name[name].name in bound:
            yield f"binds {name!r} twice"
        else:
            bound.add(by_name[name].name)
    for buffer in buffers:
        if buffer.contents is None and not buffer.optional and buffer.name not in bound:
            yield f"binds nothing to {buffer.name!r}"
