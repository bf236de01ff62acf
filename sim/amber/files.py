"""Reads scripts, and the files that they name."""

from __future__ import annotations

from pathlib import Path

from sim.amber.reader import Reader
from sim.amber.values import check_size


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
