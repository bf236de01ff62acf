"""How the page words its numbers."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PureWindowsPath

from sim.tools.widths.schema import CountersJson, PlaceJson


def count(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    """Rounding never makes nothing of a little, nor all of nearly all."""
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
    "Cache lines per message": lambda c: f"{c['lines_per_message']:.1f}",
    "Bank conflicts": lambda c: count(c["bank_conflicts"]),
    "Barriers": lambda c: count(c["barriers"]),
    "Bytes spilled / filled": lambda c: f"{count(c['spill_bytes'])} / {count(c['fill_bytes'])}",
}
