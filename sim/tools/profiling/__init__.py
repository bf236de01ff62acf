"""`sim.profile`, which counts exactly what a run does.

A hook at the end of each block counts its runs, lanes and splits, and one before each access counts
lines and conflicts. Everything else follows from those and from the instructions themselves.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

import gen9
import ir
from sim.engines.abi import Range, Words
from sim.engines.interpreter.bytecode import WORD_BYTES, Site
from sim.engines.interpreter.executable import Worker
from sim.errors import MemoryFor
from sim.lir import opcodes as lir
from sim.lir.code import SpaceKind
from sim.runtime.binaries import Grid, Groups
from sim.runtime.binding.names import Arguments
from sim.runtime.dispatch import dispatch
from sim.runtime.hooks import jitted_hook
from sim.runtime.launch import Launch
from sim.runtime.memory import Memory
from sim.runtime.outcome import conclude
from sim.runtime.printing import Printer
from sim.tools.profiling.abi import LINE_BYTES, TAG_SHIFT, THREAD_SHIFT, Own, WorkerState
from sim.tools.profiling.counters import BufferFootprint, Measurement, Profile
from sim.tools.profiling.probes import Probe, ProbePlan, plan_for
from sim.tools.profiling.summary import Counts, counts_by_piece, profile_of, sum_counters

if TYPE_CHECKING:
    from gen9.timing import Activity


def profile(
    kernel: ir.Program | gen9.Binary,
    args: Arguments | None = None,
    groups: Groups = 1,
    *,
    threads: int | None = None,
    max_steps: int | None = None,
    push_constants: bytes | None = None,
    workgroup_size: Grid | None = None,
    memory: Memory | None = None,
) -> Profile:
    """Runs a kernel as `run` does, on the interpreter, and counts what it does."""
    launch = Launch(
        kernel, args, groups, threads, max_steps, push_constants, workgroup_size, memory=memory
    )
    with MemoryFor("the profile"):
        return measure(launch).profile


def measure(
    launch: Launch,
    groups: Sequence[range] | None = None,
    progress: Callable[[int], None] | None = None,
    *,
    in_halves: bool = False,
) -> Measurement:
    """Runs a launch as `sim.run` would, with its errors and warnings, and counts.

    `groups` has the numbers of the workgroups to run, x fastest, if not all. They keep their ids in
    the whole grid. `progress` gets the number done so far, now and then, on the caller's thread.
    With `in_halves`, the first half of `groups` ends before the rest starts, to give `halfway`.
    """
    parts = [groups]
    if groups and in_halves:
        parts = [groups[: len(groups) // 2], groups[len(groups) // 2 :]]
    selections = [None if part is None else launch.selection(part) for part in parts]
    prepared, plan, printer = launch.prepared, plan_for(launch), None
    if prepared.prints or prepared.asserts:
        printer, launch.workers = Printer(launch), 1  # for the order of lines, and of failures
    counting, workgroups, footprints = _CountingRun(plan, launch, printer), 0, []

    def tell(done: int) -> None:
        if progress:
            progress(workgroups + done)

    for chosen in selections:
        if count := launch.group_count if chosen is None else sum(map(len, chosen)):
            try:
                report = dispatch(counting, launch, launch.max_steps, chosen, progress and tell)
            finally:
                launch.buffers.write_back()
            if printer and (failure := printer.finish(report)):
                raise failure
            conclude(launch, report)
        workgroups += count
        footprints.append(counting.footprint(workgroups))
    by_piece = counts_by_piece(plan, counting.totals())
    profile = profile_of(launch, plan, by_piece)
    if launch.binary is None:
        return Measurement(profile, None, {})
    by_offset = {
        at: sum_counters([counts], launch.program.width) for at, counts in by_piece.items()
    }
    activity = _activity(launch, footprints[-1], by_piece, counting)
    halfway = footprints[0] if in_halves else None
    return Measurement(profile, activity, by_offset, halfway, counting.scratch_places())


def _activity(
    launch: Launch,
    footprint: BufferFootprint,
    by_offset: Mapping[int, Counts],
    counting: _CountingRun,
) -> Activity:
    from gen9.timing import Activity, Executed

    kernel = launch.prepared.kernel
    issued = sum(counts["instructions"] for counts in by_offset.values())
    threads = footprint.workgroups * kernel.threads
    return Activity(
        workgroups=footprint.workgroups,
        workgroup_size=kernel.workgroup_size,
        shared_bytes=kernel.shared_bytes,
        instructions={
            offset: Executed(
                issued=counts["instructions"],
                active_lanes=counts["lanes"],
                cache_lines=counts["cache_lines"],
                bank_conflicts=counts["bank_conflicts"],
                atomic_collisions=counts["atomic_collisions"],
                scratch_bytes=sum(counts[f"{kind}_bytes"] for kind in ("spill", "fill", "private")),
            )
            for offset, counts in by_offset.items()
        },
        bytes_read=footprint.bytes_read,
        bytes_written=footprint.bytes_written,
        longest_thread=counting.longest_thread() * threads / issued if issued else 1.0,
    )


_Marks: TypeAlias = NDArray[np.uint8]
_READ, _WRITE = 1, 2
_USES = {lir.LOAD: _READ, lir.ATOMIC_LOAD: _READ, lir.STORE: _WRITE, lir.ATOMIC_STORE: _WRITE}


class _CountingRun:
    """The `Executable` of one counted run. Each worker has its own counts."""

    def __init__(self, plan: ProbePlan, launch: Launch, printer: Printer | None) -> None:
        self._plan, self._launch, self._printer = plan, launch, printer
        self._workers: list[tuple[Worker, Words]] = []
        self._tags: dict[object, int] = {}
        # By an array's extent, so that one bound twice counts once; then by use.
        self._marks: dict[tuple[int, int], dict[int, _Marks]] = defaultdict(dict)
        self._mark_lists: dict[int, Words] = {}  # by use, the address of each range's marks
        self._function = jitted_hook("sim.tools.profiling.jit", "counters")
        self._rows = np.array([self._row(probe) for probe in plan.probes], np.int64)
        sites = plan.hooked.packed.sites
        self._sites = np.array([sites[n] // WORD_BYTES for n in range(len(plan.probes))])
        self._words = self._sites[:, None] + Site.OWN + np.arange(len(Own))

    def worker(self, control: Words) -> Callable[[Words], None]:
        self._workers.append(self._armed(control))
        return self._workers[-1][0].run

    def totals(self) -> list[list[int]]:
        """The words of each probe, summed over workers. Only the counts among them mean much."""
        total = np.zeros_like(self._rows)
        for worker, _ in self._workers:
            total += worker.frame[self._words]
        return [list(row) for row in total.tolist()]

    def scratch_places(self) -> dict[int, int]:
        """For each instruction that reached a private array, a byte of it in scratch memory."""
        return {
            probe.pieces[0]: int(worker.frame[words[Own.PLACE]])
            for probe, words in zip(self._plan.probes, self._words, strict=True)
            if self._plan.reaches_private_array(probe)
            for worker, _ in self._workers
            if worker.frame[words[Own.BYTES]]
        }

    def longest_thread(self) -> int:
        """The most instructions that one thread of a binary issued."""
        return max((int(s[WorkerState.LONGEST :].max()) for _, s in self._workers), default=0)

    def footprint(self, workgroups: int) -> BufferFootprint:
        (read, most_read), (written, most_written) = map(self._marked_bytes, (_READ, _WRITE))
        return BufferFootprint(workgroups, read, written, most_read, most_written)

    def _marked_bytes(self, use: int) -> tuple[int, int]:
        """The bytes of the lines that had a use, and of the arrays that the code may so use."""
        lines = room = 0
        for (start, end), by_use in self._marks.items():
            if chosen := [marks for uses, marks in by_use.items() if uses & use]:
                lines += int(np.count_nonzero(functools.reduce(np.bitwise_or, chosen)))
                room += end - start
        return lines * LINE_BYTES, room

    def _armed(self, control: Words) -> tuple[Worker, Words]:
        hooked = self._plan.hooked
        worker, lanes = Worker(hooked.kernel, hooked.packed, control), hooked.kernel.invocations
        state = np.zeros(WorkerState.THREADS + (lanes >> THREAD_SHIFT) + 1, np.int64)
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
        room, size = space.size, op.access_type.size
        use = _USES.get(op.opcode, _READ | _WRITE)
        if space.kind is SpaceKind.BUFFER:
            room = self._launch.buffers.arrays[space.start].nbytes
            row[Own.MARKS] = self._marks_for(space.start, use)
        row[Own.SIZE], row[Own.LIMIT] = size, max(room - size + 1, 0)
        bases = {SpaceKind.SHARED: space.start, SpaceKind.PRIVATE: op.first_channel}
        row[Own.BASE] = bases.get(space.kind, 0)
        row[Own.TAG] = self._tags.setdefault(space, len(self._tags)) << TAG_SHIFT
        row[Own.IS_WHOLE] = probe.is_whole
        row[Own.IS_ATOMIC] = op.opcode.is_atomic and space.kind is not SpaceKind.PRIVATE
        if space.kind is SpaceKind.ADDRESS:
            if use not in self._mark_lists:
                self._mark_lists[use] = self._marks_by_range(use)
            row[Own.MARKS] = self._mark_lists[use].ctypes.data
            row[Own.DIRECTORY], row[Own.WRITES] = (
                self._launch.directory,
                op.opcode.writes_memory,
            )
        return row

    def _marks_by_range(self, use: int) -> Words:
        """The address of the marks of each buffer, and then of each mapping."""
        mappings = self._launch.mappings
        hosts = mappings.table.reshape(-1, Range.COUNT)[1:, Range.HOST]
        marks = np.zeros_like(hosts)
        for start, end, keys in mappings.stretches:
            numbers = ~np.array(keys)
            lines = np.clip(hosts[numbers] - start, 0, end - start) // LINE_BYTES
            marks[numbers] = self._marks_for(keys[0], use, (start, end)) + lines
        bound = [self._marks_for(key, use) for key in range(self._launch.addressable)]
        return np.concatenate([np.array(bound, np.int64), marks])

    def _marks_for(self, key: int, use: int, extent: tuple[int, int] | None = None) -> int:
        start, end = extent or self._launch.host_extent(key)
        by_use = self._marks[start, end]
        if use not in by_use:
            with MemoryFor(f"the profile of {self._launch.name_of(key)}"):
                # A mapping may start in the middle of a line.
                by_use[use] = np.zeros((end - start) // LINE_BYTES + 2, np.uint8)
        return int(by_use[use].ctypes.data)
