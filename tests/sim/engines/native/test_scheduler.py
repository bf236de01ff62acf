"""Sharing a run among threads, pausing it, and stopping it."""

import contextlib
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import ir
import sim
from sim.engines.native import thread_pool
from sim.engines.native.scheduler import STEPS_BETWEEN_PAUSES, SlotState, WorkerSlot
from tests.sim.kernels import endless

FOR_EVER = {"engine": "native", "max_steps": 2**62}


def churning():
    """Workgroup g steps a generator in each lane `trips[g]` times."""
    k = ir.KernelBuilder("churn", workgroup_size=32)
    value = k.var(k.global_id(0))
    with k.range(k.buffer("trips", ir.u32)[k.workgroup_id(0)]):
        value *= 1664525
    k.buffer("out", ir.u32)[k.global_id(0)] = value
    return k.finish()


CHURNING = churning()


def check_churning(trips, **options):
    args = {"trips": np.array(trips, np.uint32), "out": np.zeros((len(trips), 32), np.uint32)}
    sim.run(CHURNING, args, len(trips), **{"engine": "native"} | options)
    factors = np.array([[pow(1664525, n, 2**32)] for n in trips], np.uint32)
    ids = np.arange(32 * len(trips), dtype=np.uint32).reshape(-1, 32)
    np.testing.assert_array_equal(args["out"], ids * factors)


@contextlib.contextmanager
def signalled(handler):
    """Again and again, as the process uses CPU time."""
    old = signal.signal(signal.SIGVTALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, old)


def interrupt():
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    raise KeyboardInterrupt


def helper_states():
    return {int(s) for idle in thread_pool._idle_pools for s in idle._slots[1:, WorkerSlot.STATE]}


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_every_workgroup_runs_once(threads):
    k = ir.KernelBuilder("visit", workgroup_size=1)
    row = k.workgroup_id(2) * k.num_workgroups(1) + k.workgroup_id(1)
    with k.range(k.uniform("trips", ir.u32)):
        k.buffer("visits", ir.u32)[row * k.num_workgroups(0) + k.workgroup_id(0)] += 1
    program = k.finish()
    for grid in [(2, 1, 1), (1, 999, 1), (1, 1, 77), (7, 11, 13), (1000, 3, 2)] * 20:
        visits = np.zeros(np.prod(grid), np.uint32)
        sim.run(program, {"visits": visits, "trips": 30}, grid, engine="native", threads=threads)
        assert (visits == 30).all()


@pytest.mark.parametrize("threads", [1, 3])
def test_a_pause_changes_no_lane(threads):
    check_churning([5 * STEPS_BETWEEN_PAUSES, 1, 3 * STEPS_BETWEEN_PAUSES], threads=threads)


@pytest.mark.parametrize("trips", [3, STEPS_BETWEEN_PAUSES])
def test_the_step_limit_is_for_each_workgroup_and_exact_across_pauses(trips):
    args = {"trips": np.array([trips], np.uint32), "out": np.zeros(32, np.uint32)}
    needed = sim.profile(CHURNING, args).instructions
    check_churning([trips] * 9, max_steps=needed, threads=1)
    with pytest.raises(sim.StepLimitError, match=r"workgroup \(8, 0, 0\)"):
        check_churning([trips - 1] * 8 + [trips], max_steps=needed - 1, threads=1)


def test_a_failed_assert_ends_a_grid_that_would_take_years():
    k = ir.KernelBuilder("k", workgroup_size=8)
    k.assert_((k.workgroup_id(0) < 3) | (k.workgroup_id(1) < 2) | (k.workgroup_id(2) != 1), "here")
    with pytest.raises(sim.KernelAssertionError) as failure:
        sim.run(k.finish(), groups=(2**10, 2**10, 2**31), engine="native", threads=3)
    assert failure.value.workgroup == (3, 2, 1)


def test_a_fault_stops_a_workgroup_that_would_never_end():
    k = ir.KernelBuilder("k", workgroup_size=32, width=8)
    flag = k.buffer("flag", ir.u32)
    with k.while_(lambda: flag[k.workgroup_id(0)] == 0):
        pass
    with k.if_(k.local_id(0) < 8):
        k.barrier()
    with pytest.raises(sim.ExecutionError, match=r"workgroup \(1, 0, 0\) .* never meet"):
        sim.run(k.finish(), {"flag": np.array([0, 1], np.uint32)}, 2, threads=2, **FOR_EVER)


@pytest.mark.parametrize("flags", [[0], [0, 0, 0], [1, 0]])
def test_ctrl_c_stops_a_caller_that_works_or_waits_and_its_helpers(flags):
    k = ir.KernelBuilder("k", workgroup_size=8)
    flag, out = k.buffer("flag", ir.u32), k.buffer("out", ir.u32)
    with k.range(3_000_000):  # time for a helper to take the next workgroup
        out[k.global_id(0)] += 1
    with k.while_(lambda: flag[k.workgroup_id(0)] == 0):
        pass
    program, args = k.finish(), {"flag": np.ones(3, np.uint32), "out": np.zeros(24, np.uint32)}
    sim.run(program, args, **FOR_EVER)
    args["flag"] = np.array(flags, np.uint32)
    with pytest.raises(KeyboardInterrupt), signalled(interrupt):
        sim.run(program, args, len(flags), threads=3, **FOR_EVER)
    assert helper_states() <= {SlotState.IDLE, SlotState.ASLEEP}
    check_churning([1000] * 50, threads=3)


def test_a_signal_handler_may_run_kernels_and_let_the_run_go_on():
    program, calls = endless(), []
    sim.run(program, {"out": np.ones(1, np.uint32)}, **FOR_EVER)
    check_churning([1])

    def handler():
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        sim.run(program, {"out": np.ones(1, np.uint32)}, 2, threads=2, **FOR_EVER)
        check_churning([1000] * 50, threads=2)
        calls.append(None)
        if len(calls) == 2:
            raise TimeoutError
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)

    with pytest.raises(TimeoutError), signalled(handler):
        sim.run(program, {"out": np.zeros(1, np.uint32)}, 2, threads=2, **FOR_EVER)


def test_helpers_fall_asleep():
    check_churning([100_000] * 8, threads=4)
    slots = thread_pool._idle_pools[-1]._slots[1:4, WorkerSlot.STATE]
    deadline = time.monotonic() + 60
    while (slots != SlotState.ASLEEP).any():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_a_run_does_without_threads_that_cannot_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(thread_pool, "_idle_pools", [])
    check_churning([1000] * 50, threads=4)


def test_python_exits_quietly_while_daemon_threads_run_kernels():
    script = """
import atexit, threading, time, numpy as np, sim
from tests.sim.kernels import endless

def run(flag):
    sim.run(program, {"out": np.array([flag], np.uint32)}, 9, engine="native", max_steps=2**62)

def repeat(flag):
    while True:
        run(flag)

program = endless()
run(1)
atexit.register(lambda: print(run(1)))
for flag in (0, 1):
    threading.Thread(target=repeat, args=(flag,), daemon=True).start()
time.sleep(0.1)
"""
    root = Path(__file__).parents[4]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "None\n", "")
