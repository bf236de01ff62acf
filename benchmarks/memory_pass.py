"""The least that saxpy and the reduction must do to memory, as numba loops on all cores.

The threads are not numba's own. Those are not tied to cores, so two often share one, and they
spin as they wait for each other, which then costs milliseconds.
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
from benchmarks.workloads.workload import Array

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


class SaxpyPass(InProcess):
    """Reads x, and reads and writes y."""

    def dispatch(self) -> None:
        x, y, a = self.args["x"], self.args["y"], self.args["a"]
        _spread(lambda share: _update_jitted(x[share], y[share], a), len(y))


class ReductionPass(InProcess):
    """Reads every float. It folds their bits by xor, so that no chain of adds holds it up."""

    def dispatch(self) -> None:
        words = self.args["values"].view(np.uint32)
        self.folded = _spread(lambda share: _fold_jitted(words[share]), len(words))

    def check(self) -> None:
        expected = np.bitwise_xor.reduce(self.problem.args["values"].view(np.uint32))
        np.testing.assert_equal(np.bitwise_xor.reduce(self.folded), expected)


PASSES = {"saxpy": SaxpyPass, "reduction": ReductionPass}
