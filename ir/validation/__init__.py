"""The structural validator: the rules that hold on any target.

docs/reference/diagnostics.md lists them.
"""

from __future__ import annotations

from ir.errors import BuildError, ValidationError
from ir.graph import validation as graph_rules
from ir.graph.model import Dispatch, Graph
from ir.phrases import how_to_get_a_kernel
from ir.program import Program
from ir.validation.blocks import check_bodies
from ir.validation.calls import check_recursion
from ir.validation.context import Context
from ir.validation.declarations import check_declarations, check_payload
from ir.validation.field_types import malformed_fields
from ir.validation.lowered import check_lowered
from ir.validation.unwritten import check_reads

_CHECKS = (
    check_declarations,
    check_payload,
    check_bodies,
    check_recursion,
    check_reads,
    check_lowered,
)


def validate(program: Program | Graph) -> None:
    """Checks the structure of a program, or of a graph and the programs that it dispatches.

    Raises `ValidationError` with every fault, in a fixed order.
    """
    if isinstance(program, Graph):
        _validate_graph(program)
        return
    if not isinstance(program, Program):
        hint = (
            how_to_get_a_kernel(program) or "; get one from a builder's finish() or from ir.parse"
        )
        raise BuildError(
            "validate takes an ir.Program or an ir.Graph, not a value of type "
            f"{type(program).__name__}{hint}"
        )
    # The other checks, and the printer, rely on each field holding what its class declares.
    if malformed := malformed_fields(program):
        raise ValidationError(malformed)
    context = Context(program)
    for check in _CHECKS:
        check(context)
    if context.diagnostics:
        raise ValidationError(context.diagnostics)


def _validate_graph(graph: Graph) -> None:
    found = graph_rules.diagnostics(graph)
    if not found:
        seen: set[int] = set()
        for place, node in graph_rules.nodes_within(graph):
            if isinstance(node.operation, Dispatch) and id(node.operation.program) not in seen:
                seen.add(id(node.operation.program))
                try:
                    validate(node.operation.program)
                except ValidationError as error:
                    found += map(place.holding, error.diagnostics)
    if found:
        raise ValidationError(found)
