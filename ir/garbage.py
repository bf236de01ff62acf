"""Pauses Python's cycle collector around work that makes many objects and no cycles."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Iterator

_pauses: set[object] = set()  # those that will turn the collector on again


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    pause = object()
    try:
        if gc.isenabled():
            _pauses.add(pause)
            gc.disable()
        yield
    finally:
        if pause in _pauses:
            gc.enable()
            _pauses.discard(pause)


def _end_pauses() -> None:
    """A forked child lacks the thread that would."""
    if _pauses:
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_pauses)
