"""The README's chart: for each workload, how many times as fast as lavapipe we are."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from html import escape

import attrs

from benchmarks.report import Table
from benchmarks.sections.speed import HELD_OUT_TITLE, LAVAPIPE, NATIVE_TITLE, OURS, WORST
from benchmarks.times import MEAN

TITLE = "Times as fast as lavapipe"
# There is no background, so every colour has a contrast of over 4 with white and with near-black.
_INK = "#757b85"
_PANELS = {NATIVE_TITLE: ("Tuned on", "#3478d8"), HELD_OUT_TITLE: ("Held out", "#c2610c")}
_PANEL_WIDTH, _LABEL_WIDTH, _LONGEST_BAR = 360, 96, 210
_TOP, _ROW, _BAR = 62, 22, 14


@attrs.frozen
class _Scale:
    lowest: float
    highest: float

    def x(self, ratio: float) -> float:
        return _LONGEST_BAR * math.log(ratio / self.lowest, self.highest / self.lowest)


def speedups(tables: Iterable[Table]) -> dict[str, dict[str, float]]:
    """Each panel's ratios by workload, with their mean. Nothing unless the run has both."""
    column, found = f"{LAVAPIPE} / {OURS}", {}
    for table in tables:
        if table.title in _PANELS and column in table.columns:
            cells = {str(row[0]): row[table.columns.index(column)] for row in table.rows}
            found[table.title] = {name: float(cells[name] or 0) for name in cells if name != WORST}
    return found if found.keys() == _PANELS.keys() else {}


def svg(panels: dict[str, dict[str, float]]) -> str:
    """Both panels have one logarithmic scale. Bars start at 1, so a loss points left."""
    ratios = [ratio for panel in panels.values() for ratio in panel.values()]
    scale = _Scale(min(1, *ratios), max(10, *ratios))
    width = _PANEL_WIDTH * len(_PANELS)
    height = _TOP + _ROW * (max(map(len, panels.values())) - 1) + 28
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" fill="{_INK}" font-size="13" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">',
        f"<title>{TITLE}</title>",
        f'<text y="18" font-size="16" font-weight="600">{TITLE}, on a log scale</text>',
    ]
    for position, (title, (heading, colour)) in enumerate(_PANELS.items()):
        lines.append(f'<g transform="translate({position * _PANEL_WIDTH + _LABEL_WIDTH})">')
        lines += [*_panel(heading, colour, panels[title], scale), "</g>"]
    return "\n".join([*lines, "</svg>", ""])


def _panel(heading: str, colour: str, ratios: dict[str, float], scale: _Scale) -> Iterator[str]:
    caption = f"{heading}: {MEAN} {_shown(ratios[MEAN])}"
    yield f'<text y="{_TOP - 14}" fill="{colour}" font-weight="600">{caption}</text>'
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
        yield f'<rect x="{left:.1f}" y="{top}" {size} rx="2" fill="{colour}"/>'
        yield f'<text x="{right + 6:.1f}" y="{baseline}">{_shown(ratio)}</text>'


def _shown(ratio: float) -> str:
    """Rounded down, so that a loss never reads as 1."""
    decimals = 0 if ratio >= 10 else 1 if ratio >= 1 else 2
    return f"{math.floor(round(ratio * 10**decimals, 6)) / 10**decimals:.{decimals}f}"
