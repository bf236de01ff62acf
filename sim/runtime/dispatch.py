"""Spreads the interpreter's workgroups over threads, and stops them on a fault or on Ctrl-C."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from sim.engines.abi import Control, Executable, Report, Words, combined
from sim.engines.threads import Task
from sim.errors import OutOfMemoryError
from sim.runtime.launch import Launch
from sim.runtime.privatisation import Tally, tallied_buffers

_CHUNKS_PER_WORKER = 32
_CHUNKS_PER_SHARE = 8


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
    # Prints call back into Python, where Ctrl-C on this thread could be lost.
    if groups is None and launch.is_brief(step_limit) and not launch.prepared.prints:
        report = np.zeros(Report.SIZE, np.int64)
        executable.worker(control)(report)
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

    def work(own: Words, run: Callable[[Words], None], _kept: object) -> None:
        for share in shares if takes_shares else runs:
            if takes_shares:
                own[Control.NEXT_GROUP], own[Control.END_GROUP] = share.start, share.stop
            report = np.zeros(Report.SIZE, np.int64)
            run(report)
            reports.append(report)
            if report[Report.FAULT]:
                stop()
                return
            done.append(len(share))

    # All is set aside, and every hook compiled, before the first write.
    owns = [controls[n % len(controls)] for n in range(workers)]
    kept = executable, launch, tallies  # a second Ctrl-C may end this call before the workers
    tasks = [Task(partial(work, own, executable.worker(own), kept)) for own in owns]
    # This thread only waits: Python can deliver Ctrl-C to it, but not to code that is running.
    started: list[Task[None]] = []
    try:
        _start_some(tasks, started)
        for task in started:
            while not task.wait():
                if progress:
                    progress(sum(done))
    except BaseException:
        stop()
        for task in started:
            task.join()
        raise
    finally:
        for tally in tallies:
            tally.merge()
    for task in started:
        task.result()
    if progress:
        progress(sum(done))
    return combined(reports)


def _start_some(tasks: list[Task[None]], started: list[Task[None]]) -> None:
    """Any one of them can do all the work."""
    try:
        started.extend(task.start() for task in tasks)
    except OutOfMemoryError:
        if started:
            return
        main = threading.main_thread()
        if main is threading.current_thread() and main.is_alive():
            raise  # working here, it would be deaf to Ctrl-C
        started.append(tasks[0].start_or_run())
