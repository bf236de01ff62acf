"""python -m benchmarks: times gen9sim beside its peers, and checks every result."""

from __future__ import annotations

import importlib.metadata
import json
import platform

import attrs
import click

from benchmarks import machine, report
from benchmarks.peers import PeerError
from benchmarks.sections import GROUPS, SECTIONS, Settings
from benchmarks.workloads import WORKLOADS, named

NAMES = [workload.name for workload in WORKLOADS]
WIDTHS = ["8", "16", "32"]
PEERS = ["lavapipe", "pocl", "oclgrind"]


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice([*GROUPS, *SECTIONS]))
@click.option("--workload", "-w", multiple=True, type=click.Choice(NAMES), help="Only these.")
@click.option("--width", multiple=True, type=click.Choice(WIDTHS), help="Only these.")
@click.option("--peer", multiple=True, type=click.Choice([*PEERS, "none"]), help="Only these.")
@click.option("--repeats", default=5, type=click.IntRange(1), help="Time this many turns.")
@click.option(
    "--scale",
    default=1.0,
    type=click.FloatRange(0, min_open=True),
    help="Multiply every problem's size by this.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown tables.")
def main(
    sections: tuple[str, ...],
    workload: tuple[str, ...],
    width: tuple[str, ...],
    peer: tuple[str, ...],
    repeats: int,
    scale: float,
    as_json: bool,
    markdown: bool,
) -> None:
    """Runs the named sections of the benchmark, or all. Exits 1 if a result is wrong."""
    if as_json and markdown:
        raise click.UsageError("give --json or --markdown, not both")
    settings = Settings(
        [named(name) for name in dict.fromkeys(workload or NAMES)],
        sorted({int(n) for n in width or WIDTHS}),
        list(peer or PEERS),
        repeats,
        scale,
        progress=lambda step: click.echo(step, err=True),
    )
    names = dict.fromkeys(
        part for name in sections or SECTIONS for part in GROUPS.get(name, [name])
    )
    try:
        tables = [measure(settings) for name in names for measure in SECTIONS[name]]
    except (AssertionError, PeerError) as error:
        raise click.ClickException(str(error)) from None

    setup = _setup(settings)
    if as_json:
        figures = {"setup": setup, "tables": [attrs.asdict(table) for table in tables]}
        click.echo(json.dumps(figures, indent=2))
        return
    for table in [report.setup(setup), *tables, report.summary(tables)]:
        if markdown:
            click.echo(report.markdown(table))
        else:
            report.show(table)


def _setup(settings: Settings) -> dict[str, str]:
    packages = ("gen9sim", "numpy", "numba", "llvmlite")
    return {
        "processor": f"{machine.processor()}, {machine.CORES} cores",
        "repeats": str(settings.repeats),
        "Python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in packages},
        **settings.versions,
    }


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
