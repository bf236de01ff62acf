"""Turns the hooks' counts into each instruction's, and those into lines, blocks and totals."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

import ir
from sim.runtime.launch import Launch
from sim.tools.profiling.abi import Count, Own, ProbeRole
from sim.tools.profiling.counters import CLASSES, Counters, Profile
from sim.tools.profiling.probes import ProbePlan

# By the names of the fields of `Counters` and of the classes, and "lanes".
Counts: TypeAlias = Counter[str]

_SUMMED = [field.name for field in attrs.fields(Counters) if isinstance(field.default, int)]


def counts_by_piece(plan: ProbePlan, totals: Sequence[Sequence[int]]) -> dict[int, Counts]:
    """The counts of each issued instruction. Inlining can give one several probes."""
    by_piece: dict[int, Counts] = defaultdict(Counter)
    for probe, words in zip(plan.probes, totals, strict=True):
        if probe.access:
            counts = by_piece[probe.pieces[0]]
            counts["cache_lines"] += words[Count.LINES]
            if probe.role is ProbeRole.SHARED:
                counts["bank_conflicts"] += words[Count.CONFLICTS]
            else:
                counts["nonempty_messages"] += words[Count.NONEMPTY]
            if plan.reaches_private_array(probe):
                counts["private_bytes"] += words[Own.BYTES]
            counts["atomic_collisions"] += words[Count.COLLISIONS]
            continue
        for piece in probe.pieces:
            by_piece[piece]["instructions"] += words[Own.RUNS]
            by_piece[piece]["lanes"] += words[Own.LANES]
        if probe.role is ProbeRole.BRANCH:
            by_piece[probe.pieces[-1]]["branches"] += words[Own.RUNS]
            by_piece[probe.pieces[-1]]["divergent_branches"] += words[Own.SPLITS]
    for piece, counts in by_piece.items():
        kind, issued = plan.classes[piece], counts["instructions"]
        counts[kind.class_name] = issued
        if kind.class_name == "memory":
            counts["messages"] = issued
            counts["global_messages"] = issued * (piece in plan.global_messages)
            counts["spill_bytes"] = issued * kind.spill_bytes
            counts["fill_bytes"] = issued * kind.fill_bytes
        elif kind.barriers:
            counts["barriers"] = issued
    return {piece: by_piece[piece] for piece in sorted(by_piece) if by_piece[piece]["instructions"]}


def sum_counters(parts: Iterable[Counts], width: int) -> Counters:
    """Sums the counts of some instructions into `Counters`."""
    return Counters(**_fields(parts, width))


def counts_of(counted: Counters, width: int) -> Counts:
    """The counts that `sum_counters` would turn into these `Counters`."""
    lanes = round(counted.lane_utilization * counted.instructions * width)
    summed = {name: getattr(counted, name) for name in _SUMMED}
    return Counter({**summed, **counted.by_class, "lanes": lanes})


def profile_of(launch: Launch, plan: ProbePlan, by_piece: Mapping[int, Counts]) -> Profile:
    """Sums the counts of each instruction by line, by block and in total."""
    lines: dict[ir.Location, list[Counts]] = defaultdict(list)
    blocks: dict[str, list[Counts]] = defaultdict(list)
    leaders = {
        p: probe.pieces[0] for probe in plan.probes if not probe.access for p in probe.pieces
    }
    kernel, nowhere = launch.prepared.kernel, ir.Location(launch.program.name)
    for piece, counts in by_piece.items():
        if launch.binary is None:
            location, block = kernel.origins[piece].location, kernel.origin_blocks[piece]
        elif origin := launch.binary.debug.origin(piece):
            location, block = origin.location, origin.block or f"L{leaders[piece]}"
        else:
            location, block = None, f"L{leaders[piece]}"
        lines[ir.Location(location.file, location.line) if location else nowhere].append(counts)
        blocks[block].append(counts)
    in_order = sorted(lines, key=lambda line: (line.file, line.line or 0))
    return Profile(
        **_fields(by_piece.values(), kernel.width),
        by_line={line: sum_counters(lines[line], kernel.width) for line in in_order},
        by_block={block: sum_counters(parts, kernel.width) for block, parts in blocks.items()},
    )


def _fields(parts: Iterable[Counts], width: int) -> dict[str, Any]:
    total = dict.fromkeys((*_SUMMED, *CLASSES, "lanes"), 0)
    for counts in parts:
        for name, count in counts.items():
            total[name] += count
    channels = total["instructions"] * width
    return {
        **{name: total[name] for name in _SUMMED},
        "lane_utilization": total["lanes"] / channels if channels else 0.0,
        "by_class": {name: total[name] for name in CLASSES},
    }
