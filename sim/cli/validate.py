"""`gen9sim validate`."""

from __future__ import annotations

import json
from pathlib import Path

import attrs
import click

import gen9
import ir
from sim.cli.exits import FAILED
from sim.cli.kernels import FILE, json_option, read_kernel, width_option

_PROFILES = {"baseline": gen9.BASELINE, "hardware": gen9.HARDWARE}


@click.command()
@click.argument("kernels", nargs=-1, required=True, type=FILE)
@click.option(
    "--profile",
    type=click.Choice(list(_PROFILES)),
    default="baseline",
    show_default=True,
    help="The target's limits. Whatever passes either one runs.",
)
@width_option
@json_option
def validate(kernels: tuple[Path, ...], profile: str, width: int | None, as_json: bool) -> None:
    """Check KERNELS against the structural rules, then Gen9's."""
    found = {path: _diagnostics(path, _PROFILES[profile], width) for path in kernels}
    if as_json:
        files = [
            {"file": str(path), "diagnostics": [attrs.asdict(d) for d in diagnostics]}
            for path, diagnostics in found.items()
        ]
        click.echo(json.dumps({"valid": not any(found.values()), "files": files}, indent=2))
    else:
        for path, diagnostics in found.items():
            for diagnostic in diagnostics:
                click.echo(diagnostic)
            count = len(diagnostics)
            click.echo(f"{path}: {count} fault{'s' * (count > 1)}" if count else f"{path}: valid")
    if any(found.values()):
        raise click.exceptions.Exit(FAILED)


def _diagnostics(path: Path, profile: gen9.Profile, width: int | None) -> tuple[ir.Diagnostic, ...]:
    try:
        gen9.validate(read_kernel(path, width), profile)
    except ir.ValidationError as error:
        return error.diagnostics
    return ()
