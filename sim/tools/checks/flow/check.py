"""Joins the parts of the flow check."""

from __future__ import annotations

from collections.abc import Iterator

from sim.engines.abi import Fault, Report, Words
from sim.engines.interpreter.executable import Worker
from sim.lir.code import Kernel
from sim.runtime.launch import Launch
from sim.tools.checks.base import Options
from sim.tools.checks.findings import Finding
from sim.tools.checks.flow.barriers import Barrier, BarrierWatch, with_barrier_hooks
from sim.tools.checks.flow.loops import Loop, with_turn_counts
from sim.tools.checks.flow.stops import Stop


class FlowCheck:
    def __init__(self, options: Options) -> None:
        self.loops: list[Loop] = []
        self.barriers: list[Barrier] = []

    def instrument(self, kernel: Kernel, sites: Iterator[int]) -> Kernel:
        kernel, self.loops = with_turn_counts(kernel)
        kernel, self.barriers = with_barrier_hooks(kernel, self.loops, sites)
        return kernel

    def watch(self, launch: Launch, worker: Worker) -> _FlowWatch:
        return _FlowWatch(self, launch, worker)


class _FlowWatch:
    def __init__(self, check: FlowCheck, launch: Launch, worker: Worker) -> None:
        self._loops, self._launch, self._worker = check.loops, launch, worker
        self._barriers = BarrierWatch(check.barriers, launch, worker)
        worker.waiting.fill(0)  # so that a thread that has not begun waits nowhere

    def findings(self, report: Words) -> Iterator[Finding]:
        yield from self._barriers.findings(report)
        if report[Report.FAULT] == Fault.UNREACHABLE:
            yield Stop(self._launch, self._worker, report).at_unreachable()
        elif report[Report.FAULT] == Fault.STEP_LIMIT and not self._worker.is_abandoned:
            yield Stop(self._launch, self._worker, report).at_step_limit(self._loops)
