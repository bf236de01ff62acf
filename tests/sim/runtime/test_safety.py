"""No program can corrupt, crash or hang the host."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
import sim
from sim.runtime import running
from sim.runtime.prepared import prepare
from tests.ir.validation.garbage import garbage
from tests.sim.kernels import each_engine, each_width, endless, saxpy

any_engine = pytest.mark.parametrize("engine", ["native", "interpreter", "auto"])


@each_engine
@each_width
@pytest.mark.parametrize("stride", [0, 1, 3])
@pytest.mark.parametrize("start", [-5, 30, 2**29])
def test_out_of_bounds_reads_zero_and_writes_nothing(engine, width, stride, start):
    k = ir.KernelBuilder("copy", workgroup_size=32, width=width)
    source, seen, target = (k.buffer(name, ir.i32) for name in ("source", "seen", "target"))
    i = k.global_id(0).cast(ir.i32)
    at = k.uniform("start", ir.i32) + i * stride
    seen[i] = source[at]
    target[at] = 7
    memory = np.arange(1, 301, dtype=np.int32)
    expected, seen = memory.copy(), np.full(32, -1, np.int32)
    index = start + np.arange(32) * stride
    inside = (index >= 0) & (index < 40)
    expected[200 + index[inside]] = 7
    args = {"source": memory[50:90], "target": memory[200:240], "seen": seen, "start": start}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sim.run(k.finish(), args, engine=engine)
    np.testing.assert_array_equal(seen, np.where(inside, 51 + index, 0))
    np.testing.assert_array_equal(memory, expected)
    assert [(w.category, w.filename) for w in caught] == [(sim.OutOfBoundsWarning, __file__)] * (
        not inside.all()
    )


@each_engine
def test_a_shared_array_does_not_reach_its_neighbour(engine):
    k = ir.KernelBuilder("k", workgroup_size=16)
    first, second = k.shared("first", ir.u32, 8), k.shared("second", ir.u32, 8)
    i = k.local_id(0)
    first[i] = 1
    k.barrier()
    k.buffer("out", ir.u32)[i] = second[i % 8]
    out = np.ones(16, np.uint32)
    with pytest.warns(sim.OutOfBoundsWarning, match=r"test_safety.py:\d+: .*'first'"):
        sim.run(k.finish(), {"out": out}, engine=engine)
    assert not out.any()


@any_engine
@pytest.mark.parametrize("barrier", [False, True])
def test_the_step_limit_names_the_loop(engine, barrier):
    with pytest.raises(sim.StepLimitError, match=r"kernels.py:\d+: .*max_steps"):
        sim.run(endless(barrier), {"out": np.zeros(1, np.uint32)}, 9, engine=engine, max_steps=9999)


def test_the_default_step_limit_is_finite():
    with pytest.raises(sim.StepLimitError):
        sim.run(endless(), {"out": np.zeros(1, np.uint32)})


@any_engine
def test_a_lowered_step_limit_is_exact(engine):
    k = ir.KernelBuilder("k", workgroup_size=24)
    out = k.buffer("out", ir.u32)
    with k.range(k.local_id(0)):
        out.atomic_add(0, 1)
    program, args = k.finish(), {"out": np.zeros(1, np.uint32)}
    needed = sim.profile(program, args).instructions
    sim.run(program, args, engine=engine, max_steps=needed)
    with pytest.raises(sim.StepLimitError):
        sim.run(program, args, engine=engine, max_steps=needed - 1)


@each_engine
def test_a_barrier_that_can_never_be_met(engine):
    k = ir.KernelBuilder("k", workgroup_size=32)
    with k.if_(k.local_id(0) < 8):
        k.barrier()
    with pytest.raises(sim.ExecutionError, match=r"test_safety.py:\d+: .*never meet the `barrier`"):
        sim.run(k.finish(), engine=engine)


@each_engine
def test_unreachable(engine):
    b = ir.Builder(workgroup_size=8)
    b.set_terminator(b.add_block("entry"), ir.Unreachable())
    with pytest.raises(sim.ExecutionError, match="reached `unreachable` in block 'entry'"):
        sim.run(b.finish(), engine=engine)


@any_engine
@pytest.mark.parametrize("has_loop", [True, False])
def test_ctrl_c_stops_a_kernel_that_would_run_for_years(engine, has_loop):
    program = endless() if has_loop else saxpy()
    empty = np.zeros(0, np.float32)
    args = {"out": np.ones(1, np.uint32)} if has_loop else {"x": empty, "y": empty, "a": 1}
    sim.run(program, args, engine=engine)
    if has_loop:
        args["out"][0] = 0
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    # A shell's background job starts with the signal ignored.
    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sim.run(program, args, (2**20, 2**20, 2**20), engine=engine, max_steps=2**62)
    finally:
        signal.signal(signal.SIGINT, old)


def check_saxpy(engine, n):
    x, y = np.arange(n, dtype=np.float32), np.ones(n, np.float32)
    sim.run(saxpy(8 << n % 3), {"x": x, "y": y, "a": 2}, -(-n // 64), engine=engine)
    np.testing.assert_array_equal(y, 2 * x + 1)


@any_engine
def test_calls_from_several_threads(engine):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check_saxpy, [engine] * 12, range(200_000, 200_012)))


@each_engine
@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_after_fork(engine):
    check_saxpy(engine, 300_000)
    child = multiprocessing.get_context("fork").Process(target=check_saxpy, args=(engine, 300_001))
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def outcome(program, engine):
    """The buffers after a run, or the class of error that ended it."""
    buffers = {b.name: np.arange(64, dtype=np.uint8) for b in prepare(program).kernel.buffers}
    constants = bytes(program.push_constant_bytes)
    try:
        sim.run(program, buffers, engine=engine, max_steps=5000, push_constants=constants)
    except sim.ExecutionError as error:
        return type(error)
    return {name: array.tolist() for name, array in buffers.items()}


@pytest.mark.filterwarnings("ignore::sim.OutOfBoundsWarning")
def test_whatever_validates_runs():
    ran = 0
    for seed in range(int(os.environ.get("GEN9SIM_GARBAGE_PROGRAMS", 400))):
        program = garbage(random.Random(seed), 0.002)
        try:
            gen9.validate(program, gen9.HARDWARE)
        except ir.ValidationError:
            continue
        assert outcome(program, "native") == outcome(program, "interpreter"), seed
        ran += 1
    assert ran > 20


def test_auto_keeps_what_another_thread_wrote_meanwhile(monkeypatch):
    k = ir.KernelBuilder("count", workgroup_size=8)
    out, total = k.buffer("out", ir.u32), k.var(0)
    with k.range(20_000_000):
        total += 1
    out[k.global_id(0)] = total
    program, out, dispatch = k.finish(), np.zeros(9, np.uint32), running.dispatch

    def beside_another_writer(*args):
        out[8] += 1
        return dispatch(*args)

    check_saxpy("interpreter", 1)  # loads it, so that auto tries it first
    monkeypatch.setattr(running, "dispatch", beside_another_writer)
    sim.run(program, {"out": out})
    assert out.tolist() == [20_000_000] * 8 + [1]


def test_a_call_after_the_main_thread_has_ended():
    script = """
import threading, numpy as np, sim
from tests.sim.kernels import saxpy

def late():
    threading.main_thread().join()
    y = np.ones(1 << 20, np.float32)
    sim.run(saxpy(), {"x": y, "y": y, "a": 2}, 1 << 14, engine="native")
    print(y.min(), y.max())

threading.Thread(target=late).start()
"""
    root = Path(__file__).parents[3]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.stdout == "3.0 3.0\n", done.stderr


@each_engine
@pytest.mark.parametrize("width", [16, 32])
def test_a_thread_meets_a_barrier_that_one_of_its_rows_has_left(engine, width):
    k = ir.KernelBuilder("k", workgroup_size=(8, 8), width=width)
    with k.if_(k.local_id(1) == 7):
        k.return_()
    k.barrier()
    k.buffer("out", ir.u32)[k.local_index()] = 1
    out = np.zeros(64, np.uint32)
    sim.run(k.finish(), {"out": out}, engine=engine)
    assert out.tolist() == [1] * 56 + [0] * 8
