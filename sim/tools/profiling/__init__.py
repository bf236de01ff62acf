"""Counts exactly what a run does.

A hook at the end of each block counts its runs, lanes and splits, and one before each access counts
lines and conflicts. Everything else follows from those and from the instructions themselves.
"""

from sim.tools.profiling.counters import CLASSES, Counters, Measurement, Profile
from sim.tools.profiling.measuring import measure, profile

__all__ = ["CLASSES", "Counters", "Measurement", "Profile", "measure", "profile"]
