"""Renders a sweep's report as one HTML page that needs no other file."""

from __future__ import annotations

from collections.abc import Iterator

from sim.tools.tuning.space import spell, spell_value
from sim.tools.tuning.table import (
    Json,
    describe_cause,
    describe_sampling,
    describe_sweep,
    format_gap,
    list_illegal,
    ranked_rows,
)
from sim.tools.widths.page import document
from sim.tools.widths.page.charts import Bar, card, chart, legend
from sim.tools.widths.page.markup import Markup, count, duration, percent, simd, tag

_MOST_CHARTED = 20  # variants; the table has all


def render(report: Json) -> str:
    """The page of a report, as `TuningReport.to_json` gives it."""
    header = tag(
        "header",
        tag("h1", report["kernel"]),
        tag(
            "p",
            " ".join([f"{describe_sweep(report)}.", *describe_sampling(report)]),
            class_="quiet",
        ),
        tag("p", report["verdict"], class_="verdict"),
    )
    return document(
        f"{report['kernel']}: tuning",
        header,
        (
            tag("p", f"Warning: {text}.", class_="warning", role="note")
            for text in report["warnings"]
        ),
        _variants(report),
        tag("div", _parameters(report), class_="charts"),
        _table(report),
        (
            tag("p", tag("strong", f"{name} is illegal:"), " ", reason, class_="warning")
            for name, reason in list_illegal(report)
        ),
        tag(
            "footer",
            "Cycles and times are estimates from a model, not measurements. Estimates within "
            f"{percent(report['margin'])} of the best are a tie.",
            class_="quiet",
        ),
    )


def _fastest(rows: list[tuple[str, Json]]) -> dict[str, list[Bar]]:
    """For each label, a bar for its fastest row at each width. The rows come fastest first."""
    seconds: dict[str, dict[int, float]] = {}
    for label, row in rows:
        seconds.setdefault(label, {}).setdefault(row["width"], row["estimate"]["seconds"])
    return {label: [Bar(*pair) for pair in sorted(each.items())] for label, each in seconds.items()}


def _variants(report: Json) -> Markup:
    rows = ranked_rows(report)
    groups = _fastest([(spell(row["parameters"]), row) for row in rows])
    which = "each variant" if len(groups) <= _MOST_CHARTED else f"the {_MOST_CHARTED} best variants"
    title = f"Estimated time of {which}"
    bars = chart(title, dict([*groups.items()][:_MOST_CHARTED]), duration)
    return card(title, legend(sorted({row["width"] for row in rows})), bars)


def _parameters(report: Json) -> Iterator[Markup]:
    """A chart for each of several parameters, which shows how much it matters."""
    rows = ranked_rows(report)
    names = rows[0]["parameters"]
    for name in names if len(names) > 1 else ():
        groups = _fastest([(spell_value(row["parameters"][name]), row) for row in rows])
        if len(groups) > 1:
            title = f"Least estimated time for each {name}"
            yield card(title, chart(title, dict([*groups.items()][:_MOST_CHARTED]), duration))


def _table(report: Json) -> Markup:
    rows = ranked_rows(report)
    figures = ["Estimated time", "/ best", "Instructions", "Spills", "Occupancy", "Bound by"]
    labels = [*rows[0]["parameters"], "Width", *figures]

    def line(number: int, row: Json) -> Markup:
        cells = [
            *map(spell_value, row["parameters"].values()),
            tag("span", simd(row["width"]), class_=f"key w{row['width']}"),
            duration(row["estimate"]["seconds"]),
            format_gap(report, row),
            count(row["counters"]["instructions"]),
            count(row["resources"]["spills"]),
            percent(row["resources"]["occupancy"]),
            row["estimate"]["bound"],
        ]
        cause = tag("td", describe_cause(report, row), class_="words")
        leads = "leads" if number in report["tied"] else None
        return tag("tr", (tag("td", cell) for cell in cells), cause, class_=leads)

    names = (tag("th", label, scope="col") for label in labels)
    head = tag(
        "thead", tag("tr", names, tag("th", "Why it is slower", scope="col", class_="words"))
    )
    body = tag("tbody", (line(*each) for each in enumerate(rows)))
    return tag("div", tag("table", head, body, class_="figures ranking"), class_="card wide")
