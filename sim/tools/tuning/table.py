"""Prints a sweep's report as text, and has the words that its page shares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from rich import box
from rich.table import Table

from sim.tools.tuning.space import spell, spell_value
from sim.tools.widths.messages import format_count, format_widths
from sim.tools.widths.table import format_time, plain, print_to_text

Json: TypeAlias = Mapping[str, Any]

_COLUMNS = 100
_CAUSE_COLUMNS = 50  # at least, however many parameters there are


def format_table(report: Json) -> str:
    """The table of a report, as `TuningReport.to_json` gives it."""
    rows = ranked_rows(report)
    labels = [*rows[0]["parameters"], "width", "est. time", "/ best"]
    figures = [
        [
            *map(spell_value, row["parameters"].values()),
            str(row["width"]),
            format_time(row["estimate"]["seconds"]),
            format_gap(report, row),
        ]
        for row in rows
    ]
    table = Table(box=box.ASCII2)
    for label in labels:
        table.add_column(plain(label), justify="right", no_wrap=True)
    table.add_column("why it is slower", overflow="fold")
    for row, cells in zip(rows, figures, strict=True):
        table.add_row(*map(plain, [*cells, describe_cause(report, row)]))
    taken = sum(max(map(len, column)) + 3 for column in zip(labels, *figures, strict=True))
    notes = [f"{name} is illegal: {reason}" for name, reason in list_illegal(report)]
    notes += [f"Warning: {warning}." for warning in report["warnings"]]
    heading = [f"{report['kernel']}: {describe_sweep(report)}", *describe_sampling(report)]
    below = map(plain, [*notes, report["verdict"]])
    columns = max(_COLUMNS, taken + _CAUSE_COLUMNS)
    return print_to_text([*map(plain, heading), table, *below], columns)


def ranked_rows(report: Json) -> list[Json]:
    return [row for row in report["rows"] if row["reason"] is None]


def format_gap(report: Json, row: Json) -> str:
    return f"{row['estimated_cycles'] / report['rows'][report['best']]['estimated_cycles']:.2f}"


def describe_cause(report: Json, row: Json) -> str:
    return str(row["cause"] or ("(best)" if row is report["rows"][report["best"]] else "(tie)"))


def describe_sweep(report: Json) -> str:
    variants = {spell(row["parameters"]) for row in report["rows"]}
    clock = report["rows"][report["best"]]["estimate"]["megahertz"]
    return (
        f"{format_count(len(variants), 'variant')} in {format_count(len(report['rows']), 'run')}, "
        f"on {report['device']} at {clock:g} MHz"
    )


def describe_sampling(report: Json) -> Iterator[str]:
    rows = ranked_rows(report)
    if sampled := sum(row["sample"] is not None for row in rows):
        text = f"The counts of {format_count(sampled, 'run')} are scaled up from some workgroups."
        if (checked := sum(row["is_checked"] for row in rows)) < len(rows):
            text += (
                f" The whole output was compared for {checked:,} of the {len(rows):,} ranked runs, "
                "among them the best, and the sample's output for the rest."
            )
        yield text


def list_illegal(report: Json) -> Iterator[tuple[str, str]]:
    """Each illegal row's name and reason. A variant's widths with one reason go together."""
    widths: dict[tuple[str, str], list[int]] = {}
    for row in report["rows"]:
        if row["reason"] is not None:
            widths.setdefault((spell(row["parameters"]), row["reason"]), []).append(row["width"])
    for (variant, reason), each in widths.items():
        yield f"{variant} at " * bool(variant) + format_widths(each), reason
