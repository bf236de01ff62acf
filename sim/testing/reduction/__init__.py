"""`reduce`, which makes a failing case smaller by editing its IR, and the decorator `reducing`."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ir.phrases import count
from sim.errors import ArgumentError
from sim.testing.case import Case, copy_case
from sim.testing.under_hypothesis import is_reported_run

_P = ParamSpec("_P")
_T = TypeVar("_T")

_FILE_NAME = "reduced.gir"
_MOST_LINES = 200
_is_reducing = contextvars.ContextVar("is_reducing", default=False)


def reduce(case: Case, fails: Callable[[Case], object], *, max_seconds: float = 30.0) -> Case:
    """A smaller case for which `fails` is still true: the smallest found in `max_seconds`.

    It removes instructions, blocks, invocations, arguments and data, and puts constants for
    values. `fails` sees only programs that are valid and end. The result has no kind of finding
    that `case` does not have.
    """
    from sim.testing.reduction.search import Search

    if not isinstance(case, Case):
        raise ArgumentError(f"reduce takes a Case, not a {type(case).__name__}; make one first")
    token = _is_reducing.set(True)
    try:
        return Search(case, fails, max_seconds).run()
    finally:
        _is_reducing.reset(token)


def reducing(test: Callable[_P, _T]) -> Callable[_P, _T]:
    """Decorates a test that takes a `Case`. If it raises, a note on the error has a reduced case.

    That case raises an error of the same type. Put this decorator below Hypothesis's `given`.
    """
    if not callable(test):
        raise ArgumentError(f"reducing decorates a test function, not a {type(test).__name__}")

    @functools.wraps(test)
    def wrapper(*args: _P.args, **named: _P.kwargs) -> _T:
        __tracebackhide__ = True
        case = next((v for v in (*args, *named.values()) if isinstance(v, Case)), None)
        if case is None:
            raise ArgumentError(f"{test.__name__} got no Case; put @reducing below @given(cases())")

        def call(other: Case) -> _T:
            __tracebackhide__ = True
            other = copy_case(other)
            return test(
                *(other if value is case else value for value in args),  # type: ignore[arg-type]
                **{name: other if value is case else value for name, value in named.items()},  # type: ignore[arg-type]
            )

        def raises(kind: type, other: Case) -> bool:
            try:
                call(other)
            except Exception as error:
                return type(error) is kind
            return False

        try:
            return call(case)
        except Exception as error:
            if is_time_to_reduce() and getattr(error, "case", None) is None:
                with contextlib.suppress(ArgumentError):  # the failure does not repeat
                    smaller = reduce(case, functools.partial(raises, type(error)))
                    error.add_note(format_reduced(smaller, "copy the text"))
            raise

    return wrapper


def is_time_to_reduce() -> bool:
    """Whether a failure should be reduced: not within a reduction, and only if it is reported."""
    return not _is_reducing.get() and is_reported_run()


def as_file(case: Case) -> Case:
    """Gives the case with the lines of its own text as its locations."""
    return Case.parse(str(case), file=_FILE_NAME)


def format_reduced(case: Case, how_to_save: str) -> str:
    """The text of a reduced case, under a line that says how to keep it."""
    lines = str(case).splitlines()
    if (more := len(lines) - _MOST_LINES) > 0:
        lines[_MOST_LINES:] = [f"... and {more} more lines"]
    size = count(sum(1 for _ in case.program.instructions()), "instruction")
    headline = f"Reduced to {size}. No file is written; to keep it as {_FILE_NAME}, {how_to_save}:"
    return "\n".join([headline, "", *lines])
