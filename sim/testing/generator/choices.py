"""What a random program may contain, and where the generator's decisions come from."""

from __future__ import annotations

import enum
import random
from collections.abc import Callable, Sequence
from typing import TypeVar

import attrs


class Feature(enum.Flag):
    """An optional part of a random program.

    Arithmetic, buffers, private arrays, predicates and structured control flow are always allowed.
    """

    NONE = 0
    CALLS = enum.auto()
    UNSTRUCTURED = enum.auto()  # forward and backward edges that follow no construct
    SHARED = enum.auto()  # shared memory and barriers
    ATOMICS = enum.auto()  # those whose order cannot show
    ORDERED_ATOMICS = enum.auto()  # the result depends on the order in which threads run
    SUBGROUPS = enum.auto()  # the result depends on the width
    STRAY_ADDRESSES = enum.auto()  # out of bounds and unaligned
    UNSET = enum.auto()  # `undef`
    INEXACT = enum.auto()  # the math functions, which need not be correctly rounded
    MACHINE = enum.auto()  # physical registers and flags, regions, NoMask, messages, mixed types
    IMAGES = enum.auto()  # reads, writes, samples and gathers
    # The next five are hard shapes for a compiler. A program with the feature surely has the shape.
    NEIGHBOURS = enum.auto()  # runs of loads and stores at consecutive addresses
    UNIFORM_FLOW = enum.auto()  # uniform loops and branches; uniform values past a divergent loop
    NESTED_LOOPS = enum.auto()  # two or three deep, and lanes leave each at different turns
    FLAG_PRESSURE = enum.auto()  # more than four flags live across a divergent loop
    REGISTER_PRESSURE = enum.auto()  # more than 128 GRFs live across a divergent loop
    # These two are what optimisations look for.
    IDIOMS = enum.auto()  # round constants, operands of small range, and what peepholes match
    COUNTED_LOOPS = enum.auto()  # over private arrays and affine addresses; range checks


EVERYTHING = ~Feature.NONE
ON_REQUEST = Feature.IMAGES | Feature.IDIOMS | Feature.COUNTED_LOOPS
SHAPES = (
    Feature.NEIGHBOURS
    | Feature.UNIFORM_FLOW
    | Feature.NESTED_LOOPS
    | Feature.FLAG_PRESSURE
    | Feature.REGISTER_PRESSURE
)


_T = TypeVar("_T")


@attrs.frozen
class Choices:
    """A source of decisions, seeded or from Hypothesis. `below(n)` gives a number from 0 to n - 1.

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
