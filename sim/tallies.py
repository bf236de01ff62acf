"""Gives each worker its own copy of a buffer that a kernel only accumulates into.

Cores that share a histogram's bins spend their time passing cache lines back and forth.
"""

from __future__ import annotations

import numpy as np

from sim.binding.buffers import Array
from sim.launch import Launch
from sim.protocol import UNSHARED_BITS, Control, Words

_MOST_BYTES = 1 << 16  # larger buffers are seldom contended
_COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def tallied_buffers(launch: Launch) -> list[int]:
    prepared, buffers = launch.prepared, launch.buffers
    return [
        index
        for index, update in prepared.atomics.buffers.items()
        if update and launch.workers > 1 and index not in prepared.plainly_accessed
        if update.type.size <= buffers.arrays[index].nbytes <= _MOST_BYTES
        if not any(buffers.overlap(index, n) for n in range(len(buffers.arrays)) if n != index)
    ]


class Tally:
    """One worker's copy of one buffer. Making it points the worker's `control` at the copy."""

    def __init__(self, launch: Launch, index: int, control: Words) -> None:
        update, raw = launch.prepared.atomics.buffers[index], launch.buffers.arrays[index]
        assert update is not None
        self._combine = _COMBINERS[update.combiner]
        self._total: Array = np.frombuffer(raw, update.type.dtype, raw.nbytes // update.type.size)
        self._own = np.zeros(len(self._total) + 2, update.type.dtype)[: len(self._total)]
        if update.combiner not in ("add", "xor"):
            self._own[:] = self._total  # for these, counting the old value again changes nothing
        control[Control.BUFFERS + 2 * index] = self._own.ctypes.data
        if index < UNSHARED_BITS:
            control[Control.UNSHARED] |= 1 << index

    def merge(self) -> None:
        self._combine(self._total, self._own, out=self._total)
