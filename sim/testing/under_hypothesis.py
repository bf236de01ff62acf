"""What the helpers know of the Hypothesis test around them. Nothing here imports Hypothesis."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple


class Example(NamedTuple):
    """One of the examples that Hypothesis tries in a run of a test."""

    run: object  # the same for all of them
    data: Any  # Hypothesis's record of this one
    most: int  # how many the run has if none fails

    def has_failed(self) -> bool:
        return getattr(self.data, "interesting_origin", None) is not None


def _build_context() -> Any:
    control = sys.modules.get("hypothesis.control")
    return (
        control.current_build_context() if control and control.currently_in_test_context() else None
    )


def current_example() -> Example | None:
    """The example being tried. None for an `@example`, a replayed failure, or outside a test."""
    context = _build_context()
    if context is None or context.is_final:
        return None
    # Hypothesis has no name for a run, but makes a random generator for each.
    run = getattr(context.data, "_random", None)
    return run and Example(run, context.data, sys.modules["hypothesis"].settings().max_examples)


def is_reported_run() -> bool:
    """Whether this is a run that Hypothesis reports: of a failing test's many, only the last."""
    context = _build_context()
    return context is None or bool(context.is_final)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Turns off the line tracing that Hypothesis starts after a failure.

    It traces to name the lines that only failing runs reach. That makes the simulator several times
    slower, and its lines are no help. Debuggers and coverage tools keep their tracers.
    """
    tracer = sys.gettrace()
    if not str(getattr(tracer, "__module__", "")).startswith("hypothesis."):
        yield
        return
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracer)
