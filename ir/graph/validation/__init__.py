"""The graph rules, which docs/reference/spirv.md lists, as they apply to an `ir.Graph`."""

from __future__ import annotations

from collections.abc import Iterator

from ir.errors import Diagnostic
from ir.graph.model import Graph, Node, Placeholder
from ir.graph.validation import built, dataflow, fields, rules


def diagnostics(graph: Graph) -> list[Diagnostic]:
    """Of a graph and its subgraphs. The kernels that nodes hold are for the caller to check."""
    found: list[Diagnostic] = []
    for part in graphs_within(graph):
        # Every other rule, and the search for subgraphs, relies on the fields.
        if malformed := list(fields.faults(part)):
            return [place.diagnostic(code.name, text) for place, code, text in malformed]
        faults = (*rules.faults(built.describe(part)), *built.faults(part), *dataflow.faults(part))
        found += (place.diagnostic(code.name, text) for place, code, text in faults)
    return found


def graphs_within(graph: Graph) -> Iterator[Graph]:
    """The graph, then each of its subgraphs once, however deep they nest."""
    graphs, seen = [graph], {id(graph)}
    for part in graphs:
        yield part
        for node in part.nodes:
            operation = node.operation
            if isinstance(operation, Placeholder) and id(operation.subgraph) not in seen:
                seen.add(id(operation.subgraph))
                graphs.append(operation.subgraph)


def nodes_within(graph: Graph) -> Iterator[tuple[built.Place, Node]]:
    for part in graphs_within(graph):
        yield from built.placed_nodes(part)
