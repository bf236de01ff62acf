"""What every verb gives back: its exit code, its errors and warnings, and its JSON."""

from __future__ import annotations

import io
import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
)
from typing import Any

import attrs
import click
import numpy as np

import ir
from gen9 import files
from sim.errors import ExecutionError, MemoryFor, OutOfBoundsWarning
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
    "with expected=": "with --expect",
    "in ignore=": "in --ignore",
    "give lockstep": "give --lockstep",
    "push_constants has ": "--push-constants has ",
}


def exit_code(error: Exception) -> int:
    return FAILED if isinstance(error, ir.ValidationError | ExecutionError) else WRONG_CALL


def explain_error(error: Exception) -> str:
    """The message of an error, in the command's terms."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError) and not isinstance(error, ir.Error):
        error = MemoryFor("the command").error(error)
    return in_command_terms(str(error))


def in_command_terms(message: str) -> str:
    """Replaces the names of Python's options in a message by the command's."""
    for python, command in _OPTIONS.items():
        message = message.replace(python, command)
    return message


def holding_lines(as_json: bool) -> AbstractContextManager[None]:
    """Keeps what a kernel prints for `printed_field`, if the output is to be JSON."""
    printed = click.get_current_context().meta.setdefault(_PRINTED, [])
    return printing_to(printed.append) if as_json else nullcontext()


def printed_field() -> dict[str, list[str]]:
    """What the kernel printed, as a field for the JSON of a result or an error, if it did."""
    printed = click.get_current_context().meta.get(_PRINTED)
    return {"printed": printed} if printed else {}


def error_as_json(error: Exception) -> dict[str, object]:
    kind, message = type(error).__name__, explain_error(error)
    if isinstance(error, click.ClickException):
        kind, message = "UsageError", error.format_message()
    location = getattr(error, "location", None)
    return {
        "kind": kind,
        "message": message,
        "location": attrs.asdict(location) if isinstance(location, ir.Location) else None,
        "diagnostics": [attrs.asdict(found) for found in getattr(error, "diagnostics", ())],
    }


def to_json(value: object) -> object:
    """Makes a value fit for JSON, which has no NaN or infinity: those become strings."""
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)  # type: ignore[arg-type]
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def catching_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Collects the warnings of the body, among them each repeat of a stray access."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", OutOfBoundsWarning)
        yield caught


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Prints the warnings of the body on standard error, once it has ended."""
    with catching_warnings() as caught:
        yield
    for warning in caught:
        click.echo(f"warning: {in_command_terms(str(warning.message))}", err=True)


class _ReportingFile(io.FileIO):
    """A file that reports its first failure, then drops all text, so that the command can end."""

    has_failed = False

    def write(self, data: Any) -> int:
        if self.has_failed:
            return len(data)
        try:
            return super().write(data)
        except BrokenPipeError:
            self.has_failed = True
            raise  # the reader has all that it wants, and click ends quietly
        except OSError:
            self.has_failed = True
            with files.reporting(str(self.name), len(data)):
                raise


@contextmanager
def reporting_streams() -> Iterator[None]:
    """Makes a full disk an `ir.Error` on each standard stream that goes to a file or a pipe."""
    with ExitStack() as stack:
        for name, stream, own, redirect in (
            ("standard error", sys.stderr, sys.__stderr__, redirect_stderr),
            ("standard output", sys.stdout, sys.__stdout__, redirect_stdout),
        ):
            if own is not None and stream is own and not own.isatty():
                own.flush()
                raw = _ReportingFile(own.fileno(), "w", closefd=False)
                raw.name = name
                text = io.TextIOWrapper(
                    io.BufferedWriter(raw), own.encoding, own.errors, line_buffering=True
                )
                stack.callback(text.flush)
                stack.enter_context(redirect(text))
        yield
