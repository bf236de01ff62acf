"""Lowering of a valid program to lane code."""

from sim.lir.lower.program import lower

__all__ = ["lower"]
