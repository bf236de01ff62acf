"""The product of two square matrices, by 16 x 16 tiles in shared memory."""

from __future__ import annotations

import numpy as np

from benchmarks.workloads.workload import Arguments, Array, Grid, Shader, scaled, unwritten


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    n = scaled(320, scale, power=3)
    a, b = rng.standard_normal((2, n, n), np.float32)
    return {"a": a, "b": b, "c": unwritten((n, n)), "n": np.uint32(n)}, (n, n)


def reference(a: Array, b: Array, **_: object) -> dict[str, Array]:
    return {"c": np.einsum("ij,jk", a, b, dtype=np.float64)}


SHADER = Shader("tiled_matmul", (16, 16), inputs, reference, tolerance=1e-5)
