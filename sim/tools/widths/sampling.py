"""Chooses the workgroups that stand for a large grid, and scales their counts up to all of it."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, TypeVar

import attrs

from sim.errors import ArgumentError
from sim.tools.profiling.counters import BufferFootprint, Counters, Profile

if TYPE_CHECKING:
    from gen9.timing import Activity

_GOLDEN_RATIO, _ONE = 0x9E3779B9, 2**32  # the ratio's fraction, in fixed point


@attrs.frozen
class Sample:
    """The part of a grid that ran: `workgroups` out of `of`. Every count is scaled up from it."""

    workgroups: int
    of: int

    @property
    def factor(self) -> float:
        return self.of / self.workgroups

    def groups(self) -> list[range]:
        """Chooses one workgroup from each equal part of the grid.

        Its place in the part moves, or a grid of rows might be sampled in one column only.
        """
        chosen = []
        for part in range(self.workgroups):
            start, end = (n * self.of // self.workgroups for n in (part, part + 1))
            place = (_ONE // 2 + part * _GOLDEN_RATIO) % _ONE
            number = start + (end - start) * place // _ONE
            chosen.append(range(number, number + 1))
        return chosen

    def __str__(self) -> str:
        return f"a sample of {self.workgroups:,} of {self.of:,} workgroups"


def sample_of(count: int | None, total: int) -> Sample | None:
    """A sample of `count` workgroups out of `total`, or None if the whole grid runs."""
    if count is None:
        return None
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or count < 1:
        raise ArgumentError(f"sample is {count!r}; give a number of workgroups, or leave it out")
    count = max(int(count), 2)  # one alone cannot show what workgroups share
    return Sample(count, total) if count < total else None


_Counted = TypeVar("_Counted", bound=Counters)


def scale_counters(counted: _Counted, factor: float) -> _Counted:
    """Multiplies each count by `factor`, and leaves the shares as they are."""
    totals = {
        field.name: round(getattr(counted, field.name) * factor)
        for field in attrs.fields(Counters)
        if isinstance(field.default, int)  # a count, and not a share
    }
    by_class = {name: round(count * factor) for name, count in counted.by_class.items()}
    return attrs.evolve(counted, by_class=by_class, **totals)


def scale_profile(profile: Profile, factor: float) -> Profile:
    return attrs.evolve(
        scale_counters(profile, factor),
        by_line={
            line: scale_counters(counted, factor) for line, counted in profile.by_line.items()
        },
        by_block={
            name: scale_counters(counted, factor) for name, counted in profile.by_block.items()
        },
    )


def scale_activity(activity: Activity, half: BufferFootprint, sample: Sample) -> Activity:
    """Scales a sample's activity up to the whole grid.

    Each workgroup left out adds as many new cache lines as one of the sample's second half did.
    """
    times = (sample.of - sample.workgroups) / (sample.workgroups - half.workgroups)

    def whole(halfway: int, sampled: int, most: int) -> int:
        return max(min(sampled + round((sampled - halfway) * times), most), sampled)

    return attrs.evolve(
        activity.scaled(sample.factor),
        bytes_read=whole(half.bytes_read, activity.bytes_read, half.most_read),
        bytes_written=whole(half.bytes_written, activity.bytes_written, half.most_written),
    )
