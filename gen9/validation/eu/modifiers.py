"""Rules for results that are clamped or tested, where bits past the type's may show."""

from __future__ import annotations

from collections.abc import Iterator

import ir
from gen9.validation.eu.subject import LOGIC, Operand, Subject

_TESTS_SOURCES = frozenset({"cmp", "cmpn", "sel", "csel"})


def _clamped_negations(subject: Subject) -> list[Operand]:
    if not (subject.instruction.saturate and subject.opcode == "add"):
        return []
    return [o for o in subject.sources if o.register.negate and o.register.type.is_integer]


def _wraps(operand: Operand) -> bool:
    return operand.is_direct_grf and operand.register.type is ir.i32


def saturated_negation(subject: Subject) -> Iterator[str]:
    """The least i32 negates to itself, so subtracting it clamps to the wrong end."""
    for operand in filter(_wraps, _clamped_negations(subject)):
        yield (
            f"a saturating add negates {operand.name}, which wraps at the least i32 before the "
            "sum is clamped; for a - b, write ~(~a + b)"
        )


def saturation(subject: Subject) -> Iterator[str]:
    """Sources disagree on whether other integers wrap so, and on whether `frc` can be clamped."""
    if subject.opcode == "frc" and subject.instruction.saturate:
        yield "frc may not saturate; clamp its result with a mov"
    for operand in _clamped_negations(subject):
        if not _wraps(operand) and operand.register.arf is None:
            yield (
                f"a saturating add negates {operand.name}, which may wrap before the sum is "
                "clamped; for a - b, write ~(~a + b)"
            )


def condition(subject: Subject) -> Iterator[str]:
    """A negated u32 has a 33rd bit that the test may see. Logic has no overflow and no NaN."""
    tested = subject.instruction.condition
    if tested is None or subject.opcode in _TESTS_SOURCES:
        return
    if subject.opcode in LOGIC and tested in ("ov", "un"):
        yield f"{subject.name} has no ({tested}) to give"
    for operand in subject.sources:
        if operand.register.negate and operand.register.type is ir.u32:
            yield f"{subject.name} negates the u32 {operand.name}; test its result with a cmp"
