"""Finds the cache's folder. Entries are run as code, so no other user may be able to change it."""

from __future__ import annotations

import contextlib
import itertools
import os
import shlex
import stat
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sim.engines.forks import without_forks

_MOST_LINKS = 40
_told: set[str] = set()


class _UnsafeError(Exception):
    """Another user could change a folder. The message says how, and how to mend that."""


def cache_dir() -> Path | None:
    """The cache's folder: the first candidate that is safe and can be written."""
    for folder in _candidates():
        try:
            _make_safely(folder := folder.absolute(), is_cache=True)
        except _UnsafeError as why:
            tell_once(str(folder), f"not using {folder} as a cache: {why}")
        except OSError:
            pass
        else:
            if os.access(folder, os.W_OK | os.X_OK):
                return folder
    tell_once(
        "no folder",
        "no folder will do as a cache, so each process compiles everything again; "
        "set GEN9SIM_CACHE_DIR to one that you, and only you, can write",
    )
    return None


def exposure(
    path: Path | str, status: os.stat_result, *, may_be_sticky: bool = False
) -> str | None:
    """Says how another user could change a file or folder, if one could."""
    if not hasattr(os, "geteuid"):  # on Windows the bits say nothing
        return None
    # In a user namespace the system's own folders have another owner than 0.
    if status.st_uid not in (os.geteuid(), 0) and status.st_uid != os.stat("/").st_uid:
        return f"{path} belongs to another user"
    if stat.S_ISLNK(status.st_mode) or (may_be_sticky and status.st_mode & stat.S_ISVTX):
        return None
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return f"other users can write to {path}"
    return None


def tell(message: str) -> None:
    """Prints a notice on stderr. It is not a warning, which a test run may turn into an error."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):  # it may be a file on the disk that is full
            without_forks(partial(print, f"gen9sim: {message}", file=sys.stderr, flush=True))


def tell_once(subject: str, message: str) -> None:
    if subject not in _told:
        _told.add(subject)
        tell(message)


def _candidates() -> Iterator[Path]:
    if chosen := os.environ.get("GEN9SIM_CACHE_DIR"):
        yield Path(chosen)
    import platformdirs

    with contextlib.suppress(RuntimeError):  # there is no home
        yield platformdirs.user_cache_path("gen9sim", appauthor=False)
    if hasattr(os, "geteuid"):
        with contextlib.suppress(OSError):  # no temporary folder has room
            yield Path(without_forks(tempfile.gettempdir), f"gen9sim-{os.geteuid()}")


def _make_safely(folder: Path, *, is_cache: bool, links: int = 0) -> None:
    """Makes a folder, or raises `_UnsafeError` if another user could change the way to it.

    It goes down from the root, and through each link, and makes nothing in an unsafe place.
    """
    paths = list(itertools.accumulate(folder.parts, os.path.join))
    for path in paths:
        is_last = is_cache and path == paths[-1]
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            with contextlib.suppress(FileExistsError):
                os.mkdir(path, stat.S_IRWXU)
                os.chmod(path, stat.S_IRWXU)  # whatever the umask
            status = os.lstat(path)
        is_link = stat.S_ISLNK(status.st_mode)
        if links > _MOST_LINKS or not (is_link or stat.S_ISDIR(status.st_mode)):
            raise NotADirectoryError
        if why := exposure(path, status, may_be_sticky=not is_last):
            mend = "set GEN9SIM_CACHE_DIR to a folder that only you can write"
            if hasattr(os, "geteuid") and status.st_uid == os.geteuid():
                mend = f"run `chmod go-w {shlex.quote(path)}`, or {mend}"
            raise _UnsafeError(f"{why}, and its entries are run as code; {mend}")
        if is_link:
            target = Path(path).parent / os.readlink(path)
            _make_safely(target, is_cache=is_last, links=links + 1)
