"""`gen9sim check`."""

from __future__ import annotations

import json

import click

from sim.cli.kernels import json_option
from sim.cli.launching import LaunchOptions, launch_options, read_call
from sim.cli.output import FAILED, holding_lines, in_command_terms, printed_field, to_json
from sim.tools import checks


@click.command()
@launch_options
@click.option("--non-finite", is_flag=True, help="Report where a NaN or infinity first appears.")
@click.option("--same-value-writes", is_flag=True, help="Unordered writes of one value race too.")
@click.option(
    "--lockstep/--no-lockstep",
    default=None,
    help="Take a thread's lanes as in order with each other; by default, only in machine code that "
    "is known to rely on it.",
)
@json_option
def check(
    launch: LaunchOptions,
    non_finite: bool,
    same_value_writes: bool,
    lockstep: bool | None,
    as_json: bool,
) -> None:
    """Run KERNEL, and report races, wild accesses, unset values and other faults.

    KERNEL and its arguments are as for `gen9sim run`. No file changes. Exits 1 if there is a
    finding.
    """
    call = read_call(launch)
    with holding_lines(as_json):
        report = checks.check(
            call.kernel,
            call.args,
            call.groups,
            non_finite=non_finite,
            same_value_writes=same_value_writes,
            lockstep=lockstep,
            **call.keywords,
        )
    if as_json:
        click.echo(json.dumps({"findings": to_json(report.findings), **printed_field()}))
    else:
        click.echo(in_command_terms(str(report)))
    if report.findings:
        click.get_current_context().exit(FAILED)
