"""Each workload is a builder kernel, with its GLSL (.comp) and OpenCL (.cl) twins beside it."""

from benchmarks.workloads import (
    hash_loop,
    histogram,
    mandelbrot,
    matmul,
    nbody,
    reduction,
    saxpy,
    stencil,
)
from benchmarks.workloads.workload import FULL, REDUCED, SMALL, Problem, Shader, Workload

WORKLOADS: list[Workload] = [
    module.WORKLOAD
    for module in (saxpy, mandelbrot, matmul, reduction, hash_loop, histogram, stencil, nbody)
]


def named(name: str) -> Workload:
    return {workload.name: workload for workload in WORKLOADS}[name]


__all__ = ["FULL", "REDUCED", "SMALL", "WORKLOADS", "Problem", "Shader", "Workload", "named"]
