"""Reads and writes entries, under the names that `entry_name` gives."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from sim.cache.bound import make_room, open_plainly
from sim.cache.folder import cache_dir
from sim.cache.names import lock_name, partial_name

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MOST_WAIT_SECONDS, _POLL_SECONDS = 120.0, 0.05


def has_entry(name: str) -> bool:
    return os.path.isfile(cache_dir() / name)


def read_entry(name: str) -> bytes | None:
    """None unless it is just what was written under this name. Reading marks it as used."""
    path = cache_dir() / name
    try:
        if not path.is_file():
            return None
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(name, data):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data


def write_entry(name: str, data: bytes) -> None:
    """Other processes see the whole entry or none of it."""
    folder, stored = cache_dir(), _checksum(name, data) + data
    partial = folder / partial_name(name)
    try:
        with contextlib.suppress(OSError):
            if make_room(folder, name, len(stored)):
                with open(partial, "xb", opener=open_plainly) as file:
                    file.write(stored)
                _move_folder_aside(folder / name)
                partial.replace(folder / name)
    finally:
        _remove(partial)


@contextlib.contextmanager
def turn_to_make(name: str) -> Iterator[None]:
    """Waits while another process makes this entry; look for it again once inside.

    The lock only saves work. So it is done without where there are no locks, or if its holder
    hangs. The system frees it if its holder dies.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, ImportError):
            path = cache_dir() / lock_name(name)
            lock = stack.enter_context(open(path, "ab", opener=open_plainly))
            stack.callback(_remove, path)
            _wait_for_lock(lock.fileno())
        yield


def _checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\0" + data).digest()


def _move_folder_aside(path: Path) -> None:
    """What is in it is not ours to delete."""
    if path.is_dir():
        try:
            path.rmdir()
        except OSError:
            path.rename(f"{path}.{os.urandom(4).hex()}.moved")


def _wait_for_lock(descriptor: int) -> None:
    import fcntl

    deadline = time.monotonic() + _MOST_WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(_POLL_SECONDS)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
