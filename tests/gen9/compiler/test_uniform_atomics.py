"""Atomics whose lanes share an address, judged by numpy."""

import numpy as np
import pytest

import gen9
import ir
import sim

UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def atomic_lanes(program):
    code = gen9.stages(program)["combine-atomics"].instructions()
    return [step.exec_size for step in code if step.opcode.name.startswith("atomic_")]


def update(cells, name, at, value):
    return getattr(cells, f"atomic_{name}")(at, value)


@pytest.mark.parametrize(("width", "type"), [(8, ir.u32), (32, ir.i32)])
def test_one_lane_updates_a_cell_for_those_that_are_enabled(width, type):
    k = ir.KernelBuilder("totals", workgroup_size=40, width=width)
    x, cells = k.buffer("x", type), k.buffer("cells", type)
    v = x[k.global_id(0)]
    with k.if_(k.local_id(0) % 3 != 0):
        for at, name in enumerate(UFUNCS):
            update(cells, name, 2 * at, v)
            update(cells, name, 2 * at + 1, 0x35)
    program, rng = k.finish(), np.random.default_rng(1)
    xs, found = (rng.integers(0, 1 << 32, n, np.uint32).view(type.dtype) for n in (40, 14))
    xs = xs & ~np.array(0x0F00, xs.dtype) | 0xF000  # so that `and` and `or` keep some bits
    expected, live = found.copy(), xs[np.arange(40) % 3 != 0]
    for at, ufunc in enumerate(UFUNCS.values()):
        ufunc.at(expected, np.full(len(live), 2 * at), live)
        ufunc.at(expected, np.full(len(live), 2 * at + 1), np.full_like(live, 0x35))
    binary = gen9.compile(program)
    assert not sim.check(binary, {"x": xs, "cells": found.copy()}, groups=1).findings
    sim.run(binary, {"x": xs, "cells": found}, groups=1)
    assert found.tolist() == expected.tolist()
    assert atomic_lanes(program) == [1] * 14


@pytest.mark.filterwarnings("ignore::sim.OutOfBoundsWarning")
@pytest.mark.parametrize("width", [8, 32])
def test_lanes_that_add_to_a_counter_find_the_sums_below_them_or_zero_past_its_end(width):
    k = ir.KernelBuilder("places", workgroup_size=width, width=width)
    x, cells, i = k.buffer("x", ir.u32), k.buffer("cells", ir.u32), k.local_id(0)
    with k.if_(i % 7 != 0):
        x[i] = cells.atomic_add(1, x[i])
    program = k.finish()
    binary, lanes = gen9.compile(program), np.arange(width, dtype=np.uint32)
    added = np.where(lanes % 7, lanes, 0)
    for length, places in ((2, 100 + added.cumsum() - added), (1, 0)):
        xs, found = lanes.copy(), np.full(length, 100, np.uint32)
        sim.run(binary, {"x": xs, "cells": found}, groups=1)
        assert xs.tolist() == np.where(lanes % 7, places, lanes).tolist()
        assert found.tolist() == [100, 100 + added.sum()][:length]
    assert atomic_lanes(program) == [1]


def test_an_atomic_stays_if_its_lanes_want_results_or_differ_or_are_few():
    k = ir.KernelBuilder("kept", workgroup_size=16, width=16)
    cells, i = k.buffer("cells", ir.u32), k.local_id(0)
    cells[i + 1] = update(cells, "max", 0, i)
    update(cells, "add", i, i)
    with k.if_(i == 0):
        update(cells, "add", 0, i + 1)
    assert atomic_lanes(k.finish()) == [16] * 3


def test_the_last_lane_to_count_itself_reads_what_the_others_published():
    k = ir.KernelBuilder("last", workgroup_size=8)
    parts, cells, i = k.buffer("parts", ir.u32), k.buffer("cells", ir.u32), k.global_id(0)
    parts[i] = i
    k.fence()
    with k.if_(cells.atomic_add(0, 1) == 7):
        k.fence()
        cells[1] = sum(parts[n] for n in range(8))
    args = {"parts": np.zeros(8, np.uint32), "cells": np.zeros(2, np.uint32)}
    assert not sim.check(gen9.compile(k.finish()), args, groups=1).findings
    assert args["cells"].tolist() == [8, 28]


def test_a_fence_that_serves_a_barrier_leaves_the_atomic_to_one_lane():
    k = ir.KernelBuilder("count", workgroup_size=8)
    k.fence()
    k.barrier()
    k.buffer("cells", ir.u32).atomic_add(0, 1)
    assert atomic_lanes(k.finish()) == [1]
