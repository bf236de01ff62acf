"""The README's chart: for each held-out shader, how many times as fast as lavapipe we are."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from html import escape

import attrs

from benchmarks.report import Table
from benchmarks.sections.speed import HELD_OUT_TITLE, LAVAPIPE, OURS, WORST
from benchmarks.times import MEAN

TITLE = "Times as fast as lavapipe"
# There is no background, so every colour has a contrast of over 4 with white and with near-black.
_INK = "#757b85"
_COLOUR = "#3478d8"
_WIDTH, _LABEL_WIDTH, _LONGEST_BAR = 520, 96, 370
_TOP, _ROW, _BAR = 62, 22, 14


@attrs.frozen
class _Scale:
    lowest: float
    highest: float

    def x(self, ratio: float) -> float:
        return _LONGEST_BAR * math.log(ratio / self.lowest, self.highest / self.lowest)


def speedups(tables: Iterable[Table]) -> dict[str, float]:
    """The held-out shaders' ratios, with their mean. It is empty if the run lacks them."""
    column = f"{LAVAPIPE} / {OURS}"
    return {
        str(row[0]): float(row[table.columns.index(column)] or 0)
        for table in tables
        if table.title == HELD_OUT_TITLE and column in table.columns
        for row in table.rows
        if row[0] != WORST
    }


def svg(ratios: dict[str, float]) -> str:
    """A bar chart on a logarithmic scale. Bars start at 1, so a loss points left."""
    scale = _Scale(min(1, *ratios.values()), max(10, *ratios.values()))
    height = _TOP + _ROW * (len(ratios) - 1) + 28
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" role="img" fill="{_INK}" font-size="13" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">',
        f"<title>{TITLE}</title>",
        f'<text y="18" font-size="16" font-weight="600">{TITLE}, on a log scale</text>',
        f'<g transform="translate({_LABEL_WIDTH})">',
    ]
    return "\n".join([*lines, *_bars(ratios, scale), "</g>", "</svg>", ""])


def _bars(ratios: dict[str, float], scale: _Scale) -> Iterator[str]:
    caption = f"Untuned shaders: {MEAN} {_shown(ratios[MEAN])}"
    yield f'<text y="{_TOP - 14}" fill="{_COLOUR}" font-weight="600">{caption}</text>'
    bars = sorted((item for item in ratios.items() if item[0] != MEAN), key=lambda bar: -bar[1])
    bottom = _TOP + len(bars) * _ROW + 2
    for power in range(int(math.log10(scale.highest)) + 1):
        x, opacity = scale.x(10**power), 0.3 if power else 1
        yield f'<path d="M{x:.1f} {_TOP - 6}V{bottom}" stroke="{_INK}" opacity="{opacity}"/>'
        yield f'<text x="{x:.1f}" y="{bottom + 15}" text-anchor="middle">{10**power}</text>'
    for row, (name, ratio) in enumerate(bars):
        top = _TOP + row * _ROW
        baseline = top + _BAR - 2
        left, right = sorted((scale.x(1), scale.x(ratio)))
        size = f'width="{right - left:.1f}" height="{_BAR}"'
        yield f'<text x="-8" y="{baseline}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect x="{left:.1f}" y="{top}" {size} rx="2" fill="{_COLOUR}"/>'
        yield f'<text x="{right + 6:.1f}" y="{baseline}">{_shown(ratio)}</text>'


def _shown(ratio: float) -> str:
    """Rounded down, so that a loss never reads as 1."""
    decimals = 0 if ratio >= 10 else 1 if ratio >= 1 else 2
    return f"{math.floor(round(ratio * 10**decimals, 6)) / 10**decimals:.{decimals}f}"
