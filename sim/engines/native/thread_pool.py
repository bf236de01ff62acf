"""The helper threads and the memory that a native run borrows, and that outlive it."""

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

from sim.engines.abi import MOST_THREADS, Report, Words, address_of
from sim.engines.forks import in_each_child
from sim.engines.native.jit import NativeKernel, load_library
from sim.engines.native.placement import cores_for, place
from sim.engines.native.runtime import Job, Seat, runtime_text
from sim.engines.threads import start_thread
from sim.errors import MemoryFor, OutOfMemoryError

_MOST_SCRATCH_KEPT = 1 << 24
_WORD_BYTES = 8
_JOB = struct.Struct(f"{Job.LAST_WANTED - Job.KERNEL}q")
_JOB_START = _WORD_BYTES * Job.KERNEL
_POINTER = ctypes.c_void_p


class _Runtime(NamedTuple):
    run: Callable[[int, bytes], int]
    serve: Callable[[int], None]


class Crew:
    """It serves one run at a time."""

    def __init__(self) -> None:
        self._runtime = _runtime()
        self._words = _pages(_WORD_BYTES * (Job.SIZE + MOST_THREADS * Seat.SIZE)).view(np.int64)
        _keep_for_good(self._words)
        self._job, self._job_bytes = address_of(self._words), self._words.data
        self._seats = self._words[Job.SIZE :].reshape(MOST_THREADS, Seat.SIZE)
        self._seats[0, Seat.LOCK] = _held_lock()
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
        """Each worker's report, or none if none has anything to tell."""
        if workers > 1:
            self._hire(workers - 1)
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
        if self._runtime.run(self._job, controls):
            return list(self._seats[:workers, : Report.SIZE].copy())
        return []

    def _hire(self, count: int) -> None:
        while len(self._helpers) < count:
            seat = self._seats[len(self._helpers) + 1]
            seat[Seat.LOCK] = _held_lock()
            self._helpers.append(None)
            # If no thread starts, the others do the empty seat's work.
            with contextlib.suppress(OutOfMemoryError):
                serve = partial(self._runtime.serve, address_of(seat))
                self._helpers[-1] = start_thread(serve, "gen9sim").native_id

    def _keep_off_this_core(self, count: int) -> None:
        cores = cores_for(count)
        if self._placement != (cores, count):
            self._placement = cores, count
            for helper in self._helpers[:count]:
                place(helper, cores)


# A run takes one out, so runs in other threads or in signal handlers each get their own.
idle_crews: list[Crew] = []
in_each_child(idle_crews.clear)


@cache
def _runtime() -> _Runtime:
    library, (run_at, serve_at) = load_library("runtime", runtime_text(), "run", "serve")
    _keep_for_good(library)
    # `run` lets go of the GIL itself, and may return with a signal handler's exception set.
    run = ctypes.PYFUNCTYPE(ctypes.c_int64, _POINTER, ctypes.c_char_p)(run_at)
    return _Runtime(run, ctypes.CFUNCTYPE(None, _POINTER)(serve_at))


def _keep_for_good(thing: object) -> None:
    """Helpers may still be spinning when Python frees its modules."""
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))(thing)


def _held_lock() -> int:
    lock: int | None = ctypes.PYFUNCTYPE(_POINTER)(("PyThread_allocate_lock", ctypes.pythonapi))()
    if lock is None:
        raise MemoryFor("a lock").error()
    acquire = ctypes.PYFUNCTYPE(ctypes.c_int, _POINTER, ctypes.c_int)
    acquire(("PyThread_acquire_lock", ctypes.pythonapi))(lock, False)
    return lock


def _pages(size: int) -> NDArray[np.uint8]:
    memory = np.zeros(size + mmap.PAGESIZE, np.uint8)
    return memory[-address_of(memory) % mmap.PAGESIZE :][:size]
