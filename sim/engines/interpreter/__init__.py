"""The interpreter: compiled once per install, it runs any kernel at once.

`packing` turns lane code into arrays, laid out as `layout` says. `schedule` is the numba function
that runs workgroups, threads and blocks; it leaves the ops of a block to the vector `handlers`.
"""

from sim.engines.interpreter.executable import InterpretedKernel
from sim.engines.interpreter.loader import is_loaded, is_ready

__all__ = ["InterpretedKernel", "is_loaded", "is_ready"]
