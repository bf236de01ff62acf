"""`WidthReport`, which `sim.compare_widths` returns."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any, NoReturn

import attrs

import ir
from gen9 import files
from sim.tools.widths.baseline import DEFAULT_THRESHOLD, read_baseline, regressions
from sim.tools.widths.messages import format_count
from sim.tools.widths.results import WidthDifference, WidthRow
from sim.tools.widths.sampling import Sample
from sim.tools.widths.schema import FORMAT, VERSION, ReportJson


@attrs.frozen(kw_only=True)
class WidthReport:
    """A kernel at each width, with a verdict. `str()` gives the table.

    `best` has the lowest estimate. `tied` has the widths within the model's margin of it, and so
    always `best` itself. `differences` has one entry for each buffer that depends on the width.
    `advice` explains each use of scratch memory. `sample` is None if the whole grid ran.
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
    advice: tuple[str, ...] = ()
    differences: tuple[WidthDifference, ...]
    sources: Mapping[str, list[str]] = attrs.field(repr=False)

    def __bool__(self) -> NoReturn:
        raise ir.Error(
            "a width report is neither true nor false; look at its .best, .differences or "
            ".regressions(baseline)"
        )

    def __str__(self) -> str:
        from sim.tools.widths.table import format_table

        megahertz = next(row.estimate.megahertz for row in self.rows if row.estimate)
        groups = format_count(math.prod(self.groups), "workgroup")
        heading = [
            f"{self.kernel}: {groups} of {math.prod(self.workgroup_size):,}, "
            f"on {self.device.name} at {megahertz:g} MHz"
        ]
        if self.sample:
            heading.append(f"Counts are scaled up from {self.sample}.")
        notes = [f"SIMD{row.width} is illegal: {row.reason}" for row in self.rows if row.reason]
        notes += [f"Warning: {difference}." for difference in self.differences]
        return format_table(heading, self.rows, self.tied, [*notes, *self.advice, self.verdict])

    def to_json(self) -> ReportJson:
        """The whole report as a dict for `json.dumps`, with source text and assembly."""
        from gen9.timing import MARGIN
        from sim.tools.widths.json_form import difference_as_json, row_as_json

        sample = self.sample
        return {
            "format": FORMAT,
            "version": VERSION,
            "kernel": self.kernel,
            "device": self.device.name,
            "groups": list(self.groups),
            "workgroup_size": list(self.workgroup_size),
            "sample": {"workgroups": sample.workgroups, "of": sample.of} if sample else None,
            "best": self.best,
            "tied": list(self.tied),
            "margin": MARGIN,
            "verdict": self.verdict,
            "advice": list(self.advice),
            "differences": [difference_as_json(found) for found in self.differences],
            "rows": [row_as_json(row) for row in self.rows],
            "sources": {file: list(lines) for file, lines in self.sources.items()},
        }

    def to_html(self) -> str:
        """The report as one HTML page that needs no other file."""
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
        """Lists what is more than `threshold` percent worse than in a report, its JSON or its file.

        It goes by each width's instructions, spills and estimated cycles, and by which widths are
        legal. Raises `sim.BaselineError` for a baseline that is damaged, newer or of another run.
        """
        saved = baseline.to_json() if isinstance(baseline, WidthReport) else baseline
        return regressions(read_baseline(saved), read_baseline(self.to_json()), threshold)


def as_file(report: Mapping[str, Any]) -> bytes:
    """The contents of a saved report."""
    return json.dumps(report, indent=1).encode() + b"\n"
