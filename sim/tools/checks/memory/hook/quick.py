"""Plain aligned dwords that barriers alone put in order, which is nearly every access."""

from __future__ import annotations

from typing import Any

from sim.engines.interpreter.hook_tools import dwords_at, helper, lowest_lane
from sim.tools.checks.memory.hook.cells import first_stamp
from sim.tools.checks.memory.hook.layout import (
    CROWDED,
    INVOCATION_BITS,
    INVOCATION_SHIFT,
    Clock,
    Region,
    Row,
    Use,
)

_ATOMICS = 1 << Use.ATOMIC_WRITE | 1 << Use.ATOMIC_READ


@helper
def _settled(stamp: int, mine: int, who: int, oldest: int, barrier: int) -> Any:
    """Has no branch, so that loops over it become vector code."""
    return (stamp == 0) | ((stamp >= oldest) & (stamp < barrier)) | ((stamp ^ mine) & who == 0)


@helper
def settle(
    clock: Any, row: Any, region: Any, offsets: Any, values: Any, lanes: int, stamp: int
) -> Any:
    """`stamp` is lane 0's. Gives the lanes from the first that needs a closer look."""
    base = row[Row.ADDRESS.value] - region[Region.START.value]
    uses = region[Region.USES.value]
    if base & 3 or region[Region.HAS_SPLIT.value] or uses & _ATOMICS:
        return lanes
    if clock[Clock.LAST_POLL.value] >= clock[Clock.BARRIER.value]:
        return lanes
    writes = first_stamp(region, Use.WRITE.value, base >> 2)
    reads = first_stamp(region, Use.READ.value, base >> 2) if uses >> Use.READ.value & 1 else writes
    barrier, is_write = clock[Clock.BARRIER.value], row[Row.USE.value] == Use.WRITE.value
    oldest = 0 if region[Region.IS_SHARED.value] else clock[Clock.GROUP_START.value]
    lane_who = who = -1 << clock[Clock.GROUP_SHIFT.value] | INVOCATION_BITS
    if clock[Clock.LOCKSTEP.value]:
        who &= ~(clock[Clock.WIDTH.value] - 1 << INVOCATION_SHIFT)

    if lanes & lanes + 1 == 0:  # the first so many lanes, which may well be consecutive
        count, start, gaps = lowest_lane(lanes + 1), offsets[0] >> 2, 0
        for lane in range(count):
            gaps |= (offsets[lane] >> 2) - lane ^ start
        if not gaps:
            for lane in range(count):
                mine = stamp + (lane << INVOCATION_SHIFT)
                write, read = region[writes + start + lane], region[reads + start + lane]
                fine = _settled(write, mine, who, oldest, barrier)
                fine &= _settled(read, mine, who, oldest, barrier)
                gaps |= (write | read) & CROWDED | (not fine)
        if not gaps:
            start += writes if is_write else reads
            for lane in range(count):
                region[start + lane] = stamp + (lane << INVOCATION_SHIFT)
            return 0

    plane, only_barriers = region[Region.PLANE.value], clock[Clock.ONLY_BARRIERS.value]
    memory = dwords_at(row[Row.ADDRESS.value])
    while lanes:
        lane = lowest_lane(lanes)
        mine, cell = stamp + (lane << INVOCATION_SHIFT), offsets[lane] >> 2
        write, read = region[writes + cell], region[reads + cell]
        if write & CROWDED or not _settled(
            write, mine, lane_who if is_write else who, oldest, barrier
        ):
            break
        first_settled = _settled(read, mine, who, oldest, barrier)
        if is_write or first_settled:
            if not first_settled:
                break
            if read & CROWDED and not _settled(
                region[reads + plane + cell], mine, who, oldest, barrier
            ):
                break
            if is_write:
                region[writes + cell], memory[cell] = mine, values[lane]
            else:
                region[reads + cell] = mine
        elif only_barriers:
            region[reads + cell], region[reads + plane + cell] = read | CROWDED, mine
        else:
            break
        lanes &= lanes - 1
    return lanes
