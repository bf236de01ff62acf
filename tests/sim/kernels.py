"""Small kernels that several of the simulator's tests run."""

import pytest

import ir

each_engine = pytest.mark.parametrize("engine", ["native", "interpreter"])
each_width = pytest.mark.parametrize("width", [8, 16, 32])


def saxpy(width=None):
    k = ir.KernelBuilder("saxpy", workgroup_size=64, width=width)
    x, y = k.buffer("x", ir.f32), k.buffer("y", ir.f32)
    a = k.uniform("a", ir.f32)
    i = k.global_id(0)
    with k.if_(i < y.length):
        y[i] = a * x[i] + y[i]
    return k.finish()


def endless(barrier=False):
    k = ir.KernelBuilder("endless", workgroup_size=16)
    out = k.buffer("out", ir.u32)
    with k.while_(lambda: out[0] == 0):
        if barrier:
            k.barrier()
    return k.finish()
