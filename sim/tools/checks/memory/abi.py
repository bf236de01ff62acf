"""The int64s that the hook of the memory check shares with Python.

A *stamp* records one access. From the top bit down it has the workgroup's number, a clock that
ticks at each barrier and fence, the site's number, the invocation, and two flags. A *time* is a
stamp with only the first two, so an access came before a time if its stamp is less.

Shadow memory has a *cell* for each dword, and four more that replace it once an access takes only
part of that dword. A cell has two stamps for each `AccessKind`. Each of those lies in a plane of
its own, so that pages are touched only for the kinds that occur.
"""

from __future__ import annotations

import enum

from sim.engines.interpreter.bytecode import MAX_LANES

CROWDED = 1  # in a cell's first stamp: its second is in use
WHOLE_THREAD = 2  # it is in order with every lane of its thread
INVOCATION_SHIFT = 2
SITE_SHIFT = 14
MOST_INVOCATIONS = 1 << SITE_SHIFT - INVOCATION_SHIFT
INVOCATION_BITS = MOST_INVOCATIONS - 1 << INVOCATION_SHIFT

CELLS_PER_DWORD = 5
RELEASE_SLOTS = 1 << 26  # invocations share them beyond this, which can only hide a race
RIVALS = 16  # earlier sites that one site tells apart; the last counts for any more


class SiteRole(enum.IntEnum):
    """What the hook does at a site."""

    ACCESS = 0
    START = 1  # a thread starts
    AFTER_BARRIER = 2
    SUBGROUP_BARRIER = 3
    FENCE = 4
    INDEX = 5  # it keeps the last `Stray` of each invocation, in case an access follows


class AccessKind(enum.IntEnum):
    """The kinds of access. The odd ones are atomic."""

    WRITE = 0
    ATOMIC_WRITE = 1
    READ = 2
    ATOMIC_READ = 3


USES = len(AccessKind)


class ShadowRegion(enum.IntEnum):
    """The head of the shadow of shared memory, or of buffers that overlap. Its planes follow."""

    START = 0  # the address of the first dword
    DWORDS = 1
    PLANE = 2  # the words in each plane
    USES = 3  # a bit for each `AccessKind` that the kernel has here
    IS_SHARED = 4
    HAS_SPLIT = 5  # whether any cell is split, or would be if there were room
    SPLIT = 6  # the address of a byte for each dword: whether it is split
    RELEASES = 7  # the address of a time for each dword: the last release through it
    COUNT = 8


class Clock(enum.IntEnum):
    """The state of one run. Times of the running workgroup are at least `GROUP_START`."""

    NOW = 0
    GROUP = 1
    GROUP_START = 2
    BARRIER = 3  # the time of the last barrier, or of the workgroup's start
    TICK = 4
    GROUP_SHIFT = 5
    LOCKSTEP = 6  # whether a thread's lanes are in order with each other
    HAS_FENCES = 7
    ONLY_BARRIERS = 8  # whether nothing else orders accesses
    SAME_VALUE_WRITES = 9
    FAULTS = 10  # how many records are in use
    WIDTH = 11
    INVOCATIONS = 12  # of a workgroup's threads, idle channels included
    FULL_MEETING = 13  # the last subgroup barrier of a whole thread
    PART_MEETING = 14  # the last subgroup barrier of part of a thread
    LAST_FENCE = 15
    GROUP_FENCED = 16  # the last fence before the last barrier
    LAST_ACQUIRE = 17
    GROUP_ACQUIRED = 18  # the last acquire before the last barrier
    RELEASED = 19  # the address of a time for each invocation and each workgroup of the grid
    LAST_POLL = 20  # the last atomic read that found nothing released
    STRAYS = 21  # how many indices have been out of bounds
    FENCED = 32  # for each invocation, the time of its last fence
    ACQUIRED = FENCED + MOST_INVOCATIONS  # for each, the time of its last acquire
    POLLED = ACQUIRED + MOST_INVOCATIONS  # for each, the time of its last poll
    MET = POLLED + MOST_INVOCATIONS  # for each lane, up to when it has seen each other's accesses
    COUNT = MET + MAX_LANES * MAX_LANES


class FaultRecord(enum.IntEnum):
    """How often a fault happened, and where it first did."""

    TIMES = 0
    ORDER = 1
    OFFSET = 2
    GROUP = 3
    INVOCATION = 4
    RIVAL = 5  # a race's earlier stamp
    COUNT = 6


class Stray(enum.IntEnum):
    """An index that was out of bounds."""

    ORDER = 0  # 0 for none
    ORIGIN = 1
    INDEX = 2
    LENGTH = 3
    WRAPPED = 4  # the offset that 32-bit arithmetic gives
    COUNT = 5


class Row(enum.IntEnum):
    """All that the hook knows of one site, and has recorded there."""

    ROLE = 0
    CLOCK = 1  # an address
    LANES = 2
    SIZE = 3  # of an access, in bytes
    LIMIT = 4  # the offsets below this are in bounds
    MISALIGNED = 5  # the bits that an offset must not have
    FIRST_CHANNEL = 6
    NO_MASK = 7
    REGION = 8  # an address, or 0 where no race is possible
    ADDRESS = 9  # the address of offset 0
    USE = 10
    TAG = 11  # the site's part of a stamp
    ACQUIRES = 12  # whether it is an atomic with a result
    ZERO_READS = 13  # whether an operand of zero makes it an atomic read
    FOR_EACH_LANE = 14  # whether it is a NoMask access that each enabled lane makes in the source
    # The address of a `Stray` for each invocation. An access has a list of those, which ends in 0.
    STRAYS = 15
    STRAY = 16  # the one behind an access's first `OUTSIDE`; of an index, only its origin
    OUTSIDE = STRAY + Stray.COUNT  # the record of accesses out of bounds
    UNALIGNED = OUTSIDE + FaultRecord.COUNT  # the record of misaligned accesses
    RACES = UNALIGNED + FaultRecord.COUNT  # a record for each rival
    COUNT = RACES + RIVALS * FaultRecord.COUNT
