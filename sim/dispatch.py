"""Spreads the interpreter's workgroups over threads, and stops them on a fault or on Ctrl-C."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache

import numpy as np

from sim.launch import Launch
from sim.protocol import Control, Executable, Report, Words, combined
from sim.tallies import Tally, tallied_buffers

_CHUNKS_PER_WORKER = 32
_CHUNKS_PER_SHARE = 8
_SIGNAL_POLL_SECONDS = 0.1


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start only when none is idle, so one caller's long kernel does not block another's.
    return ThreadPoolExecutor(max_workers=4096, thread_name_prefix="gen9sim")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _start(work: Callable[[Words], None], control: Words) -> Future[None]:
    try:
        return _pool().submit(work, control)
    except RuntimeError as error:
        # Pools close when the main thread ends, while other threads and exit handlers still run.
        if "shutdown" not in str(error):
            raise
    work(control)
    done: Future[None] = Future()
    done.set_result(None)
    return done


def dispatch(
    executable: Executable,
    launch: Launch,
    step_limit: int,
    groups: Sequence[range] | None = None,
    progress: Callable[[int], None] | None = None,
) -> Words:
    """The report of the first worker to meet a fault, or else all reports in one.

    `groups` is a `Launch.selection` that isn't empty. `progress` is told how many are done.
    """
    count = launch.group_count if groups is None else sum(map(len, groups))
    workers = min(launch.workers, count)
    chunk = max(1, count // (workers * _CHUNKS_PER_WORKER))
    control = launch.control(step_limit, chunk)
    if groups is None and launch.is_brief(step_limit):
        report = np.zeros(Report.SIZE, np.int64)
        executable.work(control, report)
        if progress and not report[Report.FAULT]:
            progress(count)
        return report

    tallied = tallied_buffers(launch)
    is_piecemeal = groups is not None or progress is not None
    takes_shares = is_piecemeal or bool(tallied)
    controls = np.tile(control, (workers if takes_shares else 1, 1))
    tallies = [Tally(launch, index, controls) for index in tallied]
    # Workers with control words of their own cannot share a counter, so they take shares from here.
    size = chunk if is_piecemeal else chunk * _CHUNKS_PER_SHARE
    runs = groups or [range(count)]
    shares = iter([run[n : n + size] for run in runs for n in range(0, len(run), size)])
    reports: list[Words] = []
    done: list[int] = []

    def stop() -> None:
        controls[:, Control.STEP_LIMIT] = -1

    def work(own: Words) -> None:
        for share in shares if takes_shares else runs:
            if takes_shares:
                own[Control.NEXT_GROUP], own[Control.END_GROUP] = share.start, share.stop
            report = np.zeros(Report.SIZE, np.int64)
            executable.work(own, report)
            reports.append(report)
            if report[Report.FAULT]:
                stop()
                return
            done.append(len(share))

    # This thread only waits: Python can deliver Ctrl-C to it, but not to code that is running.
    futures: list[Future[None]] = []
    try:
        futures.extend(_start(work, controls[n % len(controls)]) for n in range(workers))
        while wait(futures, _SIGNAL_POLL_SECONDS).not_done:
            if progress:
                progress(sum(done))
    except BaseException:
        stop()
        wait(futures)
        raise
    finally:
        for tally in tallies:
            tally.merge()
    for future in futures:
        future.result()
    if progress:
        progress(sum(done))
    return combined(reports)
