"""The int64s that the hook of the value check shares with Python.

An origin is a u32 that says where an unset value came from. One with `UNDEFINED` is of an undefined
result: it holds the op's number, the invocation, and for a shuffle the lane that it asked for.
`Origins` numbers the others.
"""

from __future__ import annotations

import enum

from sim.engines.interpreter.bytecode import Site

UNDEFINED = 1 << 31
UNDEFINED_SHIFT, INVOCATION_SHIFT = 16, 5
MOST_UNDEFINED = UNDEFINED >> UNDEFINED_SHIFT
MOST_VALUES = 4


class Own(enum.IntEnum):
    """The words that each site has of its own."""

    RECORD = Site.OWN  # the address of its `Record`
    SIZES = Site.OWN + 1  # a byte for each argument: its size
    SOURCES = Site.OWN + 2  # the address of their records, if the first argument is an origin
    SOURCE_COUNT = Site.OWN + 3
    CLOCK = Site.OWN + 4  # the address of the count of records in use


class Record(enum.IntEnum):
    """The int64s of a fault: how many lanes had it, and all about the first."""

    COUNT = 0
    TIME = 1
    SITE = 2
    WORKGROUP = 3  # x, y and z
    INVOCATION = 6  # if the instruction's first channel is 0
    VALUES = 7
    WORDS = VALUES + MOST_VALUES
