"""`TuningReport`, which `sim.tune` returns, and its rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

import attrs

import ir
from gen9 import files
from sim.tools.tuning.space import spell, spell_value
from sim.tools.widths.report import as_file
from sim.tools.widths.results import WidthRow, as_measured
from sim.tools.widths.sampling import Sample

FORMAT, VERSION = "gen9sim-tuning", 1


@attrs.frozen(kw_only=True)
class TuningRow(WidthRow):
    """A variant at one width. One that is illegal or wrong has a `reason`, and no figures.

    `cause` says why it is slower than the best, and is None for that one and for its ties.
    `is_checked` says that the output of its whole grid was compared, and not only its sample's.
    """

    parameters: Mapping[Any, Any]
    cause: str | None = None
    groups: tuple[int, int, int] | None = None
    workgroup_size: tuple[int, int, int] | None = None
    sample: Sample | None = None
    is_checked: bool = False

    def __str__(self) -> str:
        return name_row(self.parameters, self.width)


def name_row(parameters: Mapping[Any, Any], width: int) -> str:
    return f"{spell(parameters)} at SIMD{width}" if parameters else f"SIMD{width}"


@attrs.frozen(kw_only=True)
class TuningReport:
    """A sweep's rows, the fastest first and the illegal last. `str()` gives the table.

    `tied` has the rows within the model's margin of `best`, and so always `best` itself.
    """

    kernel: str
    device: ir.DeviceInfo = attrs.field(repr=False)
    rows: tuple[TuningRow, ...] = attrs.field(repr=False)
    best: TuningRow = attrs.field(repr=str)
    tied: tuple[TuningRow, ...] = attrs.field(repr=False)
    verdict: str
    warnings: tuple[str, ...]

    def __bool__(self) -> NoReturn:
        raise ir.Error("a tuning report is neither true nor false; look at its .best or .rows")

    def __str__(self) -> str:
        from sim.tools.tuning.table import format_table

        return format_table(self.to_json())

    def to_json(self) -> dict[str, Any]:
        """The report as a dict for `json.dumps`."""
        from gen9.timing import MARGIN

        return {
            "format": FORMAT,
            "version": VERSION,
            "kernel": self.kernel,
            "device": self.device.name,
            "margin": MARGIN,
            "best": 0,
            "tied": list(range(len(self.tied))),
            "verdict": self.verdict,
            "warnings": list(self.warnings),
            "rows": [_row_as_json(row) for row in self.rows],
        }

    def to_html(self) -> str:
        """The report as one HTML page that needs no other file."""
        from sim.tools.tuning.page import render

        return render(self.to_json())

    def save(self, path: files.FilePath) -> None:
        """Writes the JSON, whole or not at all, and never over the kernel's source."""
        from sim.tools.widths.sources import name_sources

        sources = name_sources(row.binary for row in self.rows if row.binary)
        files.write(path, as_file(self.to_json()), sources=sources)


def _row_as_json(row: TuningRow) -> dict[str, Any]:
    from sim.tools.widths.json_form import figures_as_json

    return {
        "parameters": {str(name): _as_json(value) for name, value in row.parameters.items()},
        "width": row.width,
        "reason": row.reason,
        "cause": row.cause,
        "estimated_cycles": row.estimated_cycles,
        "groups": _as_json(row.groups),
        "workgroup_size": _as_json(row.workgroup_size),
        "sample": attrs.asdict(row.sample) if row.sample else None,
        "is_checked": row.is_checked,
        **figures_as_json(as_measured(row)),
    }


def _as_json(value: object) -> object:
    if isinstance(value, tuple | list):
        return [*map(_as_json, value)]
    is_plain = type(value) in (bool, int, str, type(None))
    return (
        value if is_plain or (type(value) is float and value - value == 0) else spell_value(value)
    )
