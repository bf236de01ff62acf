"""Rules for channels, flags, source modifiers, saturation, conditions and instruction options."""

from __future__ import annotations

import re
from collections.abc import Iterator

import ir
from gen9.machine.instruction import CHANNEL_STEP, FLAG_HALF_BITS, ArfKind, sets_flag
from gen9.machine.opcodes import INTEGER_FUNCTIONS, LOGIC
from gen9.validation.eu.subject import Operand, Subject
from ir.message import DWORD_BYTES
from ir.operands import MAX_CHANNELS

_BIT_FIELDS = frozenset({"bfe", "bfi1", "bfi2", "bfrev", "cbit", "fbh", "fbl"})
_UNMODIFIED = _BIT_FIELDS | {"addc", "subb"}
_UNSATURATED = LOGIC | _BIT_FIELDS | {"cmp", "cmpn"}

_TESTS_SOURCES = frozenset({"cmp", "cmpn", "sel", "csel"})


def channel_offset(subject: Subject) -> Iterator[str]:
    """An instruction takes an aligned group of the 32 channels, in steps of at least 4."""
    offset, step = subject.instruction.channel_offset, max(subject.lanes, CHANNEL_STEP)
    if offset % step:
        yield (
            f"the channel offset is {offset}; "
            f"with an execution size of {subject.lanes} it is a multiple of {step}"
        )


def flag_bits(subject: Subject) -> Iterator[str]:
    """Channel c uses bit c from the named half on, and a flag register has 32."""
    instruction, flag = subject.instruction, subject.instruction.flag
    if not flag.half or (instruction.predicate is None and not sets_flag(instruction)):
        return
    group = re.search(r"\d+", instruction.predicate or "")
    end = max(instruction.channel_offset + subject.lanes, int(group[0]) if group else 0)
    if FLAG_HALF_BITS + end > MAX_CHANNELS:
        yield (
            f"f{flag.register}.1 has bits for channels 0 to {FLAG_HALF_BITS - 1}, but this uses "
            f"channel {end - 1}; use f{flag.register}.0"
        )


def source_modifiers(subject: Subject) -> Iterator[str]:
    """Logic has only `not`; bit fields, carries and integer division take their sources raw."""
    raw = subject.opcode in _UNMODIFIED or subject.instruction.function in INTEGER_FUNCTIONS
    for operand in subject.sources:
        if raw and (operand.register.negate or operand.register.absolute):
            yield f"{subject.name} takes no modifier on {operand.name}; apply it with a mov first"
        elif operand.register.absolute and subject.opcode in LOGIC:
            yield f"{subject.name} takes no (abs) on {operand.name}; apply it with a mov first"


def saturation(subject: Subject) -> Iterator[str]:
    """A result that is a bit pattern has no range to clamp to."""
    if subject.instruction.saturate and subject.opcode in _UNSATURATED:
        yield f"{subject.name} cannot saturate"


def dword_multiply(subject: Subject) -> Iterator[str]:
    """The product's high bits are dropped before they could be clamped or tested."""
    instruction = subject.instruction
    if subject.opcode != "mul" or not (instruction.saturate or instruction.condition):
        return
    if all(type.is_integer for type in subject.types) and (
        max((type.size for type in subject.types), default=0)
        == subject.execution_bytes
        == DWORD_BYTES
    ):
        yield "a mul of dwords can neither saturate nor set a flag; do that in a second instruction"


def condition_needed(subject: Subject) -> Iterator[str]:
    """A comparison or a choice has to say what it tests."""
    instruction = subject.instruction
    if instruction.condition is None:
        if subject.opcode in ("cmp", "cmpn", "csel"):
            yield f"{subject.name} needs a conditional modifier, such as (lt)f0.0"
        elif subject.opcode == "sel" and instruction.predicate is None:
            yield "sel needs a predicate or a conditional modifier to choose by"


def condition_allowed(subject: Subject) -> Iterator[str]:
    """Bit-field results are not tested, and `sel` chooses by one thing."""
    instruction = subject.instruction
    if instruction.condition is not None:
        if subject.opcode in _BIT_FIELDS:
            yield f"{subject.name} takes no conditional modifier; test its result with a cmp"
        elif subject.opcode == "sel" and instruction.predicate is not None:
            yield "sel has both a predicate and a conditional modifier; keep one"


def control_register(subject: Subject) -> Iterator[str]:
    """A write to cr0 needs {Switch}, or later instructions do not wait for the new modes."""
    destination = subject.destination
    if (
        destination
        and destination.register.arf is ArfKind.cr
        and "Switch" not in subject.instruction.options
    ):
        yield "a write to cr0 needs the option {Switch}"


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


def unreliable_saturation(subject: Subject) -> Iterator[str]:
    """Accounts of the chip disagree on whether other integers wrap so, and on clamping `frc`."""
    if subject.opcode == "frc" and subject.instruction.saturate:
        yield "frc may not saturate; clamp its result with a mov"
    for operand in _clamped_negations(subject):
        if not _wraps(operand) and operand.register.arf is None:
            yield (
                f"a saturating add negates {operand.name}, which may wrap before the sum is "
                "clamped; for a - b, write ~(~a + b)"
            )


def unreliable_condition(subject: Subject) -> Iterator[str]:
    """A negated u32 has a 33rd bit that the test may see. Logic has no overflow and no NaN."""
    tested = subject.instruction.condition
    if tested is None or subject.opcode in _TESTS_SOURCES:
        return
    if subject.opcode in LOGIC and tested in ("ov", "un"):
        yield f"{subject.name} has no ({tested}) to give"
    for operand in subject.sources:
        if operand.register.negate and operand.register.type is ir.u32:
            yield f"{subject.name} negates the u32 {operand.name}; test its result with a cmp"
