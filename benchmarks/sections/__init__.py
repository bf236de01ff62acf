"""The parts of the benchmark. Each function takes the settings and gives a table with targets."""

from collections.abc import Callable

from benchmarks.report import Table
from benchmarks.sections import (
    calibration,
    checks,
    compiler_scaling,
    compiler_time,
    compiling,
    cudasim,
    device,
    graphs,
    interpreter,
    kernels,
    latency,
    machine_code,
    memory,
    model,
    profiling,
    quality,
    scaling,
    speed,
    startup,
    tuning,
    widths,
)
from benchmarks.sections.settings import Settings

Sections = dict[str, list[Callable[[Settings], Table]]]

_SPEED: Sections = {
    "native": [speed.native],
    "held-out": [speed.held_out],
    "filters": [speed.filters],
    "pointers": [speed.pointers],
    "bandwidth": [speed.bandwidth],
    "binaries": [speed.binaries],
    "cores": [speed.cores],
    "latency": [latency.measure],
    "compile": [compiling.measure],
    "shaders": [speed.shaders],
}
GROUPS = {"speed": list(_SPEED)}
SECTIONS: Sections = {
    **_SPEED,
    "kernels": [kernels.measure],
    "interpreter": [interpreter.measure],
    "cudasim": [cudasim.measure],
    "machine": [machine_code.measure],
    "checks": [checks.speed],
    "check-memory": [checks.memory],
    "quality": [quality.tuned],
    "held-out-quality": [quality.held_out],
    "compiler": [compiler_time.measure, compiler_scaling.measure],
    "profile": [profiling.measure],
    "tuning": [tuning.measure],
    "model": [model.clpeak, model.opencl_benchmark, model.matrix_product],
    "ocloc-widths": [widths.against_ocloc],
    "widths": [widths.winners],
    "calibration": [calibration.measure],
    "exec": [device.small, device.large, device.transfers, device.startup],
    "startup": [startup.measure],
    "memory": [memory.measure],
    "scaling": [scaling.measure],
    "graphs": [graphs.measure],
}

__all__ = ["GROUPS", "SECTIONS", "Settings"]
