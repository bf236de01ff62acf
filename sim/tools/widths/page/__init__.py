"""Renders a width report as one HTML page that needs no other file.

Its security policy lets only its own style and script act.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator
from importlib import resources

from sim.tools.widths.page import charts, listing
from sim.tools.widths.page.markup import (
    COUNTERS,
    Content,
    Markup,
    count,
    duration,
    percent,
    short_place,
    simd,
    tag,
    width_name,
)
from sim.tools.widths.schema import ReportJson, RowJson


def render(report_json: ReportJson) -> str:
    """The HTML page of a report, as `WidthReport.to_json` gives it."""
    return document(
        f"{report_json['kernel']}: SIMD widths",
        _heading(report_json),
        _warnings(report_json),
        tag("div", _table(report_json), charts.headline(report_json), class_="overview"),
        charts.breakdown(report_json),
        listing.section(report_json),
        _footer(report_json),
    )


def document(title: str, *content: Content) -> str:
    """A whole page, with the style and the script."""
    style, script = _asset("page.css"), _asset("page.js")
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", style),
    )
    body = tag("body", tag("main", *content), tag("script", script))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _asset(name: str) -> Markup:
    return Markup(
        resources.files("sim.tools.widths.page").joinpath(name).read_text(encoding="utf-8")
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _heading(report: ReportJson) -> Markup:
    groups, size = (
        "\u00d7".join(map(str, s)) for s in (report["groups"], report["workgroup_size"])
    )
    return tag(
        "header",
        tag("h1", report["kernel"]),
        tag("p", f"{report['device']} · {groups} workgroups of {size}", class_="quiet"),
        tag("p", report["verdict"], class_="verdict"),
        (tag("p", advice) for advice in report.get("advice", ())),
    )


def _warnings(report: ReportJson) -> Iterator[Markup]:
    """The warnings of a report: results that differ, sampling, and illegal widths."""

    def warning(title: str, text: str) -> Markup:
        return tag("p", tag("strong", title), " ", text, class_="warning", role="note")

    for difference in report["differences"]:
        yield warning("Results depend on the width.", difference["message"])
    if sample := report["sample"]:
        yield warning(
            "Sampled.",
            f"Only {count(sample['workgroups'])} of {count(sample['of'])} workgroups ran. "
            "Counts are scaled up to the whole grid, so they are estimates too.",
        )
    for row in report["rows"]:
        if row["reason"] is not None:
            yield warning(f"{simd(row['width'])} is illegal.", row["reason"])


def _table(report: ReportJson) -> Markup:
    """The table with a column of figures for each width."""
    columns = [(row, figures_of(row)) for row in report["rows"]]
    labels = list(dict.fromkeys(label for _, figures in columns for label in figures))

    def cells(label: str) -> Iterator[Markup]:
        yield tag("th", label, scope="row")
        for row, figures in columns:
            if figures:
                leads = row["width"] == report["best"] or row["width"] in report["tied"]
                yield tag("td", figures[label], class_="leads" if leads else None)
            elif label == labels[0]:
                yield tag("td", row["reason"], rowspan=len(labels), class_="illegal")

    names = (tag("th", width_name(report, row["width"]), scope="col") for row, _ in columns)
    head = tag("thead", tag("tr", tag("td"), names))
    body = tag("tbody", (tag("tr", cells(label)) for label in labels))
    return tag("div", tag("table", head, body, id="figures", class_="figures"), class_="card wide")


def figures_of(row: RowJson) -> dict[str, str]:
    counters, resources, estimate = row["counters"], row["resources"], row["estimate"]
    if counters is None or resources is None or estimate is None:
        return {}
    peak = str(resources["peak_pressure"])
    if resources["peak_location"]:
        peak += f" at {short_place(resources['peak_location'])}"
    elif resources["peak_offset"] is not None:
        peak += f" at byte {resources['peak_offset']}"
    scratch = resources.get("scratch_bytes")
    return {
        "Estimated cycles": count(estimate["cycles"]),
        "Estimated time": duration(estimate["seconds"]),
        "Estimate is bound by": estimate["bound"],
        **{label: show(counters) for label, show in COUNTERS.items()},
        "GRFs": str(resources["grf_count"]),
        "Peak pressure, GRFs": peak,
        "Spills": count(resources["spills"]),
        "Scratch bytes per thread": "-" if scratch is None else count(scratch),
        "Threads per workgroup": str(resources["threads_per_workgroup"]),
        "Occupancy": percent(resources["occupancy"]),
        "Occupancy is limited by": resources["occupancy_limit"],
    }


def _footer(report: ReportJson) -> Markup:
    clocks = [row["estimate"]["megahertz"] for row in report["rows"] if row["estimate"]]
    clock = f" at {count(clocks[0])} MHz" if clocks else ""
    return tag(
        "footer",
        f"Counts come from running the machine code in gen9sim. Cycles and time are estimates "
        f"from a model of {report['device']}{clock}, not measurements. Estimates within "
        f"{percent(report['margin'])} of the best are a tie.",
        class_="quiet",
    )
