"""Fails a property test in which a pass changed none of the programs, and so was not tested."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable
from typing import Any

import attrs

import ir
from sim.testing.trial import MismatchError
from sim.testing.under_hypothesis import Example, current_example


@attrs.define
class _Tally:
    """What one pass has done in one run of a property test."""

    first: ir.Program
    latest: Example
    examples: int = 1
    has_seen_others: bool = False  # than the first program
    has_inlined: bool = False
    is_settled: bool = False  # it changed a program, or the test has failed anyway


_tallies: weakref.WeakKeyDictionary[Any, dict[Hashable, _Tally]] = weakref.WeakKeyDictionary()


def note_result(who: str, transform: object, before: object, after: object) -> None:
    """Notes what a pass made of a program. Raises at the last example if it never changed one."""
    __tracebackhide__ = True
    example = current_example()
    if example is None or not isinstance(before, ir.Program) or transform is ir.inline_calls:
        return
    key = who, getattr(transform, "__code__", None)  # each example may make its lambda anew
    tally = _tallies.setdefault(example.run, {}).setdefault(key, _Tally(before, example))
    if tally.is_settled:
        return
    if not _is_same(before, after):
        # Many passes begin by inlining, which says nothing of the rest of them.
        tally.has_inlined = _is_inlined(before, after)
        tally.is_settled = not tally.has_inlined
    if example.data is not tally.latest.data:
        tally.is_settled |= tally.latest.has_failed()
        tally.examples, tally.latest = tally.examples + 1, example
    tally.has_seen_others = tally.has_seen_others or before != tally.first
    if tally.examples >= example.most and tally.has_seen_others and not tally.is_settled:
        raise _idle_error()(
            f"{who} never changed a program in {tally.examples} examples"
            f"{', apart from inlining calls' * tally.has_inlined}, so the test shows nothing; "
            "check what the pass matches, raise max_examples, or give cases() the types and "
            "features that it needs"
        )


def _is_same(before: ir.Program, after: object) -> bool:
    return after is before or (
        isinstance(after, ir.Program)
        and attrs.evolve(after, properties=before.properties) == before
    )


def _is_inlined(before: ir.Program, after: object) -> bool:
    return isinstance(after, ir.Program) and _is_same(ir.inline_calls(before), after)


@functools.cache
def _idle_error() -> type[MismatchError]:
    """A failed health check, which Hypothesis reports at once: no example is to blame."""
    from hypothesis.errors import FailedHealthCheck

    class IdlePassError(MismatchError, FailedHealthCheck):
        def __reduce__(self) -> tuple[Any, ...]:
            return MismatchError, self.args

    IdlePassError.__qualname__ = IdlePassError.__name__
    return IdlePassError
