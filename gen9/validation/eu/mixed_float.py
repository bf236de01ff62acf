"""Rules for an instruction that has both f16 and f32 operands."""

from __future__ import annotations

from collections.abc import Iterator

import ir
from gen9.machine.messages.message import OWORD_BYTES
from gen9.machine.opcodes import THREE_SOURCE
from gen9.validation.eu.subject import Subject

_MOST_LANES = 8


def _limits(subject: Subject) -> Iterator[str]:
    destination = subject.destination
    for operand in subject.sources:
        if operand.register.address is not None:
            yield f"{operand.name} is indirect while f16 and f32 mix; copy it as it is first"
    if destination and subject.lanes > _MOST_LANES:
        result = destination.register.type
        if result is ir.f32 or (result is ir.f16 and destination.stride == 1):
            yield (
                f"f16 and f32 mix in {subject.lanes} lanes; with an f32 or a packed f16 result "
                f"the limit is {_MOST_LANES}"
            )


def arithmetic(subject: Subject) -> Iterator[str]:
    """Arithmetic on f16 and f32 together is direct, and has 8 lanes unless it pads its result."""
    if subject.opcode != "mov":
        yield from _limits(subject)


def move(subject: Subject) -> Iterator[str]:
    """The manual has the same limits for `mov`, though wider ones have been seen to work."""
    if subject.opcode == "mov":
        repeats = all(source.is_scalar and source.is_direct_grf for source in subject.sources)
        if not (repeats and subject.types[0] is ir.f32):
            yield from _limits(subject)


def lone_half(subject: Subject) -> Iterator[str]:
    """Packed halves start at a multiple of 16 bytes. The manual makes no exception for one lane."""
    result = subject.destination
    if subject.opcode in THREE_SOURCE or subject.lanes > 1 or not result:
        return
    if result.register.type is ir.f16 and result.stride == 1 and result.start % OWORD_BYTES:
        yield (
            f"a packed f16 from f32 starts at byte {result.start}; start it at a multiple of "
            f"{OWORD_BYTES}, or give it a stride of 2"
        )


def operands(subject: Subject) -> Iterator[str]:
    """Neither the math unit nor the accumulator's path moves packed halves into dword lanes."""
    destination = subject.destination
    if subject.opcode in THREE_SOURCE or not destination:
        return
    if (
        destination.register.type is ir.f16
        and destination.stride != 2
        and subject.reads_accumulator
    ):
        yield "an f16 result from the accumulator needs a stride of 2"
    if subject.opcode == "math" and not subject.given.align16:
        for source in subject.sources:
            if source.register.type is ir.f16 and source.stride == 1 and not source.is_scalar:
                yield f"{source.name} is packed f16 in math that has f32; give it a stride of 2"
