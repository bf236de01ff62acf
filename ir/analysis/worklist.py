"""The worklist that the dataflow solvers share, and a search for all that is reachable."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


class Worklist:
    """A set of numbers that is emptied by iterating over it, lowest first.

    A number may be added during the iteration, even one that has had its turn. To take blocks in
    layout order settles a loop before the code after it; a backward problem is `descending`.
    """

    def __init__(self, numbers: Iterable[int] = (), *, descending: bool = False) -> None:
        self._sign = -1 if descending else 1
        self._queued = set(numbers)
        self._heap = sorted(self._sign * number for number in self._queued)

    def add(self, number: int) -> None:
        if number not in self._queued:
            self._queued.add(number)
            heapq.heappush(self._heap, self._sign * number)

    def __iter__(self) -> Iterator[int]:
        while self._heap:
            number = self._sign * heapq.heappop(self._heap)
            self._queued.remove(number)
            yield number


def closure(starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> set[T]:
    """The transitive closure: `starts`, and all that follows from them."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        for item in following(waiting.pop()):
            if item not in found:
                found.add(item)
                waiting.append(item)
    return found
