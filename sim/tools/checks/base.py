"""What every check is, and what all share to describe their findings.

To add a check, write a class like `Check` and list it in `_checks` of `running.py`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from ir.bit_sets import members
from sim.engines.abi import Words
from sim.engines.interpreter.executable import Worker
from sim.lir.code import Kernel
from sim.runtime.launch import Launch
from sim.runtime.places import InstructionPlace, Triple
from sim.tools.checks.findings import Event, Finding, Kind
from sim.tools.checks.marks import Marks


class Options(NamedTuple):
    """The options of one call of `sim.check`, and whether its kernel is machine code."""

    non_finite: bool = False
    same_value_writes: bool = False
    lockstep: bool = False
    is_machine_code: bool = False
    coverage: bool = False
    marks: Marks = Marks()
    copies_padding: bool = False  # whether the code may copy structs as plain bytes
    follows_undefined: bool = False  # whether all results that may be undefined have shadows


class Watch(Protocol):
    """A check's state for one run, which has one worker."""

    def findings(self, report: Words) -> Iterable[Finding]:
        """Gives the findings once the run has ended. `report` is the engine's."""


class Check(Protocol):
    """A kind of check. One is made for each program and options, and may watch several runs."""

    def instrument(self, kernel: Kernel, sites: Iterator[int]) -> Kernel:
        """Adds hooks, numbered from `sites`. Blocks and origins keep their numbers."""

    def watch(self, launch: Launch, worker: Worker) -> Watch:
        """Arms its hooks, just before the run."""


def finding_at(
    kind: Kind,
    message: str,
    place: InstructionPlace,
    workgroup: Triple,
    invocation: Triple,
    **fields: Any,
) -> Finding:
    """Makes a finding at a place. `fields` are its optional ones, such as `count`."""
    return Finding(
        kind=kind,
        message=message,
        workgroup=workgroup,
        invocation=invocation,
        location=place.location,
        instruction=place.instruction,
        **fields,
    )


def event_at(
    action: str,
    place: InstructionPlace,
    workgroup: Triple | None = None,
    invocation: Triple | None = None,
) -> Event:
    """Makes the event that a finding is related to."""
    return Event(
        action=action,
        location=place.location,
        instruction=place.instruction,
        workgroup=workgroup,
        invocation=invocation,
    )


_MOST_RANGES = 8


def lane_numbers(lanes: int, first: int = 0) -> list[int]:
    """The numbers of a mask's lanes, where lane 0 has the number `first`."""
    return [first + lane for lane in members(lanes)]


def format_invocations(indices: Sequence[int]) -> str:
    """Spells sorted local indices, as in "invocations 0-7, 16"."""
    runs = itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    ranges = [[index for _, index in run] for _, run in runs]
    texts = [f"{run[0]}" + f"-{run[-1]}" * (len(run) > 1) for run in ranges[:_MOST_RANGES]]
    rest = sum(map(len, ranges[_MOST_RANGES:]))
    noun = "invocation" if len(indices) == 1 else "invocations"
    return f"{noun} {', '.join(texts)}" + f" and {rest} more" * (rest > 0)
