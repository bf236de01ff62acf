"""Where a generator's decisions come from: a seeded random source, or Hypothesis."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import TypeVar

import attrs

_T = TypeVar("_T")


@attrs.frozen
class Choices:
    """`below(n)` gives a number from 0 to n - 1.

    Generators put the simplest outcome at 0, so smaller numbers make a smaller program.
    """

    below: Callable[[int], int]

    @classmethod
    def seeded(cls, seed: int) -> Choices:
        return cls(random.Random(seed).randrange)

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self.below(len(options))]

    def one_in(self, n: int) -> bool:
        return self.below(n) == n - 1

    def more(self, average: int) -> bool:
        """Whether a list goes on. Asked before each item, it lets a shrinker drop any one."""
        return self.below(average + 1) != 0
