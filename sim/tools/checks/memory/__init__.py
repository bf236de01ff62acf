"""Finds accesses that are out of bounds, misaligned or in a race."""

from sim.tools.checks.memory.check import MemoryCheck

__all__ = ["MemoryCheck"]
