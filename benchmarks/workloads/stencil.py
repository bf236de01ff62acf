"""A 3 x 3 box blur of a 1024 x 1024 image, with coordinates clamped at its edges."""

from __future__ import annotations

import numpy as np

import ir
from benchmarks.workloads.workload import Arguments, Array, Grid, Workload, scaled, unwritten


def kernel(k: ir.KernelBuilder) -> None:
    source, blurred = k.buffer("source", ir.f32), k.buffer("blurred", ir.f32)
    size = k.uniform("size", ir.i32)
    x, y = k.global_id(0).cast(ir.i32), k.global_id(1).cast(ir.i32)
    with k.if_((x < size) & (y < size)):
        total = k.var(0.0, ir.f32)
        for dy in (-1, 0, 1):
            for dx in (-1, 0, 1):
                row, column = k.clamp(y + dy, 0, size - 1), k.clamp(x + dx, 0, size - 1)
                total += source[row * size + column]
        blurred[y * size + x] = total * (1 / 9)


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    size = scaled(1024, scale, power=2)
    shape = size, size
    source = rng.random(shape, np.float32)
    return {"source": source, "blurred": unwritten(shape), "size": np.int32(size)}, shape


def reference(source: Array, blurred: Array, size: np.int32) -> dict[str, Array]:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(source, 1, mode="edge"), (3, 3))
    return {"blurred": windows.mean(axis=(2, 3), dtype=np.float64)}


WORKLOAD = Workload("stencil", (16, 8), inputs, reference, tolerance=1e-6, kernel=kernel)
