"""Keeps the helpers quick inside a Hypothesis test. Nothing here imports Hypothesis."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator


def is_reported_run() -> bool:
    """Whether this is a run that Hypothesis reports: of a failing test's many, only the last."""
    control = sys.modules.get("hypothesis.control")
    if control is None or not control.currently_in_test_context():
        return True
    return bool(control.current_build_context().is_final)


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
