"""Rules for three-source instructions, whose short operand fields leave much out."""

from __future__ import annotations

from collections.abc import Iterator

import ir
from gen9.machine.instruction import Register
from gen9.machine.messages.message import OWORD_BYTES
from gen9.validation.eu.subject import Subject


def operands(subject: Subject) -> Iterator[str]:
    """There are no bits for a register file or an addressing mode."""
    instruction = subject.instruction
    named = [("the destination", instruction.destination)] + [
        (f"src{position}", source) for position, source in enumerate(instruction.sources)
    ]
    for name, operand in named:
        if not (isinstance(operand, Register) and operand.arf is None and operand.address is None):
            yield f"{name} of {subject.name} must be a direct general register"


def regions(subject: Subject) -> Iterator[str]:
    """Operands are packed from a 16-byte boundary, but a source may repeat one element."""
    if subject.instruction.align16 or subject.lanes == 1:
        return
    for operand in subject.operands:
        if operand.is_scalar and not operand.is_destination:
            continue
        if operand.stride != 1:
            choices = "packed" if operand.is_destination else "packed or a scalar"
            yield f"{operand.name} of {subject.name} must be {choices}; copy it with a mov"
        elif operand.start % OWORD_BYTES:
            yield (
                f"{operand.name} of {subject.name} starts at byte {operand.start}; "
                f"start it at a multiple of {OWORD_BYTES}"
            )


def types(subject: Subject) -> Iterator[str]:
    """Only f16 and f32 convert on the way to the destination."""
    if ir.f64 in subject.types and set(subject.source_types) != {subject.types[0]}:
        yield f"{subject.name} mixes f64 with another type; convert with a mov first"
