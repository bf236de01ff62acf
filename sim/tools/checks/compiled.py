"""Checks the program of a compiled binary, and joins its findings with the machine code's.

Compiling drops asserts, unused loads, indices, orderings and what is unset or undefined. The
program still has them all, and only the machine code shows what a pass has broken.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import attrs
import numpy as np

import ir
from gen9.binary.source import source_of
from ir.analysis.memory import written_memory
from sim.errors import MemoryFor
from sim.runtime.binaries import argument_names
from sim.runtime.binding.names import Arguments, parse_mapping_key
from sim.runtime.launch import Launch
from sim.runtime.prepared import prepare
from sim.runtime.printing import printing_to
from sim.tools.checks.base import Options
from sim.tools.checks.findings import CheckReport, Event, Finding
from sim.tools.checks.marks import carry_marks
from sim.tools.checks.running import run_checks
from sim.tools.checks.suppressions import Suppressions

_Placed = TypeVar("_Placed", Finding, Event)


def check_with_program(
    launch: Launch,
    options: Options,
    suppressions: Suppressions,
    args: Arguments,
    launch_program: Callable[[ir.Program, Arguments], Launch],
    program_options: Options,
) -> CheckReport:
    """Checks a launch of a compiled binary, and first its program with the same arguments."""
    binary = launch.binary
    assert binary is not None

    def check_code_alone(why: str) -> CheckReport:
        report = run_checks(launch, options, suppressions)
        if "assertion" in report.unjudged:
            report.unjudged["assertion"] += f", and {why}"
        return report

    if (source := source_of(binary)) is None:
        return check_code_alone("the binary carries no program that matches it; compile it again")
    try:  # a pass may have changed the arguments, and a newer gen9sim may have stored the program
        program = source.program()
        values = _program_arguments(program, argument_names(binary).resolve(args))
        twin = launch_program(program, values)
        marks = carry_marks(options.marks, launch, twin)
    except ir.Error as error:
        first_line = str(error).partition("\n")[0]
        return check_code_alone(f"the binary's program cannot run ({first_line})")
    with _leaving_no_trace(twin):
        of_program = run_checks(twin, program_options._replace(marks=marks), suppressions)
    of_code = run_checks(launch, options._replace(coverage=False), suppressions)
    return _join_reports(of_program, of_code, program, launch)


def _program_arguments(program: ir.Program, values: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a binary, by name, as its program takes them.

    The program may write a buffer whose stores the compiler has found to be dead.
    """
    declared = {each.name for each in program.declarations()}
    copies: dict[int, Any] = {}

    def writable(value: Any) -> Any:
        if isinstance(value, bytes):
            return copies.setdefault(id(value), bytearray(value))
        if isinstance(value, np.ndarray) and not value.flags.writeable:
            return copies.setdefault(id(value), value.copy())
        return value

    prepared = prepare(program)
    written = {use.buffer.name for use in prepared.buffer_uses if use.is_written}
    return {
        name: writable(value) if name in written else value
        for name, value in values.items()
        if name in declared or parse_mapping_key(name)
    }


@contextlib.contextmanager
def _leaving_no_trace(launch: Launch) -> Iterator[None]:
    """Lets the body run a launch which prints nothing, and whose buffers are then put back."""
    arrays = launch.changing_arrays()
    with MemoryFor("the checks"):
        contents = [array.copy() for array in arrays]
    try:
        with printing_to(lambda _: None):
            yield
    finally:
        for array, content in zip(arrays, contents, strict=True):
            array[...] = content
        launch.buffers.write_back()


def _join_reports(
    of_program: CheckReport, of_code: CheckReport, program: ir.Program, launch: Launch
) -> CheckReport:
    """One report for a binary, in which a fault that both checks found is one finding.

    The program says more of a fault, and the machine code gives its instruction.
    """
    faults = _Faults([*of_program.findings, *of_program.suppressed], program, launch)
    only_in_code, set_aside = faults.join(of_code.findings), faults.join(of_code.suppressed)
    count = len(of_program.findings)
    return attrs.evolve(
        of_program,
        findings=faults.findings[:count] + only_in_code,
        is_machine_code=not of_program._lacks_spirv_lines(),
        suppressed=faults.findings[count:] + set_aside,
        unused_suppressions=of_code.unused_suppressions,
        stopped_by=of_code.stopped_by or of_program.stopped_by,
    )


class _Faults:
    """The `findings` of a program, which take in those of its machine code that they explain."""

    def __init__(self, findings: list[Finding], program: ir.Program, launch: Launch) -> None:
        assert launch.binary is not None
        self.findings, self._of_program = findings, tuple(findings)
        self._debug = launch.binary.debug
        self._memories = {each.name for each in program.declarations()}
        written = written_memory(launch.program)
        self._only_read = {b.name for b in program.buffers if ir.Symbol(b.name) not in written}
        self._placed: set[int] = set()

    def join(self, of_code: Iterable[Finding]) -> list[Finding]:
        """Takes in findings of the machine code, and gives those that are faults of its own."""
        rest = []
        for finding in of_code:
            every = (attrs.evolve(finding, folded=()), *finding.folded)
            members = [member for member in every if not self._is_over_read(member)]
            if members and not self._absorb(members):
                rest.append(attrs.evolve(members[0], folded=tuple(members[1:])))
        return rest

    def _is_over_read(self, finding: Finding) -> bool:
        """Whether a finding is a race on bytes that a merged read fetches to no use.

        The compiler reads those only from a buffer that it never writes, though an alias may.
        """
        names = finding.buffer, finding.details.get("alias")
        if finding.kind != "data-race" or self._only_read.isdisjoint(names):
            return False
        own = (each for fault in self._of_program for each in (fault, *fault.folded))
        return not any(self._likeness(each, finding) for each in own)

    def _absorb(self, members: list[Finding]) -> bool:
        """Whether a folded finding of the code is one of these, which then gets its place."""
        likenesses = [
            [
                max(self._likeness(own, member) for own in (fault, *fault.folded))
                for fault in self._of_program
            ]
            for member in members
        ]
        best = [max(column) for column in zip(*likenesses, strict=True)]
        if not any(best):
            return False
        number = best.index(max(best))
        fault = self.findings[number]
        twin = max(members, key=lambda member: self._likeness(self._of_program[number], member))
        if number not in self._placed and self._likeness(fault, twin):
            self._placed.add(number)
            fault = self._at_instructions(fault, twin)
        more = (member for member, row in zip(members, likenesses, strict=True) if not any(row))
        self.findings[number] = attrs.evolve(fault, folded=(*fault.folded, *more))
        return True

    def _likeness(self, own: Finding, other: Finding) -> int:
        """How much shows that a finding of the program and one of the code are one fault.

        Passes merge instructions of several lines, and bounds guards lose an array's name.
        """
        names = {own.buffer, own.details.get("alias"), None}
        if own.kind != other.kind or (other.buffer in self._memories - names and own.buffer):
            return 0
        lines = {_line(event.location) for event in (own, own.related) if event}
        others = {self._source_line(event) for event in (other, other.related) if event}
        same_element = own.element is not None and own.element == other.element
        same_invocation = (own.workgroup, own.invocation) == (other.workgroup, other.invocation)
        if lines & others:
            return 2 + 4 * (lines == others) + 2 * same_element + same_invocation
        if own.kind == "step-limit":  # a run has at most one
            return 1
        if own.kind == "barrier-divergence":  # and a workgroup has
            return int(own.workgroup == other.workgroup)
        return int(same_element and same_invocation)

    def _at_instructions(self, fault: Finding, twin: Finding) -> Finding:
        """The fault, with the machine instructions of its twin where their lines are the same."""
        events: list[Finding | Event] = [twin, *filter(None, [twin.related])]

        def placed(own: _Placed, candidates: list[Finding | Event]) -> _Placed:
            for event in candidates:
                is_loop = fault.kind == "step-limit"  # whose head may hold code of any line
                if event.location and (is_loop or self._source_line(event) == _line(own.location)):
                    offset = event.location.byte_offset
                    location = attrs.evolve(own.location or event.location, byte_offset=offset)
                    return attrs.evolve(own, location=location, instruction=event.instruction)
            return own

        first, second = events[:1], events[1:]
        if fault.kind == "data-race":  # its accesses may have come in the other order
            first, second = events, events[::-1]
        related = fault.related and placed(fault.related, second)
        return attrs.evolve(placed(fault, first), related=related)

    def _source_line(self, event: Finding | Event) -> Hashable:
        """The line of an event in machine code, whose byte offset has replaced any of SPIR-V's."""
        location = event.location
        if location and not location.line and location.byte_offset is not None:
            location = self._debug.location(location.byte_offset)
        return _line(location)


def _line(location: ir.Location | None) -> Hashable:
    return (location.file, location.line) if location and location.line else location
