"""first_run WORKLOAD...: seconds to read each one's SPIR-V, and extra seconds of its first run."""

import json
import sys
import time

import numpy as np

import ir
import sim
from benchmarks.contestants import OnEngine
from benchmarks.peers import compile_glsl
from benchmarks.workloads import SMALL, named

WARM_UP = """#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() { data[gl_GlobalInvocationID.x] = %du; }
"""


def warm_up() -> None:
    """No cache has this kernel, so every process has loaded the compiler before it is timed."""
    spirv = compile_glsl(WARM_UP % (time.time_ns() % (1 << 32)))
    sim.run(ir.from_spirv(spirv), {0: np.zeros(8, np.uint32)}, groups=1, engine="native")


def first_run(name: str) -> tuple[float, float]:
    workload = named(name)
    spirv, start = workload.spirv, time.perf_counter()
    program = ir.from_spirv(spirv)
    reading = time.perf_counter() - start
    kernel = OnEngine(program, workload.problem(SMALL), "native")
    first = kernel.run()
    kernel.check()
    return reading, first - min(kernel.run(), kernel.run())


if __name__ == "__main__":
    warm_up()
    print(json.dumps([first_run(name) for name in sys.argv[1:]]))
