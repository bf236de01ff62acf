"""Linux tends to wake a thread on its waker's core, and to leave it there for a while."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator

_this_core: Callable[[], int] | None = None
if hasattr(os, "sched_setaffinity"):
    _this_core = getattr(ctypes.PyDLL(None), "sched_getcpu", None)


def cores_for(helpers: int) -> set[int]:
    """Ours, but for the one that we are on if the rest suffice. Empty where we have no say."""
    if _this_core is None:
        return set()
    cores = os.sched_getaffinity(0)
    if helpers < len(cores):
        cores.discard(_this_core())
    return cores


def place(native_id: int | None, cores: set[int]) -> None:
    """An id of 0 is the calling thread."""
    if cores and native_id is not None:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(native_id, cores)


@contextlib.contextmanager
def placed(cores: set[int]) -> Iterator[None]:
    """Places the calling thread for a while."""
    before = os.sched_getaffinity(0) if cores else set()
    place(0, cores)
    try:
        yield
    finally:
        place(0, before)
