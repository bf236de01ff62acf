"""Keeps time, and says whether an earlier access is in order with the running invocation.

A release is an atomic write after a fence. An acquire is an atomic that reads a dword through which
something was released. An access is in order if it has been released, and the running invocation
has acquired since: which dword carried which access is not kept.
"""

from __future__ import annotations

from typing import Any

from sim.engines.interpreter.bytecode import MAX_LANES, Word
from sim.engines.interpreter.hook_tools import helper
from sim.engines.interpreter.hook_tools import words_at as words
from sim.tools.checks.memory.abi import (
    INVOCATION_BITS,
    INVOCATION_SHIFT,
    RELEASE_SLOTS,
    WHOLE_THREAD,
    Clock,
)


@helper
def tick(clock: Any) -> Any:
    """Advances the clock, and gives the new time."""
    end = clock[Clock.GROUP_START.value] + (1 << clock[Clock.GROUP_SHIFT.value])
    if clock[Clock.NOW.value] + clock[Clock.TICK.value] < end:
        clock[Clock.NOW.value] += clock[Clock.TICK.value]
    else:  # out of bits: better to miss races within this workgroup than to invent them
        clock[Clock.BARRIER.value] = end
    return clock[Clock.NOW.value]


@helper
def start_thread(clock: Any, frame: Any) -> None:
    """Restarts the clock if a thread is the first of a new workgroup."""
    ids, counts = Word.WORKGROUP_ID.value, Word.NUM_WORKGROUPS.value
    group = frame[ids] + frame[counts] * (frame[ids + 1] + frame[counts + 1] * frame[ids + 2])
    if group == clock[Clock.GROUP.value]:
        return
    start = group << clock[Clock.GROUP_SHIFT.value]
    clock[Clock.GROUP.value], clock[Clock.GROUP_START.value] = group, start
    clock[Clock.NOW.value] = clock[Clock.BARRIER.value] = start + clock[Clock.TICK.value]


@helper
def pass_barrier(clock: Any) -> None:
    """Puts all that the workgroup has done in order before all that follows."""
    now = tick(clock)
    clock[Clock.BARRIER.value] = max(now, clock[Clock.BARRIER.value])
    clock[Clock.GROUP_FENCED.value] = clock[Clock.LAST_FENCE.value]
    clock[Clock.GROUP_ACQUIRED.value] = clock[Clock.LAST_ACQUIRE.value]


@helper
def _actor(clock: Any, invocation: int) -> Any:
    """The invocation that stands for this one: in lockstep, the first of its thread."""
    return invocation & -clock[Clock.WIDTH.value] if clock[Clock.LOCKSTEP.value] else invocation


@helper
def fence(clock: Any, first: int, lanes: int) -> None:
    """Notes the time of a fence for these lanes of the thread that starts at `first`."""
    now = clock[Clock.LAST_FENCE.value] = tick(clock)
    for lane in range(clock[Clock.WIDTH.value]):
        if lanes >> lane & 1:
            clock[Clock.FENCED.value + _actor(clock, first + lane)] = now


@helper
def meet(clock: Any, first: int, lanes: int, present: int) -> None:
    """Passes a subgroup barrier: `lanes`, of the `present` ones, pool what they have seen."""
    now, width = tick(clock), clock[Clock.WIDTH.value]
    if clock[Clock.HAS_FENCES.value]:
        _pool(clock, Clock.FENCED.value + first, 1, lanes, 0)
        _pool(clock, Clock.ACQUIRED.value + first, 1, lanes, 0)
    if lanes == (1 << present) - 1:
        clock[Clock.FULL_MEETING.value] = now
        return
    clock[Clock.PART_MEETING.value] = now
    for other in range(width):
        _pool(clock, Clock.MET.value + other, MAX_LANES, lanes, now * (lanes >> other & 1))


@helper
def _pool(clock: Any, start: int, stride: int, lanes: int, latest: int) -> None:
    for lane in range(clock[Clock.WIDTH.value]):
        if lanes >> lane & 1:
            latest = max(latest, clock[start + lane * stride])
    for lane in range(clock[Clock.WIDTH.value]):
        if lanes >> lane & 1:
            clock[start + lane * stride] = latest


@helper
def _met(clock: Any, invocation: int, other: int) -> Any:
    """The time at which two lanes of a thread last met.

    Threads share the table, since one's entries are older than any access of the next.
    """
    last = clock[Clock.WIDTH.value] - 1
    pair = clock[Clock.MET.value + (invocation & last) * MAX_LANES + (other & last)]
    return max(pair, clock[Clock.FULL_MEETING.value])


@helper
def _slot(clock: Any, group: int, invocation: int) -> Any:
    """The index of an invocation's time of release. Invocation -1 stands for the workgroup."""
    return group * (clock[Clock.INVOCATIONS.value] + 1) + invocation + 1 & RELEASE_SLOTS - 1


@helper
def acquire(clock: Any, invocation: int) -> None:
    """Notes that an invocation acquires. The caller ticks once its instruction is done."""
    time = clock[Clock.NOW.value] + clock[Clock.TICK.value]
    clock[Clock.ACQUIRED.value + _actor(clock, invocation)] = clock[Clock.LAST_ACQUIRE.value] = time


@helper
def poll(clock: Any, invocation: int) -> None:
    """Notes that an invocation's atomic read found nothing released."""
    now = clock[Clock.NOW.value]
    clock[Clock.POLLED.value + _actor(clock, invocation)] = clock[Clock.LAST_POLL.value] = now


@helper
def reads_ahead(clock: Any, invocation: int) -> Any:
    """Whether an invocation has found a flag unset, and then fenced.

    Code may read the message even so, and let the flag decide whether to use it.
    """
    actor = _actor(clock, invocation)
    polled = clock[Clock.POLLED.value + actor]
    # In lockstep, another lane of the same instruction may have found its own flag set.
    slack = clock[Clock.TICK.value] * clock[Clock.LOCKSTEP.value]
    has_acquired = clock[Clock.ACQUIRED.value + actor] > polled + slack
    return (
        not has_acquired
        and clock[Clock.BARRIER.value] <= polled < clock[Clock.FENCED.value + actor]
    )


@helper
def release(clock: Any, invocation: int) -> bool:
    """Releases an invocation's accesses if a fence came first, and says whether one did."""
    actor, group = _actor(clock, invocation), clock[Clock.GROUP.value]
    fenced = clock[Clock.FENCED.value + actor]
    if max(fenced, clock[Clock.GROUP_FENCED.value]) <= clock[Clock.GROUP_START.value]:
        return False
    released, barrier = words(clock[Clock.RELEASED.value]), clock[Clock.BARRIER.value]
    released[_slot(clock, group, -1)] = barrier
    slot = _slot(clock, group, actor)
    released[slot] = max(released[slot], fenced)
    if max(clock[Clock.FULL_MEETING.value], clock[Clock.PART_MEETING.value]) > barrier:
        first = invocation & -clock[Clock.WIDTH.value]
        for other in range(first, first + clock[Clock.WIDTH.value]):
            slot = _slot(clock, group, other)
            released[slot] = max(released[slot], _met(clock, invocation, other))
    return True


@helper
def invocation_of(stamp: int) -> Any:
    return (stamp & INVOCATION_BITS) >> INVOCATION_SHIFT


@helper
def in_order(clock: Any, earlier: int, mine: int, is_shared: int, was_atomic: int) -> Any:
    """Whether the access with the stamp `earlier` happens before the one with `mine`."""
    start, me, other = clock[Clock.GROUP_START.value], invocation_of(mine), invocation_of(earlier)
    if earlier == 0 or (earlier < start and is_shared):
        return True
    if earlier >= start:
        if earlier < clock[Clock.BARRIER.value] or me == other:
            return True
        in_one_thread = me ^ other < clock[Clock.WIDTH.value]
        if in_one_thread and ((earlier | mine) & WHOLE_THREAD or earlier < _met(clock, me, other)):
            return True
    acquired = max(
        clock[Clock.ACQUIRED.value + _actor(clock, me)], clock[Clock.GROUP_ACQUIRED.value]
    )
    if acquired <= start or acquired <= earlier:
        return False
    if was_atomic:  # as the counter that the last workgroup resets
        return True
    released, group = words(clock[Clock.RELEASED.value]), earlier >> clock[Clock.GROUP_SHIFT.value]
    own = released[_slot(clock, group, _actor(clock, other))]
    return earlier < max(own, released[_slot(clock, group, -1)])
