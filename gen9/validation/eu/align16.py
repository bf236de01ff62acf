"""Rules for one- and two-source instructions in Align16, which works on rows of four channels."""

from __future__ import annotations

from collections.abc import Iterator

from gen9.machine.instruction import Register
from gen9.validation.eu.subject import Subject
from gen9.validation.rule import one_of
from ir.message import QWORD_BYTES

_VERTICAL_STRIDES = (0, 2, 4)
_MIXED_FLOAT_LANES, _WIDENED_LANES = 8, 2


def regions(subject: Subject) -> Iterator[str]:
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
