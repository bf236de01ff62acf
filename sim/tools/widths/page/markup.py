"""The pieces from which the page is built: HTML elements, and numbers and widths as text.

Every plain string is taken as text, so that no caller has to escape it.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterable
from pathlib import PureWindowsPath
from typing import TypeAlias

from sim.tools.widths.messages import format_lines_per_message
from sim.tools.widths.schema import CountersJson, PlaceJson, ReportJson

# Controls, which HTML drops or changes; marks that reorder text; and what UTF-8 cannot hold.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_VOID = frozenset({"meta"})


class Markup(str):
    """A string that is HTML already."""


Content: TypeAlias = "str | Iterable[Content] | None"


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """Builds an element. `class_` gives `class`, `data_line` `data-line`; None is left out."""
    opening = name + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{opening}>" if name in _VOID else f"<{opening}>{_join(content)}</{name}>")


def _join(content: Content) -> str:
    if content is None:
        return ""
    if isinstance(content, str):
        return content if isinstance(content, Markup) else _escape(content)
    return "".join(map(_join, content))


def _escape(text: str) -> str:
    return html.escape(_UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text))


def count(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    """Spells a share. Rounding never makes nothing of a little, nor all of nearly all."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:,.2f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def simd(width: int) -> str:
    return f"SIMD{width}"


def short_place(place: PlaceJson) -> str:
    # A Windows path splits at either slash, so a report reads the same wherever it was made.
    return f"{PureWindowsPath(place['file']).name}:{place['line']}"


COUNTERS: dict[str, Callable[[CountersJson], str]] = {
    "Instructions": lambda c: count(c["instructions"]),
    "Lane utilization": lambda c: percent(c["lane_utilization"]),
    "Divergent branches": lambda c: f"{count(c['divergent_branches'])} of {count(c['branches'])}",
    "Messages": lambda c: count(c["messages"]),
    "Cache lines per message": lambda c: format_lines_per_message(c["lines_per_message"]),
    "Bank conflicts": lambda c: count(c["bank_conflicts"]),
    "Barriers": lambda c: count(c["barriers"]),
    "Bytes spilled / filled": lambda c: f"{count(c['spill_bytes'])} / {count(c['fill_bytes'])}",
    "Private array bytes": lambda c: count(c["private_bytes"]) if "private_bytes" in c else "-",
}


def width_name(report: ReportJson, width: int) -> list[Markup]:
    """A width with its colour in the charts, and a badge if it wins or ties."""
    name = [tag("span", simd(width), class_=f"key w{width}")]
    if len(report["tied"]) > 1 and width in report["tied"]:
        name.append(tag("span", "tie", class_="badge"))
    elif width == report["best"]:
        name.append(tag("span", "best", class_="badge"))
    return name
