"""Rules for Align16, which works on rows of four channels, and for three-source instructions.

Those are always in Align16, and their short operand fields leave much out.
"""

from __future__ import annotations

from collections.abc import Iterator

import ir
from gen9.machine.align1 import is_macro, ternary_as_align16, uses_channel
from gen9.machine.instruction import Register, is_direct_grf
from gen9.machine.messages.message import OWORD_BYTES
from gen9.validation.eu.subject import Operand, Subject
from ir.errors import one_of
from ir.message import QWORD_BYTES
from ir.operands import SCALAR

_VERTICAL_STRIDES = (0, 2, 4)
_MIXED_FLOAT_LANES, _WIDENED_LANES = 8, 2

_F64_ROW, _MOST_TESTED_LANES = 2, 16


def row_strides(subject: Subject) -> Iterator[str]:
    """Rows repeat or follow each other. Where f16 and f32 mix, they are taken to follow."""
    allowed = _VERTICAL_STRIDES[-1:] if subject.is_mixed_float else _VERTICAL_STRIDES
    for position, source in enumerate(subject.given.sources):
        if not isinstance(source, Register) or source.is_null or source.per_row:
            continue
        if source.region.vstride not in allowed:
            yield (
                f"src{position} has the vertical stride {source.region.vstride}; "
                f"in Align16, with these types, it is {one_of(allowed)}"
            )


def conversion(subject: Subject) -> Iterator[str]:
    """Swizzles count dwords, so types of two sizes meet only in a few lanes."""
    lanes, result = subject.given.exec_size, subject.given.destination
    if subject.is_mixed_float:
        if lanes > _MIXED_FLOAT_LANES:
            yield f"in Align16, f16 and f32 mix in at most {_MIXED_FLOAT_LANES} lanes"
        if subject.reads_accumulator:
            yield "in Align16, f16 and f32 do not mix while the accumulator is read"
    widens = any(type.size < QWORD_BYTES for type in subject.source_types)
    if result and result.type.size == QWORD_BYTES and widens and lanes > _WIDENED_LANES:
        yield f"in Align16, a 64-bit result of narrower sources has at most {_WIDENED_LANES} lanes"


def operands(subject: Subject) -> Iterator[str]:
    """A three-source operand has no bits for a register file or an addressing mode."""
    instruction = subject.instruction
    named = [("the destination", instruction.destination)] + [
        (f"src{position}", source) for position, source in enumerate(instruction.sources)
    ]
    for name, operand in named:
        if not is_direct_grf(operand):
            yield f"{name} of {subject.name} must be a direct general register"


def regions(subject: Subject) -> Iterator[str]:
    """Three-source operands are packed from a 16-byte boundary, but a source may be a scalar."""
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


def wide_scalars(subject: Subject) -> Iterator[str]:
    """Replication works on 32 bits at most, and a swizzle reaches only within a pair of lanes."""
    given = subject.given
    for position, (source, plain) in enumerate(
        zip(given.sources, subject.instruction.sources, strict=True)
    ):
        if not (isinstance(source, Register) and isinstance(plain, Register)):
            continue
        replicates = given.align16 and source.region == SCALAR
        repeats = subject.lanes > _F64_ROW and Operand("", plain, subject.lanes).is_scalar
        if source.type.size == QWORD_BYTES and (replicates or repeats):
            yield (
                f"src{position} of {subject.name} is a 64-bit scalar, which it cannot repeat: "
                "lanes would read its neighbours; broadcast it with a mov first"
            )


def channel(subject: Subject) -> Iterator[str]:
    """One lane is spelt as a row of channels, of which the result's place picks one."""
    given = subject.given
    if subject.lanes > 1 or not uses_channel(given) or is_macro(given):
        return
    result = (given if given.align16 else ternary_as_align16(given)).destination
    if result and result.write_mask and not result.write_mask & 1:
        yield (
            f"{subject.name} has one lane, and its destination's place gives it the mask and flag "
            f"bits of another channel than the first; start it at a multiple of {OWORD_BYTES} bytes"
        )


def limits(subject: Subject) -> Iterator[str]:
    """Some fields of the format have no meaning for some opcodes."""
    instruction = subject.instruction
    if instruction.condition and subject.lanes > _MOST_TESTED_LANES:
        yield f"{subject.name} with a condition has at most {_MOST_TESTED_LANES} lanes"
    if subject.opcode == "csel":
        if instruction.predicate is not None:
            yield "csel takes no predicate; use a cmp and a sel"
        if ir.f16 in subject.types:
            yield "csel has an operand of type f16; use a cmp and a sel"
    if subject.opcode == "bfi2" and len(set(subject.types)) > 1:
        yield "bfi2 mixes signed and unsigned operands; give them one type"
