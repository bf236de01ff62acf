"""Rules for what may be a source, and where."""

from __future__ import annotations

from collections.abc import Iterator

import ir
from gen9.machine.instruction import ArfKind, Register, VectorImm
from gen9.machine.messages.message import OWORD_BYTES
from gen9.validation.eu.subject import LOGIC, THREE_SOURCE, Subject, type_of
from ir.message import QWORD_BYTES

# Intel's compiler moves this many elements of a vector immediate straight into wider ones.
_SHORT_VECTOR_LANES = 4


def not_null(subject: Subject) -> Iterator[str]:
    """Reading null gives no value."""
    for position, source in enumerate(subject.instruction.sources):
        if isinstance(source, Register) and source.is_null:
            yield f"src{position} is null; give a register or an immediate"


def architecture_register(subject: Subject) -> Iterator[str]:
    """Only the first source's path leads from the architecture registers."""
    for operand in subject.sources:
        if operand.register.arf is not None and operand.name == "src1":
            yield "src1 is an architecture register; only src0 can be, so swap the sources"


def immediate_position(subject: Subject) -> Iterator[str]:
    """An immediate takes the bits of the last source."""
    sources = subject.instruction.sources
    if len(sources) == 2 and not isinstance(sources[0], Register):
        yield "src0 is an immediate; only the last source can be, so swap them or use a register"


def immediate_type(subject: Subject) -> Iterator[str]:
    """There is no code for a byte immediate, and a 64-bit one fills both sources' bits."""
    sources = subject.instruction.sources
    for position, source in enumerate(sources):
        if not isinstance(source, ir.Imm) or subject.opcode in THREE_SOURCE:
            continue
        if source.type.size == 1:
            yield f"src{position} is an immediate of type {source.type}; use a 16-bit type"
        elif source.type.size == QWORD_BYTES and len(sources) > 1:
            yield f"src{position} is a 64-bit immediate beside another source; use a register"


def vector_immediate(subject: Subject) -> Iterator[str]:
    """A vector immediate expands to words, or to dwords for `vf`, from a 16-byte boundary."""
    destination = subject.destination
    for source in subject.instruction.sources:
        if isinstance(source, VectorImm) and destination:
            step = (destination.stride or 0) * destination.register.type.size
            if step != type_of(source).size and subject.lanes > _SHORT_VECTOR_LANES:
                yield (
                    f"a :{source.kind} immediate needs destination elements "
                    f"{type_of(source).size} bytes apart, not {step}"
                )
            if destination.start % OWORD_BYTES:
                yield (
                    f"a :{source.kind} immediate needs a destination at byte 0 or {OWORD_BYTES}, "
                    f"not {destination.start}"
                )


def indirect_rows(subject: Subject) -> Iterator[str]:
    """Only the first source's path gathers from several addresses."""
    for operand in subject.sources:
        if operand.register.per_row and operand.name == "src1":
            yield "src1 has an address for each row; only src0 can, so swap the sources"


def accumulator(subject: Subject) -> Iterator[str]:
    """The accumulator feeds neither the integer multiplier nor the inverters of logic."""
    for operand in subject.sources:
        register = operand.register
        if register.arf is ArfKind.acc:
            if subject.opcode == "mul" and register.type.is_integer:
                yield f"{operand.name} of an integer mul is the accumulator; copy it with a mov"
            elif subject.opcode in LOGIC and register.negate:
                yield f"{subject.name} takes no modifier on the accumulator; apply it with a not"
