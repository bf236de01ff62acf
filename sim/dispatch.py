"""Spreads a launch's workgroups over threads, and stops them on a fault or on Ctrl-C."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache

import numpy as np

from sim.launch import Launch
from sim.protocol import Control, Executable, Report, Words

_BRIEF_STEPS = 100_000  # less work than this takes about as long as waking a thread
_CHUNKS_PER_WORKER = 32
_SIGNAL_POLL_SECONDS = 0.1


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start only when none is idle, so one caller's long kernel does not block another's.
    return ThreadPoolExecutor(max_workers=4096, thread_name_prefix="gen9sim")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _start(work: Callable[[Words], None], report: Words) -> Future[None]:
    try:
        return _pool().submit(work, report)
    except RuntimeError as error:
        # Pools close when the main thread ends, while other threads and exit handlers still run.
        if "shutdown" not in str(error):
            raise
    work(report)
    done: Future[None] = Future()
    done.set_result(None)
    return done


def dispatch(executable: Executable, launch: Launch, step_limit: int) -> Words:
    """The report of the first worker to meet a fault, or else all reports in one."""
    prepared, workers = launch.prepared, launch.workers
    chunk = max(1, launch.group_count // (workers * _CHUNKS_PER_WORKER))
    control = launch.control(step_limit, chunk)
    most_steps = step_limit if prepared.has_loops else prepared.steps_through
    if most_steps * launch.group_count <= _BRIEF_STEPS:
        report = np.zeros(Report.SIZE, np.int64)
        executable.work(control, report)
        return report

    reports = np.zeros((workers, Report.SIZE), np.int64)
    faults: list[Words] = []

    def work(report: Words) -> None:
        executable.work(control, report)
        if report[Report.FAULT]:
            faults.append(report)
            control[Control.STEP_LIMIT] = -1

    # This thread only waits: Python can deliver Ctrl-C to it, but not to code that is running.
    futures: list[Future[None]] = []
    try:
        futures.extend(_start(work, report) for report in reports)
        while wait(futures, _SIGNAL_POLL_SECONDS).not_done:
            pass
    except BaseException:
        control[Control.STEP_LIMIT] = -1
        wait(futures)
        raise
    for future in futures:
        future.result()
    if faults:
        return faults[0]
    total: Words = reports.sum(axis=0)
    total[Report.OUT_OF_BOUNDS] = reports[:, Report.OUT_OF_BOUNDS].max()
    return total
