"""The native engine meets the fault that the interpreter does, and sees the same memory."""

import mmap

import numpy as np
import pytest

import gen9
import ir
import sim

each_engine = pytest.mark.parametrize("engine", ["interpreter", "native"])


@each_engine
def test_a_lowered_limit_is_passed_inside_a_short_loop(engine):
    k = ir.KernelBuilder("k", workgroup_size=8)
    out, i = k.buffer("out", ir.u32), k.global_id(0)
    with k.range(4):
        out[i] += 1
    k.assert_(out[i] < 4, "late")
    passes = np.zeros(8, np.uint32)
    with pytest.raises(sim.StepLimitError):
        sim.run(k.finish(), {"out": passes}, engine=engine, max_steps=10)
    assert passes.tolist() == [1] * 8


def test_a_later_workgroups_fault_does_not_hide_an_earlier_one():
    k = ir.KernelBuilder("k", workgroup_size=16)
    out, n, group = k.buffer("out", ir.u32), k.uniform("n", ir.u32), k.workgroup_id(0)
    with k.if_(group == 0):
        with k.range(n):
            out[k.local_id(0)] += 1
        k.assert_(n == 0, "first")
    with k.if_((group == 3) & (k.local_id(0) < 8)):
        k.barrier()
    args = {"out": np.zeros(16, np.uint32), "n": 5_000_000}
    with pytest.raises(sim.KernelAssertionError, match="first"):
        sim.run(k.finish(), args, 4, engine="native", threads=2)


@each_engine
def test_a_tiny_view_at_the_end_of_a_page_is_used_in_place(engine):
    k = ir.KernelBuilder("k", workgroup_size=1)
    cell, whole = k.buffer("cell", ir.u32), k.buffer("whole", ir.u32)
    cell[0] = 5
    whole[0] = whole[whole.length - 1]
    page = np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE), np.uint32)
    sim.run(k.finish(), {"cell": page[-1:], "whole": page}, engine=engine)
    assert page[0] == 5


def test_a_binary_refuses_a_buffer_that_reaches_where_idle_lanes_point():
    k = ir.KernelBuilder("k", workgroup_size=8)
    k.buffer("out", ir.u8)[k.global_id(0)] = 1
    untouched = np.frombuffer(mmap.mmap(-1, 2**32 - 2**24 + 1), np.uint8)
    binary = gen9.compile(k.finish())
    with pytest.raises(sim.ArgumentError, match="at most 4278190080"):
        sim.run(binary, {"out": untouched})
    sim.run(binary, {"out": untouched[:-1]})
    assert untouched[:9].tolist() == [1] * 8 + [0]
