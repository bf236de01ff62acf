"""The registers or flags that a region needs in any order, and the search for a thrifty order.

Instructions are known by their positions in the region's source order.
"""

from __future__ import annotations

import enum
import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs

from gen9.compiler.live_ranges import LiveRanges
from gen9.machine.instruction import GRF_BYTES

_FLAG_WORTH = GRF_BYTES // 2  # the bytes of registers that one flag counts for, against them


@attrs.define(eq=False)
class Value:
    """A live range that a region touches. It takes room from its first user to its last."""

    size: int
    is_new: bool  # it starts in the region
    ends: bool
    users: list[int]


class Demand(NamedTuple):
    """What a region needs of the registers, in bytes, or of the flags."""

    at_start: int
    limit: int
    touched: list[list[Value]]  # by instruction
    worth: int

    def profile(self, order: Iterable[int]) -> list[int]:
        """What is taken after each instruction of an order."""
        tally, taken, found = Tally(self), self.at_start, []
        for position in order:
            taken += tally.issue(position)
            found.append(taken)
        return found


def demand_in(
    live: LiveRanges, steps: range, by_slot: list[int], limit: int, *, of_flags: bool
) -> Demand | None:
    """The demand of a region, or None if it is within the limit in any order."""
    start, end = 2 * steps.start, 2 * steps.stop
    written = {access.key for n in steps for access in live.steps[n].writes}
    most = sum([1 if of_flags else live.sizes[key] for key in written if (key < 0) is of_flags])
    if not most or by_slot[start] + most <= limit:
        return None
    values: dict[int, tuple[int, Value]] = {}  # the latest of each key, with its last slot
    touched: list[list[Value]] = []
    for position, number in enumerate(steps):
        step, own = live.steps[number], []
        for n, (key, _, _) in enumerate(step.reads + step.writes):
            if (key < 0) is not of_flags:
                continue
            last, value = values.get(key, (-1, None))
            if value is None or last < 2 * number:
                first, last = live.range_at(key, 2 * number + (n >= len(step.reads))) or (0, 0)
                value = Value(1 if of_flags else live.sizes[key], first > start, last < end, [])
                values[key] = last, value
            if value not in own:
                value.users.append(position)
                own.append(value)
        touched.append(own)
    return Demand(by_slot[start], limit, touched, _FLAG_WORTH if of_flags else 1)


class Tally:
    """The values that are live as the instructions of a region issue."""

    def __init__(self, demand: Demand) -> None:
        self.touched = demand.touched
        self.left: dict[Value, int] = {}  # the users yet to issue, once any has

    def growth(self, position: int) -> int:
        """How much more would be taken if this instruction issued now."""
        growth, left = 0, self.left
        for value in self.touched[position]:
            if (users := left.get(value)) is None:
                growth += value.size * (value.is_new - (value.ends and len(value.users) == 1))
            elif users == 1 and value.ends:
                growth -= value.size
        return growth

    def issue(self, position: int) -> int:
        """Issues an instruction, and gives its growth."""
        growth, left = self.growth(position), self.left
        for value in self.touched[position]:
            left[value] = left.get(value, len(value.users)) - 1
        return growth


class _Patience(enum.Enum):
    """Which instructions are put off until another needs them."""

    growing = enum.auto()  # those that would take more room once all before them had issued
    chains = enum.auto()  # and those that only pass on what is put off
    all = enum.auto()


def lower_pressure(dependences: list[dict[int, bool]], demands: Sequence[Demand]) -> list[int]:
    """The order that exceeds the limits least, of a few. The source order wins a tie."""
    best = list(range(len(dependences)))
    least = _excess(best, demands)
    for patience in _Patience:
        if least == (0, 0):
            break
        order = _Sinker(dependences, demands).order(patience)
        if (excess := _excess(order, demands)) < least:
            best, least = order, excess
    return best


def _excess(order: list[int], demands: Sequence[Demand]) -> tuple[int, int]:
    """How far an order is over the limits at its worst, and in all."""
    worst = total = 0
    for demand in demands:
        over = [taken - demand.limit for taken in demand.profile(order) if taken > demand.limit]
        worst += max(over, default=0) * demand.worth
        total += sum(over) * demand.worth
    return worst, total


class _Sinker:
    """Sinks the instructions that take room to their users, and lifts those that free some."""

    def __init__(self, dependences: list[dict[int, bool]], demands: Sequence[Demand]) -> None:
        self._dependences, self._demands = dependences, demands
        self._tallies = [(Tally(demand), demand.worth) for demand in demands]
        self._blockers = [len(earlier) for earlier in dependences]
        self._followers: list[list[int]] = [[] for _ in dependences]
        for position, earlier in enumerate(dependences):
            for other in earlier:
                self._followers[other].append(position)
        self._issued: dict[int, None] = {}

    def order(self, patience: _Patience) -> list[int]:
        in_source = [(Tally(demand), demand.worth) for demand in self._demands]
        for position, followers in enumerate(self._followers):
            grows = sum(tally.issue(position) * worth for tally, worth in in_source) > 0
            if patience is _Patience.chains:
                grows = self._growth(position) > 0 or self._passes_on(position)
            if not (grows or (followers and patience is _Patience.all)):
                self._pull(position)
        for position in range(len(self._followers)):
            if not self._followers[position]:
                self._pull(position)
        return list(self._issued)

    def _growth(self, position: int) -> int:
        return sum([tally.growth(position) * worth for tally, worth in self._tallies])

    def _passes_on(self, position: int) -> bool:
        """Whether an instruction only updates a value that has not been started."""
        return self._growth(position) >= 0 and any(
            value.is_new and value not in tally.left and value.users[0] < position < value.users[-1]
            for tally, _ in self._tallies
            for value in tally.touched[position]
        )

    def _pull(self, position: int) -> None:
        """Issues an instruction, after all that it depends on."""
        stack = [position]
        while stack:
            if (top := stack[-1]) in self._issued:
                stack.pop()
            elif self._blockers[top]:
                stack += sorted(self._dependences[top], reverse=True)
            else:
                self._issue(top)

    def _issue(self, position: int) -> None:
        """Issues an instruction, and then all that this lets issue at no cost in room."""
        candidates = [position]
        while candidates:
            n = heapq.heappop(candidates)
            if n in self._issued or self._blockers[n] or (n != position and self._growth(n) > 0):
                continue
            self._issued[n] = None
            for follower in self._followers[n]:
                self._blockers[follower] -= 1
                heapq.heappush(candidates, follower)
            for tally, _ in self._tallies:
                tally.issue(n)
                for value in tally.touched[n]:
                    if value.ends and tally.left[value] == 1:
                        heapq.heappush(
                            candidates, next(u for u in value.users if u not in self._issued)
                        )
