"""Checks accesses against the cells of shadow memory, and leaves their stamps there."""

from __future__ import annotations

from typing import Any

from sim.engines.interpreter.hook_tools import bytes_at, dwords_at, helper, lowest_lane
from sim.tools.checks.memory.abi import (
    CROWDED,
    INVOCATION_BITS,
    INVOCATION_SHIFT,
    USES,
    AccessKind,
    Clock,
    Row,
    ShadowRegion,
)
from sim.tools.checks.memory.jit.ordering import in_order, invocation_of, reads_ahead

_WRITE, _ATOMIC_WRITE, _READ = (
    1 << use for use in (AccessKind.WRITE, AccessKind.ATOMIC_WRITE, AccessKind.READ)
)
# By use, a bit for each use that it conflicts with.
_CONFLICTS = ((1 << USES) - 1, _WRITE | _READ, _WRITE | _ATOMIC_WRITE, _WRITE)


@helper
def _first_stamp(region: Any, use: int, cell: int) -> Any:
    """The index in a region of a cell's first stamp for a use. The second is one plane on."""
    return ShadowRegion.COUNT.value + 2 * use * region[ShadowRegion.PLANE.value] + cell


@helper
def _visit(clock: Any, region: Any, cell: int, use: int, mine: int, conflicts: int) -> Any:
    """Leaves the stamp `mine` in a cell, and gives one there that races with it, or 0.

    An access takes the place of those of its use that are in order with it. Of others, the cell
    keeps the oldest and the newest: whoever comes next differs from one of them.
    """
    rival, is_shared, plane = (
        0,
        region[ShadowRegion.IS_SHARED.value],
        region[ShadowRegion.PLANE.value],
    )
    leaves_stamp = use != AccessKind.READ.value or not reads_ahead(clock, invocation_of(mine))
    for other in range(USES):
        if not ((conflicts | 1 << use) & region[ShadowRegion.USES.value]) >> other & 1:
            continue
        at, is_atomic = _first_stamp(region, other, cell), other & 1
        first = region[at]
        second = region[at + plane] if first & CROWDED else 0
        if in_order(clock, second, mine, is_shared, is_atomic):
            second = 0
        if in_order(clock, first, mine, is_shared, is_atomic):
            first = second
        if conflicts >> other & 1 and not rival:
            rival = first
        if other == use and leaves_stamp:
            region[at] = first | CROWDED if first else mine
            if first:
                region[at + plane] = mine
    return rival


@helper
def _split(region: Any, dword: int) -> None:
    """Replaces the cell of a dword by four cells, one for each byte."""
    region[ShadowRegion.HAS_SPLIT.value] = bytes_at(region[ShadowRegion.SPLIT.value])[dword] = 1
    plane, bytes_ = region[ShadowRegion.PLANE.value], region[ShadowRegion.DWORDS.value] + 4 * dword
    for number in range(2 * USES):
        start = ShadowRegion.COUNT.value + number * plane
        if region[ShadowRegion.USES.value] >> number // 2 & 1 and region[start + dword]:
            for byte in range(4):
                region[start + bytes_ + byte] = region[start + dword]


@helper
def check_access(
    clock: Any, region: Any, address: int, size: int, use: int, mine: int, value: int
) -> tuple[int, int]:
    """Checks one lane's access. Gives a stamp that races with it, or 0, and at which byte.

    A write is carried out here, from the address `value`, for the next lane to compare with.
    """
    rival, where, done = 0, 0, 0
    split, memory = bytes_at(region[ShadowRegion.SPLIT.value]), bytes_at(address)
    while done < size:
        byte = address + done - region[ShadowRegion.START.value]
        cell, step = byte >> 2, 4
        is_split = region[ShadowRegion.HAS_SPLIT.value] != 0 and split[cell] != 0
        if is_split or byte & 3 or size - done < 4:
            if (
                region[ShadowRegion.PLANE.value] == region[ShadowRegion.DWORDS.value]
            ):  # no cells for bytes
                region[ShadowRegion.HAS_SPLIT.value] = 1
                break
            if not is_split:
                _split(region, cell)
            cell, step = region[ShadowRegion.DWORDS.value] + byte, 1
        conflicts = _CONFLICTS[use]
        if use == AccessKind.WRITE.value:
            changes = clock[Clock.SAME_VALUE_WRITES.value]
            for n in range(done, done + step):
                changes |= memory[n] ^ bytes_at(value)[n]
                memory[n] = bytes_at(value)[n]
            conflicts ^= 0 if changes else _WRITE
        found = _visit(clock, region, cell, use, mine, conflicts)
        if found and not rival:
            rival, where = found, done
        done += step
    return rival, where


_ATOMICS = 1 << AccessKind.ATOMIC_WRITE | 1 << AccessKind.ATOMIC_READ


@helper
def _is_settled(stamp: int, mine: int, who: int, oldest: int, barrier: int) -> Any:
    """Whether a stamp is plainly in order. It has no branch, so loops over it are vectorized."""
    return (stamp == 0) | ((stamp >= oldest) & (stamp < barrier)) | ((stamp ^ mine) & who == 0)


@helper
def check_plain_dwords(
    clock: Any, row: Any, region: Any, offsets: Any, values: Any, lanes: int, stamp: int
) -> Any:
    """Checks plain aligned dwords that barriers alone put in order, as nearly all accesses are.

    `stamp` is lane 0's. It gives the lanes from the first that needs a closer look.
    """
    base = row[Row.ADDRESS.value] - region[ShadowRegion.START.value]
    uses = region[ShadowRegion.USES.value]
    if base & 3 or region[ShadowRegion.HAS_SPLIT.value] or uses & _ATOMICS:
        return lanes
    if clock[Clock.LAST_POLL.value] >= clock[Clock.BARRIER.value]:
        return lanes
    writes = _first_stamp(region, AccessKind.WRITE.value, base >> 2)
    reads = (
        _first_stamp(region, AccessKind.READ.value, base >> 2)
        if uses >> AccessKind.READ.value & 1
        else writes
    )
    barrier, is_write = clock[Clock.BARRIER.value], row[Row.USE.value] == AccessKind.WRITE.value
    oldest = 0 if region[ShadowRegion.IS_SHARED.value] else clock[Clock.GROUP_START.value]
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
                fine = _is_settled(write, mine, who, oldest, barrier)
                fine &= _is_settled(read, mine, who, oldest, barrier)
                gaps |= (write | read) & CROWDED | (not fine)
        if not gaps:
            start += writes if is_write else reads
            for lane in range(count):
                region[start + lane] = stamp + (lane << INVOCATION_SHIFT)
            return 0

    plane, only_barriers = region[ShadowRegion.PLANE.value], clock[Clock.ONLY_BARRIERS.value]
    memory = dwords_at(row[Row.ADDRESS.value])
    while lanes:
        lane = lowest_lane(lanes)
        mine, cell = stamp + (lane << INVOCATION_SHIFT), offsets[lane] >> 2
        write, read = region[writes + cell], region[reads + cell]
        if write & CROWDED or not _is_settled(
            write, mine, lane_who if is_write else who, oldest, barrier
        ):
            break
        first_settled = _is_settled(read, mine, who, oldest, barrier)
        if is_write or first_settled:
            if not first_settled:
                break
            if read & CROWDED and not _is_settled(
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
