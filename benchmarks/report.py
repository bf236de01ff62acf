"""Tables of figures and the targets that they are held to, for a terminal or as Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal

import attrs
import rich.box
import rich.console
import rich.table

Cell = str | int | float | None


@attrs.frozen
class Target:
    """`measured` is None where a peer is missing."""

    name: str
    measured: float | None
    relation: Literal["at least", "at most"]
    bound: float
    met: bool | None = attrs.field(init=False)

    @met.default
    def _judge(self) -> bool | None:
        if self.measured is None:
            return None
        if self.relation == "at least":
            return self.measured >= self.bound
        return self.measured <= self.bound


@attrs.frozen
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    targets: list[Target] = attrs.Factory(list)


def setup(parts: Mapping[str, str]) -> Table:
    return Table("Setup", ["part", "value"], [[*item] for item in parts.items()])


def summary(tables: Iterable[Table]) -> Table:
    verdicts = {True: "met", False: "missed", None: "not measured"}
    rows: list[list[Cell]] = [
        [target.name, target.measured, f"{target.relation} {target.bound:g}", verdicts[target.met]]
        for table in tables
        for target in table.targets
    ]
    return Table("Targets", ["figure", "measured", "target", "verdict"], rows)


def markdown(table: Table) -> str:
    rule = ["---"] + ["---:"] * (len(table.columns) - 1)
    lines = [table.columns, rule, *([_shown(cell) for cell in row] for row in table.rows)]
    return f"### {table.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def show(table: Table) -> None:
    grid = rich.table.Table(title=table.title, title_justify="left", box=rich.box.SIMPLE_HEAD)
    for position, column in enumerate(table.columns):
        grid.add_column(column, justify="right" if position else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_shown, row))
    console = rich.console.Console(markup=False)
    if not console.is_terminal:
        console.width = 200
    console.print(grid)


def _shown(cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    return f"{cell:,.0f}" if isinstance(cell, int) or abs(cell) >= 100 else f"{cell:.3g}"
