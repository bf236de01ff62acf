"""The parts of the benchmark. Each takes the settings and gives a table with its targets."""

from collections.abc import Callable

from benchmarks.report import Table
from benchmarks.sections import compiling, machine_code, memory, scaling, shaders, speed, startup
from benchmarks.sections.settings import Settings

SECTIONS: dict[str, Callable[[Settings], Table]] = {
    "native": speed.native,
    "interpreter": speed.interpreter,
    "shaders": shaders.measure,
    "machine": machine_code.measure,
    "compile": compiling.measure,
    "startup": startup.measure,
    "memory": memory.measure,
    "scaling": scaling.measure,
}

__all__ = ["SECTIONS", "Settings"]
