"""The product of two 256 x 256 matrices, one invocation for each element."""

from __future__ import annotations

import numpy as np

import ir
from benchmarks.workloads.workload import Arguments, Array, Grid, Workload, scaled, unwritten


def kernel(k: ir.KernelBuilder) -> None:
    a, b, c = k.buffer("a", ir.f32), k.buffer("b", ir.f32), k.buffer("c", ir.f32)
    n = k.uniform("n", ir.u32)
    column, row = k.global_id(0), k.global_id(1)
    with k.if_((column < n) & (row < n)):
        total = k.var(0.0, ir.f32)
        with k.range(0, n) as i:
            total += a[row * n + i] * b[i * n + column]
        c[row * n + column] = total


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    n = scaled(256, scale, power=3)
    a, b = rng.standard_normal((n, n), np.float32), rng.standard_normal((n, n), np.float32)
    return {"a": a, "b": b, "c": unwritten((n, n)), "n": np.uint32(n)}, (n, n)


def reference(a: Array, b: Array, c: Array, n: np.uint32) -> dict[str, Array]:
    # Not `@`: BLAS leaves threads spinning on the cores that are about to be timed.
    return {"c": np.einsum("ij,jk", a, b, dtype=np.float64)}


WORKLOAD = Workload("matmul", (16, 8), inputs, reference, tolerance=1e-5, kernel=kernel)
