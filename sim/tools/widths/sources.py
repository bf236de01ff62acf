"""The text of the files that a kernel's lines name."""

from __future__ import annotations

import linecache
from collections.abc import Iterable
from pathlib import Path

import gen9

_MOST_BYTES = 2**21


def read_sources(binaries: Iterable[gen9.Binary]) -> dict[str, list[str]]:
    """Leaves out the files that cannot be read as text."""
    places = (origin.location for binary in binaries for origin in binary.debug.lines)
    files = sorted({place.file for place in places if place and place.line})
    return {file: lines for file in files if (lines := _lines(file))}


def _lines(file: str) -> list[str]:
    path = Path(file)
    try:
        if not path.exists():  # a notebook's cell, perhaps
            cached = linecache.getlines(file) if file in linecache.cache else []
            return [line.rstrip("\n") for line in cached]
        if not path.is_file() or path.stat().st_size > _MOST_BYTES:
            return []
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, ValueError):
        return []
    return [] if "\0" in text else text.removesuffix("\n").split("\n")
