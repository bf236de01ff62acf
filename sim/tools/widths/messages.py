"""Phrases that the table, the verdict and the page share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import PurePath

import gen9
import ir
from sim.tools.widths.results import PrivateTraffic

_MOST_NAMED = 3


def format_count(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def format_list(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def format_widths(widths: Iterable[int]) -> str:
    return format_list(f"SIMD{width}" for width in widths)


def format_lines_per_message(mean: float) -> str:
    """Spells the mean, which is 0 only if there is no message to take it over."""
    return f"{mean:.1f}" if mean else "-"


def short_place(binary: gen9.Binary, location: ir.Location | None, offset: int) -> str:
    """A line, with its file if the kernel comes from several, or else the byte offset."""
    if location is None or not location.line:
        return f"byte {offset}"
    files = {origin.location.file for origin in binary.debug.lines if origin.location}
    file = f" of {PurePath(location.file).name}" if len(files) > 1 else ""
    return f"line {location.line}{file}"


def name_arrays(arrays: Sequence[PrivateTraffic]) -> str:
    """Names the busiest of some private arrays, if the binary knows their names."""
    names = [repr(array.name) for array in arrays if array.name]
    if not names:
        return "private arrays"
    if len(names) > _MOST_NAMED + 1:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    return f"private array{'s' * (len(names) > 1)} {format_list(names)}"
