"""The pull on each of 2,048 bodies from all the others: bound by float arithmetic."""

from __future__ import annotations

import numpy as np

import ir
from benchmarks.workloads.workload import Arguments, Array, Grid, Workload, scaled, unwritten


def kernel(k: ir.KernelBuilder) -> None:
    bodies, pulls = k.buffer("bodies", ir.f32), k.buffer("pulls", ir.f32)
    n, softening = k.uniform("n", ir.u32), k.uniform("softening", ir.f32)
    i = k.global_id(0)
    with k.if_(i < n):
        x, y, z = bodies[4 * i], bodies[4 * i + 1], bodies[4 * i + 2]
        ax, ay, az = k.var(0.0, ir.f32), k.var(0.0, ir.f32), k.var(0.0, ir.f32)
        with k.range(0, n) as j:
            dx, dy, dz = bodies[4 * j] - x, bodies[4 * j + 1] - y, bodies[4 * j + 2] - z
            inverse = k.rsqrt(dx * dx + dy * dy + dz * dz + softening)
            strength = bodies[4 * j + 3] * inverse * inverse * inverse
            ax += dx * strength
            ay += dy * strength
            az += dz * strength
        pulls[3 * i] = ax
        pulls[3 * i + 1] = ay
        pulls[3 * i + 2] = az


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    n = scaled(2048, scale, power=2)
    args = {
        "bodies": rng.random((n, 4), np.float32),  # x, y, z, mass
        "pulls": unwritten((n, 3)),
        "n": np.uint32(n),
        "softening": np.float32(0.01),
    }
    return args, (n,)


def reference(bodies: Array, pulls: Array, n: np.uint32, softening: np.float32) -> dict[str, Array]:
    positions, masses = bodies[:, :3].astype(np.float64), bodies[:, 3]
    total = np.zeros_like(positions)
    for position, mass in zip(positions, masses, strict=True):
        apart = position - positions
        total += apart * mass / ((apart**2).sum(axis=1, keepdims=True) + softening) ** 1.5
    return {"pulls": total}


WORKLOAD = Workload("nbody", (64,), inputs, reference, tolerance=2e-5, kernel=kernel)
