"""The least that saxpy and the reduction must do to memory, as numba loops on all cores.

Each is spread in two ways, and the faster counts. Numba's own threads wake sooner, but the system
may leave two of them on one core. Pinned threads always have a core each.
"""

from __future__ import annotations

import ctypes
import functools
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from benchmarks.contestants import InProcess
from benchmarks.machine import CORES
from benchmarks.workloads.workload import Array

# OpenMP's threads would spin as they wait, which costs milliseconds if two share a core.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
_LIBC = ctypes.PyDLL(None)


def _update(x: Array, y: Array, a: np.float32) -> None:
    for i in range(len(y)):
        y[i] = a * x[i] + y[i]


def _fold(words: Array) -> np.uint32:
    bits = np.uint32(0)
    for i in range(len(words)):
        bits = np.uint32(bits ^ words[i])
    return bits


_update_jitted: Any = numba.njit(nogil=True)(_update)
_fold_jitted: Any = numba.njit(nogil=True)(_fold)


def _update_shares(x: Array, y: Array, a: np.float32) -> None:
    for core in numba.prange(CORES):
        start, stop = len(y) * core // CORES, len(y) * (core + 1) // CORES
        _update_jitted(x[start:stop], y[start:stop], a)


def _fold_shares(words: Array) -> Array:
    folded = np.empty(CORES, np.uint32)
    for core in numba.prange(CORES):
        start, stop = len(words) * core // CORES, len(words) * (core + 1) // CORES
        folded[core] = _fold_jitted(words[start:stop])
    return folded


_update_parallel: Any = numba.njit(parallel=True)(_update_shares)
_fold_parallel: Any = numba.njit(parallel=True)(_fold_shares)


class _Helper:
    """A thread that is tied to one core, and sleeps between jobs."""

    def __init__(self, core: int) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], Any]] = queue.SimpleQueue()
        self.results: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._serve, args=[core], daemon=True).start()

    def _serve(self, core: int) -> None:
        os.sched_setaffinity(0, [core])
        while True:
            self.results.put(self.jobs.get()())


@functools.cache
def _helpers() -> dict[int, _Helper]:
    return {core: _Helper(core) for core in os.sched_getaffinity(0)}


def _spread(work: Callable[[slice], Any], length: int) -> list[Any]:
    """Gives each core an equal share. The caller does that of the core that it is on."""
    here, count = _LIBC.sched_getcpu(), len(_helpers())
    others = [helper for core, helper in _helpers().items() if core != here]
    own, *shares = (slice(length * n // count, length * (n + 1) // count) for n in range(count))
    for helper, share in zip(others, shares, strict=True):
        helper.jobs.put(functools.partial(work, share))
    return [work(own), *(helper.results.get() for helper in others)]


class _Pass(InProcess):
    def __init__(self, beside: InProcess, pinned: bool) -> None:
        # The same arrays, and so the same alignment, pages and cache sets.
        self.problem, self.args, self.pinned = beside.problem, beside.args, pinned


class SaxpyPass(_Pass):
    """Reads x, and reads and writes y."""

    def dispatch(self) -> None:
        x, y, a = self.args["x"], self.args["y"], self.args["a"]
        if self.pinned:
            _spread(lambda share: _update_jitted(x[share], y[share], a), len(y))
        else:
            _update_parallel(x, y, a)


class ReductionPass(_Pass):
    """Reads every float. It folds their bits by xor, so that no chain of adds holds it up."""

    def dispatch(self) -> None:
        words = self.args["values"].view(np.uint32)
        if self.pinned:
            self.folded = _spread(lambda share: _fold_jitted(words[share]), len(words))
        else:
            self.folded = _fold_parallel(words)

    def check(self) -> None:
        expected = np.bitwise_xor.reduce(self.problem.args["values"].view(np.uint32))
        np.testing.assert_equal(np.bitwise_xor.reduce(self.folded), expected)


PASSES = {"saxpy": SaxpyPass, "reduction": ReductionPass}
