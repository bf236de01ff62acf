"""Keeps the cache within its size, by deleting what was used longest ago.

Listing the folder takes longer than a compile. So each writer appends a byte to a ledger for each
block that it is about to use, and the ledger's length says when to look. That needs no lock, and
counts the writers that are killed.
"""

from __future__ import annotations

import contextlib
import math
import os
import time
from pathlib import Path
from typing import NamedTuple

from sim.engines.cache.names import KERNEL, LEDGER, OURS
from sim.errors import ArgumentError

_DEFAULT_MEGABYTES = 256
_BLOCK_BYTES = 4096
_ABANDONED_SECONDS = 600


class _File(NamedTuple):
    """One of the cache's own files. Files sort by their last use."""

    used_at: float
    blocks: int
    name: str
    title: str
    is_entry: bool  # and not a lock, or half written


def keeps_kernels() -> bool:
    """Whether kernels are cached at all. `GEN9SIM_CACHE_MB=0` turns that off."""
    return _megabytes() > 0


def make_room(folder: Path, name: str, size_bytes: int) -> bool:
    """Counts a new entry, and evicts others if need be.

    Gives False for a kernel too large to keep.
    """
    # A process that keeps no kernels leaves those of other processes alone.
    most = int((_megabytes() or _DEFAULT_MEGABYTES) * 1e6) // _BLOCK_BYTES
    needed, slack = _blocks(size_bytes), most // 4
    if needed > slack and name.startswith(f"{KERNEL}-"):
        return False
    try:
        with open(folder / LEDGER, "ab", buffering=0, opener=open_plainly) as ledger:
            ledger.write(bytes(needed))
            counted = ledger.tell()
            if counted > most or counted == needed:  # a new ledger knows nothing yet
                kept = _trim(folder, most - max(slack, needed), slack)
                meanwhile = max(os.fstat(ledger.fileno()).st_size - counted, 0)
                # Even if the tools alone are over the bound, the next look must be some way off.
                ledger.truncate(min(kept, most - slack) + needed + meanwhile)
    except OSError:
        _trim(folder, most - max(slack, needed), slack)
    return True


def open_plainly(path: str, flags: int) -> int:
    """An opener that follows no link, waits on no pipe, and makes a new file private."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0), 0o600)


def _megabytes() -> float:
    text = os.environ.get("GEN9SIM_CACHE_MB") or _DEFAULT_MEGABYTES
    with contextlib.suppress(ValueError):
        if 0 <= float(text) * 1e6 < math.inf:
            return float(text)
    raise ArgumentError(
        f"GEN9SIM_CACHE_MB is {text!r}; give a number of megabytes, such as {_DEFAULT_MEGABYTES},"
        " or 0 to keep no kernels"
    )


def _blocks(size_bytes: int) -> int:
    return size_bytes // _BLOCK_BYTES + 1


def _trim(folder: Path, most_blocks: int, tool_blocks: int) -> int:
    """Deletes abandoned files, then the oldest until the rest fit.

    Gives the blocks that are left.
    """
    files = sorted(_our_files(folder))
    spared = _tools_in_use(files, tool_blocks)
    total, abandoned_before = sum(file.blocks for file in files), time.time() - _ABANDONED_SECONDS
    for file in files:
        is_abandoned = not file.is_entry and file.used_at < abandoned_before
        if is_abandoned or (total > most_blocks and file not in spared):
            with contextlib.suppress(OSError):
                (folder / file.name).unlink(missing_ok=True)
                total -= file.blocks
    return total


def _tools_in_use(oldest_first: list[_File], most_blocks: int) -> set[_File]:
    """The tools' entries to spare: the last used of each title, then as many more as fit.

    Two installs may share the folder. A process reads a tool only once, so by age alone its kernels
    would push it out.
    """
    tools = [file for file in oldest_first if file.is_entry and file.title != KERNEL]
    spared = set({file.title: file for file in tools}.values())
    room = most_blocks - sum(file.blocks for file in spared)
    for file in reversed(tools):
        if file not in spared and (room := room - file.blocks) >= 0:
            spared.add(file)
    return spared


def _our_files(folder: Path) -> list[_File]:
    files = []
    with os.scandir(folder) as listing:
        for item in listing:
            with contextlib.suppress(OSError):  # another process has deleted it
                if (match := OURS.fullmatch(item.name)) and item.is_file(follow_symlinks=False):
                    status, is_entry = item.stat(), not match["passing"]
                    blocks = _blocks(status.st_size)
                    files.append(
                        _File(status.st_mtime, blocks, item.name, match["title"], is_entry)
                    )
    return files
