"""2M values counted into 256 bins by their top byte, with one atomic add each."""

from __future__ import annotations

import numpy as np

import ir
from benchmarks.workloads.workload import Arguments, Array, Grid, Workload, scaled


def kernel(k: ir.KernelBuilder) -> None:
    values, bins = k.buffer("values", ir.u32), k.buffer("bins", ir.u32)
    n = k.uniform("n", ir.u32)
    i = k.global_id(0)
    with k.if_(i < n):
        bins.atomic_add(values[i] >> 24, 1)


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    n = scaled(1 << 21, scale)
    values = rng.integers(0, 1 << 32, n, np.uint32)
    return {"values": values, "bins": np.zeros(256, np.uint32), "n": np.uint32(n)}, (n,)


def reference(values: Array, bins: Array, n: np.uint32) -> dict[str, Array]:
    return {"bins": np.bincount(values >> 24, minlength=len(bins))}


WORKLOAD = Workload("histogram", (64,), inputs, reference, kernel=kernel)
