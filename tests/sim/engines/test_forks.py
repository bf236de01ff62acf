"""A child that is forked while other threads are at work runs kernels, and so does its parent."""

import functools
import gc
import multiprocessing
import threading
import time

import numpy as np
import pytest

import ir
import sim
from ir.garbage import collection_paused
from sim.engines.cache.entries import turn_to_make
from sim.engines.cache.names import entry_name
from sim.engines.threads import sheltered
from sim.lir.lower.storage import Storage
from tests.sim.scripts import check_way, in_child, multiplying, output_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

WAYS = ["native", "interpreter", "binary", "check", "profile", "debugger", "widths", "graph"]
FROM_THE_FIRST_IMPORT_ON = """
def work():
    while len(statuses) < 3 or not done:
        check_way(way, len(done) + 2)
        done.append(None)

statuses, done, thread = [], [], threading.Thread(target=work)
thread.start()
while len(statuses) < 3:
    time.sleep(0.01)
    statuses.append(in_child(check_way, way, 1000))
thread.join()
print(statuses)
"""


def forked_during(hold, in_the_child):
    """`hold(inside)` runs on another thread. `inside` lasts for long enough to fork in."""
    is_inside = threading.Event()
    thread = threading.Thread(target=hold, args=(lambda: (is_inside.set(), time.sleep(0.2)),))
    thread.start()
    assert is_inside.wait(60)
    status = in_child(in_the_child)
    thread.join()
    return status


@pytest.mark.parametrize(
    "way", ["native", *(pytest.param(way, marks=pytest.mark.slow) for way in WAYS[1:])]
)
def test_a_fork_during_the_first_run_of_a_process(way):
    check_way(way, 1)  # fills the disk cache
    assert output_of(f"way = {way!r}{FROM_THE_FIRST_IMPORT_ON}") == "[0, 0, 0]\n"


def test_multiprocessing_beside_threads_that_work_in_every_way():
    def work(ways):
        while not is_done.is_set():
            for way in ways:
                check_way(way, 3)

    def each_way():
        for way in WAYS:
            check_way(way, 5)

    each_way()
    is_done = threading.Event()
    threads = [threading.Thread(target=work, args=(WAYS[n::2],)) for n in range(2)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(4):
            child = multiprocessing.get_context("fork").Process(target=each_way)
            child.start()
            child.join(120)
            child.kill()
            assert child.exitcode == 0
    finally:
        is_done.set()
        for thread in threads:
            thread.join()
    each_way()


@pytest.mark.parametrize("owner", ["llvmlite", "numba"])
def test_the_locks_of_llvmlite_and_numba_are_free_in_the_child(owner):
    from llvmlite.binding import ffi
    from numba.core.compiler_lock import global_compiler_lock

    lock = ffi.lib._lock if owner == "llvmlite" else global_compiler_lock

    def hold(inside):
        with lock:
            inside()

    assert forked_during(hold, lambda: hold(list)) == 0


def test_a_sheltered_call_ends_before_the_fork():
    ended = []
    hold = lambda inside: sheltered(lambda: ended.append(inside()))  # noqa: E731
    assert forked_during(hold, ended.pop) == 0


def test_a_cached_property_that_another_thread_computes_is_not_locked(monkeypatch):
    cached = next(m for m in vars(Storage).values() if isinstance(m, functools.cached_property))
    monkeypatch.setattr(cached, "func", lambda storage: storage.compute())

    def hold(inside):
        storage = Storage.__new__(Storage)
        storage.compute = inside
        cached.__get__(storage)

    assert forked_during(hold, lambda: hold(list)) == 0


def test_the_collector_runs_in_the_child():
    def hold(inside):
        with collection_paused():
            inside()

    assert forked_during(hold, lambda: 1 / gc.isenabled()) == 0


def test_a_comparison_of_widths_does_not_swallow_the_childs_warnings():
    def hold(inside):
        build = lambda width: inside() and multiplying(1)  # noqa: E731
        sim.compare_widths(build, {"v": np.zeros(8, np.uint32)}, widths=[8], progress=False)

    def overrun():
        sim.run(multiplying(1), {"v": np.zeros(1, np.uint32)})
        # Python 3.12 and later also warn of the fork.
        assert [each.category for each in caught].count(sim.OutOfBoundsWarning) == 1

    with pytest.warns(sim.OutOfBoundsWarning) as caught:
        assert forked_during(hold, overrun) == 0
        overrun()


def test_a_child_does_not_keep_its_parents_turn_to_compile(tmp_path, monkeypatch):
    import fcntl

    monkeypatch.setenv("GEN9SIM_CACHE_DIR", str(tmp_path))
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
    with turn_to_make(entry_name("interpreter", 0)):
        child.start()
        waiter = next(tmp_path.glob("*.lock")).open()
    try:
        fcntl.flock(waiter, fcntl.LOCK_EX | fcntl.LOCK_NB)
    finally:
        waiter.close()
        child.kill()
        child.join()


def test_a_parents_debugger_says_that_it_must_restart_in_the_child():
    def go_on():
        with pytest.raises(ir.Error, match=r"call restart\(\)"):
            debugger.resume()
        debugger.restart()
        debugger.resume()
        assert v.tolist() == list(range(0, 24, 3))

    v = np.zeros(8, np.uint32)
    with sim.Debugger(multiplying(3), {"v": v}) as debugger:
        assert in_child(go_on) == 0
        assert debugger.resume().reason == "end"


NEEDING_THE_LOCK_OF_LOGGING = """
from sim.engines.threads import sheltered

def work():
    if not is_early:
        inside.set()
        time.sleep(0.3)
    import logging
    inside.set()
    time.sleep(0.3)
    loggers.append(logging.getLogger("as.numba.does"))

inside, loggers = threading.Event(), []
threading.Thread(target=sheltered, args=(work,)).start()
inside.wait()
print(in_child(loggers.pop))
"""


@pytest.mark.parametrize("is_early", [True, False])
def test_a_fork_takes_the_lock_of_logging_only_after_its_wait(is_early):
    assert output_of(f"is_early = {is_early}{NEEDING_THE_LOCK_OF_LOGGING}") == "0\n"
