"""Each workgroup sorts 256 keys by a bitonic network in shared memory."""

from __future__ import annotations

import numpy as np

from benchmarks.workloads.workload import Arguments, Array, Grid, Shader, scaled

BLOCK = 256


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    keys = rng.integers(0, 1 << 32, (scaled(1024, scale), BLOCK), np.uint32)
    return {"keys": keys}, (keys.size,)


def reference(keys: Array) -> dict[str, Array]:
    return {"keys": np.sort(keys, axis=1)}


SHADER = Shader("bitonic_sort", (BLOCK,), inputs, reference)
