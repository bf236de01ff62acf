"""What the debugger tells its user: stops, changes and traces, with their source lines."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterable
from itertools import groupby
from typing import Any, Literal, NamedTuple, TypeAlias

import attrs

import ir
from sim.errors import ExecutionError
from sim.runtime.places import Triple

Reason: TypeAlias = Literal["start", "step", "breakpoint", "watch", "interrupt", "fault", "end"]


@attrs.frozen
class Breakpoint:
    """A breakpoint or a watch. `description` says what it was resolved to."""

    number: int
    description: str

    def __str__(self) -> str:
        return f"{self.number}: {self.description}"


@attrs.frozen(kw_only=True)
class Change:
    """A watched element has changed. `invocations`, by global id, wrote it in that order.

    For a register, `element` is None, and `old` and `new` list the values of `invocations`.
    """

    buffer: str
    element: int | None
    old: Any
    new: Any
    invocations: tuple[Triple, ...]
    location: ir.Location | None
    instruction: str

    def __str__(self) -> str:
        who = "invocation" + "s" * (len(self.invocations) > 1)
        ids = ", ".join(map(str, self.invocations))
        name, old, new = f"{self.buffer}[{self.element}]", self.old, self.new
        if self.element is None:
            name, old, new = self.buffer, *(" ".join(map(str, each)) for each in (old, new))
        return (
            f"{name} changed from {old!s} to {new!s}, "
            f"written by {who} {ids}\n"
            f"  by {format_place(self.location, self.instruction)}"
        )


class Waiting(NamedTuple):
    """Lanes of the stopped thread that wait at a later instruction."""

    lanes: tuple[int, ...]
    location: ir.Location | None
    instruction: str
    block: str

    def __str__(self) -> str:
        place = format_place(self.location, self.instruction)
        return f"{format_lanes(self.lanes)} waiting at {place}, in block {self.block}"


class Call(NamedTuple):
    """A call that has not returned yet."""

    function: str
    location: ir.Location | None  # of the call


@attrs.frozen(kw_only=True)
class Stop:
    """A pause before `instruction`, or at it after a fault. A run that has ended has no place."""

    reason: Reason
    location: ir.Location | None = None
    instruction: str = ""
    block: str = ""
    calls: tuple[Call, ...] = ()  # the outermost first
    workgroup: Triple | None = None
    thread: int | None = None  # its number in the workgroup
    invocations: tuple[Triple, ...] = attrs.field(default=(), repr=False)  # each lane's global id
    active: tuple[int, ...] = ()  # lanes
    waiting: tuple[Waiting, ...] = ()  # the thread's other lanes, in the order that they will run
    breakpoint: Breakpoint | None = None
    changes: tuple[Change, ...] = ()
    error: ExecutionError | None = None

    def __str__(self) -> str:
        lines = [*map(str, self.changes), *([str(self.error)] if self.error else [])]
        if self.reason == "end":
            return "\n".join([*lines, "the kernel has ended"])
        lines += (
            f"{format_place(self.location, self.instruction)}, in block {self.block}",
            f"workgroup {self.workgroup}, thread {self.thread}, {format_lanes(self.active)} active",
        )
        lines += map(str, self.waiting)
        return "\n".join(lines)


def format_place(location: ir.Location | None, instruction: str) -> str:
    return f"{location}: {instruction}" if location else instruction


def format_lanes(lanes: Iterable[int]) -> str:
    """Spells lanes, as in `lanes 0-3,6`."""
    runs = [
        [lane for _, lane in run] for _, run in groupby(enumerate(lanes), lambda p: p[1] - p[0])
    ]
    text = ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"lane {text}" if text.isdigit() else f"lanes {text or 'none'}"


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


def source_lines(file: str) -> list[str]:
    """The lines of a source file, or none. A binary may name any, so it must be a regular one."""
    if "\0" in file or not (os.path.isfile(file) or file in linecache.cache):
        return []
    linecache.checkcache(file)
    return linecache.getlines(file)


def source_line(file: str, number: int) -> str:
    """One line of a source file, safe to print. It is empty if the file cannot be read."""
    lines = source_lines(file)
    text = lines[number - 1].expandtabs().rstrip() if 0 < number <= len(lines) else ""
    return "".join(c if c.isprintable() else "?" for c in text)
