"""Each workgroup takes a 512-point radix-2 FFT in shared memory."""

from __future__ import annotations

import numpy as np

from benchmarks.workloads.workload import Arguments, Array, Grid, Shader, scaled, unwritten

POINTS = 512


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    shape = scaled(1024, scale), POINTS, 2
    args = {"signals": rng.standard_normal(shape, np.float32), "spectra": unwritten(shape)}
    return args, (shape[0] * POINTS // 2,)


def reference(signals: Array, spectra: Array) -> dict[str, Array]:
    transformed = np.fft.fft(signals.astype(np.float64).view(np.complex128), axis=1)
    return {"spectra": np.concatenate([transformed.real, transformed.imag], axis=2)}


SHADER = Shader("fft", (POINTS // 2,), inputs, reference, tolerance=1e-5)
