"""From a tensor graph to one whose nodes all hold Gen9 binaries."""

from __future__ import annotations

import ir
from gen9 import devices
from gen9.graph.compiling import compile_placeholders
from gen9.graph.grouping import group_operators
from gen9.graph.target import Target
from ir.graph.model import Graph

PASSES = (group_operators, compile_placeholders)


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
    for step in PASSES:
        graph = step(graph, target)
    ir.validate(graph)
    return graph
