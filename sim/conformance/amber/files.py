"""Reads scripts, and the files that they name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from sim.conformance.amber.reader import Reader
from sim.conformance.amber.values import check_size
from sim.tools.shader_tools import included_files


def as_text(data: bytes) -> str:
    """Bytes that are not UTF-8 do no harm in a comment, and are refused anywhere else."""
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def named_file(reader: Reader, folder: Path) -> tuple[Path, bytes]:
    """The file that the next word names, from the script's folder."""
    path = folder / reader.string("a file name")
    try:
        if not path.is_file():
            raise reader.error(f"there is no file {path}; names start from the script's folder")
        check_size(reader, path.stat().st_size)
        return path, path.read_bytes()
    except OSError as error:
        raise reader.error(f"cannot read {path}: {error.strerror}") from None


def source_files(script: Path) -> Iterator[Path]:
    """A script, the files that it names, and those that its shaders include.

    It goes by words alone, since a script that does not parse still has its files.
    """
    named = [script]
    if os.access(script, os.R_OK) and script.is_file():  # a pipe can be read only once
        reader = Reader(as_text(script.read_bytes()))
        while reader.next_line():
            while reader.peek():
                if reader.word("a word") == "FILE":
                    if reader.peek() in ("TEXT", "BINARY", "PNG"):
                        reader.word("a kind of file")
                    if reader.peek():
                        named.append(script.parent / reader.string("a file name"))
    for file in named:
        yield file
        yield from included_files(file, [Path(), file.parent])
