"""`cases`, the public strategy. Hypothesis is imported only when it is called."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import ir
from ir.device import DISPATCH_WIDTHS
from ir.types import ALL_TYPES
from sim.errors import ArgumentError
from sim.testing.case import Case
from sim.testing.generator.choices import ON_REQUEST, Feature
from sim.tools.arguments import parse_widths

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

FEATURES = {
    "calls": Feature.CALLS,
    "unstructured": Feature.UNSTRUCTURED,
    "shared": Feature.SHARED,
    "atomics": Feature.ATOMICS,
    "neighbours": Feature.NEIGHBOURS,
    "counted_loops": Feature.COUNTED_LOOPS,
    "subgroups": Feature.SUBGROUPS,
    "images": Feature.IMAGES,
    "math": Feature.INEXACT,
    # These two rewrite the finished program.
    "pointers": Feature.NONE,
    "float_modes": Feature.NONE,
}


class MissingExtraError(ir.Error, ImportError):
    """An optional dependency is not installed."""


def cases(
    *,
    widths: Iterable[int] | int = DISPATCH_WIDTHS,
    types: Iterable[ir.Type] = ALL_TYPES,
    size: int = 20,
    features: Iterable[str] = ("calls", "unstructured", "shared", "atomics", "neighbours"),
) -> SearchStrategy[Case]:
    """A Hypothesis strategy for a `Case` whose program is valid, ends, and has no finding.

    A program has one of `widths`, some of `types` and u32, at most `size` statements, and some of
    `features`. Further ones are "math", the functions that are not correctly rounded, "pointers",
    "counted_loops", "images", "float_modes", and "subgroups", the only one that makes results
    depend on the width.

    Turn Hypothesis's deadline off, since programs differ much in how long they take:

        from hypothesis import given, settings

        @settings(deadline=None)
        @given(sim.testing.cases())
        def test_my_pass(case):
            sim.testing.assert_equivalent(case, my_pass)
    """
    try:
        from sim.testing.generator.strategies import guarded_cases
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "hypothesis":
            raise
        raise MissingExtraError(
            "sim.testing.cases needs Hypothesis; run: pip install 'gen9sim[testing]'"
        ) from None
    if not isinstance(size, int) or size < 1:
        raise ArgumentError(f"size is {size!r}; give a count of statements, 1 or more")
    allowed = Feature.NONE
    for name in (names := _parse_choices("features", features, list(FEATURES))):
        allowed |= FEATURES[name]
    return guarded_cases(
        widths=parse_widths(widths),
        types=_parse_choices("types", types, list(ALL_TYPES)),
        size=size,
        features=allowed,
        always=allowed & ON_REQUEST | Feature.IDIOMS,
        pointers="pointers" in names,
        float_modes="float_modes" in names,
    )


def _parse_choices(what: str, given: Iterable[Any], known: list[Any]) -> list[Any]:
    """Checks the items of an option, and puts them in the order of `known`.

    A set then gives the same programs in each process.
    """
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for item in items:
        if item not in known:
            raise ArgumentError(f"{what} has {item!r}; choose from {', '.join(map(repr, known))}")
    return [item for item in known if item in items]
