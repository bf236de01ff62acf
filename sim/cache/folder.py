"""Where the cache is."""

from __future__ import annotations

import atexit
import functools
import os
import shutil
import stat
import tempfile
from pathlib import Path


def cache_dir() -> Path:
    """The first that can be written of GEN9SIM_CACHE_DIR, the user's cache and a private folder."""
    chosen = os.environ.get("GEN9SIM_CACHE_DIR")
    if chosen and _make_writable(Path(chosen)):
        return Path(chosen)
    import platformdirs

    usual = platformdirs.user_cache_path("gen9sim", appauthor=False)
    return usual if _make_writable(usual) else _private_folder()


def _make_writable(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK | os.X_OK)


def _private_folder() -> Path:
    """Entries are run as code, so no other user may be able to write here."""
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"gen9sim-{os.getuid()}")
        if _make_writable(folder):
            status = folder.lstat()
            is_ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
            if is_ours and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                return folder
    return _folder_of_this_process()


@functools.cache
def _folder_of_this_process() -> Path:
    folder = tempfile.mkdtemp(prefix="gen9sim-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
