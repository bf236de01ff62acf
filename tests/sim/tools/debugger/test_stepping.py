"""`sim.Debugger` on builder kernels, shaders and machine code."""

import gc
import linecache
import signal
import threading

import numpy as np
import pytest

import gen9
import ir
import sim
from sim.testing.generator.choices import Choices
from sim.testing.generator.programs import random_launch
from sim.tools.debugger.console import Console
from sim.tools.shader_tools import compile_glsl
from tests import oracles
from tests.sim.tools.debugger import kernels
from tests.sim.tools.debugger.kernels import line, triangle_of

TRIANGLE = kernels.triangle()
EXPECTED = [triangle_of(i) for i in range(64)]


@pytest.fixture
def out():
    return np.zeros(64, np.uint32)


@pytest.fixture
def debugger(out):
    with sim.Debugger(TRIANGLE, {"out": out}, 4) as debugger:
        yield debugger


def stops(move):
    found = []
    while (stop := move()).reason != "end":
        found.append(stop)
    return found


def test_a_line_in_one_invocation(debugger, out):
    handle = debugger.break_at(f"kernels.py:{line('add')}", invocation=27)
    for below in range(3):
        stop = debugger.resume()
        assert (stop.breakpoint, stop.location.line) == (handle, line("add"))
        assert (stop.workgroup, stop.thread, stop.invocations[3]) == ((1, 0, 0), 1, (27, 0, 0))
        assert stop.active == tuple(lane for lane in range(8) if lane % 4 > below)
        assert debugger.read("below")[3] == below
        assert debugger.read("total")[3] == sum(range(below))
        waiting = sorted(lane for w in stop.waiting for lane in w.lanes)
        assert waiting == [lane for lane in range(8) if lane % 4 <= below]
    assert list(out) == EXPECTED[:24] + [0] * 40
    assert debugger.read("total").tolist() == [None, None, None, 1] * 2
    assert debugger.read("total").data.tolist() == [0, 0, 1, 1] * 2
    assert debugger.resume().reason == "end"
    assert list(out) == EXPECTED


@pytest.mark.parametrize("mark", ["id", "if", "call", "double", "store"])
def test_a_line_stops_each_thread_once(debugger, mark):
    debugger.break_at(line(mark))
    found = [(stop.workgroup[0], stop.thread) for stop in stops(debugger.resume)]
    assert found == [(group, thread) for group in range(4) for thread in range(2)]


def test_blocks_functions_and_starts(debugger):
    assert debugger.break_at(line("blank")).description.endswith(f":{line('if')}")
    debugger.delete()
    debugger.break_at(invocation=0)
    debugger.break_at(block="double", invocation=21)
    debugger.break_at(block="double", invocation=40)  # which never calls it
    debugger.delete(debugger.break_at(workgroup=2))
    debugger.break_at(workgroup=3)
    first, called, last = stops(debugger.resume)
    assert (first.workgroup, last.workgroup) == ((0, 0, 0), (3, 0, 0))
    assert [(c.function, c.location.line) for c in called.calls] == [("double", line("call"))]
    assert [handle.number for handle in debugger.breakpoints] == [2, 3, 4, 6]


def test_an_invocation_of_a_grid_with_three_axes():
    program = kernels.triangle(size=(3, 2, 2))
    with sim.Debugger(program, {"out": np.zeros(6, np.uint32)}, (2, 2, 2)) as debugger:
        debugger.break_at(invocation=(4, 1, 3))
        (stop,) = stops(debugger.resume)
    assert (stop.workgroup, stop.thread, stop.active) == ((1, 0, 1), 1, (0, 1, 2, 3))
    assert stop.invocations[2] == (4, 1, 3)


@pytest.mark.parametrize(("move", "marks"), [("step", "call double"), ("next", "call store")])
def test_step_enters_a_call_and_next_does_not(debugger, move, marks):
    debugger.break_at(line("if"))
    debugger.resume()
    lines = [getattr(debugger, move)().location.line for _ in range(2)]
    assert lines == [*map(line, marks.split())]


def test_a_step_follows_its_thread_across_a_barrier():
    with sim.Debugger(kernels.reverse(), {"out": np.zeros(32, np.float32)}, 2) as debugger:
        debugger.break_at(line("barrier"), invocation=16)
        debugger.resume()
        assert debugger.memory("tile").tolist() == [n + 16.5 for n in range(8)] + [0] * 8
        stop = debugger.step()
        assert (stop.thread, stop.location.line) == (0, line("read"))
        assert debugger.memory("tile").tolist() == [n + 16.5 for n in range(16)]
        assert debugger.memory("own").tolist() == (7 * np.eye(3)[np.arange(8) % 3]).tolist()
        debugger.step()
        stop = debugger.step()
        assert (stop.thread, stop.location.line) == (1, line("read"))


def test_a_watch_tells_only_of_changes(debugger):
    debugger.watch("out", 39)
    debugger.watch("out", 40)  # zero is written over zero
    (stop,) = stops(debugger.resume)
    (change,) = stop.changes
    assert (change.buffer, change.element, change.old, change.new) == (
        "out",
        39,
        0,
        triangle_of(39),
    )
    assert (change.invocations, change.location.line) == (((39, 0, 0),), line("store"))


@pytest.mark.parametrize("compiles", [False, True])
def test_a_shared_element_is_watched_in_each_workgroup(compiles):
    kernel = gen9.compile(kernels.reverse()) if compiles else kernels.reverse()
    with sim.Debugger(kernel, {"out": np.zeros(48, np.float32)}, 3) as debugger:
        debugger.watch("tile", 9)
        debugger.watch("tile", 2, workgroup=1)
        changes = [change for stop in stops(debugger.resume) for change in stop.changes]
    assert [(c.old, c.new, c.invocations[0][0]) for c in changes] == [
        (0, n + 0.5, n) for n in (9, 18, 25, 41)
    ]
    assert {change.location.line for change in changes} == {line("fill")}


def test_a_watch_sees_atomics_and_writes_under_another_name():
    k = ir.KernelBuilder("k", workgroup_size=8)
    k.buffer("bytes", ir.u8)
    with k.if_(k.local_id(0) > 5):
        k.buffer("words", ir.u32).atomic_add(1, 256)
    words = np.zeros(2, np.uint32)
    with sim.Debugger(k.finish(), {"words": words, "bytes": words.view(np.uint8)}, 2) as debugger:
        debugger.watch("bytes", 5)
        changes = [stop.changes[0] for stop in stops(debugger.resume)]
    assert [(c.old, c.new) for c in changes] == [(0, 2), (2, 4)]
    assert changes[1].invocations == ((14, 0, 0), (15, 0, 0))


def test_restart_with_a_strided_array():
    out = np.full(128, 9, np.uint32)[::2]
    with sim.Debugger(TRIANGLE, {"out": out}, 4) as debugger:
        debugger.break_at(workgroup=1)
        for _ in range(2):
            debugger.resume()
            assert list(out) == EXPECTED[:16] + [9] * 48
            assert debugger.restart().reason == "start"
            assert list(out) == [9] * 64


@pytest.mark.parametrize("closes", [True, False])
def test_closing_or_dropping_ends_the_thread_and_the_writes(out, closes):
    before = set(threading.enumerate())
    debugger = sim.Debugger(TRIANGLE, {"out": out}, 4)
    debugger.break_at(line("store"), workgroup=1)
    debugger.resume()
    (thread,) = set(threading.enumerate()) - before
    if closes:
        debugger.close()
        with pytest.raises(sim.ArgumentError, match="closed"):
            debugger.resume()
    else:
        del debugger
        gc.collect()
    assert not thread.is_alive()
    assert list(out) == EXPECTED[:16] + [0] * 48


def test_ctrl_c_stops_a_run_that_can_go_on(out):
    main = threading.main_thread().ident

    def interrupt():
        while not out[0]:
            pass
        signal.pthread_kill(main, signal.SIGINT)

    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with sim.Debugger(kernels.endless(), {"out": out}, max_steps=2**60) as debugger:
            threading.Thread(target=interrupt, daemon=True).start()
            assert debugger.resume().reason == "interrupt"
            count = int(out[0])
            debugger.watch("out", 0)
            assert debugger.resume().changes[0].new == count + 1
    finally:
        signal.signal(signal.SIGINT, old)


def test_the_step_limit_is_a_stop(out):
    with sim.Debugger(kernels.endless(), {"out": out}, max_steps=100) as debugger:
        stop = debugger.resume()
        assert (stop.reason, stop.active) == ("fault", tuple(range(8)))
        assert isinstance(stop.error, sim.StepLimitError)
        with pytest.raises(sim.ArgumentError, match="cannot go on"):
            debugger.step()


def test_an_unmet_barrier_shows_a_thread_that_waits(out):
    with sim.Debugger(kernels.lopsided(), {"out": out}) as debugger:
        stop = debugger.resume()
        assert (stop.reason, stop.location.line, stop.thread) == ("fault", line("lopsided"), 0)
        assert debugger.read("mine").tolist() == [0, 1, 2, 3, 4, 5, None, None]
        assert [waiting.lanes for waiting in stop.waiting] == [(6, 7)]


def test_prints_show_and_a_failed_assert_keeps_its_values(out, capsys):
    with sim.Debugger(kernels.talkative(), {"out": out}, 3) as debugger:
        stop = debugger.resume()
        assert (stop.reason, stop.location.line) == ("fault", line("assert"))
        assert "11 is unlucky" in str(stop.error)
        assert debugger.read("seen").tolist() == list(range(8, 16))
    assert capsys.readouterr().out == "hello from 2\n"
    assert list(out) == list(range(100, 108)) + [0] * 56


def test_glsl_variables():
    oracles.program("glslang")
    program = ir.from_spirv(compile_glsl(kernels.SHADER, name="s.comp"), width=8)
    with sim.Debugger(program, {"x": np.zeros(8, np.float32)}) as debugger:
        debugger.break_at("s.comp:7")
        debugger.break_at(9)
        counts = []
        for _ in range(4):
            debugger.resume()
            counts.append(debugger.read("i")[0])
        assert counts == [0, 1, 5, 6]
        assert debugger.read("v")[:, 3].tolist() == [3, 7, 7]
        assert debugger.read("v.y").tolist() == [1 + 2 * n for n in range(8)]


def test_every_machine_instruction_is_a_step(out):
    binary = gen9.compile(TRIANGLE)
    sizes = [instruction.size for instruction in gen9.decode(binary.code)]
    with sim.Debugger(binary, {"out": out}) as debugger:
        assert debugger.read("r0:u32").data[1] == 0
        seen = [debugger.stop, *stops(debugger.step_instruction)]
        offsets = {stop.location.byte_offset for stop in seen}
        assert offsets == {sum(sizes[:n]) for n in range(len(sizes))}
        assert len(seen) == sim.profile(binary, {"out": out}).instructions
        store = next(stop for stop in seen if "write" in stop.instruction)
        assert store.location.line == line("store")
        debugger.restart()
        debugger.break_at(offset=store.location.byte_offset, invocation=8)
        debugger.resume()
        data = store.instruction.split()[4]
        assert debugger.read(f"{data}:u32").tolist() == EXPECTED[8:16]
        assert debugger.read("f0.0").dtype == bool


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore::sim.OutOfBoundsWarning")
def test_a_debugged_run_gives_what_a_plain_one_does(seed):
    launch = random_launch(Choices.seeded(seed))
    plain, debugged = launch.fresh_arguments(), launch.fresh_arguments()
    sim.run(launch.program, plain, launch.groups, engine="interpreter", threads=1)
    with sim.Debugger(launch.program, debugged, launch.groups) as debugger:
        for _ in range(20):
            if debugger.stop.reason != "end":
                debugger.step_instruction()
        assert debugger.stop.reason == "end" or debugger.resume().reason == "end"
    for name, array in plain.items():
        assert np.asarray(array).tobytes() == np.asarray(debugged[name]).tobytes()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.break_at(), "say where"),
        (lambda d: d.break_at(9999), "no code at line 9999"),
        (lambda d: d.break_at("other.py:3"), "kernels.py"),
        (lambda d: d.break_at(3, block="loop"), "one place"),
        (lambda d: d.break_at(block="lop"), "did you mean `loop`"),
        (lambda d: d.break_at(offset=0), "no byte offsets"),
        (lambda d: d.break_at(invocation=64), "64 x 1 x 1"),
        (lambda d: d.break_at(workgroup=0.5), "give an int"),
        (lambda d: d.watch("out", 64), "it has 64"),
        (lambda d: d.watch("ot", 0), "did you mean `out`"),
        (lambda d: d.delete(3), "no breakpoint 3"),
        (lambda d: d.read("totl"), "did you mean `total`"),
        (lambda d: d.read("%999"), "no register"),
        (lambda d: d.read("$99"), "no flag"),
        (lambda d: d.read("r999:f32"), "outside"),
        (lambda d: d.read("r1:f33"), "cannot read"),
        (lambda d: (d.resume(), d.read("total")), "has ended"),
    ],
)
def test_a_wrong_call_is_explained(debugger, call, message):
    with pytest.raises(sim.ArgumentError, match=message):
        call(debugger)


def test_a_given_name_is_not_guessed():
    k = ir.KernelBuilder("named", workgroup_size=8)
    spelt = k.var(k.local_id(0), name="total")
    spelt += 1
    k.buffer("out", ir.u32)[k.local_id(0)] = spelt
    with pytest.raises(ir.BuildError, match="give an identifier"):
        k.var(0, name="a b")
    with sim.Debugger(k.finish(), {"out": np.zeros(8, np.uint32)}) as debugger:
        debugger.step()
        assert list(debugger.variables()) == ["total"]


def test_list_shows_the_source_after_the_end(debugger, capsys):
    console = Console(debugger, None, False)
    console.execute("continue")
    assert debugger.stop.reason == "end"
    capsys.readouterr()
    console.execute("list")
    number, text = capsys.readouterr().out.splitlines()[-1].split(maxsplit=1)
    assert linecache.getline(kernels.__file__, int(number)).strip() == text
