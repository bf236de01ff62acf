"""`sim.trace`. Importing this does not load the interpreter."""

from __future__ import annotations

from typing import Any

import attrs

import gen9
import ir
from sim.errors import ExecutionError
from sim.runtime.binaries import Grid
from sim.runtime.binding.names import Arguments
from sim.runtime.launch import Launch
from sim.runtime.places import Triple
from sim.tools.debugger.sources import source_line

DEFAULT_LIMIT = 10_000
_INSTRUCTION_COLUMNS = 44


@attrs.frozen(kw_only=True)
class TraceEntry:
    """One instruction, with the invocation's value of each operand, by its name in IR text."""

    location: ir.Location | None
    instruction: str
    block: str
    reads: dict[str, Any]
    writes: dict[str, Any]

    def __str__(self) -> str:
        reads, writes = (
            ", ".join(f"{name}={value!s}" for name, value in values.items())
            for values in (self.reads, self.writes)
        )
        offset = self.location.byte_offset if self.location else None
        text = self.instruction if offset is None else f"{offset:#06x}  {self.instruction}"
        values = f"{reads} -> {writes}".lstrip() if writes else reads
        return f"{text:{_INSTRUCTION_COLUMNS}}  {values}".rstrip()


@attrs.frozen(kw_only=True)
class Trace:
    """What one invocation, by global id, ran. It is `truncated` if it ran more."""

    invocation: Triple
    entries: tuple[TraceEntry, ...]
    truncated: bool = False
    error: ExecutionError | None = None

    def __str__(self) -> str:
        lines, last = [f"invocation {self.invocation}"], None
        for entry in self.entries:
            at = entry.location
            if at and at.line and (at.file, at.line) != last:
                last = at.file, at.line
                lines.append(f"{at.file}:{at.line}: {source_line(*last).strip()}".rstrip())
            lines.append(f"    {entry}")
        if self.truncated:
            lines.append(
                f"cut off after {len(self.entries):,} instructions; raise the limit for more"
            )
        if self.error:
            lines.append(f"error: {self.error}")
        return "\n".join(lines)


def trace(
    kernel: ir.Program | gen9.Binary,
    args: Arguments | None = None,
    groups: Grid = 1,
    *,
    invocation: Grid = 0,
    workgroup: Grid | None = None,
    limit: int = DEFAULT_LIMIT,
    max_steps: int | None = None,
    push_constants: bytes | None = None,
    workgroup_size: Grid | None = None,
) -> Trace:
    """The first `limit` instructions of one invocation, with their values.

    `invocation` is a global id or, beside a `workgroup`, a local one, as in a finding.
    The kernel runs until that invocation ends. The arrays in `args` are then put back as they were.
    """
    from sim.tools.debugger.recording import record

    launch = Launch(kernel, args, groups, 1, max_steps, push_constants, workgroup_size)
    return record(launch, invocation, workgroup, limit)
