"""The command's exit codes, and the errors that lead to them."""

from __future__ import annotations

import attrs
import click

import ir
from sim.errors import ExecutionError

FAILED = 1
WRONG_CALL = 2
INTERRUPTED = 130

EXPECTED_ERRORS = (ir.Error, OSError, MemoryError)


def exit_code(error: Exception) -> int:
    return FAILED if isinstance(error, ir.ValidationError | ExecutionError) else WRONG_CALL


def explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or "out of memory"


def error_as_json(error: Exception) -> dict[str, object]:
    kind, message = type(error).__name__, explained(error)
    if isinstance(error, click.ClickException):
        kind, message = "UsageError", error.format_message()
    location = getattr(error, "location", None)
    return {
        "kind": kind,
        "message": message,
        "location": attrs.asdict(location) if isinstance(location, ir.Location) else None,
        "diagnostics": [attrs.asdict(found) for found in getattr(error, "diagnostics", ())],
    }
