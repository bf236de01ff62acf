"""What a run did, as the timing model needs to know it."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from ir.build.builder import three_dimensions


@attrs.frozen
class Executed:
    """One machine instruction's totals over a run."""

    issued: int
    active_lanes: int  # the thread's running channels, whatever the instruction's size and mask
    cache_lines: int = 0  # distinct 64-byte lines, summed over messages
    bank_conflicts: int = 0  # cycles lost to them
    atomic_collisions: int = 0  # lanes whose address an earlier lane of the message also has
    scratch_bytes: int = 0  # moved to or from scratch memory, for spills or private arrays

    def scaled(self, factor: float) -> Executed:
        return Executed(*(round(count * factor) for count in attrs.astuple(self)))


def _size(size: object) -> tuple[int, int, int]:
    return three_dimensions(size, "workgroup_size")


@attrs.frozen
class Activity:
    """The counts of one run of a binary. `instructions` is keyed by byte offset.

    `shared_bytes` includes local arguments. `bytes_read` and `bytes_written` count each 64-byte
    line of the buffers once. `longest_thread` is the most instructions that one thread issued,
    over the mean.
    """

    workgroups: int
    workgroup_size: tuple[int, int, int] = attrs.field(converter=_size)
    shared_bytes: int
    instructions: Mapping[int, Executed] = attrs.field(repr=False)
    bytes_read: int = 0
    bytes_written: int = 0
    longest_thread: float = 1.0

    def scaled(self, factor: float) -> Activity:
        """The run of `factor` times as many workgroups, each with data of its own."""
        return attrs.evolve(
            self,
            workgroups=round(self.workgroups * factor),
            instructions={at: counts.scaled(factor) for at, counts in self.instructions.items()},
            bytes_read=round(self.bytes_read * factor),
            bytes_written=round(self.bytes_written * factor),
        )
