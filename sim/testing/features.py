"""What a random program may contain."""

from __future__ import annotations

import enum


class Feature(enum.Flag):
    """Arithmetic, buffers, private arrays, predicates and structured control flow need none."""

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


EVERYTHING = ~Feature.NONE
