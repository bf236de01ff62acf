"""Numbers the places that unset values come from."""

from __future__ import annotations

import bisect

from sim.lir.code import Op
from sim.tools.checks.values.jitted.layout import MOST_SHUFFLES, SHUFFLE_SHIFT, SHUFFLED

UNKNOWN = 0  # in memory, it means that nothing unset was ever stored there


class Origins:
    """An `undef` or a variable has one number. A load has one for each byte that it can read."""

    def __init__(self) -> None:
        self.shuffles: list[Op] = []
        self._ops: list[Op] = []
        self._starts: list[int] = []
        self._end = UNKNOWN + 1

    def add(self, op: Op) -> int:
        """Gives the first of its numbers."""
        start, count = self._end, op.space.size if op.space else 1
        if start + count > SHUFFLED:
            return UNKNOWN
        self._ops.append(op)
        self._starts.append(start)
        self._end += count
        return start

    def add_shuffle(self, op: Op) -> int:
        if len(self.shuffles) == MOST_SHUFFLES:
            return UNKNOWN
        self.shuffles.append(op)
        return SHUFFLED | len(self.shuffles) - 1 << SHUFFLE_SHIFT

    def find(self, origin: int) -> tuple[Op, int] | None:
        """The op, and for a load the byte offset."""
        if not UNKNOWN < origin < self._end:
            return None
        position = bisect.bisect_right(self._starts, origin) - 1
        return self._ops[position], origin - self._starts[position]
