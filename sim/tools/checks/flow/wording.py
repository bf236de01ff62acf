"""Sets of invocations, as lists and in words."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ir.bit_sets import members

_MOST_RANGES = 8


def numbered(lanes: int, first: int = 0) -> list[int]:
    """The numbers of a mask's lanes, where lane 0 has the number `first`."""
    return [first + lane for lane in members(lanes)]


def named(indices: Sequence[int]) -> str:
    """As "invocations 0-7, 16". The indices are sorted."""
    runs = itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    ranges = [[index for _, index in run] for _, run in runs]
    texts = [f"{run[0]}" + f"-{run[-1]}" * (len(run) > 1) for run in ranges[:_MOST_RANGES]]
    rest = sum(map(len, ranges[_MOST_RANGES:]))
    noun = "invocation" if len(indices) == 1 else "invocations"
    return f"{noun} {', '.join(texts)}" + f" and {rest} more" * (rest > 0)
