"""Runs one function both as a kernel and as ordinary Python, one invocation at a time."""

import contextlib
import io
import linecache
import types

import numpy as np

import gen9
import ir
import sim

LANES = 16
INTS = np.array([3, -7, 0, 12, 5, -1, 8, 1, 27, -20, 2, 6, 9, 4, -3, 15], np.int32)
COUNTS = np.array([0, 1, 5, 2, 9, 3, 0, 7, 4, 11, 6, 1, 2, 8, 40, 3], np.uint32)
FLOATS = (INTS[::-1] / 4).astype(np.float32)


class Strict(list):
    """A list that has no negative indices, as an array has none."""

    def __getitem__(self, index):
        assert index >= 0
        return super().__getitem__(index)


def kernel_of(body):
    """`body(k, i, ints, counts, floats)` gives some numbers, and the kernel stores them."""

    @ir.kernel(workgroup_size=LANES)
    def wrapper(k, ints: ir.i32[:], counts: ir.u32[:], floats: ir.f32[:], out: ir.f32[:]):
        i = k.global_id(0)
        results = body(k, i, ints, counts, floats)
        for n, result in enumerate(results if isinstance(results, tuple) else [results]):
            out[n * LANES + i] = ir.f32(result)

    return wrapper


def assert_as_python(body, *, compiled=False, rtol=0):
    rows, lines = [], io.StringIO()
    k = types.SimpleNamespace(range=lambda *bounds, unroll=None: range(*bounds))
    with contextlib.redirect_stdout(lines):
        for i in range(LANES):
            rows.append(body(k, i, *(Strict(a.tolist()) for a in (INTS, COUNTS, FLOATS))))
    expected = np.array(rows, np.float32).T.ravel()
    program = kernel_of(body)()
    gen9.validate(program)
    for runnable in [program, gen9.compile(program)] if compiled else [program]:
        out, printed = np.zeros_like(expected), io.StringIO()
        args = {"ints": INTS, "counts": COUNTS, "floats": FLOATS, "out": out}
        with contextlib.redirect_stdout(printed):
            sim.run(runnable, args, engine="interpreter")
        np.testing.assert_allclose(out, expected, rtol=rtol, atol=rtol)
        if runnable is program:
            assert sorted(printed.getvalue().splitlines()) == sorted(lines.getvalue().splitlines())


def define(source, name="body"):
    """A function from its source, which is kept as a notebook keeps a cell's."""
    file, names = f"<cell {hash(source)}>", {"ir": ir}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    return names[name]
