"""Bar charts as inline SVG. A width has the same colour in all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import attrs

from sim.tools.widths.page.markup import Content, Markup, count, percent, simd, tag
from sim.tools.widths.schema import ReportJson

_GRFS = 128
# Across, in percent of the chart, so that bars stretch and text does not; down, in pixels.
_BARS_START, _BARS_LENGTH = 34, 45
_BAR_PITCH, _GROUP_GAP = 13, 7


@attrs.frozen
class Bar:
    width: int
    value: float


def headline(report: ReportJson) -> Markup:
    """The charts that stand beside the table."""
    cycles: dict[str, list[Bar]] = {}
    bounds: dict[str, str] = {}
    lanes: dict[str, list[Bar]] = {}
    for row in report["rows"]:
        name = simd(row["width"])
        if row["estimate"] and row["counters"]:
            cycles[name] = [Bar(row["width"], row["estimate"]["cycles"])]
            bounds[name] = f"bound by {row['estimate']['bound']}"
            lanes[name] = [Bar(row["width"], row["counters"]["lane_utilization"])]
    return tag(
        "div",
        card("Estimated cycles", chart("Estimated cycles", cycles, count, notes=bounds, pitch=30)),
        card("Lane utilization", chart("Lane utilization", lanes, percent, full=1, pitch=30)),
        class_="stack",
    )


def breakdown(report: ReportJson) -> Markup:
    """The charts that say why one width wins."""
    rows = report["rows"]
    bounds = {r["width"]: r["estimate"]["bounds"] for r in rows if r["estimate"]}
    classes = {r["width"]: r["counters"]["by_class"] for r in rows if r["counters"]}
    resources = {r["width"]: r["resources"] for r in rows if r["resources"]}
    registers = {
        "GRFs used": [Bar(width, r["grf_count"]) for width, r in resources.items()],
        "peak pressure": [Bar(width, r["peak_pressure"]) for width, r in resources.items()],
    }
    occupancy = {"occupancy": [Bar(width, r["occupancy"]) for width, r in resources.items()]}
    key = legend(bounds)
    alone, by_class = "Estimated cycles of each part alone", "Instructions by class"
    return tag(
        "div",
        card(alone, key, chart(alone, _by_name(bounds), count)),
        card(by_class, key, chart(by_class, _by_name(classes), count)),
        card(
            f"Registers, of {_GRFS}, and occupancy",
            key,
            chart("Registers", registers, count, full=_GRFS, pitch=22),
            chart("Occupancy", occupancy, percent, full=1, pitch=22),
        ),
        class_="charts",
    )


def _by_name(by_width: Mapping[int, Mapping[str, float]]) -> dict[str, list[Bar]]:
    """Groups bars by name, the largest first, and leaves out names that are 0 at every width."""
    names = dict.fromkeys(name for values in by_width.values() for name in values if values[name])
    groups = {
        name: [Bar(width, values.get(name, 0)) for width, values in by_width.items()]
        for name in names
    }
    return dict(sorted(groups.items(), key=lambda item: -max(bar.value for bar in item[1])))


def legend(widths: Iterable[int]) -> Markup:
    return tag("p", (tag("span", simd(w), class_=f"key w{w}") for w in widths), class_="legend")


def card(title: str, *content: Content) -> Markup:
    return tag("figure", tag("figcaption", title), content, class_="card")


def chart(
    title: str,
    groups: Mapping[str, Sequence[Bar]],
    show: Callable[[float], str],
    *,
    full: float = 0,
    notes: Mapping[str, str] | None = None,
    pitch: int = _BAR_PITCH,
) -> Markup:
    """Draws groups of bars on one scale from 0. With `full`, a track shows how far that is."""
    longest = max([full, *(bar.value for bars in groups.values() for bar in bars)]) or 1
    shapes: list[Markup] = []
    top = 0

    def across(value: float) -> float:
        return round(_BARS_LENGTH * value / longest, 2)

    def draw(bar: Bar) -> Iterator[Markup]:
        box: dict[str, str | int] = {
            "x": f"{_BARS_START}%",
            "y": top + 1,
            "height": pitch - 2,
            "rx": 2,
        }
        if full:
            yield tag("rect", width=f"{across(full)}%", class_="track", **box)
        tip = tag("title", f"{simd(bar.width)}: {show(bar.value)}")
        yield tag("rect", tip, width=f"{across(bar.value)}%", class_=f"bar w{bar.width}", **box)
        end = _BARS_START + across(max(full, bar.value)) + 1
        yield tag("text", show(bar.value), x=f"{end:.2f}%", y=top + pitch / 2, class_="value")

    for label, bars in groups.items():
        shapes.append(tag("text", label, x=0, y=top + pitch * len(bars) / 2))
        for bar in bars:
            shapes.extend(draw(bar))
            top += pitch
        if notes:
            shapes.append(tag("text", notes[label], x=f"{_BARS_START}%", y=top + 9, class_="value"))
            top += 20
        top += _GROUP_GAP
    return tag("svg", shapes, width="100%", height=top, role="group", aria_label=title)
