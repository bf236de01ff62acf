"""A compiled binary's debug information. Reports and checks read it; no result depends on it."""

from __future__ import annotations

import bisect
from typing import NamedTuple

import attrs

import ir
from gen9.binary.source import SourceProgram
from ir.declarations import Extent
from ir.fields import as_tuple


class Origin(NamedTuple):
    """The source of the instruction at byte `offset`, and of those up to the next origin.

    Only `gen9.compile` names a `block`.
    """

    offset: int
    location: ir.Location | None
    block: str


@attrs.frozen(kw_only=True)
class DebugInfo:
    """A binary's source lines, in ascending order of offset, its arrays and its program."""

    lines: tuple[Origin, ...] = attrs.field(default=(), converter=as_tuple)
    shared_arrays: tuple[Extent, ...] = attrs.field(default=(), converter=as_tuple)
    private_arrays: tuple[Extent, ...] = attrs.field(default=(), converter=as_tuple)
    source: SourceProgram | None = attrs.field(default=None, eq=False, repr=False)

    def origin(self, offset: int) -> Origin | None:
        """The source line that covers a byte offset, if any does."""
        position = bisect.bisect_right(self.lines, offset, key=lambda line: line.offset)
        return self.lines[position - 1] if position else None

    def location(self, offset: int) -> ir.Location | None:
        """The source of the instruction at a byte offset."""
        origin = self.origin(offset)
        return origin.location if origin else None

    def notes(self) -> dict[int, str]:
        """One line of text for each origin, by its offset."""
        notes = {}
        for offset, location, block in self.lines:
            note = ", ".join(filter(None, (str(location or ""), block and f"block {block}")))
            notes[offset] = "".join(c if c.isprintable() else "?" for c in note)
        return notes
