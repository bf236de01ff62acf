"""Lets a process fork while its other threads run kernels.

The child has only the thread that forked, so it must not inherit a lock or an import that another
thread is in the middle of. A fork therefore waits for a moment at which there is none. Running
kernels, lowering them and waiting for other processes do not delay it.
"""

from __future__ import annotations

import _imp
import contextlib
import functools
import logging  # noqa: F401 (see the end)
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from sim.engines.compat import global_locks

_PACKAGES = ("ir", "gen9", "sim")
_POLL_SECONDS, _TRY_SECONDS = 0.001, 0.2
_MOST_WAIT_SECONDS = 120.0  # a thread may be waiting for the one that forks
_T = TypeVar("_T")

_gate: Any = threading.RLock()
_inside: set[int] = set()  # the threads in `without_forks`
_held: dict[int, contextlib.ExitStack] = {}  # by the thread that forks


def without_forks(function: Callable[[], _T]) -> _T:
    """Calls a function that soon returns. Other threads may too, but none forks meanwhile."""
    me = threading.get_ident()
    if me in _inside:
        return function()
    try:
        with _gate:
            _inside.add(me)
        return function()
    finally:
        _inside.discard(me)


def holds_a_lock() -> bool:
    """Whether this thread holds a lock that a fork or LLVM needs, as it may in a signal handler."""
    return any(lock._is_owned() for lock in (_gate, *global_locks()))


def in_each_child(function: Callable[[], object]) -> None:
    """Has a function called in the child after each fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


def _before_fork() -> None:
    """Waits until the other threads are at a safe point, and keeps them there.

    It takes all the locks or none, as other threads take them in any order.
    """
    deadline = time.monotonic() + _MOST_WAIT_SECONDS
    while len(sys._current_frames()) > 1 and time.monotonic() < deadline:
        with contextlib.ExitStack() as locks:
            if _has_stopped_others(locks):
                _held[threading.get_ident()] = locks.pop_all()
                return
        time.sleep(_POLL_SECONDS)


def _has_stopped_others(locks: contextlib.ExitStack) -> bool:
    """Tries to take every lock into `locks`, and says whether it is now safe to fork."""

    def take(lock: Any) -> bool:
        if is_taken := bool(lock.acquire(timeout=_TRY_SECONDS)):
            locks.callback(lock.release)
        return is_taken

    if not take(_gate):
        return False
    deadline = time.monotonic() + _TRY_SECONDS
    while _inside - {threading.get_ident()}:
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    # Finalisers, and the program's own use of numba, take these outside `without_forks`.
    foreign = list(global_locks())
    if not all(map(take, foreign)):
        return False
    _imp.acquire_lock()  # no import starts from here on
    locks.callback(_imp.release_lock)
    return not _is_another_importing() and foreign == list(global_locks())


def _is_another_importing() -> bool:
    """Whether another thread is in an import that our code began.

    The program's own imports do not count, as they may never end.
    """
    for thread, innermost in sys._current_frames().items():
        if thread != threading.get_ident():
            is_importing = False
            for frame, _ in traceback.walk_stack(innermost):
                is_importing |= frame.f_code.co_filename == "<frozen importlib._bootstrap>"
                if is_importing and _is_ours(str(frame.f_globals.get("__name__"))):
                    return True
    return False


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in _PACKAGES


def _after_fork() -> None:
    if locks := _held.pop(threading.get_ident(), None):
        locks.close()


def _after_fork_in_child() -> None:
    if threading.get_ident() in _held and sys.version_info < (3, 12):
        _unlock_cached_properties()
    _after_fork()


def _unlock_cached_properties() -> None:
    """Gives our cached properties new locks.

    In Python 3.11 each has one lock for all objects, which is held while it computes.
    """
    for name, module in list(sys.modules.items()):
        for kind in vars(module).values() if module and _is_ours(name) else ():
            if isinstance(kind, type) and kind.__module__ == name:
                for member in vars(kind).values():
                    if type(member) is functools.cached_property:
                        vars(member)["lock"] = threading.RLock()


# The hook that was registered last runs first. That of `logging` takes a lock which numba needs, so
# it has to be there already: we would otherwise wait for a thread that waits for us.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
