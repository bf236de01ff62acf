"""Runs a plan's hooks on any number of workers, and adds up what they counted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sim.engines.abi import Words
from sim.engines.interpreter.executable import Worker
from sim.engines.interpreter.layout import WORD_BYTES, Site, stored_type
from sim.errors import MemoryFor
from sim.lir import opcodes as lir
from sim.lir.code import SpaceKind
from sim.runtime.hooks import jitted_hook
from sim.runtime.launch import Launch
from sim.runtime.printing import Printer
from sim.tools.profiling.jitted.layout import LINE_BYTES, TAG_SHIFT, THREAD_SHIFT, Own, State
from sim.tools.profiling.plan import Plan, Probe

_Marks: TypeAlias = NDArray[np.uint8]
_READ, _WRITE = 1, 2
_USES = {lir.LOAD: _READ, lir.ATOMIC_LOAD: _READ, lir.STORE: _WRITE, lir.ATOMIC_STORE: _WRITE}


class Counting:
    """An `Executable` for one run. Each worker has its own counts."""

    def __init__(self, plan: Plan, launch: Launch, printer: Printer | None) -> None:
        self._plan, self._launch, self._printer = plan, launch, printer
        self._workers: list[tuple[Worker, Words]] = []
        self._tags: dict[object, int] = {}
        # By an array's address and size, so that one bound twice counts once; then by use.
        self._marks: dict[tuple[int, int], dict[int, _Marks]] = defaultdict(dict)
        self._function = jitted_hook("sim.tools.profiling.jitted.hook", "counters")
        self._rows = np.array([self._row(probe) for probe in plan.probes], np.int64)
        sites = plan.hooked.packed.sites
        self._sites = np.array([sites[n] // WORD_BYTES for n in range(len(plan.probes))])
        self._words = self._sites[:, None] + Site.OWN + np.arange(len(Own))

    def worker(self, control: Words) -> Callable[[Words], None]:
        self._workers.append(self._armed(control))
        return self._workers[-1][0].run

    def totals(self) -> list[list[int]]:
        """Each probe's words, of which the counts mean something."""
        total = np.zeros_like(self._rows)
        for worker, _ in self._workers:
            total += worker.frame[self._words]
        return [list(row) for row in total.tolist()]

    def longest_thread(self) -> int:
        """The most instructions that one thread of a binary issued."""
        return max((int(s[State.LONGEST :].max()) for _, s in self._workers), default=0)

    def bytes_read(self) -> int:
        return self._marked_bytes(_READ)

    def bytes_written(self) -> int:
        return self._marked_bytes(_WRITE)

    def _marked_bytes(self, use: int) -> int:
        lines = 0
        for by_use in self._marks.values():
            if chosen := [marks for uses, marks in by_use.items() if uses & use]:
                lines += int(np.count_nonzero(np.bitwise_or.reduce(chosen)))
        return lines * LINE_BYTES

    def _armed(self, control: Words) -> tuple[Worker, Words]:
        hooked = self._plan.hooked
        worker, lanes = Worker(hooked.kernel, hooked.packed, control), hooked.kernel.invocations
        state = np.zeros(State.THREADS + (lanes >> THREAD_SHIFT) + 1, np.int64)
        worker.frame[self._sites + Site.FUNCTION] = self._function
        worker.frame[self._words] = self._rows
        worker.frame[self._words[:, Own.STATE]] = state.ctypes.data
        if self._printer:
            self._printer.arm(worker)
        return worker, state

    def _row(self, probe: Probe) -> list[int]:
        row, op = [0] * len(Own), probe.access
        row[Own.ROLE], row[Own.SIZE] = probe.role, len(probe.pieces)
        if op is None or (space := op.space) is None:
            return row
        room, size = space.size, stored_type((op.result or op.args[-1]).type).size
        if space.kind is SpaceKind.BUFFER:
            room = self._launch.buffers.arrays[space.start].nbytes
            row[Own.MARKS] = self._marks_for(space.start, _USES.get(op.opcode, _READ | _WRITE))
        row[Own.SIZE], row[Own.LIMIT] = size, max(room - size + 1, 0)
        bases = {SpaceKind.SHARED: space.start, SpaceKind.PRIVATE: op.first_channel}
        row[Own.BASE] = bases.get(space.kind, 0)
        row[Own.TAG] = self._tags.setdefault(space, len(self._tags)) << TAG_SHIFT
        row[Own.IS_WHOLE] = probe.is_whole
        row[Own.IS_ATOMIC] = op.opcode.is_atomic and space.kind is not SpaceKind.PRIVATE
        return row

    def _marks_for(self, buffer: int, use: int) -> int:
        buffers = self._launch.buffers
        size = buffers.arrays[buffer].nbytes
        by_use = self._marks[buffers.addresses[buffer], size]
        if use not in by_use:
            name = self._launch.prepared.kernel.buffers[buffer].name
            with MemoryFor(f"the profile of buffer {name!r}"):
                by_use[use] = np.zeros(size // LINE_BYTES + 1, np.uint8)
        return int(by_use[use].ctypes.data)
