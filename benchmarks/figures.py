"""python -m benchmarks.figures RUN.json: puts a saved run's tables and chart into the docs."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import click

from benchmarks import chart, report
from benchmarks.machine import ROOT

_FIGURES = "\n## Figures\n"
_CHART = "speed.svg"
# Other sections' runs have rows here too.
_SHARED_TABLES = ("### Setup", "### Targets")


@click.command()
@click.argument("run", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--page",
    default=ROOT / "docs/internals/benchmarks.md",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The page to rewrite. The chart goes beside it.",
)
def main(run: Path, page: Path) -> None:
    """RUN is the output of `python -m benchmarks --json`. Tables that it lacks are kept.

    The page gets every target, and each other table for which it has a heading.
    """
    try:
        saved = json.loads(run.read_text(encoding="utf-8"))
        setup, tables = report.setup(saved["setup"]), [_table(each) for each in saved["tables"]]
    except (ValueError, KeyError, TypeError):
        raise click.UsageError(f"{run} is not the output of python -m benchmarks --json") from None
    method, heading, figures = page.read_text(encoding="utf-8").partition(_FIGURES)
    if not heading:
        raise click.UsageError(f"{page} has no heading {_FIGURES.strip()!r}")
    blocks = [report.markdown(table) for table in [setup, report.summary(tables), *tables]]
    if ratios := chart.speedups(tables):
        page.with_name(_CHART).write_text(chart.svg(ratios), encoding="utf-8")
    page.write_text(method + heading + _merged(figures, blocks), encoding="utf-8")


def _table(saved: dict[str, Any]) -> report.Table:
    targets = [
        report.Target(each["name"], each["measured"], each["relation"], each["bound"])
        for each in saved["targets"]
    ]
    return report.Table(saved["title"], saved["columns"], saved["rows"], targets)


def _merged(figures: str, blocks: list[str]) -> str:
    """A block replaces the one with its heading."""
    introduction, *kept = re.split(r"^(?=### )", figures, flags=re.MULTILINE)
    headings = [each.partition("\n")[0] for each in kept]
    for block in blocks:
        heading = block.partition("\n")[0]
        if heading in headings:
            position = headings.index(heading)
            kept[position] = _updated(kept[position], block) if heading in _SHARED_TABLES else block
    return "\n\n".join(part.rstrip("\n") for part in [introduction, *kept]) + "\n"


def _updated(old: str, new: str) -> str:
    """A row replaces the one with the same first cell."""
    lines = [*old.strip().splitlines(), *new.strip().splitlines()]
    return "\n".join({line.partition(" | ")[0]: line for line in lines}.values())


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.figures")
