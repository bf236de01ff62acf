"""Gives each worker its own copy of a buffer that a kernel only accumulates into.

Cores that share a histogram's bins spend their time passing cache lines back and forth.
"""

from __future__ import annotations

import numpy as np

from sim.engines.abi import UNSHARED_BITS, Control, Words, address_of
from sim.errors import MemoryFor
from sim.lir import opcodes as lir
from sim.runtime.binding.buffers import Array
from sim.runtime.launch import Launch

_MOST_BYTES = 1 << 16  # larger buffers are seldom contended
_GAP_BYTES = 128  # between copies, so that no two share a pair of cache lines
_COMBINERS: dict[lir.Opcode, np.ufunc] = {
    lir.ADD: np.add,
    lir.MIN: np.minimum,
    lir.MAX: np.maximum,
    lir.AND: np.bitwise_and,
    lir.OR: np.bitwise_or,
    lir.XOR: np.bitwise_xor,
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
    """The workers' copies of one buffer. Making it points each row of `controls` at its own."""

    def __init__(self, launch: Launch, index: int, controls: Words) -> None:
        update, raw = launch.prepared.atomics.buffers[index], launch.buffers.arrays[index]
        assert update is not None
        size = update.type.size
        count, gap = raw.nbytes // size, _GAP_BYTES // size
        self._combine = _COMBINERS[update.combiner]
        self._total: Array = np.frombuffer(raw, update.type.dtype, count)
        with MemoryFor("each host thread's copy of a buffer that takes atomics"):
            memory = np.zeros((len(controls), gap + count + gap), self._total.dtype)
        self._copies = [memory[n, gap:-gap] for n in range(len(controls))]
        for worker, own in enumerate(self._copies):
            if update.combiner not in (lir.ADD, lir.XOR):
                own[:] = self._total  # for these, counting the old value again changes nothing
            controls[worker, Control.BUFFERS + 2 * index] = address_of(own)
            if index < UNSHARED_BITS:
                controls[worker, Control.UNSHARED.value] |= 1 << index

    def merge(self) -> None:
        for own in self._copies:
            self._combine(self._total, own, out=self._total)
