"""List scheduling: takes instructions ahead of a given order, so that results come in time.

Each instruction has a *deadline*: the cycle by which it must issue for the given order to run
without a stall. Of those whose sources are ready, the one with the earliest deadline goes next.
So a load and its address move up by its latency, and little else moves unless it fills a wait.
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import TypeAlias

import ir
from gen9.compiler.scheduling.pressure import Demand, Tally
from gen9.timing.constants import SEND_ISSUE
from gen9.timing.latencies import cycles
from ir.opcodes import SURFACE_MESSAGE

# For each instruction, those that follow it, with the cycles that they wait once it has issued.
_Followers: TypeAlias = list[list[tuple[int, int]]]
_Costs: TypeAlias = list[tuple[int, int]]  # issue times and latencies

# Enough instructions to fill the wait for a load. None passes more than these, so time is linear.
_WINDOW = 160
_ISSUED = -(1 << 40)  # in a profile, so low that it is never the peak


def hide_latency(
    region: Sequence[ir.Instruction],
    order: list[int],
    dependences: list[dict[int, bool]],
    demands: Sequence[Demand],
) -> list[int]:
    """An order that is faster than the one given and keeps within the limits, or else that one."""
    ranks = [0] * len(order)
    for rank, position in enumerate(order):
        ranks[position] = rank
    costs = [_cycles(region[position]) for position in order]
    followers: _Followers = [[] for _ in order]
    for rank, position in enumerate(order):
        for other, waits in dependences[position].items():
            followers[ranks[other]].append((rank, costs[ranks[other]][1] if waits else 0))
    blockers = [len(dependences[position]) for position in order]
    rooms = [_Room(demand, order, ranks) for demand in demands]
    faster, time = _list_schedule(blockers, followers, costs, rooms)
    if time < _time_in_order(followers, costs):
        return [order[rank] for rank in faster]
    return order


def _cycles(instruction: ir.Instruction) -> tuple[int, int]:
    issue, latency = cycles(instruction)
    if instruction.opcode is SURFACE_MESSAGE:  # the thread is held only while the payload is read
        issue = SEND_ISSUE * sum(s.length for s in instruction.sources if type(s) is ir.Span)
    return issue, latency


class _Room:
    """What each instruction would leave taken, if all that are yet to issue kept their order."""

    def __init__(self, demand: Demand, order: list[int], ranks: list[int]) -> None:
        self._order, self._ranks, self._limit = order, ranks, demand.limit
        self._taken, self._tally = demand.at_start, Tally(demand)
        self._profile = demand.profile(order)
        self._users = {  # by rank, the last first
            value: sorted([ranks[user] for user in value.users], reverse=True)
            for value in {value for values in demand.touched for value in values}
        }

    def allows(self, rank: int, first: int) -> bool:
        """Whether an instruction may pass those from `first` on, and take none over the limit."""
        growth = self._tally.growth(self._order[rank])
        return growth <= 0 or max(self._taken, *self._profile[first:rank]) + growth <= self._limit

    def issue(self, rank: int, first: int) -> bool:
        """Issues an instruction. Says whether that made room anywhere."""
        position, tally, profile = self._order[rank], self._tally, self._profile
        for value in tally.touched[position]:
            users = self._users[value]
            if rank == first:
                users.pop()
                continue
            if value.is_new and value not in tally.left:
                profile[first : users[-1]] = [n + value.size for n in profile[first : users[-1]]]
            del users[-1 - users[-_WINDOW - 1 :][::-1].index(rank)]
            if value.ends and (since := users[0] if users else first) < rank:
                profile[since:rank] = [n - value.size for n in profile[since:rank]]
        profile[rank] = _ISSUED
        growth = tally.issue(position)
        self._taken += growth
        return growth < 0


def _deadlines(followers: _Followers, costs: _Costs) -> list[int]:
    deadlines, now = [0] * len(costs), 0  # counted back from the end
    for n in reversed(range(len(costs))):
        issue, latency = costs[n]
        due = min(now, -latency)
        for follower, wait in followers[n]:
            due = min(due, deadlines[follower] - wait)
        deadlines[n], now = due - issue, now - issue
    return deadlines


def _list_schedule(
    blockers: list[int], followers: _Followers, costs: _Costs, rooms: list[_Room]
) -> tuple[list[int], int]:
    """An order, and the cycles that it takes until its last result is ready."""
    count, deadlines = len(costs), _deadlines(followers, costs)
    earliest, is_issued, order = [0] * count, [False] * (count + 1), []
    pending: list[tuple[int, int]] = []  # a heap, by when their sources are ready
    ready: list[tuple[int, int]] = []  # a heap, by deadline
    refused: list[tuple[int, int]] = []  # for want of room
    now = done = first = admitted = 0
    while first < count:
        for n in range(admitted, admitted := min(first + _WINDOW, count)):
            if not blockers[n]:
                heapq.heappush(pending, (earliest[n], n))
        while pending and (pending[0][0] <= now or not ready):
            now, n = max(now, pending[0][0]), heapq.heappop(pending)[1]
            heapq.heappush(ready, (deadlines[n], n))
        n = heapq.heappop(ready)[1] if ready else first
        if is_issued[n]:
            continue
        if n != first and rooms and not all(room.allows(n, first) for room in rooms):
            refused.append((deadlines[n], n))
            continue
        order.append(n)
        is_issued[n], now = True, max(now, earliest[n]) + costs[n][0]
        done = max(done, now + costs[n][1])
        for follower, wait in followers[n]:
            if earliest[follower] < now + wait:
                earliest[follower] = now + wait
            blockers[follower] -= 1
            if not blockers[follower] and follower < admitted:
                heapq.heappush(pending, (earliest[follower], follower))
        has_room = [room.issue(n, first) for room in rooms] if rooms else []
        while is_issued[first]:
            first += 1
        if refused:
            if any(has_room):
                ready += refused
                heapq.heapify(ready)
                refused.clear()
            elif (deadlines[first % count], first) in refused:
                heapq.heappush(ready, (deadlines[first], first))
    return order, done


def _time_in_order(followers: _Followers, costs: _Costs) -> int:
    earliest, now, done = [0] * len(costs), 0, 0
    for n, (issue, latency) in enumerate(costs):
        now = max(now, earliest[n]) + issue
        done = max(done, now + latency)
        for follower, wait in followers[n]:
            if earliest[follower] < now + wait:
                earliest[follower] = now + wait
    return done
