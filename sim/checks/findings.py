"""What `sim.check` gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import attrs

import ir
from sim.places import Triple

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

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings)) or "no findings"
