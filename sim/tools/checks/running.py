"""Puts the checks' hooks into a kernel, runs it, and gathers what they found."""

from __future__ import annotations

import itertools
import re
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import get_args

import attrs

import ir
from sim.engines.abi import Words
from sim.engines.interpreter.executable import Worker
from sim.errors import MemoryFor
from sim.runtime.hooks import HookedKernel
from sim.runtime.launch import Launch
from sim.runtime.places import place_of
from sim.runtime.prepared import Prepared
from sim.runtime.printing import Printer
from sim.tools.checks.base import Check, Options, Watch, finding_at
from sim.tools.checks.findings import CheckReport, Event, Finding, Kind
from sim.tools.checks.flow import FlowCheck
from sim.tools.checks.memory import MemoryCheck
from sim.tools.checks.values import ValueCheck, noted_kernel


def _checks(options: Options) -> list[Check]:
    """Lists the checks in the order in which they instrument. Each sees what those before added."""
    return [MemoryCheck(options), FlowCheck(options), ValueCheck(options)]


class _Instrumented:
    """A kernel with the hooks of every check, and the checks that added them."""

    def __init__(self, launch: Launch, options: Options) -> None:
        self.checks = _checks(options)
        kernel, sites = noted_kernel(launch, options), itertools.count()
        for check in self.checks:
            kernel = check.instrument(kernel, sites)
        self.hooked = HookedKernel(kernel)


_instrumented: weakref.WeakKeyDictionary[Prepared, dict[Options, _Instrumented]] = (
    weakref.WeakKeyDictionary()
)


@MemoryFor("the checks")
def run_checks(launch: Launch, options: Options) -> CheckReport:
    """Runs a launch under every check. The instrumented kernel is kept for the next run."""
    if not launch.group_count:
        return CheckReport([])
    known = _instrumented.setdefault(launch.prepared, {})
    if options not in known:
        known[options] = _Instrumented(launch, options)
    instrumented = known[options]
    watches: list[Watch] = []
    printer = Printer(launch)

    def arm(worker: Worker) -> None:
        printer.arm(worker)
        watches.extend(check.watch(launch, worker) for check in instrumented.checks)

    launch.workers = 1  # so that checks share no state, and findings are the same each time
    try:
        report = instrumented.hooked.run(launch, arm)
    finally:
        launch.buffers.write_back()
    failed = _failed_assert(launch, printer, report)
    findings = [finding for watch in watches for finding in watch.findings(report)]
    findings += failed
    return CheckReport(
        _fold_repeats(findings, _pair_halves(launch) if findings else {}), launch.binary is not None
    )


def _failed_assert(launch: Launch, printer: Printer, report: Words) -> list[Finding]:
    if (failure := printer.finish(report)) is None:
        return []
    place = place_of(launch, launch.prepared.kernel.origins[printer.failed_origin])
    message = failure.message or "its condition does not hold"
    return [finding_at("assertion", message, place, failure.workgroup, failure.invocation)]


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
