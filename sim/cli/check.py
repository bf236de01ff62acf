"""`gen9sim check`."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs
import click
import numpy as np

import ir
from sim.checks import entry
from sim.checks.findings import Finding
from sim.cli.exits import FAILED, holding_lines, printed_field
from sim.cli.kernels import json_option
from sim.cli.launching import LaunchOptions, launch_options, read_call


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
        findings = entry.check(
            call.kernel,
            call.args,
            call.groups,
            non_finite=non_finite,
            same_value_writes=same_value_writes,
            lockstep=lockstep,
            **call.keywords,
        ).findings
    if as_json:
        click.echo(json.dumps({"findings": _as_json(findings), **printed_field()}))
    else:
        for finding in findings:
            click.echo("\n".join(_lines(finding)) + "\n")
        click.echo(f"{len(findings) or 'no'} finding{'s' * (len(findings) != 1)}")
    if findings:
        click.get_current_context().exit(FAILED)


def _lines(finding: Finding) -> Iterator[str]:
    headline, *rest = str(finding).split("\n")
    yield headline
    yield from _quoted(finding.location)
    yield from rest
    if finding.related:
        yield from _quoted(finding.related.location)


def _quoted(location: ir.Location | None) -> Iterator[str]:
    """The source line, if its file can be read. A kernel may name any file, such as a pipe."""
    if location is None or not location.line or location.line < 1:
        return
    try:
        if not Path(location.file).is_file():
            return
        with Path(location.file).open(encoding="utf-8", errors="replace") as file:
            text = next(itertools.islice(file, location.line - 1, None), "").strip()
    except (OSError, ValueError):
        return
    if text:
        yield f"  {location.line:>5} | " + "".join(c if c.isprintable() else " " for c in text)


def _as_json(value: object) -> object:
    """JSON has no NaN or infinity, so those become strings."""
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)  # type: ignore[arg-type]
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
