"""y = a * x + y over 4M floats: bound by memory."""

from __future__ import annotations

import numpy as np

import ir
from benchmarks.workloads.workload import Arguments, Array, Grid, Workload, scaled


def kernel(k: ir.KernelBuilder) -> None:
    x, y = k.buffer("x", ir.f32), k.buffer("y", ir.f32)
    a, n = k.uniform("a", ir.f32), k.uniform("n", ir.u32)
    i = k.global_id(0)
    with k.if_(i < n):
        y[i] = a * x[i] + y[i]


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    # The 128-wide workgroup keeps the grid under the 65,535 groups that Vulkan guarantees.
    n = scaled(1 << 22, scale)
    x, y = rng.random(n, np.float32), rng.random(n, np.float32)
    return {"x": x, "y": y, "a": np.float32(2.5), "n": np.uint32(n)}, (n,)


def reference(x: Array, y: Array, a: np.float32, n: np.uint32) -> dict[str, Array]:
    return {"y": a * x + y}


WORKLOAD = Workload("saxpy", (128,), inputs, reference, tolerance=2e-7, kernel=kernel)
