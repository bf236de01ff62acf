"""64 rounds of multiply and xor-shift on each of 256K keys: bound by integer arithmetic."""

from __future__ import annotations

import numpy as np

import ir
from benchmarks.workloads.workload import Arguments, Array, Grid, Workload, scaled


def kernel(k: ir.KernelBuilder) -> None:
    keys, hashes = k.buffer("keys", ir.u32), k.buffer("hashes", ir.u32)
    n, rounds = k.uniform("n", ir.u32), k.uniform("rounds", ir.u32)
    i = k.global_id(0)
    with k.if_(i < n):
        h = k.var(keys[i], ir.u32)
        with k.range(0, rounds) as r:
            h.set((h ^ (h >> 16)) * 0x85EBCA6B)
            h.set((h ^ (h >> 13)) * 0xC2B2AE35 + r)
        hashes[i] = h


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    n = scaled(1 << 18, scale)
    args = {
        "keys": rng.integers(0, 1 << 32, n, np.uint32),
        "hashes": np.zeros(n, np.uint32),
        "n": np.uint32(n),
        "rounds": np.uint32(64),
    }
    return args, (n,)


def reference(keys: Array, hashes: Array, n: np.uint32, rounds: np.uint32) -> dict[str, Array]:
    h = keys
    for r in range(rounds):
        h = (h ^ (h >> 16)) * np.uint32(0x85EBCA6B)
        h = (h ^ (h >> 13)) * np.uint32(0xC2B2AE35) + np.uint32(r)
    return {"hashes": h}


WORKLOAD = Workload("hash_loop", (64,), inputs, reference, kernel=kernel)
