"""Reads and writes entries, under the names that `entry_name` gives."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from gen9 import files
from sim.engines.cache.eviction import make_room, open_plainly
from sim.engines.cache.folder import cache_dir, exposure, tell_once
from sim.engines.cache.names import lock_name, partial_name

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MOST_WAIT_SECONDS, _POLL_SECONDS = 120.0, 0.05


def has_entry(name: str) -> bool:
    with contextlib.suppress(OSError), _opened(name):
        return True
    return False


def read_entry(name: str) -> bytes | None:
    """An entry's data, or None unless it is just what was written. Reading marks it as used."""
    try:
        with _opened(name) as file:
            checksum, data = file.read(_CHECKSUM_BYTES), file.read()
            if checksum != _checksum(name, data):
                return None
            with contextlib.suppress(OSError):
                os.utime(file.fileno() if os.utime in os.supports_fd else file.name)
            return data
    except OSError:
        return None


def write_entry(name: str, data: bytes) -> None:
    """Stores an entry, such that other processes see all of it or none."""
    if (folder := cache_dir()) is None:
        return
    stored, partial = _checksum(name, data) + data, folder / partial_name(name)
    try:
        if make_room(folder, name, len(stored)):
            _move_folder_aside(folder / name)
            files.replace(folder / name, stored, draft=partial, mode=0o600)
    except OSError as error:
        if not isinstance(error, FileNotFoundError):  # another process has cleared the folder
            tell_once(
                f"writing to {folder}",
                f"cannot keep {len(stored):,} bytes of compiled code in {folder} "
                f"({error.strerror or error}), so the next process compiles it again; "
                "make room there, or set GEN9SIM_CACHE_DIR to another folder",
            )


@contextlib.contextmanager
def turn_to_make(name: str) -> Iterator[None]:
    """Waits while another process or thread makes this entry; look for it again once inside.

    The lock only saves work. So it is done without where there are no locks, or if its holder
    hangs. The system frees it if its holder dies.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, ImportError):
            import fcntl

            lock = stack.enter_context(open(_path(lock_name(name)), "ab", opener=open_plainly))
            stack.callback(_remove, Path(lock.name))
            _wait_for_lock(lock.fileno())
            # Closing the file would not free it if a forked child had the file too.
            stack.callback(fcntl.flock, lock.fileno(), fcntl.LOCK_UN)
        yield


def _path(name: str) -> Path:
    if (folder := cache_dir()) is None:
        raise FileNotFoundError
    return folder / name


@contextlib.contextmanager
def _opened(name: str) -> Iterator[BinaryIO]:
    """Opens an entry that no other user could have changed.

    The file that is judged is the one that is read, whatever happens to its name meanwhile.
    """
    path = _path(name)
    with open(path, "rb", opener=open_plainly) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise FileNotFoundError
        if why := exposure(path, status):
            tell_once(
                f"entries of {path.parent}",
                f"{why}, so it is not run; such entries are compiled again and replaced",
            )
            raise PermissionError
        yield file


def _checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\0" + data).digest()


def _move_folder_aside(path: Path) -> None:
    """Moves a folder out of an entry's way. What is in it is not ours to delete."""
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
