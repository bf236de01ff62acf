"""Rules for operand types, and for where a result narrower than its operation goes."""

from __future__ import annotations

from collections.abc import Iterator

import ir
from gen9.machine.instruction import GRF_BYTES
from gen9.machine.messages.message import OWORD_BYTES
from gen9.validation.eu.subject import Subject
from ir.errors import one_of
from ir.message import DWORD_BYTES, QWORD_BYTES
from ir.types import FLOAT_TYPES, INTEGER_TYPES

_DWORDS = (ir.u32, ir.i32)
_SHORT_INTEGERS = tuple(type for type in INTEGER_TYPES if type.size < QWORD_BYTES)

_OPCODE_TYPES: dict[str, tuple[ir.Type, ...]] = {
    opcode: types
    for opcodes, types in {
        "and or xor not shl shr asr": INTEGER_TYPES,
        "avg cbit lzd fbh fbl mach": _SHORT_INTEGERS,
        "addc subb bfrev bfe bfi1 bfi2": _DWORDS,
        "mad": FLOAT_TYPES,
        "madm": (ir.f32, ir.f64),
        "csel lrp": (ir.f16, ir.f32),
        "frc rndd rnde rndu rndz": (ir.f32,),
    }.items()
    for opcode in opcodes.split()
}


def opcode_types(subject: Subject) -> Iterator[str]:
    """An opcode has circuits for some types only."""
    allowed = _OPCODE_TYPES.get(subject.opcode)
    if allowed and (wrong := [type for type in subject.types if type not in allowed]):
        yield f"{subject.name} has an operand of type {wrong[0]}; it works on {one_of(allowed)}"


def source_mix(subject: Subject) -> Iterator[str]:
    """Sources are all integers, all f64, or all f32 and f16."""
    types = subject.source_types
    for other in types[1:]:
        if other.is_float != types[0].is_float or (other is ir.f64) != (types[0] is ir.f64):
            yield f"the sources mix {types[0]} and {other}; convert one with a mov first"
            return


def conversion(subject: Subject) -> Iterator[str]:
    """No converter joins a 64-bit type to a byte or to f16."""
    if not subject.destination:
        return
    result = subject.destination.register.type
    for source in subject.source_types:
        if source.size == 1 and subject.opcode != "mov":
            continue  # arithmetic has made a word of it
        for wide, narrow in ((source, result), (result, source)):
            if wide.size == QWORD_BYTES and (narrow.size == 1 or narrow is ir.f16):
                yield f"{source} does not convert straight to {result}; go through a 32-bit type"
                return


def multiply_order(subject: Subject) -> Iterator[str]:
    """The multiplier is 32 by 16 bits, with its wide side on src0."""
    if subject.opcode == "mul" and len(subject.source_types) == 2:
        first, second = subject.source_types
        if first.is_integer and first.size < DWORD_BYTES and second in _DWORDS:
            yield f"mul has {first} in src0 and {second} in src1; put the dword in src0"


def multiply_result(subject: Subject) -> Iterator[str]:
    """The multiplier gives no bytes, and gives qwords only from dwords."""
    if subject.opcode != "mul" or not subject.destination:
        return
    result = subject.destination.register.type
    if not all(type.is_integer for type in subject.types):
        return
    if result.size == 1:
        yield f"mul has a result of type {result}; multiply into words, then move their low bytes"
    elif result.size == QWORD_BYTES and not set(subject.source_types) <= set(_DWORDS):
        yield f"mul has a result of type {result}, which needs dwords in both sources"


def execution_width(subject: Subject) -> Iterator[str]:
    """The EU works on two registers of values at once, even if no operand has as many."""
    if (
        subject.lanes * subject.execution_bytes > 2 * GRF_BYTES
        and not subject.destination
        and all(operand.registers <= 2 for operand in subject.sources)
    ):
        yield (
            f"{subject.lanes} lanes of {subject.execution_bytes} bytes are more than two "
            "registers; split the instruction"
        )


def _is_raw_move(subject: Subject) -> bool:
    if subject.opcode != "mov" or subject.instruction.saturate:
        return False
    modified = any(o.register.negate or o.register.absolute for o in subject.sources)
    return not modified and len({(type.size, type.is_float) for type in subject.types}) == 1


def _is_packed_byte(subject: Subject) -> bool:
    destination = subject.destination
    return bool(destination and destination.register.type.size == 1 and destination.stride == 1)


def packed_bytes(subject: Subject) -> Iterator[str]:
    """Arithmetic works in words at least, so only a plain copy can fill adjacent bytes."""
    if subject.lanes > 1 and _is_packed_byte(subject) and not _is_raw_move(subject):
        yield (
            "the destination is packed bytes, which only a mov of unmodified bytes can write; "
            f"give it a stride of {min(subject.execution_bytes, DWORD_BYTES)}"
        )


def _slot_bytes(subject: Subject) -> int:
    """The room that each lane's result must have; 0 if it is free to have any."""
    destination = subject.destination
    if not destination or subject.lanes == 1 or subject.instruction.align16:
        return 0
    result = destination.register.type
    slot = subject.execution_bytes
    if result.size == 1 and (_is_packed_byte(subject) or _is_raw_move(subject)):
        return 0
    if ir.f16 in subject.types and any(t.is_float != result.is_float for t in subject.source_types):
        return max(slot, DWORD_BYTES) if result.size < QWORD_BYTES else 0
    return slot if slot > result.size else 0


def _packs_halves(subject: Subject) -> bool:
    destination = subject.destination
    return bool(
        subject.is_mixed_float
        and destination
        and destination.register.type is ir.f16
        and destination.stride == 1
    )


def _is_loose(subject: Subject, result: ir.Type) -> bool:
    return result.size == 1 or (result is ir.f16 and subject.is_mixed_float)


def destination_stride(subject: Subject) -> Iterator[str]:
    """A result stays in its lane's slot. Between f16 and an integer, the slot is a dword."""
    slot, destination = _slot_bytes(subject), subject.destination
    if slot and destination and not _packs_halves(subject):
        type = destination.register.type
        step = (destination.stride or 0) * type.size
        # Intel's compiler also spreads bytes, and f16 from f32, further apart than their slots.
        if step < slot or (step > slot and not _is_loose(subject, type)):
            yield (
                f"the operation works in {slot} bytes a lane, so a destination of type {type} "
                f"needs a stride of {slot // type.size}, not {destination.stride}"
            )


def destination_alignment(subject: Subject) -> Iterator[str]:
    """A result starts its slot, but a byte, or an f16 from f32, may come second in it."""
    slot, destination = _slot_bytes(subject), subject.destination
    if not (slot and destination):
        return
    type, spare = destination.register.type, 0
    if _packs_halves(subject):
        slot = OWORD_BYTES
    elif _is_loose(subject, type):
        spare = type.size
    if destination.start % slot > spare:
        yield (
            f"the destination is narrower than the operation and starts at byte "
            f"{destination.start}; start it at a multiple of {slot}"
        )
