"""The outcomes of a run, as a table and as JSON."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import attrs
from rich import box
from rich.table import Table

from ir.graph.operators import OPERATORS
from ir.opcodes import OPCODES
from sim.conformance.opcheck.judge import SAME_BITS, Outcome
from sim.conformance.opcheck.tensor_cases import PREFIX

_Key = TypeVar("_Key", bound=Hashable)


def _group_by(
    outcomes: Iterable[Outcome], key: Callable[[Outcome], _Key]
) -> dict[_Key, list[Outcome]]:
    groups: dict[_Key, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(key(outcome), []).append(outcome)
    return groups


def _worst_ulp(outcomes: Iterable[Outcome]) -> float | None:
    return max((o.worst_ulp for o in outcomes if o.worst_ulp is not None), default=None)


def _verdict(outcomes: Sequence[Outcome]) -> str:
    widths = sorted({outcome.width for outcome in outcomes if outcome.failure})
    if widths:
        return f"[bold red]FAIL[/] {' '.join(map(str, widths))}"
    return "[green]pass[/]" if outcomes else ""


@attrs.frozen
class OpcheckReport:
    """The outcomes of a run, and the opcodes and types that have no case."""

    outcomes: Sequence[Outcome]
    missing: Sequence[tuple[str, str | None]]
    seed: int

    @property
    def passed(self) -> bool:
        return not self.failures()

    def failures(self) -> list[str]:
        lines = [f"{name}{f' {type}' if type else ''} has no case" for name, type in self.missing]
        return lines + [
            f"{o.case} SIMD{o.width} {o.column}: {o.failure}" for o in self.outcomes if o.failure
        ]

    def summary(self) -> str:
        names = {outcome.case.opcode.name for outcome in self.outcomes}
        operators = sum(name.startswith(PREFIX) for name in names)
        cases = {outcome.case for outcome in self.outcomes}
        values = sum(outcome.values for outcome in self.outcomes if outcome.column != SAME_BITS)
        widths = ", ".join(map(str, sorted({outcome.width for outcome in self.outcomes})))
        verdict = "all passed" if self.passed else f"{len(self.failures()):,} failed"
        return (
            f"Opcodes: {len(names) - operators}. Tensor operators: {operators}. "
            f"Cases: {len(cases):,}. Widths: {widths or 'none'}. "
            f"Values: {values:,}. Seed {self.seed}: {verdict}."
        )

    def table(self) -> Table:
        """A row for each opcode. A failed cell names its widths."""
        columns = sorted({o.column for o in self.outcomes}, key=lambda c: (c == SAME_BITS, c))
        table = Table("opcode", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for heading in ("types", "cases", "ULP"):
            table.add_column(heading, justify="right")
        for column in columns:
            table.add_column(column)
        table.columns[0].no_wrap = True
        rows = _group_by(self.outcomes, lambda outcome: outcome.case.opcode.name)
        for name in [*OPCODES, *(PREFIX + operator for operator in OPERATORS)]:
            if outcomes := rows.get(name):
                cases, worst = {outcome.case for outcome in outcomes}, _worst_ulp(outcomes)
                table.add_row(
                    name,
                    str(len({case.type for case in cases} - {None}) or ""),
                    str(len(cases)),
                    "" if worst is None else f"{worst:.3g}",
                    *(_verdict([o for o in outcomes if o.column == column]) for column in columns),
                )
            if any(name == opcode for opcode, _ in self.missing):
                table.add_row(name, "", "0", "", *["[bold red]NO CASE[/]"] * len(columns))
        return table

    def as_json(self) -> dict[str, Any]:
        groups = _group_by(
            self.outcomes,
            lambda o: (o.case.opcode.name, o.case.type and o.case.type.name, o.width, o.column),
        )
        results = []
        for (opcode, type, width, column), outcomes in groups.items():
            worst = _worst_ulp(outcomes)
            failures = [{"form": o.case.form, "message": o.failure} for o in outcomes if o.failure]
            results.append(
                {
                    "opcode": opcode,
                    "type": type,
                    "width": width,
                    "column": column,
                    "passed": not failures,
                    "cases": len(outcomes),
                    "values": sum(outcome.values for outcome in outcomes),
                    "worst_ulp": "inf" if worst == math.inf else worst,  # JSON has no infinity
                    "failures": failures,
                }
            )
        missing = [{"opcode": opcode, "type": type} for opcode, type in self.missing]
        return {"passed": self.passed, "seed": self.seed, "missing": missing, "results": results}
