"""Builds y = a * x + y, validates it for Gen9, prints it and runs it."""

import numpy as np

import gen9
import ir
import sim


@ir.kernel(workgroup_size=64)
def saxpy(k, x: ir.f32[:], y: ir.f32[:], a: ir.f32):
    i = k.global_id(0)
    if i < len(y):
        y[i] = a * x[i] + y[i]


program = saxpy()
gen9.validate(program)
print(program)

xs, ys = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
sim.run(program, {"x": xs, "y": ys, "a": 2.0}, groups=16)
np.testing.assert_array_equal(ys, 2 * xs + 1)
print("y =", ys[:5], "... equals numpy's result")
