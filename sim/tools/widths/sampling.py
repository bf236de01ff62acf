"""Chooses the workgroups that stand for a large grid."""

from __future__ import annotations

import numbers

import attrs

from sim.errors import ArgumentError

_GOLDEN_RATIO, _ONE = 0x9E3779B9, 2**32  # its fraction, in fixed point


@attrs.frozen
class Sample:
    """Only `workgroups` of the grid's `of` ran, and every count is scaled up."""

    workgroups: int
    of: int

    @property
    def factor(self) -> float:
        return self.of / self.workgroups

    def groups(self) -> list[range]:
        """One from each equal part of the grid.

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
    """None if the whole grid runs."""
    if count is None:
        return None
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or count < 1:
        raise ArgumentError(f"sample is {count!r}; give a number of workgroups, or leave it out")
    count = max(int(count), 2)  # one alone cannot show what workgroups share
    return Sample(count, total) if count < total else None
