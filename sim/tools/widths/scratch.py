"""Tells the scratch traffic of a run apart by private array, and says how to be rid of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import gen9
from ir.declarations import Extent
from sim.tools.profiling.counters import Counters
from sim.tools.widths.messages import format_count, name_arrays, short_place
from sim.tools.widths.results import PrivateTraffic, heaviest

if TYPE_CHECKING:
    from sim.tools.widths.verdict import WidthRun

_VALUE_BYTES = 4


def split_private_traffic(
    binary: gen9.Binary, by_offset: Mapping[int, Counters], places: Mapping[int, int]
) -> tuple[PrivateTraffic, ...]:
    """The traffic of each private array, the busiest first.

    `places` has a byte of scratch memory that each message to an array reached.
    """
    moved: dict[Extent | None, dict[int, int]] = defaultdict(dict)
    for at, place in places.items():
        holders = (a for a in binary.debug.private_arrays if 0 <= place - a.offset < a.size)
        moved[next(holders, None)][at] = by_offset[at].private_bytes
    found = []
    for array, weights in moved.items():
        offset = heaviest(binary, weights)
        found.append(
            PrivateTraffic(
                name=array.name if array else None,
                scratch_bytes=array.size if array else None,
                bytes=sum(weights.values()),
                offset=offset,
                location=binary.debug.location(offset),
            )
        )
    return tuple(sorted(found, key=lambda traffic: -traffic.bytes))


def advise(runs: Sequence[WidthRun], best: WidthRun) -> Iterator[str]:
    """Explains the private arrays of one width, the best if it has any, and each width's spills."""
    if run := next((run for run in (best, *runs) if run.row.private_arrays), None):
        yield _explain_arrays(run)
    yield from (_explain_spills(run) for run in runs if run.row.resources.spills)


def _explain_arrays(run: WidthRun) -> str:
    arrays = run.row.private_arrays
    busiest = arrays[0]
    whose = f" for {busiest.name!r}" if busiest.name and len(arrays) > 1 else ""
    it = "it" if busiest.name and len(arrays) == 1 else "them"
    return (
        f"SIMD{run.width} keeps {name_arrays(arrays)} in scratch memory, and moves "
        f"{format_count(run.row.profile.private_bytes, 'byte')}, most{whose} at "
        f"{run.place(busiest.offset)}. {_cost(run, run.cycles_without_private_arrays)} Index {it} "
        f"only with constants, make {it} smaller, or move {it} to shared memory."
    )


def _explain_spills(run: WidthRun) -> str:
    binary, resources = run.row.binary, run.row.resources
    needed, room = resources.peak_pressure, binary.device.grf_count
    each = run.width * _VALUE_BYTES // binary.device.grf_bytes
    where = short_place(binary, resources.peak_location, resources.peak_offset)
    if needed > room:
        why = f"and a thread has {room}"
        fewer = f"at least {format_count(-(-(needed - room) // each), 'fewer 32-bit value')}"
    else:
        why, fewer = f"and the allocator did not fit them into a thread's {room}", "fewer values"
    return (
        f"SIMD{run.width} spills {format_count(resources.spills, 'register')}: its values need "
        f"{needed:,} GRFs at {where}, {why}. {_cost(run, run.cycles_without_spills)} "
        f"Keep {fewer} live there."
    )


def _cost(run: WidthRun, without: float) -> str:
    share = min(1 - without / run.cycles, 0.99)
    if share < 0.01:
        return "That traffic costs it almost no time."
    return f"Without that traffic, it would take an estimated {share:.0%} less time."
