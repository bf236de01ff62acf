"""The int64s that the counting hook shares with Python.

Each worker has its own, but all share the marks of the cache lines that were touched.
"""

from __future__ import annotations

import enum

LINE_SHIFT = 6
LINE_BYTES = 1 << LINE_SHIFT
BANKS = 16
SEEN_BITS = 10  # a message has at most 32 lanes of 4 components, each over 2 dwords
TAG_SHIFT = 40
THREAD_SHIFT = 3  # no thread has fewer than 8 lanes


class ProbeRole(enum.IntEnum):
    """What the hook counts at a site."""

    BLOCK = 0
    BRANCH = 1  # a block that ends in one; the argument is its condition
    THREAD = 2  # a thread starts
    MESSAGE = 3  # a message of several accesses starts
    GLOBAL = 4  # this and the rest are accesses; the argument is their offsets
    PRIVATE = 5
    SHARED = 6
    ADDRESSED = 7  # the argument is their addresses
    SCRATCH = 8  # a thread's own memory


class Own(enum.IntEnum):
    """A site's words, from `Site.OWN` on."""

    ROLE = 0
    STATE = 1  # the address of the worker's `WorkerState`
    SIZE = 2  # a block's instructions, or an access's bytes
    LIMIT = 3  # the offsets below this are in bounds
    BASE = 4  # what is added to a shared offset; for a private one, the first lane's channel
    TAG = 5  # tells the lines of one memory from another's
    IS_WHOLE = 6  # the access is all of its message
    IS_ATOMIC = 7
    MARKS = 8  # the address of a byte for each line of the buffer, or 0
    # By address, `MARKS` is a list with one such address for each range, and these two differ:
    DIRECTORY = 3
    WRITES = 4
    PLACE = 4  # in scratch memory: an offset that the access reached
    # What a block counts:
    RUNS = 9
    LANES = 10
    SPLITS = 11
    BYTES = 12  # what an access by offset moves


class Count(enum.IntEnum):
    """What an access counts, in the same words as a block does."""

    LINES = Own.RUNS
    CONFLICTS = Own.LANES  # in shared memory
    NONEMPTY = Own.LANES  # elsewhere: the messages in which it was the first to reach a line
    COLLISIONS = Own.SPLITS


class WorkerState(enum.IntEnum):
    """The scratch words of one worker."""

    # These describe the current message.
    SERIAL = 0
    DWORDS = 1
    DEEPEST = 2  # the most dwords in one bank
    CONFLICTS = 3
    IS_NONEMPTY = 4
    DEPTHS = 5
    SEEN = DEPTHS + BANKS  # a hash set: pairs of a message's serial and a key
    # The most instructions that an ended thread issued, then those of each running one.
    LONGEST = SEEN + (2 << SEEN_BITS)
    THREADS = LONGEST + 1
