"""The text of the user's source files, where it can still be read."""

from __future__ import annotations

import linecache
import os


def source_lines(file: str) -> list[str]:
    """A binary may name any file, so only a regular one is opened."""
    if "\0" in file or not (os.path.isfile(file) or file in linecache.cache):
        return []
    linecache.checkcache(file)
    return linecache.getlines(file)


def source_line(file: str, number: int) -> str:
    lines = source_lines(file)
    text = lines[number - 1].expandtabs().rstrip() if 0 < number <= len(lines) else ""
    return "".join(c if c.isprintable() else "?" for c in text)
