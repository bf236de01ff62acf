"""The command's exit codes, and the errors that lead to them."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

import attrs
import click

import ir
from sim.errors import ExecutionError, MemoryFor
from sim.runtime.printing import printing_to

FAILED = 1
WRONG_CALL = 2
INTERRUPTED = 130

_PRINTED = "gen9sim.printed"  # in the click context's `meta`: a kernel's lines, held back for JSON

EXPECTED_ERRORS = (ir.Error, OSError, MemoryError)
_OPTIONS = {
    "raise max_steps": "raise --max-steps",
    "give workgroup_size": "give --workgroup-size",
    "workgroup_size is ": "--workgroup-size is ",
    "push_constants has ": "--push-constants has ",
}


def exit_code(error: Exception) -> int:
    return FAILED if isinstance(error, ir.ValidationError | ExecutionError) else WRONG_CALL


def explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError) and not isinstance(error, ir.Error):
        error = MemoryFor("the command").error(error)
    return in_command_terms(str(error))


def in_command_terms(message: str) -> str:
    for python, command in _OPTIONS.items():
        message = message.replace(python, command)
    return message


def holding_lines(as_json: bool) -> AbstractContextManager[None]:
    """Keeps what a kernel prints for `printed_field`, if the output is to be JSON."""
    printed = click.get_current_context().meta.setdefault(_PRINTED, [])
    return printing_to(printed.append) if as_json else nullcontext()


def printed_field() -> dict[str, list[str]]:
    """For the JSON of a result or of an error; empty if the kernel printed nothing."""
    printed = click.get_current_context().meta.get(_PRINTED)
    return {"printed": printed} if printed else {}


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
