"""Rules for Broxton and Gemini Lake, whose pipe for 64 bits and dword multiplies is simpler."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

import ir
from gen9.machine.opcodes import THREE_SOURCE
from gen9.validation.eu.subject import Operand, Subject
from ir.message import DWORD_BYTES, QWORD_BYTES


def _restriction(subject: Subject) -> str:
    """The opening words of a diagnostic, or "" if the instruction takes the usual pipe."""
    if subject.opcode in THREE_SOURCE:
        return ""
    if any(type.size == QWORD_BYTES for type in subject.types):
        return "on Broxton and Gemini Lake, a 64-bit operation"
    if subject.opcode == "mul" and all(
        type.is_integer and type.size == DWORD_BYTES for type in subject.source_types
    ):
        return "on Broxton and Gemini Lake, a mul of two dwords"
    return ""


def with_plain_rows(subject: Subject) -> list[Operand]:
    """The operands, with <n;1,n> as stride n: Intel's compiler spells it so for this pipe."""
    return [
        operand._replace(
            register=attrs.evolve(operand.register, region=ir.Region.stride(r.vstride))
        )
        if (r := operand.register.region).width == 1
        and r.vstride == r.hstride
        and _restriction(subject)
        else operand
        for operand in subject.operands
    ]


def regions(subject: Subject) -> Iterator[str]:
    """The wide pipe cannot move data between lanes, apart from repeating a scalar."""
    destination, operation = subject.destination, _restriction(subject)
    if not operation or subject.instruction.align16:
        return
    for source in subject.sources:
        if source.is_scalar or source.register.address is not None:
            continue
        step = (source.stride or 0) * source.register.type.size
        if not step or step % QWORD_BYTES:
            yield f"{operation} needs the elements of {source.name} a whole number of qwords apart"
        elif destination and step != (destination.stride or 0) * destination.register.type.size:
            yield f"{operation} needs the destination to step by {step} bytes like {source.name}"
        elif destination and destination.is_direct_grf and source.start != destination.start:
            yield (
                f"{operation} needs {source.name} and the destination to start at the same byte "
                f"of their registers, not {source.start} and {destination.start}"
            )


def rows(subject: Subject) -> Iterator[str]:
    """The wide pipe is specified only for regions whose rows follow each other."""
    if (operation := _restriction(subject)) and not subject.given.align16:
        for source in subject.sources:
            region = source.register.region
            if source.is_direct_grf and region.vstride != region.width * region.hstride:
                yield f"{operation} needs V = W * H in the region of {source.name}"


def operands(subject: Subject) -> Iterator[str]:
    """The wide pipe reaches only general registers, and those directly."""
    if operation := _restriction(subject):
        for operand in subject.operands:
            if not operand.is_direct_grf:
                yield f"{operation} needs {operand.name} to be a direct general register"
        if subject.instruction.writes_accumulator or subject.opcode == "mac":
            yield f"{operation} cannot use the accumulator"


def options(subject: Subject) -> Iterator[str]:
    """The wide pipe's dependency checks cannot be turned off."""
    if operation := _restriction(subject):
        for option in sorted(subject.instruction.options & {"NoDDChk", "NoDDClr"}):
            yield f"{operation} cannot have the option {{{option}}}"
