"""The `gen9sim` command: one verb for each job."""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from typing import Any

import click

from ir import Error, __version__
from sim.cli.amber import amber
from sim.cli.check import check
from sim.cli.compile import compile_kernel
from sim.cli.debug import debug
from sim.cli.disasm import disasm
from sim.cli.exec import exec_program
from sim.cli.output import (
    EXPECTED_ERRORS,
    INTERRUPTED,
    WRONG_CALL,
    error_as_json,
    exit_code,
    explain_error,
    printed_field,
    reporting_streams,
)
from sim.cli.run import run
from sim.cli.tune import tune
from sim.cli.validate import validate
from sim.cli.validate_ops import validate_ops
from sim.cli.widths import widths


class _Verbs(click.Group):
    """The group of verbs. It turns each expected error into a message and an exit code."""

    def main(self, *args: Any, **options: Any) -> Any:
        with reporting_streams():
            try:
                return super().main(*args, **options)
            except Error as error:  # there was no room for the help, or for another error
                with suppress(Error):
                    click.echo(f"error: {error}", err=True)
                sys.exit(WRONG_CALL)

    def invoke(self, ctx: click.Context) -> Any:
        asks_json = "--json" in ctx.args  # known even when the verb cannot parse its options
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (*EXPECTED_ERRORS, click.ClickException) as error:
            if asks_json and ctx.invoked_subcommand != "exec":  # whose output is the program's
                click.echo(json.dumps({"error": error_as_json(error), **printed_field()}))
            if isinstance(error, click.ClickException):
                raise
            click.echo(f"error: {explain_error(error)}", err=True)
            ctx.exit(exit_code(error))
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(INTERRUPTED)


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gen9sim")
def main() -> None:
    """Validate, compile and run Intel Gen9 compute kernels, with no GPU.

    Exits 0 for success, 1 for a failed validation, run or test, and 2 for a wrong call or
    unreadable input.
    """


for _verb in (validate, run, check, debug, compile_kernel, disasm, widths, amber, validate_ops):
    main.add_command(_verb)
main.add_command(tune)
main.add_command(exec_program)
