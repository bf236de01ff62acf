"""Each workgroup sums its part of 4M floats by a tree in shared memory, with barriers."""

from __future__ import annotations

import numpy as np

import ir
from benchmarks.workloads.workload import Arguments, Array, Grid, Workload, scaled, unwritten

GROUP = 128


def kernel(k: ir.KernelBuilder) -> None:
    values, sums = k.buffer("values", ir.f32), k.buffer("sums", ir.f32)
    n = k.uniform("n", ir.u32)
    partial = k.shared("partial", ir.f32, GROUP)
    i, local = k.global_id(0), k.local_id(0)
    value = k.var(0.0, ir.f32)
    with k.if_(i < n):
        value.set(values[i])
    partial[local] = value
    k.barrier()
    stride = k.var(GROUP // 2, ir.u32)
    with k.while_(lambda: stride > 0):
        with k.if_(local < stride):
            partial[local] = partial[local] + partial[local + stride]
        k.barrier()
        stride.set(stride >> 1)
    with k.if_(local == 0):
        sums[k.workgroup_id(0)] = partial[0]


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    n = scaled(1 << 22, scale)
    values = rng.random(n, np.float32)
    return {"values": values, "sums": unwritten(-(-n // GROUP)), "n": np.uint32(n)}, (n,)


def reference(values: Array, sums: Array, n: np.uint32) -> dict[str, Array]:
    return {"sums": np.add.reduceat(values, np.arange(0, int(n), GROUP), dtype=np.float64)}


WORKLOAD = Workload("reduction", (GROUP,), inputs, reference, tolerance=1e-6, kernel=kernel)
