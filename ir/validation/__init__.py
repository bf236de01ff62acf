"""The structural validator: the rules that hold on any target. docs/diagnostics.md lists them."""

from __future__ import annotations

from ir.errors import BuildError, ValidationError
from ir.program import Program
from ir.validation.blocks import check_bodies
from ir.validation.calls import check_recursion
from ir.validation.context import Context
from ir.validation.declarations import check_declarations
from ir.validation.field_types import malformed_fields
from ir.validation.lowered import check_lowered
from ir.validation.payload import check_payload
from ir.validation.unwritten import check_reads

_CHECKS = (
    check_declarations,
    check_payload,
    check_bodies,
    check_recursion,
    check_reads,
    check_lowered,
)


def validate(program: Program) -> None:
    """Checks a program's structure. Raises `ValidationError` with every fault, in a fixed order."""
    if not isinstance(program, Program):
        raise BuildError(
            f"validate takes an ir.Program, not a value of type {type(program).__name__}; "
            "get one from a builder's finish() or from ir.parse"
        )
    # The other checks, and the printer, rely on each field holding what its class declares.
    if malformed := malformed_fields(program):
        raise ValidationError(malformed)
    context = Context(program)
    for check in _CHECKS:
        check(context)
    if context.diagnostics:
        raise ValidationError(context.diagnostics)
