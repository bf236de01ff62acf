"""The interpreter, which is compiled once per install and then runs any kernel at once.

`packing` turns lane code into the arrays that `bytecode` describes. `schedule` is the numba
function that runs workgroups, threads and blocks; it leaves the ops of a block to the vector
`handlers`. `interleaving` takes its place for a seeded schedule. `loader` compiles and caches them,
and `executable` gives each worker its memory.
"""

from sim.engines.interpreter.executable import InterpretedKernel
from sim.engines.interpreter.loader import is_loaded, is_ready

__all__ = ["InterpretedKernel", "is_loaded", "is_ready"]
