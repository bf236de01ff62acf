"""The thread pools that native runs borrow. A pool's threads and memory outlive the run."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import struct
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.engines.abi import (
    MOST_THREADS,
    NOTHING_TO_REPORT,
    Report,
    Words,
    address_of,
    combine_reports,
)
from sim.engines.forks import in_each_child
from sim.engines.native.jit import NativeKernel, load_library
from sim.engines.native.scheduler import Job, WorkerSlot, scheduler_text
from sim.engines.threads import cores_for, pin_thread, start_thread
from sim.errors import MemoryFor, OutOfMemoryError

_MOST_SCRATCH_KEPT = 1 << 24
_WORD_BYTES = 8
_JOB = struct.Struct(f"{Job.LAST_WANTED - Job.KERNEL}q")
_JOB_START = _WORD_BYTES * Job.KERNEL
_POINTER = ctypes.c_void_p


class _Scheduler(NamedTuple):
    """The entry points of the compiled scheduler."""

    run: Callable[[int, bytes], int]
    serve: Callable[[int], None]


def run_on_pool(
    kernel: NativeKernel, workers: int, controls: bytes, control_stride: int, keeps_order: bool
) -> Words:
    """Runs a kernel on an idle pool or a new one, and gives its workers' reports as one.

    `controls` has the `Control` words, or a set for each worker if `control_stride` is not 0. If it
    `keeps_order`, a fault stops only later workgroups, so the one reported is the lowest.
    """
    try:
        pool = _idle_pools.pop()
    except IndexError:
        pool = _ThreadPool()
    try:
        reports = pool.run(kernel, workers, controls, control_stride, keeps_order)
    finally:
        _idle_pools.append(pool)
    if not reports:
        return NOTHING_TO_REPORT
    return combine_reports(sorted(reports, key=lambda report: int(report[Report.FAULT_GROUP])))


class _ThreadPool:
    """Helper threads, with their worker slots and scratch memory. It serves one run at a time."""

    def __init__(self) -> None:
        self._scheduler = _scheduler()
        self._words = _pages(_WORD_BYTES * (Job.SIZE + MOST_THREADS * WorkerSlot.SIZE)).view(
            np.int64
        )
        _keep_for_good(self._words)
        self._job, self._job_bytes = address_of(self._words), self._words.data
        self._slots = self._words[Job.SIZE :].reshape(MOST_THREADS, WorkerSlot.SIZE)
        self._slots[0, WorkerSlot.LOCK] = _held_lock()
        self._helpers: list[int | None] = []  # their native ids
        self._placement: object = None
        self._scratch = _pages(0)

    def run(
        self,
        kernel: NativeKernel,
        workers: int,
        controls: bytes,
        control_stride: int,
        keeps_order: bool,
    ) -> list[Words]:
        """Runs a kernel, and gives each worker's report, or none if none has anything to tell."""
        if workers > 1:
            self._start_helpers(workers - 1)
            self._keep_off_this_core(workers - 1)
        # Whole pages, so that one core's prefetcher leaves another's lines alone.
        stride = kernel.scratch_bytes + -kernel.scratch_bytes % mmap.PAGESIZE
        scratch = self._scratch
        if len(scratch) < workers * stride:
            what = f"the private memory, shared memory and registers of {workers} host thread(s)"
            with MemoryFor(what):
                scratch = _pages(workers * stride)
            if len(scratch) <= _MOST_SCRATCH_KEPT:
                self._scratch = scratch
        is_main = threading.get_ident() == threading.main_thread().ident
        job = kernel.address, workers, control_stride, address_of(scratch), stride, is_main
        _JOB.pack_into(self._job_bytes, _JOB_START, *job, keeps_order)
        if self._scheduler.run(self._job, controls):
            return list(self._slots[:workers, : Report.SIZE].copy())
        return []

    def _start_helpers(self, count: int) -> None:
        while len(self._helpers) < count:
            slot = self._slots[len(self._helpers) + 1]
            slot[WorkerSlot.LOCK] = _held_lock()
            self._helpers.append(None)
            # If no thread starts, the others do the empty slot's work.
            with contextlib.suppress(OutOfMemoryError):
                serve = partial(self._scheduler.serve, address_of(slot))
                self._helpers[-1] = start_thread(serve, "gen9sim").native_id

    def _keep_off_this_core(self, count: int) -> None:
        cores = cores_for(count)
        if self._placement != (cores, count):
            self._placement = cores, count
            for helper in self._helpers[:count]:
                pin_thread(helper, cores)


# A run takes one out, so runs in other threads or in signal handlers each get their own.
_idle_pools: list[_ThreadPool] = []
in_each_child(_idle_pools.clear)


@cache
def _scheduler() -> _Scheduler:
    library, (run_at, serve_at) = load_library("scheduler", scheduler_text(), "run", "serve")
    _keep_for_good(library)
    # `run` lets go of the GIL itself, and may return with a signal handler's exception set.
    run = ctypes.PYFUNCTYPE(ctypes.c_int64, _POINTER, ctypes.c_char_p)(run_at)
    return _Scheduler(run, ctypes.CFUNCTYPE(None, _POINTER)(serve_at))


def _keep_for_good(thing: object) -> None:
    """Keeps an object alive for good: helpers may still spin when Python frees its modules."""
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))(thing)


def _held_lock() -> int:
    """The address of a new lock of Python's own, which is already held."""
    lock: int | None = ctypes.PYFUNCTYPE(_POINTER)(("PyThread_allocate_lock", ctypes.pythonapi))()
    if lock is None:
        raise MemoryFor("a lock").error()
    acquire = ctypes.PYFUNCTYPE(ctypes.c_int, _POINTER, ctypes.c_int)
    acquire(("PyThread_acquire_lock", ctypes.pythonapi))(lock, False)
    return lock


def _pages(size: int) -> NDArray[np.uint8]:
    """Zeroed bytes that start on a page."""
    memory = np.zeros(size + mmap.PAGESIZE, np.uint8)
    return memory[-address_of(memory) % mmap.PAGESIZE :][:size]
