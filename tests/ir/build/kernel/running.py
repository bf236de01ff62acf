"""Runs a kernel on both engines at every width."""

import numpy as np

import ir
import sim

WIDTHS = (8, 16, 32)
ENGINES = ("interpreter", "native")


def assert_gives(program, args, expected, groups=1, widths=WIDTHS):
    """`expected` maps buffer names to their contents afterwards; any not in `args` start at 0."""
    for width in widths:
        for engine in ENGINES:
            bound = {name: np.zeros_like(array) for name, array in expected.items()}
            bound |= {n: a.copy() if isinstance(a, np.ndarray) else a for n, a in args.items()}
            sim.run(ir.with_width(program, width), bound, groups=groups, engine=engine)
            for name, array in expected.items():
                where = f"{name} on the {engine} engine at SIMD{width}"
                np.testing.assert_array_equal(bound[name], array, where, strict=True)


def assert_maps(formula, inputs, expected, widths=WIDTHS):
    """`formula(k, *values)` gives a list of values: for each element, the rows of `expected`."""
    expected = np.asarray(expected)
    count = len(inputs[0])
    k = ir.KernelBuilder("map", workgroup_size=count)
    i = k.global_id(0)
    values = [k.buffer(f"in{n}", type_of(array))[i] for n, array in enumerate(inputs)]
    out = k.buffer("out", type_of(expected))
    for row, value in enumerate(formula(k, *values)):
        out[i + row * count] = value
    args = {f"in{n}": array for n, array in enumerate(inputs)}
    assert_gives(k.finish(), args, {"out": expected.ravel()}, widths=widths)


def type_of(array):
    return next(type for type in ir.Type if type.dtype == array.dtype)
