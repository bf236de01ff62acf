"""Small kernels with parameters, some of which make them wrong."""

import numpy as np

import ir


def squares(size=16, per=1, wrong_at=None, shared=0):
    """Each invocation squares `per` elements. The element `wrong_at` is off by one."""
    k = ir.KernelBuilder("squares", workgroup_size=size)
    x, y = k.buffer("x", ir.u32), k.buffer("y", ir.u32)
    if shared:
        k.shared("room", ir.u32, shared)[k.local_id(0)] = 0
    for n in range(per):
        i = k.global_id(0) * per + n
        y[i] = x[i] * x[i] if wrong_at is None else x[i] * x[i] + k.select(i == wrong_at, 1, 0)
    return k.finish()


def squares_args(count):
    return {"x": np.arange(1, count + 1, dtype=np.uint32), "y": np.zeros(count, np.uint32)}


@ir.kernel(workgroup_size=16)
def row_sums(k, rows: ir.f32[:, :], sums: ir.f32[:], *, backwards=False, skip=0):
    i, total = k.global_id(0), 0.0
    for j in range(rows.shape[1] - skip):
        total += rows[i, rows.shape[1] - 1 - j if backwards else j]
    sums[i] = total
