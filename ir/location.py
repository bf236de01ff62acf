"""Where in the user's source a piece of a program came from."""

from __future__ import annotations

import os
import sys
from contextvars import ContextVar
from types import FrameType

import attrs

_PACKAGE_PREFIX = os.path.dirname(__file__) + os.sep


@attrs.frozen
class Location:
    """A line of a source file, or a byte offset into a binary one."""

    file: str
    line: int | None = None
    column: int | None = None
    byte_offset: int | None = None

    def __str__(self) -> str:
        text = ":".join(str(p) for p in (self.file, self.line, self.column) if p is not None)
        return text if self.byte_offset is None else f"{text}+{self.byte_offset:#x}"


# The user's line while its syntax tree is walked, which puts no frame of theirs on the stack.
WALKED_LINE: ContextVar[Location | None] = ContextVar("WALKED_LINE", default=None)


def caller_location() -> Location | None:
    """The nearest Python line on the stack that is the user's own."""
    if walked := WALKED_LINE.get():
        return walked
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        file = frame.f_code.co_filename
        if not file.startswith(_PACKAGE_PREFIX) and frame.f_globals.get("__name__") != "contextlib":
            return Location(file, frame.f_lineno)
        frame = frame.f_back
    return None
