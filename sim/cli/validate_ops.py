"""`gen9sim validate-ops`."""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Iterable

import click

from ir.device import DISPATCH_WIDTHS
from ir.phrases import did_you_mean
from sim.cli.kernels import jobs_option, json_option
from sim.cli.output import FAILED

_FAILURES_SHOWN = 20


def _parse_filter(option: str, given: Iterable[str], known: Collection[str]) -> list[str]:
    """The names given to a filter, which may repeat and may hold commas."""
    names = list(dict.fromkeys(name.strip() for value in given for name in value.split(",")))
    for name in names:
        if name not in known:
            near = did_you_mean(name, known) if len(known) > 12 else ""
            hint = near or f"choose from {', '.join(known)}"
            raise click.BadParameter(f"{name!r} matches nothing; {hint}", param_hint=option)
    return names


@click.command("validate-ops")
@click.option("--op", "ops", multiple=True, metavar="NAME", help="Only these operations.")
@click.option("--type", "types", multiple=True, metavar="TYPE", help="Only these types.")
@click.option("--width", "widths", multiple=True, metavar="N", help="Only these dispatch widths.")
@click.option("--engine", "engines", multiple=True, metavar="NAME", help="Only these engines.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed of the random values.")
@jobs_option
@json_option
def validate_ops(
    ops: tuple[str, ...],
    types: tuple[str, ...],
    widths: tuple[str, ...],
    engines: tuple[str, ...],
    seed: int,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Check every operation against its numpy definition.

    A filter may be repeated, or list names with commas: --op add,mul --type f32.
    --op tensor.add is a tensor operator, and --op tensor is all of them.
    """
    from rich.console import Console
    from rich.progress import track

    from ir.types import Type
    from sim.conformance.opcheck.judge import COLUMNS, Outcome, run_opcode_cases, run_tensor_cases
    from sim.conformance.opcheck.plan import filter_names, select_cases
    from sim.conformance.opcheck.report import OpcheckReport
    from sim.engines.processes import default_jobs

    given_widths = _parse_filter("--width", widths, [*map(str, DISPATCH_WIDTHS)])
    chosen_widths = [*map(int, given_widths)] or DISPATCH_WIDTHS
    columns = {
        name: COLUMNS[name] for name in _parse_filter("--engine", engines, COLUMNS) or COLUMNS
    }
    meanings = filter_names()
    names = [name for given in _parse_filter("--op", ops, meanings) for name in meanings[given]]
    plan = select_cases(names, _parse_filter("--type", types, Type.__members__))
    if not (plan.cases or plan.tensor_cases or plan.missing):
        raise click.UsageError(f"{', '.join(ops)} cannot take {', '.join(types)}; widen a filter")

    total = sum(1 for _ in plan.kernels()) * len(chosen_widths) + len(plan.tensor_cases)
    jobs = jobs or default_jobs()
    kernels = itertools.chain(
        run_opcode_cases(plan, chosen_widths, columns, seed, jobs),
        run_tensor_cases(plan.tensor_cases, chosen_widths, columns, seed),
    )
    progress = Console(stderr=True)
    bar = track(kernels, "Kernels", total, console=progress, disable=not progress.is_terminal)
    outcomes: list[Outcome] = []
    for done, batch in enumerate(bar, 1):
        outcomes += batch
        if not progress.is_terminal and done * 10 // total > (done - 1) * 10 // total:
            click.echo(f"{done} of {total} kernels", err=True)

    report = OpcheckReport(outcomes, plan.missing, seed)
    if as_json:
        click.echo(json.dumps(report.as_json(), indent=2))
    else:
        Console().print(report.table())
        failures = report.failures()
        for line in failures[:_FAILURES_SHOWN]:
            click.echo(line)
        if len(failures) > _FAILURES_SHOWN:
            click.echo(f"... and {len(failures) - _FAILURES_SHOWN:,} more; --json lists them all")
        click.echo(report.summary())
    if not report.passed:
        raise click.exceptions.Exit(FAILED)
