"""The debugger and traces under a seeded schedule."""

import numpy as np
import pytest

import gen9
import ir
import sim
from tests.sim import kernels

each_form = pytest.mark.parametrize("built", [lambda p: p, gen9.compile], ids=["ir", "binary"])


def plain_order(kernel, seed):
    args = kernels.tickets_args(4)
    sim.run(kernel, args, 4, schedule=seed)
    return args["order"]


@each_form
def test_stepping_follows_a_thread_to_its_end_and_repeats_the_run(built):
    kernel, args = built(kernels.tickets()), kernels.tickets_args(4)
    with sim.Debugger(kernel, args, 4, schedule=5) as debugger:
        for _ in range(2):
            stops = [debugger.restart()]
            while stops[-1].reason != "end":
                stops.append(debugger.step_instruction())
            assert np.array_equal(args["order"], plain_order(kernel, 5))
    threads = [(stop.workgroup, stop.thread) for stop in stops[:-1]]
    assert len(set(threads)) > 1
    assert threads == sorted(threads, key=threads.index)


@each_form
def test_a_watch_names_the_writer_of_that_run(built):
    kernel = built(kernels.tickets())
    writer = plain_order(kernel, 5)[41]
    with sim.Debugger(kernel, kernels.tickets_args(4), 4, schedule=5) as debugger:
        debugger.watch("order", 41)
        [change] = debugger.resume().changes
    assert change.invocations == ((writer, 0, 0),)


def test_a_trace_has_the_tickets_of_that_run():
    kernel = kernels.tickets()
    trace = sim.trace(kernel, kernels.tickets_args(4), 4, invocation=43, schedule=5)
    drawn = [[*e.writes.values()] for e in trace.entries if "atomic_add" in e.instruction]
    assert drawn == np.argwhere(plain_order(kernel, 5) == 43).tolist()
    assert "end_thread" in trace.entries[-1].instruction


def test_a_stop_shows_the_memory_of_its_own_workgroup():
    k = ir.KernelBuilder("own", workgroup_size=16, width=8)
    tile, mine = k.shared("tile", ir.u32, 16), k.private("mine", ir.u32, 1)
    tile[k.local_id(0)] = mine[0] = k.global_id(0)
    k.barrier()
    with k.if_(k.local_id(0) % 8 < 3):
        k.buffer("out", ir.u32).atomic_add(0, tile[0] + mine[0])
    with sim.Debugger(k.finish(), {"out": np.zeros(1, np.uint32)}, 6, schedule=1) as debugger:
        debugger.break_at(block="then")
        seen = []
        while (stop := debugger.resume()).reason != "end":
            first = 16 * stop.workgroup[0]
            assert debugger.memory("tile").tolist() == [*range(first, first + 16)]
            assert debugger.memory("mine")[0] == first + 8 * stop.thread
            assert [waiting.lanes for waiting in stop.waiting] == [(3, 4, 5, 6, 7)]
            seen.append(first + 8 * stop.thread)
    assert seen != sorted(seen) == [*range(0, 96, 8)]
