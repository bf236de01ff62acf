"""Spreads the work of a command over several processes."""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

_MOST_JOBS = 8  # each worker loads numba and LLVM
_T = TypeVar("_T")


def default_jobs() -> int:
    return min(os.cpu_count() or 1, _MOST_JOBS)


def map_in_processes(jobs: int, function: Callable[..., _T], *args: Iterable[Any]) -> Iterator[_T]:
    """As `map`. The workers ignore Ctrl-C, and leave it to the caller to stop them."""
    pool = ProcessPoolExecutor(
        jobs, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    try:
        yield from pool.map(function, *args)
    finally:
        pool.shutdown(cancel_futures=True)
