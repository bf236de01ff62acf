"""The simulator of gen9sim: runs kernels over numpy arrays, with no GPU."""

from ir import __version__ as __version__
from sim import testing
from sim.checks.entry import check
from sim.checks.findings import CheckReport, Event, Finding
from sim.debugger import Debugger, trace
from sim.errors import (
    ArgumentError,
    ExecutionError,
    KernelAssertionError,
    OutOfBoundsWarning,
    StepLimitError,
)
from sim.graphs.running import GraphReport, check_graph, profile_graph, run_graph
from sim.profiling import Counters, Profile
from sim.running import profile, run
from sim.widths.baseline import BaselineError
from sim.widths.comparison import compare_widths
from sim.widths.outputs import WidthDifference
from sim.widths.report import WidthReport
from sim.widths.row import WidthRow

__all__ = [
    "ArgumentError",
    "BaselineError",
    "CheckReport",
    "Counters",
    "Debugger",
    "Event",
    "ExecutionError",
    "Finding",
    "GraphReport",
    "KernelAssertionError",
    "OutOfBoundsWarning",
    "Profile",
    "StepLimitError",
    "WidthDifference",
    "WidthReport",
    "WidthRow",
    "check",
    "check_graph",
    "compare_widths",
    "profile",
    "profile_graph",
    "run",
    "run_graph",
    "testing",
    "trace",
]
