"""Rules for the extended math unit."""

from __future__ import annotations

from collections.abc import Iterator

import ir
from gen9.machine.instruction import GRF_BYTES, Instruction
from gen9.machine.opcodes import INTEGER_FUNCTIONS, MACRO_FUNCTIONS
from gen9.validation.eu.subject import Subject
from ir.errors import one_of

_TWO_PASS = frozenset({"pow", "fdiv"})


def types(subject: Subject) -> Iterator[str]:
    """Division is of dwords of one sign; the rest is f32 or f16, and only the macros have f64."""
    function = subject.instruction.function
    allowed = (ir.f16, ir.f32)
    if function in INTEGER_FUNCTIONS:
        allowed = (ir.u32, ir.i32)
    elif function in MACRO_FUNCTIONS:
        allowed = (ir.f32, ir.f64)
    if wrong := [type for type in subject.types if type not in allowed]:
        yield f"{subject.name} has an operand of type {wrong[0]}; it works on {one_of(allowed)}"
    elif function in INTEGER_FUNCTIONS and len(set(subject.source_types)) > 1:
        yield f"{subject.name} mixes signed and unsigned sources; give both one type"


def execution_size(subject: Subject) -> Iterator[str]:
    """The unit takes 16 lanes of f32, and 8 of anything else."""
    narrow = subject.instruction.function in INTEGER_FUNCTIONS or ir.f16 in subject.types
    most = 8 if narrow else 16
    if subject.lanes > most:
        yield (
            f"{subject.name} has {subject.lanes} lanes, and the limit for its types is {most}; "
            "split the instruction"
        )


def operands(subject: Subject) -> Iterator[str]:
    """The unit is wired to the general registers alone."""
    for operand in subject.operands:
        if not operand.is_direct_grf:
            yield f"{operand.name} of {subject.name} must be a direct general register"


def even_split(subject: Subject) -> Iterator[str]:
    """The unit writes half of its lanes to each of two registers."""
    destination = subject.destination
    if destination and destination.stride and destination.registers == 2:
        step = destination.stride * destination.register.type.size
        first = -(-(GRF_BYTES - destination.start) // step)
        if first * 2 != subject.lanes:
            yield (
                f"{subject.name} writes {first} lanes to one register and "
                f"{subject.lanes - first} to the next; split them evenly"
            )


def regions(subject: Subject) -> Iterator[str]:
    """The unit does not move data between lanes, apart from repeating a scalar."""
    destination = subject.destination
    if destination and not (subject.given.align16 or subject.is_mixed_float):
        for source in subject.sources:
            if not source.is_scalar and source.stride != destination.stride:
                yield (
                    f"{source.name} of {subject.name} must be a scalar or have the destination's "
                    "stride; copy it with a mov"
                )


def after_two_passes(previous: Instruction, instruction: Instruction) -> Iterator[str]:
    """`pow` and `fdiv` are still writing when the next instruction would write its second half."""
    if previous.function in _TWO_PASS and not instruction.send:
        destination = Subject(instruction).destination
        if destination and destination.registers > 1:
            yield (
                f"this writes two registers straight after math.{previous.function}; "
                "put a nop or a narrower instruction between them"
            )
