"""A camera's rays find the nearest of 1,024 triangles, through a BVH with a stack."""

from __future__ import annotations

import numpy as np

from benchmarks.workloads.workload import Arguments, Array, Grid, Shader, scaled, unwritten

TRIANGLES, LEAF = 1024, 4
EYE = np.array([0.0, 0.0, -3.0])
FAR = 8.0
NODE = np.dtype([("low", "3f4"), ("first", "u4"), ("high", "3f4"), ("count", "u4")])


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    corners = rng.uniform(-1, 1, (TRIANGLES, 1, 3)) + rng.uniform(-0.15, 0.15, (TRIANGLES, 3, 3))
    triangles = _as_vec4(corners)
    nodes = _build_tree(triangles)
    pixels = np.linspace(-0.4, 0.41, scaled(192, scale, power=2))
    x, y = (axis.ravel() for axis in np.meshgrid(pixels, pixels))
    directions = np.stack([x, y, np.ones_like(x)], axis=1)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    rays = _as_vec4(np.stack(np.broadcast_arrays(EYE, directions), axis=1))
    rays = rays[~_trace(triangles, rays)[1]]
    args = {
        "nodes": nodes,
        "triangles": triangles,
        "rays": rays,
        "distances": unwritten(len(rays)),
        "n": np.uint32(len(rays)),
        "far": np.float32(FAR),
    }
    return args, (len(rays),)


def reference(triangles: Array, rays: Array, **_: object) -> dict[str, Array]:
    return {"distances": _trace(triangles, rays)[0]}


def _as_vec4(points: Array) -> Array:
    return np.pad(points, [(0, 0), (0, 0), (0, 1)]).astype(np.float32)


def _build_tree(triangles: Array) -> Array:
    """Splits at the median of the longest axis, and sorts the triangles in place to match."""
    spans, nodes = [(0, len(triangles))], []
    for start, stop in spans:  # which grows
        part = triangles[start:stop]
        low, high = part[..., :3].min(axis=(0, 1)), part[..., :3].max(axis=(0, 1))
        if len(part) <= LEAF:
            nodes.append((low, start, high, len(part)))
            continue
        part[:] = part[part[..., np.argmax(high - low)].sum(axis=1).argsort(kind="stable")]
        nodes.append((low, len(spans), high, 0))
        middle = (start + stop) // 2
        spans += [(start, middle), (middle, stop)]
    return np.array(nodes, NODE)


def _trace(triangles: Array, rays: Array) -> tuple[Array, Array]:
    """Tries every triangle. Gives the distances, and the rays whose fate rounding could change."""
    directions = np.ascontiguousarray(rays[:, 1, :3].T, np.float64)
    nearest, doubtful = np.full(len(rays), FAR), np.zeros(len(rays), bool)
    for corners in triangles[..., :3] - EYE:
        # A direction meets the triangle if it is a sum of the corners with positive weights.
        weights = np.einsum("ij,jk", np.linalg.inv(corners.T), directions)
        least, total = weights.min(axis=0), weights.sum(axis=0)
        doubtful |= np.abs(least) < 1e-4
        inside = least > 0
        nearest[inside] = np.minimum(nearest[inside], 1 / total[inside])
    return nearest, doubtful


SHADER = Shader("rays", (64,), inputs, reference, tolerance=2e-5)
