"""`gen9sim debug`."""

from __future__ import annotations

import contextlib
import copy
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

import ir
from sim.cli.kernels import json_option
from sim.cli.launching import LaunchOptions, launch_options, read_call, schedule_option
from sim.cli.output import FAILED, WRONG_CALL, error_as_json, showing_warnings, to_json
from sim.tools.debugger import DEFAULT_LIMIT, Debugger, trace
from sim.tools.debugger.results import Trace

if TYPE_CHECKING:
    from sim.tools.debugger.console import Console

_PROMPT = "(gen9sim) "


@click.command()
@launch_options
@click.option(
    "-ex", "--execute", "commands", multiple=True, metavar="COMMAND", help="Run this first."
)
@click.option("--batch", is_flag=True, help="Leave after the -ex commands.")
@click.option("--trace", "traced", metavar="X[,Y[,Z]]", help="Only trace this invocation.")
@click.option(
    "--limit", type=click.IntRange(min=1), default=DEFAULT_LIMIT, help="Instructions in the trace."
)
@schedule_option
@json_option
def debug(
    launch: LaunchOptions,
    commands: tuple[str, ...],
    batch: bool,
    traced: str | None,
    limit: int,
    schedule: int | None,
    as_json: bool,
) -> None:
    """Step through KERNEL with gdb's commands; `help` lists them.

    KERNEL and its arguments are as for `run`. Commands come from -ex, then from standard input.
    No file changes.
    """
    from sim.tools.debugger.console import Console, parse_id

    if traced is not None and commands:
        raise click.UsageError("--trace runs no commands; write -ex 'trace X' instead")
    if as_json and traced is None:
        raise click.UsageError("only a trace can be JSON; add --trace, or use sim.Debugger")
    call = read_call(launch)
    keywords = {**call.keywords, "schedule": schedule}

    def tracer(invocation: list[int], limit: int) -> Trace:
        return trace(
            call.kernel, call.args, call.groups, invocation=invocation, limit=limit, **keywords
        )

    if traced is not None:
        with showing_warnings():
            found = tracer(parse_id(traced), limit)
        click.echo(json.dumps(_as_json(found)) if as_json else found)
        sys.exit(FAILED if found.error else 0)
    is_typed = sys.stdin.isatty() and not batch
    with Debugger(call.kernel, copy.deepcopy(call.args), call.groups, **keywords) as debugger:
        console, all_worked = Console(debugger, tracer, dims=sys.stdout.isatty()), True
        console.show_stop()
        for line in _lines(commands, batch, is_typed):
            all_worked &= _execute(console, line, is_typed)
            if console.has_quit:
                break
        if not is_typed:
            sys.exit(WRONG_CALL if not all_worked else FAILED if debugger.stop.error else 0)


def _as_json(found: Trace) -> dict[str, object]:
    return {
        "invocation": found.invocation,
        "entries": to_json(found.entries),
        "truncated": found.truncated,
        "error": error_as_json(found.error) if found.error else None,
    }


def _execute(console: Console, line: str, is_typed: bool) -> bool:
    try:
        with showing_warnings():
            console.execute(line)
    except ir.Error as error:
        click.echo(f"error: {error}", err=True)
        return False
    except KeyboardInterrupt:
        if not is_typed:
            raise
        click.echo("interrupted", err=True)
    return True


def _lines(commands: tuple[str, ...], batch: bool, is_typed: bool) -> Iterator[str]:
    yield from commands
    if is_typed:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401 (it gives `input` editing and history)
        while True:
            try:
                yield input(_PROMPT)
            except KeyboardInterrupt:
                click.echo()
            except EOFError:
                click.echo()
                return
    elif not batch:
        yield from (line.decode(errors="replace") for line in sys.stdin.buffer)
