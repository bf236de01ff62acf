"""Seconds for each workload and contestant, and the tables and ratios that follow from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import geometric_mean

from benchmarks.report import Cell, Table, Target

MEAN = "geometric mean"
_PER_SECOND = {"ms": 1e3, "µs": 1e6}


class Times(dict[str, dict[str, float]]):
    """By workload, then by contestant. A contestant that is missing has no column and no ratio."""

    def ratio(
        self, over: str, under: str, fold: Callable[[list[float]], float] = geometric_mean
    ) -> float | None:
        ratios = [row[over] / row[under] for row in self.values() if {over, under} <= row.keys()]
        return fold(ratios) if ratios else None

    def table(
        self, title: str, ratios: Sequence[tuple[str, str]], targets: list[Target], unit: str = "ms"
    ) -> Table:
        names = list(next(iter(self.values()), {}))
        pairs = [(over, under) for over, under in ratios if over in names and under in names]
        means = {name: geometric_mean(row[name] for row in self.values()) for name in names}
        rows: list[list[Cell]] = [
            [
                label,
                *(_PER_SECOND[unit] * row[name] for name in names),
                *(row[over] / row[under] for over, under in pairs),
            ]
            for label, row in [*self.items(), (MEAN, means)]
            if row
        ]
        columns = [*(f"{name} {unit}" for name in names), *(f"{a} / {b}" for a, b in pairs)]
        return Table(title, ["workload", *columns], rows, targets)
