"""Ctrl-C ends each kind of wait, leaves nothing running, and leaves the process usable."""

import itertools
import os
import signal
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest

import ir
import sim
from sim.engines import processes
from sim.engines.native import jit
from sim.engines.threads import sheltered
from sim.runtime import prepared
from sim.tools.debugger.session import Runner
from tests.sim.scripts import check_way, children, dividing, multiplying, output_of, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# The child is stopped, so the call can only end if it does not wait for the child's work.
PRESS_ONCE_THERE_IS_A_CHILD = """
def press():
    while not (found := children(os.getpid())):
        time.sleep(0.01)
    time.sleep(0.1)
    os.kill(found[0], signal.SIGSTOP)
    os.kill(os.getpid(), signal.SIGINT)

def interrupted(call):
    threading.Thread(target=press, daemon=True).start()
    try:
        call()
    except KeyboardInterrupt:
        while children(os.getpid()):
            time.sleep(0.01)
        print("interrupted")
"""
LONG_COMPILE = 'sim.run(dividing(400), {"v": np.ones(64, np.uint64)}, engine="native")'


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def has_ended(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


@pytest.fixture
def ctrl_c():
    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: os.kill(os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, old)


def test_a_long_compile_is_ended_and_the_next_run_is_right():
    script = f"interrupted(lambda: {LONG_COMPILE})\ncheck_way('native', 7)"
    assert output_of(PRESS_ONCE_THERE_IS_A_CHILD + script) == "interrupted\n"


def test_the_first_compile_of_the_interpreter_is_ended(tmp_path):
    script = "interrupted(lambda: check_way('interpreter', 7))\ncheck_way('native', 7)"
    printed = output_of(PRESS_ONCE_THERE_IS_A_CHILD + script, GEN9SIM_CACHE_DIR=str(tmp_path))
    assert printed == "interrupted\n" and not list(tmp_path.glob("interpreter-*"))


@pytest.mark.slow
def test_the_first_compile_of_a_hook_is_ended_and_can_be_made_again(tmp_path):
    check_way("interpreter", 1)
    script = f"""
check_way("interpreter", 1)
os.environ["GEN9SIM_CACHE_DIR"] = {str(tmp_path)!r}
from tests.sim.kernels import endless
interrupted(lambda: sim.check(endless(), {{"out": np.ones(1, np.uint32)}}))
check_way("check", 7)"""
    assert output_of(PRESS_ONCE_THERE_IS_A_CHILD + script) == "interrupted\n"


def test_a_tool_that_hangs_is_ended_and_its_files_go(tmp_path):
    (tool := tmp_path / "glslang").write_text("#!/bin/sh\nsleep 600\n")
    tool.chmod(0o700)
    script = (
        "from sim.tools.shader_tools import compile_glsl\ninterrupted(lambda: compile_glsl(''))"
    )
    settings = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    assert output_of(PRESS_ONCE_THERE_IS_A_CHILD + script, **settings) == "interrupted\n"
    assert list(tmp_path.iterdir()) == [tool]


def test_workers_are_not_waited_for(ctrl_c):
    results = processes.map_in_processes(2, time.sleep, [0, 600, 600, 600])
    next(results)
    threading.Timer(0.05, ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        next(results)


def test_a_compiler_does_not_outlive_a_caller_that_is_killed():
    script = "import functools, sim.engines.processes as p\n"
    with start(script + "p.call_in_process(functools.partial(time.sleep, 600), '')") as caller:
        (compiler,) = until(lambda: children(caller.pid))
        until(lambda: len(os.listdir(f"/proc/{compiler}/task")) > 1)  # it has its request
        caller.kill()
    until(lambda: has_ended(compiler))


def test_the_command_ends_with_one_word(tmp_path):
    (path := tmp_path / "long.gir").write_text(str(dividing(400)))
    call = ["run", str(path), "--engine", "native", "v=zeros:64"]
    with start(f"from sim.cli import main\nmain({call})") as command:
        (compiler,) = until(lambda: children(command.pid) or command.poll())
        time.sleep(0.1)
        command.send_signal(signal.SIGINT)
        assert (*command.communicate(), command.returncode) == ("", "interrupted\n", 130)
    until(lambda: has_ended(compiler))


def test_a_sheltered_call_goes_on_to_its_end_without_its_caller(ctrl_c):
    is_heard, has_finished = threading.Event(), threading.Event()
    with pytest.raises(KeyboardInterrupt):
        sheltered(lambda: (ctrl_c(), is_heard.wait(120) and has_finished.set()))
    is_heard.set()
    assert has_finished.wait(120)


def test_a_brief_call_ends_before_ctrl_c_is_raised(ctrl_c):
    ended = []
    with pytest.raises(KeyboardInterrupt):
        sheltered(lambda: (ctrl_c(), time.sleep(0.01), ended.append(True)), is_brief=True)
    assert ended and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_import_lock_that_ctrl_c_left_held_stops_no_run():
    assert output_of("import _imp; _imp.acquire_lock(); check_way('native', 3)") == ""


def test_a_kernel_compiles_while_this_thread_has_llvmlites_lock():
    """As in a signal handler, or after Ctrl-C in one of llvmlite's finalisers."""
    script = """
from llvmlite.binding import ffi
with ffi.lib._lock:
    sim.run(dividing(10), {"v": np.ones(64, np.uint64)}, engine="native")
    check_way("native", 3)"""
    assert output_of(script) == ""


def test_a_trace_hears_ctrl_c_that_comes_as_a_step_ends(monkeypatch):
    def await_run(runner, plain=Runner._await_run):
        plain(runner)
        if next(waits) == 3:
            raise KeyboardInterrupt

    waits = itertools.count()
    monkeypatch.setattr(Runner, "_await_run", await_run)
    with pytest.raises(KeyboardInterrupt):
        sim.trace(multiplying(3), {"v": np.zeros(8, np.uint32)})


def test_freeing_a_program_runs_no_python_code_in_which_ctrl_c_would_be_lost():
    program, calls = ir.with_width(multiplying(3), 32), []
    sim.run(program, {"v": np.zeros(8, np.uint32)}, engine="interpreter")
    key = id(program)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    del program
    sys.setprofile(None)
    assert calls == [] and key not in prepared._prepared


def test_the_exit_waits_for_a_sheltered_call():
    script = """
from sim.engines.threads import sheltered
try:
    sheltered(lambda: (os.kill(os.getpid(), signal.SIGINT), time.sleep(0.3), print("ended")))
except KeyboardInterrupt:
    pass"""
    assert output_of(script) == "ended\n"


@pytest.mark.parametrize(
    ("way", "module"), [("native", "llvmlite.binding.value"), ("check", "numba.np")]
)
def test_ctrl_c_in_the_middle_of_an_import_spoils_nothing(way, module):
    check_way(way, 1)
    script = f"""
class Presser:
    def find_spec(self, name, *_):
        if name == {module!r}:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.2)

sys.meta_path.insert(0, Presser())
try:
    check_way({way!r}, 2)
except KeyboardInterrupt:
    print("interrupted")
check_way({way!r}, 3)"""
    assert output_of(script) == "interrupted\n"


@pytest.mark.parametrize("python", [sys.executable, "/no/such/python", "/bin/embedder", ""])
def test_a_long_compile_is_right_with_or_without_a_second_python(python, monkeypatch):
    monkeypatch.setattr(sys, "executable", python)
    monkeypatch.setattr(jit, "MOST_SECONDS_IN_PROCESS", 0)
    count = len(python) % 3 + 1
    v = np.arange(1, 65, dtype=np.uint64) ** 5
    total, top = v[:32].copy(), v[32:]
    for step in range(count):
        total += top // (total + np.uint64(step))
    monkeypatch.setattr(jit, "_kept", type(jit._kept)())
    sim.run(dividing(count), {"v": v}, engine="native")
    np.testing.assert_array_equal(v[:32], total)


def test_a_compiler_that_dies_is_an_error():
    with pytest.raises(ir.Error, match=r"was compiling it ended early \(Killed\)"):
        processes.call_in_process(partial(signal.raise_signal, signal.SIGKILL), "compiling it")
