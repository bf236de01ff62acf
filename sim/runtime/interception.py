"""Lets a tool make the runs that a user's function asks `sim.run` for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Protocol

import gen9
import ir
from sim.runtime.binaries import Groups
from sim.runtime.binding.names import Arguments


class Interceptor(Protocol):
    """What takes the place of `sim.run` in a context."""

    def run(
        self,
        kernel: ir.Program | gen9.Binary,
        args: Arguments | None,
        groups: Groups,
        options: Mapping[str, Any],
    ) -> None:
        """Makes a run. The runs that it makes in turn are not intercepted."""

    def claims(self, args: Arguments | None) -> bool:
        """Whether a run from outside the context, as on another thread, belongs to it."""


ACTIVE: list[Interceptor] = []  # of all threads, so that other runs pay for one test
_current: ContextVar[Interceptor | None] = ContextVar("interceptor")


@contextlib.contextmanager
def intercepting(interceptor: Interceptor | None) -> Iterator[None]:
    """Gives the runs in a context to an interceptor, or with None keeps them from all."""
    token = _current.set(interceptor)
    if interceptor:
        ACTIVE.append(interceptor)
    try:
        yield
    finally:
        _current.reset(token)
        if interceptor:
            ACTIVE.remove(interceptor)


def find_interceptor(args: Arguments | None) -> Interceptor | None:
    """The interceptor of a run with these arguments, if it has one."""
    with contextlib.suppress(LookupError):
        if (own := _current.get()) is None or own in ACTIVE:  # a task may outlive its context
            return own
    return next((each for each in ACTIVE[::-1] if each.claims(args)), None)
