"""Prints a width report as text of at most 80 columns."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sim.tools.widths.messages import format_lines_per_message, short_place
from sim.tools.widths.results import MeasuredRow, WidthRow, as_measured

_COLUMNS = 80


def format_time(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:,.2f} {unit}"
    return f"{seconds * 1e6:.2f} us"


_FIGURES: dict[str, Callable[[MeasuredRow], str]] = {
    "instructions issued": lambda row: f"{row.profile.instructions:,}",
    "lane utilization": lambda row: f"{row.profile.lane_utilization:.1%}",
    "divergent branches": lambda row: f"{row.profile.divergent_branches:,}",
    "messages": lambda row: f"{row.profile.messages:,}",
    "lines per message": lambda row: format_lines_per_message(row.profile.lines_per_message),
    "bank conflicts": lambda row: f"{row.profile.bank_conflicts:,}",
    "barriers": lambda row: f"{row.profile.barriers:,}",
    "spill and fill bytes": lambda row: f"{row.profile.spill_bytes + row.profile.fill_bytes:,}",
    "private array bytes": lambda row: f"{row.profile.private_bytes:,}",
    "GRFs": lambda row: str(row.resources.grf_count),
    "peak pressure": lambda row: str(row.resources.peak_pressure),
    "  at": lambda row: _peak(row),
    "spills": lambda row: str(row.resources.spills),
    "scratch bytes a thread": lambda row: f"{row.binary.scratch_bytes:,}",
    "threads per workgroup": lambda row: str(row.resources.threads_per_workgroup),
    "occupancy": lambda row: f"{row.resources.occupancy:.0%}",
    "  limited by": lambda row: row.resources.occupancy_limit,
    "estimated cycles": lambda row: f"{row.estimate.cycles:,.0f}",
    "estimated time": lambda row: format_time(row.estimate.seconds),
    "  bound by": lambda row: row.estimate.bound,
}
_SECTION_STARTS = ("GRFs", "estimated cycles")


def format_table(
    heading: Iterable[str], rows: Sequence[WidthRow], tied: Sequence[int], notes: Iterable[str]
) -> str:
    """Gives the table of `rows`, with the paragraphs of `heading` above it and `notes` below."""
    return print_to_text([*map(plain, heading), _table(rows, tied), *map(plain, notes)], _COLUMNS)


def print_to_text(parts: Iterable[Text | Table], columns: int) -> str:
    text = io.StringIO()
    console = Console(
        file=text, width=columns, color_system=None, force_jupyter=False, legacy_windows=False
    )
    for part in parts:
        console.print(part)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def plain(text: str) -> Text:
    """Makes text literal, so that a user's name is neither rich's markup nor a control code."""
    return Text("".join(c if c.isprintable() else "?" for c in text))


def _table(rows: Sequence[WidthRow], tied: Sequence[int]) -> Table:
    table = Table(box=box.ASCII2)
    table.add_column(no_wrap=True)
    mark = "best" if len(tied) == 1 else "tie"
    for row in rows:
        note = mark if row.width in tied else "illegal" if row.reason else None
        heading = f"SIMD{row.width} ({note})" if note else f"SIMD{row.width}"
        table.add_column(heading, justify="right", overflow="fold")
    measured = [as_measured(row) for row in rows]
    for label, figure in _FIGURES.items():
        if label in _SECTION_STARTS:
            table.add_section()
        table.add_row(label, *(plain(figure(row) if row else "-") for row in measured))
    return table


def _peak(row: MeasuredRow) -> str:
    place, offset = row.resources.peak_location, row.resources.peak_offset
    return "-" if offset is None else short_place(row.binary, place, offset)
