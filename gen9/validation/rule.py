"""The two shapes of a target rule. Both may assume that the program passes `ir.validate`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import attrs

from gen9.profiles import Profile
from ir.instruction import Instruction
from ir.operands import Operand
from ir.program import Program
from ir.validation.sites import FaultSite, Site, sites

Finding: TypeAlias = tuple[str, FaultSite]
Check: TypeAlias = Callable[[Program, Profile], Iterable[Finding]]


class Fault(NamedTuple):
    """A broken rule: its diagnostic code, a message, and its place in the program."""

    code: str
    message: str
    place: FaultSite


@attrs.frozen
class ProgramRule:
    """A check of the whole program. It yields a message and a place for each fault."""

    code: str
    check: Check

    @property
    def codes(self) -> tuple[str, ...]:
        return (self.code,)

    def faults(self, program: Program, profile: Profile) -> Iterator[Fault]:
        for message, place in self.check(program, profile):
            yield Fault(self.code, message, place)


class Line(NamedTuple):
    """An instruction, or a block's header or terminator that has operands."""

    program: Program
    site: Site
    instruction: Instruction | None
    operands: Sequence[Operand]


class LineRules:
    """Checks, by code, that go line by line together. Each yields a message for each fault."""

    def __init__(self, **checks: Callable[[Line, Profile], Iterable[str]]) -> None:
        self.codes = tuple(checks)
        self._checks = tuple(checks.items())

    def faults(self, program: Program, profile: Profile) -> Iterator[Fault]:
        return self.faults_at(sites(program), program, profile)

    def faults_at(
        self, lines: Iterable[Site], program: Program, profile: Profile
    ) -> Iterator[Fault]:
        for site in lines:
            if (operands := site.operands()) or site.instruction:
                line = Line(program, site, site.instruction, operands)
                for code, check in self._checks:
                    if messages := list(check(line, profile)):
                        yield from (Fault(code, text, site) for text in dict.fromkeys(messages))
