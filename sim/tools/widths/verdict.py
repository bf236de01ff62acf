"""Names the best width, and says in a sentence why the others are slower.

A suspect, such as spilling, is tried by taking it out of both runs and estimating again: it is the
cause if much of the gap goes with it. If none is, the bound that grew most names the cause.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import attrs

from gen9 import timing
from gen9.machine.text import listing
from gen9.timing import MARGIN, Activity, Executed
from gen9.timing.constants import OVERLAP
from gen9.timing.model import RESOURCES
from gen9.timing.occupancy import residency
from sim.tools.profiling.counters import Counters
from sim.tools.widths.messages import (
    format_count,
    format_list,
    format_widths,
    name_arrays,
    short_place,
)
from sim.tools.widths.page.markup import percent
from sim.tools.widths.results import MeasuredRow, heaviest
from sim.tools.widths.sampling import Sample

_CONVINCING = 0.5  # the share of the gap that a suspect must explain
_CROWD = 1024  # times the workgroups: enough to fill any part
_FEW_WAVES = 4  # of workgroups; with more, a last one that is part empty matters little
_COSTLY = 0.2  # the share of the best width's time at which its scratch traffic is named
_SCATTERED = 2  # lines a message; neighbouring addresses may straddle two now and then
_ADDS_TO = {name: row[0] for row in RESOURCES for name in row}
_BOUNDS = {
    "ALU": "ALU throughput",
    "register banks": "register bank conflicts",
    "math": "the math unit",
    "branches": "the branch unit",
    "data port": "the data port's cache lines",
    "sampler": "the sampler",
    "DRAM": "DRAM bandwidth",
    "dispatch": "thread dispatch",
}


@attrs.frozen(eq=False)
class WidthRun:
    """A kernel's run at one width, which can be estimated again with something changed."""

    row: MeasuredRow
    activity: Activity
    variant: str = ""  # its parameters, in a sweep

    @property
    def width(self) -> int:
        return self.row.width

    @property
    def cycles(self) -> float:
        return self.row.estimate.cycles

    @property
    def threads(self) -> int:
        return self.activity.workgroups * self.row.resources.threads_per_workgroup

    @property
    def filled(self) -> float:
        """The share of its threads' lanes that have an invocation."""
        lanes = self.row.resources.threads_per_workgroup * self.width
        return math.prod(self.activity.workgroup_size) / lanes

    @property
    def waves(self) -> float:
        """How many times over its workgroups fill the part."""
        binary, activity = self.row.binary, self.activity
        fit = residency(binary, activity.workgroup_size, activity.shared_bytes, binary.device)
        return activity.workgroups / fit.workgroups

    @functools.cached_property
    def cycles_without_spills(self) -> float:
        return self._cycles_without(_spilled)

    @functools.cached_property
    def cycles_without_private_arrays(self) -> float:
        return self._cycles_without(_private)

    @functools.cached_property
    def cycles_in_a_large_grid(self) -> float:
        """The cycles of a far larger grid on the same data, so that DRAM hides no other change."""
        read, written = self.activity.bytes_read, self.activity.bytes_written
        crowd = self.activity.scaled(_CROWD)
        return self.cycles_of(attrs.evolve(crowd, bytes_read=read, bytes_written=written))

    def _cycles_without(self, traffic: Callable[[Counters], int]) -> float:
        if not traffic(self.row.profile):
            return self.cycles
        return self.cycles_if(lambda executed, c: Executed(0, 0) if traffic(c) else executed)

    def cycles_of(self, activity: Activity) -> float:
        binary = self.row.binary
        return timing.estimate(binary, activity, binary.device, self.row.estimate.megahertz).cycles

    def cycles_if(self, change: Callable[[Executed, Counters], Executed]) -> float:
        """The estimate if `change` were applied to the counts of each instruction."""
        changed = {
            at: change(executed, self.row.by_offset[at])
            for at, executed in self.activity.instructions.items()
            if executed.issued
        }
        return self.cycles_of(attrs.evolve(self.activity, instructions=changed))

    def worst(self, weight: Callable[[Counters], float]) -> int:
        """The offset of the heaviest instruction of the heaviest line."""
        weights = {at: weight(counters) for at, counters in self.row.by_offset.items()}
        return heaviest(self.row.binary, weights)

    def place(self, offset: int) -> str:
        return short_place(self.row.binary, self.row.line_at(offset), offset)

    def place_of_most(self, weight: Callable[[Counters], float]) -> str:
        return self.place(self.worst(weight))

    def describe_hottest(self) -> str:
        """Names the line that the heat map shows hottest, or with no lines the instruction."""
        if lines := self.row.cycles_by_line():
            line = max(lines, key=lines.__getitem__)
            where, cycles = short_place(self.row.binary, line, 0), lines[line]
        else:
            offset, cycles = max(self.row.estimate.cycles_by_offset.items(), key=lambda at: at[1])
            where = self.place(offset)
        return f"{where} is its hottest, with {percent(cycles / self.cycles)} of the time"


class Verdict(NamedTuple):
    """The best run, the widths that tie with it, and the sentence that says why."""

    best: WidthRun
    tied: tuple[int, ...]
    sentence: str


def choose_width(
    runs: Sequence[WidthRun], illegal: Sequence[int], failed: Sequence[int], sample: Sample | None
) -> Verdict:
    """Names the best of the `runs`, which are by rising width, and says why it wins.

    `failed` has those of the illegal widths whose run failed.
    """
    best = min(runs, key=lambda run: run.cycles)
    tied = [run for run in runs if run.cycles <= best.cycles * (1 + MARGIN)]
    slower = sorted((run for run in runs if run not in tied), key=lambda run: run.cycles)
    widths = tuple(run.width for run in tied)
    if len(runs) == 1:
        only = "legal width" if illegal else "width that ran"
        text = f"SIMD{best.width} is the only {only}, and by the estimate {bound_by(tied)}"
    elif len(tied) == 1:
        saved = min(1 - best.cycles / slower[0].cycles, 0.99)
        text = (
            f"SIMD{best.width} wins, with an estimated {saved:.0%} less time than "
            f"SIMD{slower[0].width}, because {_causes(slower, best)}"
        )
    else:
        text = f"{format_widths(widths)} tie, with estimates within {MARGIN:.0%}: {bound_by(tied)}"
        if slower:
            text += f"; SIMD{slower[0].width} loses because it {why_slower(slower[0], best).words}"
    text += _blame_grid(runs, best, widths) + _blame_scratch(best)
    if len({math.prod(run.activity.workgroup_size) for run in runs}) > 1:
        text += "; but the workgroup sizes differ, so the widths may not do the same work"
    if failed:
        text += f"; beware that the run failed at {format_widths(failed)}"
    if sample:
        text += f"; all this is scaled up from {sample}"
    return Verdict(best, widths, f"{text}.")


def _blame_grid(runs: Sequence[WidthRun], best: WidthRun, tied: tuple[int, ...]) -> str:
    """A clause that names the grid, if a large one would not give this verdict."""
    if len(runs) == 1 or min(run.waves for run in runs) >= _FEW_WAVES:
        return ""
    if best.row.estimate.bound == "DRAM":  # which more workgroups would not relieve
        return ""
    least = min(run.cycles_in_a_large_grid for run in runs) * (1 + MARGIN)
    leaders = [run.width for run in runs if run.cycles_in_a_large_grid <= least]
    unfilled = [run.width for run in runs if run.waves < 1]
    if best.width in leaders and (set(leaders) <= set(tied) or not unfilled):
        return ""
    fill = "fill the GPU" if unfilled else "keep the GPU full to the end"
    if 0 < len(unfilled) < len(runs):
        fill += f" at {format_widths(unfilled)}"
    groups = format_count(best.activity.workgroups, "workgroup")
    return (
        f"; the grid decides this, as {groups} cannot {fill}, and with many more "
        f"{format_widths(leaders)} would {'win' if len(leaders) == 1 else 'tie'}"
    )


def _has_small_grid(run: WidthRun) -> bool:
    return run.row.resources.occupancy_limit == "grid size"


def _blame_scratch(best: WidthRun) -> str:
    """A clause for the scratch traffic that even the best width has, if that costs it much."""
    least, owners = min(
        (best.cycles_without_spills, "spills"),
        (
            best.cycles_without_private_arrays,
            f"{name_arrays(best.row.private_arrays)} in scratch memory",
        ),
    )
    is_costly = least < best.cycles * (1 - _COSTLY)
    return f"; SIMD{best.width} still loses much time to {owners}" if is_costly else ""


def bound_by(tied: Sequence[WidthRun]) -> str:
    bounds = [_describe_bound(run) for run in tied]
    if len({words.partition(" at ")[0] for words in bounds}) == 1:
        return f"{('it is', 'both are', 'all are')[len(tied) - 1]} bound by {bounds[-1]}"
    return format_list(
        f"SIMD{run.width} is bound by {bound}" for run, bound in zip(tied, bounds, strict=True)
    )


def _causes(slower: Sequence[WidthRun], best: WidthRun) -> str:
    """Says why the slower widths lose. Of two with one reason, the closer stands for both."""
    clauses: dict[str, str] = {}
    for run in slower:
        kind, words = why_slower(run, best)
        clauses.setdefault(kind, f"SIMD{run.width} {words}")
    return ", and ".join(clauses.values())


class Cause(NamedTuple):
    """A reason why one width is slower than another."""

    kind: str
    words: str  # what follows the slower width's name


def _name(best: WidthRun, slow: WidthRun) -> str:
    return f"SIMD{best.width}" if best.variant == slow.variant else "the best"


def why_slower(slow: WidthRun, best: WidthRun) -> Cause:
    """The largest reason why one run takes longer than another."""
    gap = math.log(slow.cycles / best.cycles)
    explained = [
        (1 - math.log(without(slow) / without(best)) / gap, cause)
        for without, cause in _suspects(slow, best)
    ]
    share, cause = max(explained, default=(0.0, None), key=lambda pair: min(pair[0], 0.9))
    return cause if cause and share >= _CONVINCING else _by_bounds(slow, best)


def _describe_bound(run: WidthRun) -> str:
    bound, profile = run.row.estimate.bound, run.row.profile
    if bound == "shared memory" and profile.bank_conflicts >= profile.messages / 2:
        return f"shared-memory bank conflicts at {run.place_of_most(lambda c: c.bank_conflicts)}"
    if bound == "data port":
        return f"{_BOUNDS[bound]}, most at {run.place_of_most(_port_lines)}"
    if bound == "scratch":
        return f"{_scratch_in_words(run)}, most at {run.place_of_most(_scratch_lines)}"
    if bound == "latency" and _has_small_grid(run):
        return "latency, in a grid too small to fill the GPU"
    if bound == "latency" and _waits_for_shared_memory(run):
        return "latency, since shared memory limits occupancy"
    if bound == "DRAM" and _scratch_overflows(run):
        return f"DRAM bandwidth, since {_scratch_in_words(run)} overflows L3"
    return _BOUNDS.get(bound, bound)


def _waits_for_shared_memory(run: WidthRun) -> bool:
    if run.row.resources.occupancy_limit != "shared memory":
        return False
    without = run.cycles_of(attrs.evolve(run.activity, shared_bytes=0))
    return run.cycles > without * (1 + timing.MARGIN)


def _scratch_overflows(run: WidthRun) -> bool:
    """Whether much of its DRAM traffic would go if scratch memory took no room in L3."""
    binary, estimate = attrs.evolve(run.row.binary, scratch_bytes=0), run.row.estimate
    without = timing.estimate(binary, run.activity, binary.device, estimate.megahertz)
    return without.bounds["DRAM"] < estimate.bounds["DRAM"] * (1 - _CONVINCING)


def _scratch_in_words(run: WidthRun) -> str:
    arrays = run.row.private_arrays
    owners = ["spills"] * bool(_spilled(run.row.profile)) + [name_arrays(arrays)] * bool(arrays)
    return f"the scratch traffic of {format_list(owners)}" if owners else "scratch memory"


def _suspects(
    slow: WidthRun, best: WidthRun
) -> Iterator[tuple[Callable[[WidthRun], float], Cause]]:
    """Gives each suspected cause, with a function for the cycles of a run without it.

    Of two that explain as much, the first is blamed.
    """
    mine, theirs = slow.row.profile, best.row.profile
    if slow.threads < best.threads and _has_small_grid(slow):
        yield lambda run: run.cycles_in_a_large_grid, _few_threads(slow, best)
    if _spilled(mine) > _spilled(theirs):
        yield lambda run: run.cycles_without_spills, _spills(slow, best)
    if mine.private_bytes:
        yield lambda run: run.cycles_without_private_arrays, _private_arrays(slow, best)
    if mine.bank_conflicts > theirs.bank_conflicts:
        yield lambda run: run.cycles_if(_without_conflicts), _bank_conflicts(slow, best)
    if mine.lane_utilization < 0.97 * theirs.lane_utilization:
        yield _with_full_lanes, _idle_lanes(slow, best)


def _spilled(counters: Counters) -> int:
    return counters.spill_bytes + counters.fill_bytes


def _private(counters: Counters) -> int:
    return counters.private_bytes


def _scratch_lines(counters: Counters) -> int:
    return counters.cache_lines if _spilled(counters) or _private(counters) else 0


def _port_lines(counters: Counters) -> int:
    return counters.cache_lines - _scratch_lines(counters)


def _port_messages(counters: Counters) -> int:
    return 0 if _scratch_lines(counters) else counters.global_messages


# By bound, the accesses that it stands for, and the count of their messages.
_MESSAGES: dict[str, tuple[str, Callable[[Counters], int]]] = {
    "data port": ("memory", _port_messages),
    "shared memory": ("shared-memory", lambda c: c.messages - c.global_messages),
}


def _total(run: WidthRun, count: Callable[[Counters], int]) -> int:
    return sum(map(count, run.row.by_offset.values()))


def _without_conflicts(executed: Executed, _: Counters) -> Executed:
    return attrs.evolve(executed, bank_conflicts=0)


def _with_full_lanes(run: WidthRun) -> float:
    def packed(executed: Executed, counters: Counters) -> Executed:
        issued = max(round(executed.issued * counters.lane_utilization), 1)
        return attrs.evolve(executed, issued=issued)

    return run.cycles_if(packed)


def _spills(slow: WidthRun, best: WidthRun) -> Cause:
    offset = slow.worst(_spilled)
    loops = [
        (line.offset, jump)
        for line in listing(slow.row.binary.code)
        if (jump := line.instruction.jip) and line.offset + jump <= offset <= line.offset
    ]
    if loops:
        end, _ = max(loops, key=lambda loop: loop[1])  # the innermost
        where = f" in the loop at {slow.place(end)}"
    else:
        where = f", most at {slow.place(offset)}"
    others = best.row.resources.spills
    against = f" ({_name(best, slow)} spills {others:,})" if others else ""
    spilled = format_count(slow.row.resources.spills, "register")
    return Cause("spills", f"spills {spilled}{where}{against}")


def _private_arrays(slow: WidthRun, best: WidthRun) -> Cause:
    arrays = slow.row.private_arrays
    against = "" if best.row.private_arrays else f" ({_name(best, slow)} needs none)"
    return Cause(
        "private arrays",
        f"loses more time to {name_arrays(arrays)} in scratch memory{against}, "
        f"most at {slow.place(arrays[0].offset)}",
    )


def _bank_conflicts(slow: WidthRun, best: WidthRun) -> Cause:
    return Cause(
        "bank conflicts",
        f"has more shared-memory bank conflicts, most at "
        f"{slow.place_of_most(lambda c: c.bank_conflicts)} "
        f"({_against(slow, best, lambda run: run.row.profile.bank_conflicts)})",
    )


def _idle_lanes(slow: WidthRun, best: WidthRun) -> Cause:
    mine, theirs = slow.row.profile, best.row.profile
    figures = f"lane utilization {mine.lane_utilization:.0%} against {theirs.lane_utilization:.0%}"
    unfilled = slow.filled / best.filled
    diverged = mine.lane_utilization / theirs.lane_utilization / unfilled
    if unfilled < diverged or not mine.divergent_branches:
        size = math.prod(slow.activity.workgroup_size)
        why = f", since a workgroup of {size} does not fill its threads" if unfilled < 1 else ""
        return Cause("unfilled threads", f"leaves lanes idle{why} ({figures})")
    where = slow.place_of_most(lambda c: c.divergent_branches)
    return Cause("divergence", f"idles more lanes through divergence, most at {where} ({figures})")


def _few_threads(slow: WidthRun, best: WidthRun) -> Cause:
    return Cause(
        "few threads",
        f"has too few threads to keep the EUs busy ({_against(slow, best, lambda r: r.threads)})",
    )


def _against(slow: WidthRun, best: WidthRun, count: Callable[[WidthRun], int]) -> str:
    return f"{count(slow):,} against {count(best):,}"


def _grown_most(slow: WidthRun, best: WidthRun) -> str:
    """The bound that grew most, weighted by its resource's share of the slower estimate."""
    mine, theirs = slow.row.estimate.bounds, best.row.estimate.bounds

    def growth(name: str) -> float:
        resource = _ADDS_TO.get(name, name)
        busy = sum(mine[other] for other in mine if _ADDS_TO.get(other, other) == resource)
        return float((mine[name] - theirs[name]) * (busy / slow.cycles) ** (OVERLAP - 1))

    return max(mine, key=growth)


def _by_bounds(slow: WidthRun, best: WidthRun) -> Cause:
    bound, mine, theirs = _grown_most(slow, best), slow.row.profile, best.row.profile
    if bound == "scratch":
        return (_spills if _spilled(mine) > mine.private_bytes else _private_arrays)(slow, best)
    if bound == "DRAM" and _scratch_overflows(slow):
        return Cause("scratch", f"waits longer for DRAM, as {_scratch_in_words(slow)} overflows L3")
    if bound == "latency":
        return _latency(slow, best)
    if bound in ("ALU", "branches") and mine.instructions > theirs.instructions:
        issued = _against(slow, best, lambda run: run.row.profile.instructions)
        if slow.width > best.width or slow.variant != best.variant:
            return Cause("instructions", f"issues more instructions ({issued})")
        return Cause(
            "overhead", f"amortises instruction overhead over fewer lanes ({issued} issued)"
        )
    if bound == "dispatch":
        threads = _against(slow, best, lambda run: run.threads)
        more = "more" if slow.threads > best.threads else "larger"
        return Cause(bound, f"has the overhead of starting {more} threads ({threads})")
    if bound == "data port" and _total(slow, _port_lines) > _total(best, _port_lines):
        lines = _against(slow, best, lambda run: _total(run, _port_lines))
        offset = slow.worst(_port_lines)
        where = slow.place(offset)
        is_narrower = slow.width < best.width and slow.variant == best.variant
        if is_narrower and slow.row.by_offset[offset].lines_per_message < _SCATTERED:
            return Cause(
                "part lines",
                f"uses only part of a cache line in each narrow message, most at {where} "
                f"({lines} lines)",
            )
        return Cause(bound, f"asks for more cache lines, most at {where} ({lines})")
    if bound in _MESSAGES:
        what, count = _MESSAGES[bound]
        if _total(slow, count) > _total(best, count):
            messages = _against(slow, best, lambda run: _total(run, count))
            if slow.variant != best.variant:
                return Cause(bound, f"sends more {what} messages ({messages})")
            return Cause(bound, f"splits its {what} accesses into more messages ({messages})")
    if bound == "barriers":
        threads = _against(slow, best, lambda run: run.row.resources.threads_per_workgroup)
        where = slow.place_of_most(lambda c: c.barriers)
        return Cause(bound, f"waits longer at the barrier at {where} ({threads} threads)")
    cycles = _against(slow, best, lambda run: round(run.row.estimate.bounds[bound]))
    words = "ALU work" if bound == "ALU" else _BOUNDS.get(bound, bound)
    return Cause(bound, f"spends longer on {words} (an estimated {cycles} cycles)")


def _latency(slow: WidthRun, best: WidthRun) -> Cause:
    mine, theirs = slow.row.resources, best.row.resources
    hottest = slow.describe_hottest()
    lanes = [run.row.resources.occupancy * run.filled * run.width for run in (slow, best)]
    if lanes[0] < 0.95 * lanes[1] and slow.width < best.width:
        return Cause(
            "latency",
            f"hides less latency, with fewer lanes in flight ({hottest})",
        )
    is_limited = mine.occupancy_limit in ("workgroup size", "barriers")
    if mine.occupancy < theirs.occupancy and (is_limited or _waits_for_shared_memory(slow)):
        return Cause(
            "occupancy",
            f"hides less latency at its low occupancy ({mine.occupancy:.0%} against "
            f"{theirs.occupancy:.0%}, limited by {mine.occupancy_limit})",
        )
    if mine.occupancy < theirs.occupancy:
        return _few_threads(slow, best)
    return Cause("stalls", f"stalls longer on latency in each thread ({hottest})")
