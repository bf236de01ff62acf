"""Runs workgroups, their threads and their blocks. Importing this imports numba.

A thread that is not running is wholly in arrays: its rows of `waiting`, `states` and `private`.
A row of `waiting` is a count, then that many entries, each a segment's number above a mask of the
lanes that wait there. The earliest segment comes last.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from sim.engines import compat
from sim.engines.abi import Control, Fault, Report
from sim.engines.interpreter.intrinsics import (
    clear_bytes,
    copy_bytes,
    count_ones,
    fetch_add,
    read_afresh,
    run_ops,
    set_mask,
)
from sim.engines.interpreter.layout import MAX_LANES, NO_OPS, SEGMENT, STATE, Ending, Word

_ALL_LANES = (1 << MAX_LANES) - 1
_NO_SEGMENT = 1 << 30
_AT_BARRIER = -1  # beside the `Fault`s, why a thread stopped

# The handlers are linked into whichever function numba compiles, so there must be only one.
_inlined: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(inline="always")


@_inlined
def _wait(waiting: Any, thread: int, count: int, segment: int, lanes: int) -> int:
    """Adds lanes to a thread's `count` entries, and gives the new count."""
    place = count
    while place > 0 and waiting[thread, place] >> MAX_LANES < segment:
        place -= 1
    if place > 0 and waiting[thread, place] >> MAX_LANES == segment:
        waiting[thread, place] |= lanes
        return count
    entry = segment << MAX_LANES | lanes
    while place < count:
        place += 1
        waiting[thread, place], entry = entry, waiting[thread, place]
    waiting[thread, count + 1] = entry
    return count + 1


@_inlined
def _run_thread(
    control: Any, segments: Any, ops: Any, frame: Any, waiting: Any, thread: int, steps: int
) -> tuple[int, int, int, int]:
    """Gives why it stopped and at which origin, the workgroup's steps, and its own lane steps."""
    count = waiting[thread, 0]
    active_lanes, origin, stop = 0, 0, Fault.NONE.value
    while count > 0 and stop == Fault.NONE.value:
        number, mask = waiting[thread, count] >> MAX_LANES, waiting[thread, count] & _ALL_LANES
        count -= 1
        rival = waiting[thread, count] >> MAX_LANES if count > 0 else _NO_SEGMENT
        set_mask(frame, mask)
        steps_before = steps
        while True:  # for as long as these lanes stay together, and before all others
            segment = segments[np.uint64(number)]
            steps += segment.steps
            taken = mask
            if segment.first_op != NO_OPS:
                taken &= run_ops(frame, ops, segment.first_op)
            origin = segment.origin
            if segment.ending != Ending.BRANCH.value:
                if segment.ending == Ending.BARRIER.value:
                    count += 1
                    waiting[thread, count] = segment.taken << MAX_LANES | mask
                    stop = _AT_BARRIER
                elif segment.ending == Ending.UNREACHABLE.value:
                    stop = Fault.UNREACHABLE.value
                break
            if taken == mask:
                target, lanes = segment.taken, mask
            elif taken == 0:
                target, lanes = segment.otherwise, mask
            else:
                target, lanes, later = segment.taken, taken, segment.otherwise
                if later < target:
                    target, lanes, later = later, mask ^ taken, target
                count = _wait(waiting, thread, count, later, mask ^ lanes)
            if target <= number and steps > read_afresh(control, Control.STEP_LIMIT.value):
                stop = Fault.STEP_LIMIT.value
                break
            if lanes != mask or target >= rival:
                count = _wait(waiting, thread, count, target, lanes)
                break
            number = target
        active_lanes += (steps - steps_before) * count_ones(mask)
    waiting[thread, 0] = count
    return stop, origin, steps, active_lanes


@_inlined
def _enter_workgroup(frame: Any, group: Any) -> None:
    for axis in range(3):
        extent = np.uint64(frame[Word.NUM_WORKGROUPS.value + axis])
        rest = np.uint64(group) // extent
        position = group - np.int64(rest * extent)
        size = frame[Word.WORKGROUP_SIZE.value + axis]
        frame[Word.WORKGROUP_ID.value + axis] = position
        frame[Word.FIRST_GLOBAL_ID.value + axis] = position * size
        group = np.int64(rest)


@_inlined
def _enter_thread(
    frame: Any, waiting: Any, states: Any, private: Any, thread: int, starts: bool
) -> None:
    width, private_bytes = frame[Word.WIDTH.value], private.shape[1]
    # Threads that never wait for each other share one row.
    private_start = thread * private_bytes if private.shape[0] > 1 else 0
    frame[Word.FIRST_INVOCATION.value] = thread * width
    frame[Word.PRIVATE.value] = np.int64(private.ctypes.data) + private_start
    if starts:
        clear_bytes(frame, STATE, frame[Word.ZEROED_BYTES.value])
        clear_bytes(private, private_start, private_bytes)
        lanes = frame[Word.INVOCATIONS.value] - thread * width
        waiting[thread, 0] = 1
        waiting[thread, 1] = (1 << (lanes if lanes < width else width)) - 1
    else:
        copy_bytes(frame, STATE, states, thread * states.shape[1], states.shape[1])


def work(
    control: Any,
    report: Any,
    segments: Any,
    ops: Any,
    frame: Any,
    waiting: Any,
    states: Any,
    private: Any,
    shared: Any,
) -> None:
    """As the function that `Executable.worker` gives."""
    threads, state_bytes = waiting.shape[0], states.shape[1]
    chunk, end = control[Control.CHUNK.value], control[Control.END_GROUP.value]
    group, claimed_end, fault = 0, 0, Fault.NONE.value
    while fault == Fault.NONE.value:
        if group == claimed_end:
            group = fetch_add(control, Control.NEXT_GROUP.value, chunk)
            claimed_end = group + chunk
        if group >= end:
            break
        _enter_workgroup(frame, group)
        clear_bytes(shared, 0, shared.shape[0])
        steps, active_lanes, origin, barrier = 0, 0, 0, 0
        thread, arrived, starts = 0, 0, True
        while True:
            _enter_thread(frame, waiting, states, private, thread, starts)
            stop, origin, steps, lane_steps = _run_thread(
                control, segments, ops, frame, waiting, thread, steps
            )
            active_lanes += lane_steps
            if stop == _AT_BARRIER:
                copy_bytes(states, thread * state_bytes, frame, STATE, state_bytes)
                barrier = barrier if arrived else origin
                arrived += 1
            elif stop != Fault.NONE.value:
                fault = stop
                break
            thread += 1
            if thread == threads:
                if arrived < threads:
                    if arrived:
                        fault, origin = Fault.BARRIER.value, barrier
                    elif steps > read_afresh(control, Control.STEP_LIMIT.value):
                        fault = Fault.STEP_LIMIT.value
                    break
                thread, arrived, starts = 0, 0, False
        report[Report.INSTRUCTIONS.value] += steps
        report[Report.ACTIVE_LANES.value] += active_lanes
        if fault != Fault.NONE.value:
            report[Report.FAULT.value] = fault
            report[Report.FAULT_ORIGIN.value] = origin
            report[Report.FAULT_GROUP.value] = group
        group += 1


def compiled() -> bytes:
    """Compiles `work`, for the loader."""
    words, rows = numba.int64[::1], numba.uint8[:, ::1]
    signature = (
        *(words, words, numba.from_dtype(SEGMENT)[::1], numba.int32[::1], words),
        *(numba.int64[:, ::1], rows, rows, numba.uint8[::1]),
    )
    return compat.compile_function(work, signature, is_callback=False)
