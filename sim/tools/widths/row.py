"""One width's figures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import attrs

import gen9
import ir
from sim.tools.profiling.counters import Counters, Profile

if TYPE_CHECKING:
    from gen9.timing import Estimate, Resources


@attrs.frozen(kw_only=True)
class WidthRow:
    """A kernel at one width. An illegal width has a `reason`, and None for every figure.

    `by_offset` has the counters of each machine instruction that ran, by its byte offset.
    """

    width: int
    reason: str | None = None
    binary: gen9.Binary | None = attrs.field(default=None, repr=False)
    profile: Profile | None = None
    resources: Resources | None = None
    estimate: Estimate | None = None
    by_offset: Mapping[int, Counters] = attrs.field(factory=dict, repr=False)

    @property
    def lane_utilization(self) -> float | None:
        """The share of lanes that were enabled, from 0 to 1."""
        return self.profile.lane_utilization if self.profile else None

    @property
    def spills(self) -> int | None:
        """The registers that the binary spills."""
        return self.resources.spills if self.resources else None

    @property
    def estimated_cycles(self) -> float | None:
        """The timing model's estimate for the whole grid."""
        return self.estimate.cycles if self.estimate else None


class Legal(NamedTuple):
    """A row that has its figures."""

    width: int
    binary: gen9.Binary
    profile: Profile
    resources: Resources
    estimate: Estimate
    by_offset: Mapping[int, Counters]

    def line_at(self, offset: int) -> ir.Location | None:
        return line_of(self.binary.debug.location(offset))


def legal(row: WidthRow) -> Legal | None:
    if row.binary and row.profile and row.resources and row.estimate:
        return Legal(row.width, row.binary, row.profile, row.resources, row.estimate, row.by_offset)
    return None


def line_of(location: ir.Location | None) -> ir.Location | None:
    return ir.Location(location.file, location.line) if location and location.line else None
