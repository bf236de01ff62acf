"""Folds the findings of one run, so that one cause gives one finding."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import get_args

import attrs

import ir
from sim.runtime.launch import Launch
from sim.tools.checks.findings import Event, Finding, Kind


def fold(findings: Sequence[Finding], launch: Launch) -> list[Finding]:
    """Folds findings, which each check gives in the order in which they happened."""
    if not findings:
        return []
    return _fold_repeats(_without_reloads(findings, launch), _pair_halves(launch))


def _without_reloads(findings: Iterable[Finding], launch: Launch) -> Iterable[Finding]:
    """Drops each load of a NaN or an infinity that may be one which has been found already."""
    buffers, has_appeared = launch.prepared.kernel.buffers, False
    written = {buffers[index].name for index in launch.prepared.written}
    for finding in findings:
        if finding.kind != "non-finite" or not (has_appeared and finding.buffer in written):
            yield finding
        has_appeared |= finding.kind == "non-finite"


_NUMBER = re.compile(r"-?\b\d[\w.,]*")


def _fold_repeats(findings: Iterable[Finding], first_halves: Mapping[int, int]) -> list[Finding]:
    """Makes one finding of the repeats of each fault, and sorts by kind and then by place.

    Inlining, unrolling and splitting make several instructions of one source line. Their findings
    are one fault if they say the same of the same buffer, but for the numbers. A race between two
    lines is one fault, whichever came first and whoever ran them. Without lines, the halves of a
    SIMD32 access are one place.
    """
    faults: dict[Hashable, Finding] = {}
    for finding in findings:
        places = frozenset(
            _line(event, first_halves) for event in (finding, finding.related) if event
        )
        gist = "" if finding.kind == "data-race" else _NUMBER.sub("", finding.message)
        names = frozenset((finding.buffer, finding.details.get("alias", finding.buffer)))
        key = finding.kind, places, names, gist
        first = faults.get(key)
        faults[key] = attrs.evolve(first, count=first.count + finding.count) if first else finding
    return sorted(faults.values(), key=_order)


def _line(event: Finding | Event, first_halves: Mapping[int, int]) -> Hashable:
    location = event.location
    if location and location.line:
        return location.file, location.line
    if first_halves and location and location.byte_offset is not None:
        return first_halves.get(location.byte_offset, location.byte_offset)
    return location, event.instruction


def _order(finding: Finding) -> tuple[int, str, int, int]:
    kind, at = get_args(Kind).index(finding.kind), finding.location
    return (kind, at.file or "", at.line or 0, at.byte_offset or 0) if at else (kind, "", 0, 0)


_HALF = 16


def _pair_halves(launch: Launch) -> dict[int, int]:
    """Pairs the two messages that one SIMD32 access takes in machine code.

    It maps the byte offset of a message for the upper channels to that of the one for the lower.

    A block's lower and upper messages of one kind on one memory pair off in order.
    """
    if launch.binary is None or launch.binary.width != 2 * _HALF:
        return {}
    kernel, pairs = launch.prepared.kernel, dict[int, int]()
    for block in kernel.blocks:
        offsets: dict[object, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        for op in block.ops:
            piece = kernel.origins[op.origin]
            offset = piece.location.byte_offset if piece.location else None
            if op.space and isinstance(piece, ir.Instruction) and offset is not None:
                offsets[op.opcode, op.space][piece.channel_offset].add(offset)
        for by_channel in offsets.values():
            lower, upper = sorted(by_channel[0]), sorted(by_channel[_HALF])
            if len(lower) == len(upper):
                pairs.update(zip(upper, lower, strict=True))
    return pairs
