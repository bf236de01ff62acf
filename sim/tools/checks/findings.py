"""What `sim.check` gives: a report of findings."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeAlias

import attrs

import ir
from ir.phrases import count
from sim.runtime.places import Triple

Kind: TypeAlias = Literal[
    "out-of-bounds",
    "data-race",
    "uninitialized",
    "barrier-divergence",
    "step-limit",
    "undefined",
    "non-finite",
    "assertion",
]


@attrs.frozen(kw_only=True)
class Event:
    """One invocation, by its local id, at one instruction. `action` says what it did."""

    action: str
    location: ir.Location | None
    instruction: str
    workgroup: Triple | None = None
    invocation: Triple | None = None

    def __str__(self) -> str:
        who = f" by invocation {self.invocation}" * (self.invocation is not None)
        who += f" of workgroup {self.workgroup}" * (self.workgroup is not None)
        where = f" at {self.location}" * (self.location is not None)
        return f"{self.action}{who}{where}: {self.instruction}"


@attrs.frozen(kw_only=True)
class Finding:
    """A fault, as it first happened, and how often it did.

    `buffer` is the name of a buffer or array, if one is involved, and `element` an index into it.
    `related` is the other event: a race's earlier access, or where an unset value came from.
    """

    kind: Kind
    message: str
    location: ir.Location | None
    instruction: str
    workgroup: Triple
    invocation: Triple
    buffer: str | None = None
    element: int | None = None
    count: int = 1
    related: Event | None = None
    details: Mapping[str, Any] = attrs.field(factory=dict, hash=False)

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        lines = [
            f"{place}{self.kind}: {self.message}{times}",
            f"  in invocation {self.invocation} of workgroup {self.workgroup}: {self.instruction}",
        ]
        return "\n".join(lines + [f"  {self.related}"] * (self.related is not None))


@attrs.frozen
class CheckReport:
    """What `sim.check` found. `findings` is empty for a clean run."""

    findings: list[Finding]
    _is_machine_code: bool = attrs.field(default=False, eq=False, repr=False)

    def __bool__(self) -> NoReturn:
        raise ir.Error("a check's report is neither true nor false; write `not report.findings`")

    def __str__(self) -> str:
        parts = ["\n".join(_lines(finding)) for finding in self.findings]
        if self._lacks_spirv_lines():
            parts.append("compile with glslang -g for source lines")
        total = count(len(self.findings), "finding") if self.findings else "no findings"
        return "\n\n".join([*parts, total])

    def _lacks_spirv_lines(self) -> bool:
        """Whether the kernel is SPIR-V with no lines, whose places are then only byte offsets."""
        places = [finding.location for finding in self.findings if finding.location]
        has_only_offsets = all(p.line is None and p.byte_offset is not None for p in places)
        return bool(places) and has_only_offsets and not self._is_machine_code


def _lines(finding: Finding) -> Iterator[str]:
    headline, *rest = str(finding).split("\n")
    yield headline
    yield from _quote_source(finding.location)
    yield from rest
    if finding.related:
        yield from _quote_source(finding.related.location)


def _quote_source(location: ir.Location | None) -> Iterator[str]:
    """Quotes the source line, if its file can be read. A kernel may name any, such as a pipe."""
    if location is None or not location.line or location.line < 1:
        return
    try:
        if not Path(location.file).is_file():
            return
        with Path(location.file).open(encoding="utf-8", errors="replace") as file:
            text = next(itertools.islice(file, location.line - 1, None), "").strip()
    except (OSError, ValueError):
        return
    if text:
        yield f"  {location.line:>5} | " + "".join(c if c.isprintable() else " " for c in text)
