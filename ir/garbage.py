"""Helpers that work with Python's garbage collector."""

from __future__ import annotations

import contextlib
import gc
import os
import weakref
from collections.abc import Iterator
from functools import partial
from typing import Any

_pauses: set[object] = set()  # those that will turn the collector on again
_watchers: dict[object, list[object]] = {}


def forget_with(owner: object, table: dict[int, Any]) -> None:
    """Removes the key `id(owner)` when the owner is freed. Call it before you add that key.

    Unlike `weakref.finalize` it runs no Python code. Ctrl-C there would be lost, and would leave
    the entry for the next object that gets the same id.
    """
    token = object()
    removals = partial(table.pop, id(owner)), partial(_watchers.pop, token)
    _watchers[token] = [weakref.ref(owner, removal) for removal in removals]


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """Pauses the cycle collector around work that makes many objects and no cycles."""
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
    """Turns the collector on again in a forked child, which lacks the thread that would."""
    if _pauses:
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_pauses)
