"""Escape counts for 512 x 512 points: a loop that lanes leave at different times."""

from __future__ import annotations

import numpy as np

import ir
from benchmarks.workloads.workload import Arguments, Array, Grid, Workload, scaled


def kernel(k: ir.KernelBuilder) -> None:
    counts = k.buffer("counts", ir.u32)
    size, limit = k.uniform("size", ir.u32), k.uniform("limit", ir.u32)
    pitch = k.uniform("pitch", ir.f32)
    column, row = k.global_id(0), k.global_id(1)
    with k.if_((column < size) & (row < size)):
        cx = column.cast(ir.f32) * pitch - 2.0
        cy = row.cast(ir.f32) * pitch - 1.5
        x, y, count = k.var(0.0, ir.f32), k.var(0.0, ir.f32), k.var(0, ir.u32)
        with k.while_(lambda: count < limit):
            xx, yy = x * x, y * y
            with k.if_(xx + yy > 4.0):
                k.break_()
            y.set(2.0 * x * y + cy)
            x.set(xx - yy + cx)
            count += 1
        counts[row * size + column] = count


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    size = scaled(512, scale, power=2)
    args = {
        "counts": np.full((size, size), 0xFFFFFFFF, np.uint32),
        "size": np.uint32(size),
        "limit": np.uint32(256),
        "pitch": np.float32(3 / size),
    }
    return args, (size, size)


def reference(
    counts: Array, size: np.uint32, limit: np.uint32, pitch: np.float32
) -> dict[str, Array]:
    steps = np.arange(int(size), dtype=np.float32) * pitch
    cx, cy = np.meshgrid(steps - np.float32(2), steps - np.float32(1.5))
    x, y, counts = np.zeros_like(cx), np.zeros_like(cy), np.zeros_like(counts)
    inside = np.ones(counts.shape, bool)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(limit):
            xx, yy = x * x, y * y
            inside &= xx + yy <= 4
            x, y = xx - yy + cx, 2 * x * y + cy
            counts += inside
    return {"counts": counts}


# The orbit is chaotic: a fused multiply-add would change the counts.
WORKLOAD = Workload("mandelbrot", (8, 8), inputs, reference, contract=False, kernel=kernel)
