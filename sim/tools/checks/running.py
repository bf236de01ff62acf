"""Puts the checks' hooks into a kernel, runs it, and gathers what they found."""

from __future__ import annotations

import itertools
import weakref

from sim.engines.abi import Words
from sim.engines.interpreter.executable import Worker
from sim.errors import MemoryFor
from sim.runtime.hooks import HookedKernel
from sim.runtime.launch import Launch
from sim.runtime.places import place_of
from sim.runtime.prepared import Prepared
from sim.runtime.printing import Printer
from sim.tools.checks.base import Check, Options, Watch
from sim.tools.checks.findings import CheckReport, Finding
from sim.tools.checks.flow import FlowCheck
from sim.tools.checks.folding import folded
from sim.tools.checks.halves import first_halves
from sim.tools.checks.memory import MemoryCheck
from sim.tools.checks.values import ValueCheck, noted_kernel


def _checks(options: Options) -> list[Check]:
    """In the order in which they instrument. Each sees the ops that those before it added."""
    return [MemoryCheck(options), FlowCheck(options), ValueCheck(options)]


class _Instrumented:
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
        folded(findings, first_halves(launch) if findings else {}), launch.binary is not None
    )


def _failed_assert(launch: Launch, printer: Printer, report: Words) -> list[Finding]:
    if (failure := printer.finish(report)) is None:
        return []
    place = place_of(launch, launch.prepared.kernel.origins[printer.failed_origin])
    finding = Finding(
        kind="assertion",
        message=failure.message or "its condition does not hold",
        location=place.location,
        instruction=place.instruction,
        workgroup=failure.workgroup,
        invocation=failure.invocation,
    )
    return [finding]
