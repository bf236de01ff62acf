"""The SHA-256 digest of many 64-byte messages, one invocation for each."""

from __future__ import annotations

import hashlib

import numpy as np

from benchmarks.workloads.workload import Arguments, Array, Grid, Shader, scaled

WORDS = 16


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    n = scaled(1 << 15, scale)
    messages = np.zeros((n, 2 * WORDS), np.uint32)
    messages[:, :WORDS] = rng.integers(0, 1 << 32, (n, WORDS), np.uint32)
    # The second block is the padding: a one bit, zeros, and the length in bits.
    messages[:, WORDS], messages[:, -1] = 1 << 31, 32 * WORDS
    digests = np.zeros((n, 8), np.uint32)
    return {"messages": messages, "digests": digests, "n": np.uint32(n), "blocks": np.uint32(2)}, (
        n,
    )


def reference(messages: Array, **_: object) -> dict[str, Array]:
    digests = [hashlib.sha256(row.tobytes()).digest() for row in messages[:, :WORDS].astype(">u4")]
    return {"digests": np.frombuffer(b"".join(digests), ">u4").reshape(-1, 8)}


SHADER = Shader("sha256", (64,), inputs, reference)
