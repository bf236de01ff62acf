"""Runs a launch with the counters on."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import gen9
import ir
from sim.errors import MemoryFor
from sim.runtime.binaries import Grid
from sim.runtime.binding.names import Arguments
from sim.runtime.dispatch import dispatch
from sim.runtime.launch import Launch
from sim.runtime.outcome import conclude
from sim.runtime.printing import Printer
from sim.tools.profiling.counters import Footprint, Measurement, Profile
from sim.tools.profiling.counting import Counting
from sim.tools.profiling.plan import plan_for
from sim.tools.profiling.summary import Counts, counters, counts_by_piece, profile_of

if TYPE_CHECKING:
    from gen9.timing import Activity


def profile(
    kernel: ir.Program | gen9.Binary,
    args: Arguments | None = None,
    groups: Grid = 1,
    *,
    threads: int | None = None,
    max_steps: int | None = None,
    push_constants: bytes | None = None,
    workgroup_size: Grid | None = None,
) -> Profile:
    """Runs a kernel as `run` does, on the interpreter, and counts what it does."""
    launch = Launch(kernel, args, groups, threads, max_steps, push_constants, workgroup_size)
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
    counting, workgroups, footprints = Counting(plan, launch, printer), 0, []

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
        footprints.append(Footprint(workgroups, counting.bytes_read(), counting.bytes_written()))
    by_piece = counts_by_piece(plan, counting.totals())
    profile = profile_of(launch, plan, by_piece)
    if launch.binary is None:
        return Measurement(profile, None, {})
    by_offset = {at: counters([counts], launch.program.width) for at, counts in by_piece.items()}
    activity = _activity(launch, footprints[-1], by_piece, counting)
    return Measurement(profile, activity, by_offset, footprints[0] if in_halves else None)


def _activity(
    launch: Launch, footprint: Footprint, by_offset: Mapping[int, Counts], counting: Counting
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
            )
            for offset, counts in by_offset.items()
        },
        bytes_read=footprint.bytes_read,
        bytes_written=footprint.bytes_written,
        longest_thread=counting.longest_thread() * threads / issued if issued else 1.0,
    )
