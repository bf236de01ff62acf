"""Reads the source files that binaries were compiled from."""

from __future__ import annotations

import linecache
from collections.abc import Iterable
from pathlib import Path

import gen9

_MOST_SOURCE_BYTES = 2**21


def read_sources(binaries: Iterable[gen9.Binary]) -> dict[str, list[str]]:
    """Reads the files that the binaries' lines name, apart from those that are not text."""
    return {file: lines for file in name_sources(binaries) if (lines := _read_lines(file))}


def name_sources(binaries: Iterable[gen9.Binary]) -> list[str]:
    places = (origin.location for binary in binaries for origin in binary.debug.lines)
    return sorted({place.file for place in places if place and place.line})


def _read_lines(file: str) -> list[str]:
    path = Path(file)
    try:
        if not path.exists():  # a notebook's cell, perhaps
            cached = linecache.getlines(file) if file in linecache.cache else []
            return [line.rstrip("\n") for line in cached]
        if not path.is_file() or path.stat().st_size > _MOST_SOURCE_BYTES:
            return []
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, ValueError):
        return []
    return [] if "\0" in text else text.removesuffix("\n").split("\n")
