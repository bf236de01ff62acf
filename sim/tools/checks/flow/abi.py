"""The int64s that the barrier hook shares with Python."""

from __future__ import annotations

import enum

from sim.engines.interpreter.bytecode import Site

MOST_LOOPS = Site.OWN - Site.ARGUMENTS  # around one barrier; each is an argument of its hook


class Own(enum.IntEnum):
    """The words that each barrier's site has of its own."""

    MEETING = Site.OWN  # the address of the `Meeting` under way in each slot
    FIRST_FAULTS = Site.OWN + 1  # the address of a meeting for each barrier
    BARRIER = Site.OWN + 2  # its number, in layout order
    IDENTITY = Site.OWN + 3  # equal for barriers that may be copies of one
    LOOPS = Site.OWN + 4


class Meeting(enum.IntEnum):
    """Where each thread of a workgroup waits. An `Arrival` for each thread follows these words."""

    FAULTS = 0
    ARRIVED = 1  # how many threads have
    WORKGROUP = 2  # the x, y and z of the latest fault
    ARRIVALS = 5


class Arrival(enum.IntEnum):
    """One thread's arrival at a barrier."""

    LANES = 0  # zero if the thread has not arrived
    BARRIER = 1
    IDENTITY = 2
    TURNS = 3  # of each loop around the barrier, outermost first
    COUNT = 3 + MOST_LOOPS
