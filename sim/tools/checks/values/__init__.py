"""Unset values, division by zero, shuffles from inactive lanes, NaN and infinity."""

from sim.tools.checks.values.check import ValueCheck, noted_kernel

__all__ = ["ValueCheck", "noted_kernel"]
