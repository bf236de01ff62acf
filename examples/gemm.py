"""A matrix product by tiles in shared memory, and a sweep that finds the best tile for it."""

import numpy as np

import ir
import sim


@ir.kernel(workgroup_size=lambda tile, rows: (tile, tile // rows), contract=True)
def gemm(k, a: ir.f32[:, :], b: ir.f32[:, :], c: ir.f32[:, :], *, tile=16, rows=1):
    """Each workgroup computes a square tile of c, and each invocation some rows of one column."""
    a_tile, b_tile = (k.shared(name, ir.f32, (tile, tile)) for name in ("a_tile", "b_tile"))
    x, ys = k.local_id(0), [k.local_id(1) * rows + n for n in range(rows)]
    top, column = k.workgroup_id(1) * tile, k.global_id(0)
    totals = [0.0] * rows
    for start in range(0, a.shape[1], tile):
        for y in ys:
            a_tile[y, x] = element(a, top + y, start + x)
            b_tile[y, x] = element(b, start + y, column)
        k.barrier()
        for j in range(tile):
            for n, y in enumerate(ys):
                totals[n] += a_tile[y, j] * b_tile[j, x]
        k.barrier()
    for y, total in zip(ys, totals, strict=True):
        if top + y < c.shape[0] and column < c.shape[1]:
            c[top + y, column] = total


def element(matrix, y, x):
    return matrix[y, x] if y < matrix.shape[0] and x < matrix.shape[1] else 0.0


if __name__ == "__main__":
    a, b = np.random.default_rng(0).random((2, 256, 256), np.float32)
    args = {"a": a, "b": b, "c": np.zeros_like(a)}
    space = {"tile": [8, 16, 32], "rows": [2, 4]}
    report = sim.tune(gemm, space, args, groups=lambda tile: (256 // tile,) * 2, widths=[16, 32])
    print(report)

    best, side = report.best, 256 // report.best.parameters["tile"]
    sim.run(gemm(**best.parameters, width=best.width), args, groups=(side, side))
    np.testing.assert_allclose(args["c"], a @ b, rtol=1e-5)
