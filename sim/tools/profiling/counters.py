"""What a profile holds."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

import attrs

import ir

if TYPE_CHECKING:
    from gen9.timing import Activity

CLASSES = ("float", "integer", "64-bit", "math", "move", "branch", "memory", "sync")


@attrs.frozen(kw_only=True)
class Counters:
    """What some instructions did, summed over threads. `by_class` has every class."""

    instructions: int = 0  # issued; a terminator counts as one
    lane_utilization: float = 0.0  # the share of channels that were running their blocks
    by_class: Mapping[str, int] = attrs.field(factory=lambda: dict.fromkeys(CLASSES, 0), hash=False)
    branches: int = 0  # conditional ones
    divergent_branches: int = 0  # those whose lanes went both ways
    messages: int = 0  # to any memory
    global_messages: int = 0  # those to buffers and scratch memory
    nonempty_messages: int = 0  # the global ones in which any lane reached memory
    cache_lines: int = 0  # the distinct 64-byte lines of each global message, summed
    bank_conflicts: int = 0  # the extra cycles of messages to shared memory
    atomic_collisions: int = 0  # lanes of an atomic message beyond the first at each address
    barriers: int = 0
    spill_bytes: int = 0
    fill_bytes: int = 0
    private_bytes: int = 0  # read from private arrays, and written to them

    @property
    def lines_per_message(self) -> float:
        """The mean over the global messages that reached memory, so 1 or more, or 0 with none."""
        return self.cache_lines / self.nonempty_messages if self.nonempty_messages else 0.0


@attrs.frozen(kw_only=True)
class Profile(Counters):
    """What a run counted: in total, by source line and by block.

    A key of `by_line` has a file and a line only. Code with no line is under the kernel's name.
    """

    by_line: Mapping[ir.Location, Counters] = attrs.field(factory=dict, hash=False, repr=False)
    by_block: Mapping[str, Counters] = attrs.field(factory=dict, hash=False, repr=False)


class Measurement(NamedTuple):
    """All that a counted run gives. A program has no `activity`, and nothing in `by_offset`."""

    profile: Profile
    activity: Activity | None
    by_offset: dict[int, Counters]  # of the machine instructions that were issued
    halfway: BufferFootprint | None = None  # beside the whole, it shows what workgroups share
    # By the offset of a message to a private array, a byte of scratch memory that it reached.
    scratch_places: Mapping[int, int] = MappingProxyType({})


class BufferFootprint(NamedTuple):
    """The distinct lines of buffers that some workgroups touched, in bytes."""

    workgroups: int
    bytes_read: int
    bytes_written: int
    most_read: int  # the whole size of the buffers that the code may read
    most_written: int
