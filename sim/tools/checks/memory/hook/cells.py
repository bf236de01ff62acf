"""Checks one lane's access against shadow memory, and leaves its stamp there."""

from __future__ import annotations

from typing import Any

from sim.engines.interpreter.hook_tools import bytes_at, helper
from sim.tools.checks.memory.hook.layout import CROWDED, USES, Clock, Region, Use
from sim.tools.checks.memory.hook.ordering import in_order, invocation_of, reads_ahead

_WRITE, _ATOMIC_WRITE, _READ = (1 << use for use in (Use.WRITE, Use.ATOMIC_WRITE, Use.READ))
# By use, a bit for each use that it conflicts with.
_CONFLICTS = ((1 << USES) - 1, _WRITE | _READ, _WRITE | _ATOMIC_WRITE, _WRITE)


@helper
def first_stamp(region: Any, use: int, cell: int) -> Any:
    """Its index in the region. The second is one plane on."""
    return Region.COUNT.value + 2 * use * region[Region.PLANE.value] + cell


@helper
def _visit(clock: Any, region: Any, cell: int, use: int, mine: int, conflicts: int) -> Any:
    """Gives a stamp that races with `mine`, or 0.

    An access takes the place of those of its use that are in order with it. Of others, the cell
    keeps the oldest and the newest: whoever comes next differs from one of them.
    """
    rival, is_shared, plane = 0, region[Region.IS_SHARED.value], region[Region.PLANE.value]
    leaves_stamp = use != Use.READ.value or not reads_ahead(clock, invocation_of(mine))
    for other in range(USES):
        if not ((conflicts | 1 << use) & region[Region.USES.value]) >> other & 1:
            continue
        at, is_atomic = first_stamp(region, other, cell), other & 1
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
    region[Region.HAS_SPLIT.value] = bytes_at(region[Region.SPLIT.value])[dword] = 1
    plane, bytes_ = region[Region.PLANE.value], region[Region.DWORDS.value] + 4 * dword
    for number in range(2 * USES):
        start = Region.COUNT.value + number * plane
        if region[Region.USES.value] >> number // 2 & 1 and region[start + dword]:
            for byte in range(4):
                region[start + bytes_ + byte] = region[start + dword]


@helper
def access(
    clock: Any, region: Any, address: int, size: int, use: int, mine: int, value: int
) -> tuple[int, int]:
    """Gives a stamp that races with `mine`, or 0, and at which byte of the access.

    A write is carried out here, from the address `value`, for the next lane to compare with.
    """
    rival, where, done = 0, 0, 0
    split, memory = bytes_at(region[Region.SPLIT.value]), bytes_at(address)
    while done < size:
        byte = address + done - region[Region.START.value]
        cell, step = byte >> 2, 4
        is_split = region[Region.HAS_SPLIT.value] != 0 and split[cell] != 0
        if is_split or byte & 3 or size - done < 4:
            if region[Region.PLANE.value] == region[Region.DWORDS.value]:  # no cells for bytes
                region[Region.HAS_SPLIT.value] = 1
                break
            if not is_split:
                _split(region, cell)
            cell, step = region[Region.DWORDS.value] + byte, 1
        conflicts = _CONFLICTS[use]
        if use == Use.WRITE.value:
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
