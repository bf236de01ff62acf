"""Lowering of a valid program to lane code."""

from sim.lowering.program import lower

__all__ = ["lower"]
