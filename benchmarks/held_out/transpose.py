"""A matrix transposed through 32 x 32 tiles in shared memory, four rows for each invocation."""

from __future__ import annotations

import numpy as np

from benchmarks.workloads.workload import Arguments, Array, Grid, Shader, scaled, unwritten

TILE, ROWS = 32, 8


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    width, height = scaled(2560, scale, power=2), scaled(1600, scale, power=2)
    args = {
        "source": rng.random((height, width), np.float32),
        "transposed": unwritten((width, height)),
        "width": np.uint32(width),
        "height": np.uint32(height),
    }
    return args, (width, -(-height // TILE) * ROWS)


def reference(source: Array, **_: object) -> dict[str, Array]:
    return {"transposed": source.T}


SHADER = Shader("transpose", (TILE, ROWS), inputs, reference)
