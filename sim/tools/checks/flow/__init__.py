"""Faults of control flow: divergent barriers, loops that do not end, and `unreachable`."""

from sim.tools.checks.flow.check import FlowCheck

__all__ = ["FlowCheck"]
