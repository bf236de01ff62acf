"""Linear scan over the register file, in dwords. Free dwords are the bits of an int."""

from __future__ import annotations

import functools
import heapq
from collections.abc import Iterable

from gen9.compiler.registers.demands import Demand, Demands
from gen9.machine.instruction import GRF_BYTES, GRF_COUNT
from ir.bit_sets import lowest
from ir.message import DWORD_BYTES

_FILE_DWORDS = GRF_COUNT * GRF_BYTES // DWORD_BYTES


def scan(demands: Demands, usable: Iterable[int]) -> dict[int, int]:
    """The byte at which each virtual register starts. One that is left out is spilled."""
    free = file = sum(_dwords(number * GRF_BYTES, GRF_BYTES) for number in usable)
    places = dict(demands.payload)
    active: dict[int, Demand] = {}
    ends: list[tuple[int, int]] = []

    def release(index: int) -> None:
        nonlocal free
        free |= _dwords(places[index], active.pop(index).size) & file

    for demand in demands.all:
        while ends and ends[0][0] < demand.start:
            if (index := heapq.heappop(ends)[1]) in active:
                release(index)
        place = places.get(demand.key)
        while place is None and (place := _find(free, demand)) is None:
            rivals = (rival for rival in active.values() if rival.key not in demands.payload)
            victim = _cheapest(demand, rivals)
            if victim is demand:
                break
            release(victim.key)
            del places[victim.key]
        if place is not None:
            places[demand.key], active[demand.key] = place, demand
            free &= ~_dwords(place, demand.size)
            heapq.heappush(ends, (demand.end, demand.key))
    return places


def _dwords(start: int, size: int) -> int:
    return (1 << size // DWORD_BYTES) - 1 << start // DWORD_BYTES


@functools.cache
def _multiples(step: int) -> int:
    return sum(1 << n for n in range(0, _FILE_DWORDS, step))


def _find(free: int, demand: Demand) -> int | None:
    """Whole registers go low and scalars high, so that scalars do not break up the runs."""
    starts, run, wanted = free, 1, demand.size // DWORD_BYTES
    while run < wanted:
        step = min(run, wanted - run)
        starts &= starts >> step
        run += step
    starts &= _multiples(demand.alignment // DWORD_BYTES)
    if not starts:
        return None
    return DWORD_BYTES * (starts.bit_length() - 1 if demand.size < GRF_BYTES else lowest(starts))


def _cheapest(demand: Demand, rivals: Iterable[Demand]) -> Demand:
    """The one to spill: that which frees most room for longest, for the fewest messages."""
    useful = (rival for rival in rivals if rival.size >= min(demand.size, GRF_BYTES))
    return min(
        (demand, *useful),
        key=lambda one: one.cost / (min(one.size, GRF_BYTES) * (one.end - demand.start + 1)),
    )
