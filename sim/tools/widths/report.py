"""What `sim.compare_widths` returns."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NoReturn

import attrs

import ir
from gen9 import files
from sim.tools.widths.baseline import DEFAULT_THRESHOLD, read_baseline, regressions
from sim.tools.widths.outputs import WidthDifference
from sim.tools.widths.row import WidthRow
from sim.tools.widths.sampling import Sample
from sim.tools.widths.schema import ReportJson


@attrs.frozen(kw_only=True)
class WidthReport:
    """A kernel at each width, with a verdict. `str()` gives the table.

    `best` has the lowest estimate. `tied` has the widths within the model's margin of it, and so
    always `best` itself. `differences` has one entry for each buffer that depends on the width.
    `sample` is None if the whole grid ran.
    """

    kernel: str
    device: ir.DeviceInfo = attrs.field(repr=False)
    groups: tuple[int, int, int]
    workgroup_size: tuple[int, int, int]
    sample: Sample | None
    rows: tuple[WidthRow, ...] = attrs.field(repr=False)
    best: int
    tied: tuple[int, ...]
    verdict: str
    differences: tuple[WidthDifference, ...]
    sources: Mapping[str, list[str]] = attrs.field(repr=False)

    def __bool__(self) -> NoReturn:
        raise ir.Error(
            "a width report is neither true nor false; look at its .best, .differences or "
            ".regressions(baseline)"
        )

    def __str__(self) -> str:
        from sim.tools.widths.table import as_text

        return as_text(self)

    def to_json(self) -> ReportJson:
        """The whole report as a dict for `json.dumps`, with source text and assembly."""
        from sim.tools.widths.json_form import as_json

        return as_json(self)

    def to_html(self) -> str:
        """One page that needs no other file."""
        from sim.tools.widths.page import render

        return render(self.to_json())

    def save(self, path: files.FilePath) -> None:
        """Writes the JSON, whole or not at all, and never over the kernel's source."""
        files.write(path, as_file(self.to_json()), sources=self.sources)

    def regressions(
        self,
        baseline: WidthReport | Mapping[str, Any] | files.FilePath,
        *,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> list[str]:
        """What is worse than in a report, its JSON or its file, by more than `threshold` percent.

        It goes by each width's instructions, spills and estimated cycles, and by which widths are
        legal. Raises `sim.BaselineError` for a baseline that is damaged, newer or of another run.
        """
        saved = baseline.to_json() if isinstance(baseline, WidthReport) else baseline
        return regressions(read_baseline(saved), read_baseline(self.to_json()), threshold)


def as_file(report: ReportJson) -> bytes:
    """The contents of a saved report."""
    return json.dumps(report, indent=1).encode() + b"\n"
