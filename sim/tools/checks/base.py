"""What a check is. To add one, write such a class and list it in `running.py`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from sim.engines.abi import Words
from sim.engines.interpreter.executable import Worker
from sim.lir.code import Kernel
from sim.runtime.launch import Launch
from sim.tools.checks.findings import Finding


class Options(NamedTuple):
    non_finite: bool = False
    same_value_writes: bool = False
    lockstep: bool = False
    is_machine_code: bool = False


class Watch(Protocol):
    """A check's state for one run, which has one worker."""

    def findings(self, report: Words) -> Iterable[Finding]:
        """Once the run has ended, with the engine's report."""


class Check(Protocol):
    """It is made once for each program and options, and may watch several runs at a time."""

    def instrument(self, kernel: Kernel, sites: Iterator[int]) -> Kernel:
        """Adds hooks, numbered from `sites`. Blocks and origins keep their numbers."""

    def watch(self, launch: Launch, worker: Worker) -> Watch:
        """Arms its hooks, just before the run."""
