"""A graph's listing. It is for people, and shows a graph that breaks rules too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ir.graph.model import Constant, Graph, Node, Placeholder, Port, Tensor, TensorType, listed

_MOST_VALUES_SHOWN = 4


def print_graph(graph: Graph) -> str:
    return "\n".join(_lines(graph))


def _print_node(node: Node) -> str:
    call = f"{node.operation} ({listed(node.inputs)})"
    return f"{_results(node.outputs)} = {call}" + (f"  ; {node.name}" if node.name else "")


def _lines(graph: Graph) -> Iterator[str]:
    yield f"graph @{graph.name}({listed(graph.input_types)}) -> ({listed(graph.output_types)}) {{"
    count = len(graph.input_types)
    for entry in graph.entry_points:
        ports = [_port(port) for port in entry.interface]
        yield f"  entry {entry.name}({listed(ports[:count])}) -> ({listed(ports[count:])})"
    for read in graph.reads:
        yield f"  {_results([read.result])} = input {_slot(graph.inputs, read.index, read.element)}"
    for constant in graph.constants:
        yield f"  {_results([constant.result])} = {_constant(constant)}"
    for node in graph.nodes:
        yield f"  {_print_node(node)}"
        if isinstance(node.operation, Placeholder):
            yield from (f"    {line}" for line in _lines(node.operation.subgraph))
    for write in graph.writes:
        yield f"  output {_slot(graph.outputs, write.index, write.element)} = {write.value}"
    yield "}"


def _results(tensors: Sequence[Tensor]) -> str:
    return listed([f"{tensor}: {tensor.type}" for tensor in tensors])


def _port(port: Port) -> str:
    if port.binding is None:
        return port.name
    return f"{port.name}{f' set={port.set}' if port.set else ''} binding={port.binding}"


def _slot(ports: Sequence[Port], index: int, element: int | None) -> str:
    name = ports[index].name if index in range(len(ports)) else str(index)
    return name if element is None else f"{name}[{element}]"


def _constant(constant: Constant) -> str:
    text = "constant" if constant.id is None else f"constant id={constant.id}"
    type, data = constant.result.type, constant.data
    if data is None:
        return f"{text} with no data"
    if not isinstance(type, TensorType):
        return text
    element, size = type.element, type.element.size
    starts = range(0, len(data), size)
    values = [
        format(
            element.from_bits(int.from_bytes(data[start : start + size], "little")),
            "g" if element.is_float else "d",
        )
        for start in starts[:_MOST_VALUES_SHOWN]
    ]
    return f"{text} [{listed(values)}{', ...' if len(starts) > len(values) else ''}]"
