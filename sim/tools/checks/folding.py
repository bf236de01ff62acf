"""Makes one finding of the repeats of a fault."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import get_args

import attrs

from sim.tools.checks.findings import Event, Finding, Kind

_NUMBER = re.compile(r"-?\b\d[\w.,]*")


def folded(findings: Iterable[Finding], first_halves: Mapping[int, int]) -> list[Finding]:
    """Keeps the first of each fault, and sorts by kind and then by place.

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
