"""`gen9sim amber`."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gen9 import files
from sim.cli.kernels import jobs_option, json_option
from sim.cli.output import FAILED
from sim.runtime.running import ENGINES

if TYPE_CHECKING:
    from sim.conformance.amber.execution import Engine


@click.command()
@click.argument(
    "paths",
    metavar="PATH...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@click.option(
    "--width",
    "widths",
    multiple=True,
    type=click.Choice(["8", "16", "32"]),
    help="Dispatch width; may repeat. By default, the narrowest that fits.",
)
@click.option(
    "--engine",
    "engines",
    multiple=True,
    type=click.Choice(list(ENGINES)),
    default=["auto"],
    help="Engine; may repeat. By default, auto.",
)
@click.option(
    "--compile", "compiled", is_flag=True, help="Compile each shader, and run its machine code."
)
@click.option(
    "--junit",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a JUnit XML report to this file.",
)
@jobs_option
@json_option
def amber(
    paths: tuple[Path, ...],
    widths: tuple[str, ...],
    engines: tuple[Engine, ...],
    compiled: bool,
    junit: Path | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Run AmberScript and VkScript files, or folders of them.

    A script passes if it does at every width and on every engine asked for.
    """
    from sim.conformance.amber import results
    from sim.conformance.amber.execution import Setting
    from sim.conformance.amber.suite import find_scripts, run_scripts
    from sim.engines.processes import default_jobs

    scripts = find_scripts(paths)
    if junit:
        _prepare_report(junit, scripts)
    settings = [
        Setting(int(width) if width else None, engine, compiled)
        for width in dict.fromkeys(widths or [""])
        for engine in dict.fromkeys(engines)
    ]
    done: list[results.Result] = []
    for result in run_scripts(scripts, settings, jobs or default_jobs()):
        done.append(result)
        # A file's name need not be valid Unicode.
        text = str(result).encode(errors="replace").decode()
        click.echo(f"[{len(done)}/{len(scripts)}] {text}", err=as_json)
    if junit:
        files.write(junit, results.as_junit(done))
    if as_json:
        click.echo(json.dumps(results.as_json(done), indent=2))
    click.echo(results.summary(done), err=as_json)
    if any(result.status is results.Status.failed for result in done):
        raise click.exceptions.Exit(FAILED)


def _prepare_report(junit: Path, scripts: list[Path]) -> None:
    """Makes the report's folder, and refuses a bad path before any script runs."""
    from sim.conformance.amber.reader import source_files

    if junit.suffix.lower() in (".amber", ".vkscript"):
        raise click.BadParameter(f"{junit} is a script's name; give FILE.xml", param_hint="--junit")
    with files.reporting(str(junit)):
        Path(os.path.realpath(junit)).parent.mkdir(parents=True, exist_ok=True)
    files.check_outputs([junit], (file for script in scripts for file in source_files(script)))
