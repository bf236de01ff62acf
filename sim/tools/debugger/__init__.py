"""Steps through a kernel, and traces an invocation. The interpreter loads when one starts."""

from sim.tools.debugger.stepping import Debugger
from sim.tools.debugger.stops import Breakpoint, Change, Stop, Trace, TraceEntry
from sim.tools.debugger.tracing import trace

__all__ = ["Breakpoint", "Change", "Debugger", "Stop", "Trace", "TraceEntry", "trace"]
