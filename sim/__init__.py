"""The simulator of gen9sim: runs kernels over numpy arrays, with no GPU."""

from ir import __version__ as __version__
from sim import testing
from sim.errors import (
    ArgumentError,
    ExecutionError,
    KernelAssertionError,
    OutOfBoundsWarning,
    StepLimitError,
)
from sim.runtime.images import Image, Sampler
from sim.runtime.memory import Memory
from sim.runtime.ranges import NDRange
from sim.runtime.running import run
from sim.tools.captures import Capture
from sim.tools.checks import check
from sim.tools.checks.findings import CheckReport, Event, Finding, Suppression
from sim.tools.debugger import Debugger, trace
from sim.tools.graphs import GraphReport, check_graph, profile_graph, run_graph
from sim.tools.kernel_files import load
from sim.tools.profiling import profile
from sim.tools.profiling.counters import Counters, Profile
from sim.tools.tuning import tune
from sim.tools.widths import compare_widths
from sim.tools.widths.baseline import BaselineError
from sim.tools.widths.report import WidthReport
from sim.tools.widths.results import WidthDifference, WidthRow

__all__ = [
    "ArgumentError",
    "BaselineError",
    "Capture",
    "CheckReport",
    "Counters",
    "Debugger",
    "Event",
    "ExecutionError",
    "Finding",
    "GraphReport",
    "Image",
    "KernelAssertionError",
    "Memory",
    "NDRange",
    "OutOfBoundsWarning",
    "Profile",
    "Sampler",
    "StepLimitError",
    "Suppression",
    "WidthDifference",
    "WidthReport",
    "WidthRow",
    "check",
    "check_graph",
    "compare_widths",
    "load",
    "profile",
    "profile_graph",
    "run",
    "run_graph",
    "testing",
    "trace",
    "tune",
]
