"""Renders a width report as one HTML page that needs no other file.

Its security policy lets only its own style and script act.
"""

from __future__ import annotations

from collections.abc import Iterator

from sim.tools.widths.page.markup import (
    COUNTERS,
    Markup,
    count,
    duration,
    percent,
    short_place,
    simd,
    tag,
)
from sim.tools.widths.schema import ReportJson, RowJson


def heading(report: ReportJson) -> Markup:
    groups, size = (
        "\u00d7".join(map(str, s)) for s in (report["groups"], report["workgroup_size"])
    )
    return tag(
        "header",
        tag("h1", report["kernel"]),
        tag("p", f"{report['device']} · {groups} workgroups of {size}", class_="quiet"),
        tag("p", report["verdict"], class_="verdict"),
    )


def warnings(report: ReportJson) -> Iterator[Markup]:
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


def width_name(report: ReportJson, width: int) -> list[Markup]:
    """A width with its colour in the charts, and a badge if it wins or ties."""
    name = [tag("span", simd(width), class_=f"key w{width}")]
    if len(report["tied"]) > 1 and width in report["tied"]:
        name.append(tag("span", "tie", class_="badge"))
    elif width == report["best"]:
        name.append(tag("span", "best", class_="badge"))
    return name


def table(report: ReportJson) -> Markup:
    """The table with a column of figures for each width."""
    columns = [(row, _figures(row)) for row in report["rows"]]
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


def _figures(row: RowJson) -> dict[str, str]:
    counters, resources, estimate = row["counters"], row["resources"], row["estimate"]
    if counters is None or resources is None or estimate is None:
        return {}
    peak = str(resources["peak_pressure"])
    if resources["peak_location"]:
        peak += f" at {short_place(resources['peak_location'])}"
    elif resources["peak_offset"] is not None:
        peak += f" at byte {resources['peak_offset']}"
    return {
        "Estimated cycles": count(estimate["cycles"]),
        "Estimated time": duration(estimate["seconds"]),
        "Estimate is bound by": estimate["bound"],
        **{label: show(counters) for label, show in COUNTERS.items()},
        "GRFs": str(resources["grf_count"]),
        "Peak pressure, GRFs": peak,
        "Spills": count(resources["spills"]),
        "Threads per workgroup": str(resources["threads_per_workgroup"]),
        "Occupancy": percent(resources["occupancy"]),
        "Occupancy is limited by": resources["occupancy_limit"],
    }


def footer(report: ReportJson) -> Markup:
    clocks = [row["estimate"]["megahertz"] for row in report["rows"] if row["estimate"]]
    clock = f" at {count(clocks[0])} MHz" if clocks else ""
    return tag(
        "footer",
        f"Counts come from running the machine code in gen9sim. Cycles and time are estimates "
        f"from a model of {report['device']}{clock}, not measurements. Estimates within "
        f"{percent(report['margin'])} of the best are a tie.",
        class_="quiet",
    )
