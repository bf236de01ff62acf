"""Small kernels that several of the simulator's tests run."""

import numpy as np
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


def look_back(planted=0, fenced=True, width=None):
    """A scan of one value for each workgroup. `planted` is an error in the arm that waits."""
    k = ir.KernelBuilder("look_back", workgroup_size=32, width=width)
    x, y, state, own, total = (k.buffer(name, ir.u32) for name in ("x", "y", *LOOK_BACK_SCRATCH))
    result, group = k.shared("result", ir.u32, 1), k.workgroup_id(0)
    with k.if_(k.local_id(0) == 0):
        own[group] = x[group]
        if fenced:
            k.fence()
        state.atomic_store(group, 1)
        running, before = k.var(x[group]), k.var(group)
        with k.while_(lambda: before > 0):
            found = state.atomic_load(before - 1)
            k.fence()
            with k.if_(found == 2):
                running += total[before - 1]
                k.break_()
            with k.if_(found == 1):
                running += own[before - 1] + planted
                before -= 1
        total[group] = running
        k.fence()
        state.atomic_store(group, 2)
        result[0] = running
    k.barrier()
    y[k.global_id(0)] = result[0]
    return k.finish()


LOOK_BACK_SCRATCH = ("state", "own", "total")


def look_back_args(groups):
    scratch = {name: np.zeros(groups, np.uint32) for name in LOOK_BACK_SCRATCH}
    x = np.arange(1, groups + 1, dtype=np.uint32)
    return {"x": x, "y": np.zeros(32 * groups, np.uint32), **scratch}


def look_back_reference(x):
    return x.cumsum().repeat(32)


def tickets(rounds=3):
    """Each invocation takes a ticket in each round, and writes its id at that place of `order`."""
    k = ir.KernelBuilder("tickets", workgroup_size=16, width=8)
    counter, order = k.buffer("counter", ir.u32), k.buffer("order", ir.u32)
    with k.range(rounds):
        order[counter.atomic_add(0, 1)] = k.global_id(0)
        k.barrier()
    return k.finish()


def tickets_args(groups, rounds=3):
    return {"counter": np.zeros(1, np.uint32), "order": np.zeros(16 * groups * rounds, np.uint32)}
