"""Runs a sweep's tasks: here while they are few, then in forked processes, or on an executor."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Generic, TypeVar

import attrs

from sim.engines.processes import WorkerDiedError, ctrl_c_blocked
from sim.engines.threads import SIGNAL_POLL_SECONDS
from sim.tools.tuning.parcels import MissingBlocks, Parcel, forget_blocks

_T = TypeVar("_T")
_LONG_SECONDS = 0.5  # less work gains little from other processes
_MOST_MISSES = 8
_TASKS_PER_WORKER = 4  # that are under way; a slow one then leaves no worker idle
_TASKS_PER_EXECUTOR = 64  # whose number of workers is not known


@attrs.define
class Task(Generic[_T]):
    """A picklable function. One with `args` is called with that parcel, and else with nothing."""

    function: Callable[..., _T]
    args: Parcel | None = None
    carried: frozenset[bytes] = frozenset()  # the blocks that go with it
    misses: int = 0  # how often its worker lacked one
    resends_before: int = 0  # of any task's blocks, when it was last sent

    def call_here(self) -> _T:
        return self.function() if self.args is None else self.function(self.args)


class Workers:
    """A context in which tasks run, in `jobs` processes at most or on the caller's executor."""

    def __init__(self, jobs: int, executor: futures.Executor | None) -> None:
        self._jobs = jobs if _can_fork() else 1
        self._executor = executor
        self._pool: futures.ProcessPoolExecutor | None = None
        self._sent: set[bytes] = set()  # the blocks that some worker has had
        self._size, self._resends = 1, 0

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_pool()
        forget_blocks()

    def run(
        self, tasks: Iterable[Task[_T]], count: int, *, may_be_brief: bool = False
    ) -> Iterator[_T | WorkerDiedError]:
        """Gives the result of each of about `count` tasks, in order.

        They run here until the rest promise to take long. The first one also loads what all need,
        which workers then inherit. Workers that are there already get all but those that
        `may_be_brief`.
        """
        tasks, seconds, done = iter(tasks), 0.0, 0
        has_helpers = self._executor is not None or self._jobs > 1
        is_long = not may_be_brief and (self._executor or self._pool) is not None
        while not (is_long and has_helpers):
            if (task := next(tasks, None)) is None:
                return
            started = time.perf_counter()
            result = task.call_here()
            done, seconds = done + 1, seconds + time.perf_counter() - started
            is_long = count - done > 1 and seconds / done * (count - done) > _LONG_SECONDS
            yield result
        yield from self._run_elsewhere(tasks, count - done)

    def _run_elsewhere(
        self, tasks: Iterator[Task[_T]], count: int
    ) -> Iterator[_T | WorkerDiedError]:
        self._size = self._size if self._pool else min(self._jobs, count)
        most = _TASKS_PER_EXECUTOR if self._executor else self._size * _TASKS_PER_WORKER
        waiting: deque[tuple[Task[_T], futures.Future[_T | MissingBlocks]]] = deque()
        try:
            while True:
                while len(waiting) < most and (task := next(tasks, None)):
                    waiting.append((task, self._submit(task)))
                if not waiting:
                    return
                self._await_first(waiting)
                try:
                    result = waiting[0][1].result()
                except futures.BrokenExecutor:
                    if self._executor:
                        raise _death("a worker of the executor") from None
                    yield from self._retry_singly(waiting)
                    continue
                assert not isinstance(result, MissingBlocks)
                waiting.popleft()
                yield result
        finally:
            # Our own pool cancels its tasks as it stops, and trips on any cancelled before.
            for _, future in waiting if self._executor else ():
                future.cancel()

    def _await_first(self, waiting: deque[tuple[Task[_T], futures.Future[Any]]]) -> None:
        """Waits for the oldest task. Meanwhile it sends again each whose worker lacked a block."""
        while True:
            is_done = waiting[0][1].done()
            for n, (task, future) in enumerate(list(waiting)):
                has_result = future.done() and not future.cancelled() and not future.exception()
                if has_result and isinstance(missing := future.result(), MissingBlocks):
                    waiting[n] = task, self._submit_again(task, missing)
                    is_done &= n > 0
            if is_done:
                return
            running = [future for _, future in waiting if not future.done()]
            if not waiting[0][1].done():
                futures.wait(running, SIGNAL_POLL_SECONDS, futures.FIRST_COMPLETED)

    def _retry_singly(
        self, waiting: deque[tuple[Task[_T], futures.Future[Any]]]
    ) -> Iterator[_T | WorkerDiedError]:
        """Runs the lost tasks one at a time, so that only one that kills its worker fails."""
        self._stop_pool()
        while waiting:
            task, future = waiting.popleft()
            is_kept = future.done() and not future.cancelled() and not future.exception()
            alone: deque[tuple[Task[_T], futures.Future[Any]]]
            alone = deque([(task, future if is_kept else self._submit(task))])
            self._await_first(alone)
            try:
                yield alone[0][1].result()
            except BrokenProcessPool:
                self._stop_pool()
                yield _death("its worker process")

    def _submit_again(
        self, task: Task[_T], missing: MissingBlocks
    ) -> futures.Future[_T | MissingBlocks]:
        """Adds the missing blocks to a task, unless another may have brought them since."""
        task.misses += 1
        if task.resends_before == self._resends or task.misses > _MOST_MISSES:
            task.carried |= frozenset(missing.args)
            self._resends += 1
        return self._submit(task)

    def _submit(self, task: Task[_T]) -> futures.Future[_T | MissingBlocks]:
        parcel, task.resends_before = task.args, self._resends
        if parcel is not None:
            if self._executor or self._pool:  # a new pool inherits every block
                task.carried |= frozenset(parcel.digests) - self._sent
            self._sent.update(parcel.digests)
            parcel = parcel.carrying(task.carried)
        call = _Call(task.function, parcel)
        if self._executor:
            return self._executor.submit(call)
        future: futures.Future[_T | MissingBlocks] = futures.Future()
        try:
            if self._pool:
                return self._pool.submit(call)
            context = multiprocessing.get_context("fork")
            self._pool = futures.ProcessPoolExecutor(self._size, context, _begin, (os.getpid(),))
            with ctrl_c_blocked(), warnings.catch_warnings():
                # Python warns of a fork beside threads. `forks.py` makes that safe for ours.
                warnings.simplefilter("ignore", DeprecationWarning)
                return self._pool.submit(call)
        except BrokenProcessPool as error:
            future.set_exception(error)
        except (OSError, RuntimeError):  # there is no room for more processes
            self._stop_pool()
            future.set_result(task.call_here())
        return future

    def _stop_pool(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            for worker in list((pool._processes or {}).values()):
                worker.kill()
            # The pool would wait forever for the rest of a result that a worker was sending.
            pool._result_queue._writer.close()  # type: ignore[attr-defined]
            with contextlib.suppress(RuntimeError):  # its thread never started
                pool.shutdown(cancel_futures=True)


class _Call(Generic[_T]):
    """A task as its worker gets it. An executor cannot look into it, as Dask does into tuples."""

    def __init__(self, function: Callable[..., _T], args: Parcel | None) -> None:
        self._task = Task(function, args)

    def __call__(self) -> _T | MissingBlocks:
        try:
            return self._task.call_here()
        except MissingBlocks as missing:
            return MissingBlocks(*missing.args)


def _can_fork() -> bool:
    # macOS's own libraries do not survive a fork, and a daemon may have no children.
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def _begin(parent: int) -> None:
    """Makes a worker deaf to Ctrl-C, which its parent hears, and has it end with that parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # a collection would walk, and so copy, all that the parent holds

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(SIGNAL_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _death(who: str) -> WorkerDiedError:
    return WorkerDiedError(f"{who} died, perhaps for lack of memory")
