"""Blelloch's exclusive prefix sum of each block of 512 values, and each block's total."""

from __future__ import annotations

import numpy as np

from benchmarks.workloads.workload import Arguments, Array, Grid, Shader, scaled

BLOCK = 512


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    n = scaled(1 << 20, scale)
    args = {
        "values": rng.integers(0, 1000, n, np.uint32),
        "prefixes": np.full(n, 0xFFFFFFFF, np.uint32),
        "totals": np.full(-(-n // BLOCK), 0xFFFFFFFF, np.uint32),
        "n": np.uint32(n),
    }
    return args, (-(-n // 2),)


def reference(values: Array, **_: object) -> dict[str, Array]:
    blocks = np.pad(values, (0, -len(values) % BLOCK)).reshape(-1, BLOCK)
    sums = blocks.cumsum(axis=1)
    return {"prefixes": (sums - blocks).ravel()[: len(values)], "totals": sums[:, -1]}


SHADER = Shader("scan", (BLOCK // 2,), inputs, reference)
