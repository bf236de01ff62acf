"""Rules for one register operand, whatever the opcode, and for what may be a source."""

from __future__ import annotations

from collections.abc import Iterator

import ir
from gen9.machine.halves import halves_overlap
from gen9.machine.instruction import GRF_BYTES, GRF_COUNT, ArfKind, Register, VectorImm
from gen9.machine.messages.message import OWORD_BYTES
from gen9.machine.opcodes import LOGIC, THREE_SOURCE
from gen9.validation.eu.subject import Operand, Subject, type_of
from ir.errors import one_of
from ir.message import QWORD_BYTES

_VERTICAL_STRIDES = (0, 1, 2, 4, 8, 16, 32)
_WIDTHS = (1, 2, 4, 8, 16)
_HORIZONTAL_STRIDES = (0, 1, 2, 4)
_ADDRESS_WORDS = 16
_ADDRESS_OFFSETS = range(-512, 512)

# How many there are of a kind, and the bytes in each. acc2 to acc9 serve the IEEE macros.
_ARCHITECTURE_REGISTERS = {
    ArfKind.a: (1, 32),
    ArfKind.acc: (10, 32),
    ArfKind.f: (2, 4),
    ArfKind.ce: (1, 4),
    ArfKind.cr: (1, 16),
    ArfKind.ip: (1, 4),
}

# Intel's compiler moves this many elements of a vector immediate straight into wider ones.
_SHORT_VECTOR_LANES = 4
# With fewer lanes, as for 64-bit types, Mesa too lets the halves of an instruction overlap.
_COMPRESSED_LANES = 16


def _has(operand: Operand) -> str:
    region = operand.register.region
    return f"{operand.name} has the region <{region.vstride};{region.width},{region.hstride}>"


def region_encoding(operand: Operand) -> Iterator[str]:
    """Strides and widths are stored as small powers of two."""
    region = operand.register.region
    if operand.is_destination:
        if operand.stride not in _HORIZONTAL_STRIDES[1:]:
            yield f"the destination's stride is {operand.stride}; use 1, 2 or 4"
        return
    for part, value, allowed in (
        ("vertical stride", 0 if operand.register.per_row else region.vstride, _VERTICAL_STRIDES),
        ("width", region.width, _WIDTHS),
        ("horizontal stride", region.hstride, _HORIZONTAL_STRIDES),
    ):
        if value not in allowed:
            yield f"{_has(operand)}; a {part} is {one_of(allowed)}"


def region_width(operand: Operand) -> Iterator[str]:
    """The lanes fill whole rows."""
    if operand.register.region.width > operand.lanes:
        yield f"{_has(operand)}; a row may not be wider than the execution size, {operand.lanes}"


def region_strides(operand: Operand) -> Iterator[str]:
    """A stride that no lane uses still has one right value."""
    region = operand.register.region
    if operand.is_destination:
        return
    if region.width == 1 and region.hstride:
        yield f"{_has(operand)}; a row of one element needs a horizontal stride of 0"
    elif operand.register.per_row:
        return
    elif region.width == operand.lanes == 1 and region.vstride:
        yield f"{_has(operand)}; with one lane, write <0;1,0>"
    elif region.width > 1 and region.vstride == region.hstride == 0:
        yield f"{_has(operand)}; write a scalar as <0;1,0>"
    elif region.width == operand.lanes and region.hstride:
        row = region.width * region.hstride
        if region.vstride != row:
            yield f"{_has(operand)}; with a single row, the vertical stride must be {row}"


def rows(operand: Operand) -> Iterator[str]:
    """Only the vertical stride can step into the next register."""
    region, size = operand.register.region, operand.register.type.size
    if region.width == 1 or operand.is_destination or not operand.is_direct_grf:
        return
    length = ((min(region.width, operand.lanes) - 1) * region.hstride + 1) * size
    for row in range(max(operand.lanes // region.width, 1)):
        if (operand.start + row * region.vstride * size) % GRF_BYTES + length > GRF_BYTES:
            yield f"{_has(operand)}, and row {row} crosses into the next register; use shorter rows"
            return


def span(operand: Operand) -> Iterator[str]:
    """The EU moves at most two adjacent registers for one operand."""
    if operand.registers > 2:
        yield (
            f"{operand.name} spans {operand.registers} registers, and the limit is 2; "
            "split the instruction or reduce the stride"
        )


def alignment(operand: Operand) -> Iterator[str]:
    """An element lies at a multiple of its size."""
    if operand.start % (size := operand.register.type.size):
        yield f"{operand.name} starts at byte {operand.start}; give a multiple of {size}"


def inside_file(operand: Operand) -> Iterator[str]:
    """Register numbers do not wrap."""
    register = operand.register
    if operand.is_direct_grf:
        last = register.number + (register.offset + operand.extent - 1) // GRF_BYTES
        if last >= GRF_COUNT:
            yield f"{operand.name} reaches r{last}; the last register is r{GRF_COUNT - 1}"


def architecture_register(operand: Operand) -> Iterator[str]:
    """An operand stays inside a register that exists. Only acc0 runs on, into acc1."""
    register = operand.register
    if register.arf is None or register.arf not in _ARCHITECTURE_REGISTERS:
        return
    count, size = _ARCHITECTURE_REGISTERS[register.arf]
    name = f"{register.arf.name}{register.number}"
    if register.arf is ArfKind.acc and register.number != 1:
        size *= 2
    if register.number >= count:
        yield f"{operand.name} is {name}; the last of its kind is {register.arf.name}{count - 1}"
    elif (end := register.offset + operand.extent) > size:
        yield f"{operand.name} reaches byte {end - 1} of {name}, which has {size} bytes"
    elif operand.is_destination and register.arf is ArfKind.ce:
        yield f"{name} is read-only"


def indirect_address(operand: Operand) -> Iterator[str]:
    """Addresses are words of a0 plus a signed 10-bit offset. Only a source has one for each row."""
    register = operand.register
    if register.address is None:
        return
    words = max(operand.lanes // register.region.width, 1) if register.per_row else 1
    if register.per_row and operand.is_destination:
        yield "the destination has an address for each row; only a source can"
    elif register.address + words > _ADDRESS_WORDS:
        yield (
            f"{operand.name} takes addresses from a0.{register.address} to "
            f"a0.{register.address + words - 1}; the last is a0.{_ADDRESS_WORDS - 1}"
        )
    if register.offset not in _ADDRESS_OFFSETS:
        yield (
            f"{operand.name} adds {register.offset} to its address; the field holds "
            f"{_ADDRESS_OFFSETS[0]} to {_ADDRESS_OFFSETS[-1]}, so add the rest to a0"
        )


def not_null(subject: Subject) -> Iterator[str]:
    """Reading null gives no value."""
    for position, source in enumerate(subject.instruction.sources):
        if isinstance(source, Register) and source.is_null:
            yield f"src{position} is null; give a register or an immediate"


def architecture_source(subject: Subject) -> Iterator[str]:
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


def halves(subject: Subject) -> Iterator[str]:
    """By Mesa's account, two registers are written in turn, and each half reads just before."""
    destination, half = subject.destination, subject.lanes // 2
    if not (destination and destination.is_direct_grf and destination.registers == 2):
        return
    if subject.lanes < _COMPRESSED_LANES:
        return
    for source in subject.sources:
        if source.is_direct_grf and halves_overlap(
            destination.register, source.register, subject.lanes
        ):
            yield (
                f"the first {half} lanes overwrite bytes of {source.name} that the other {half} "
                "read; move the destination, or split the instruction"
            )


def accumulator(subject: Subject) -> Iterator[str]:
    """The accumulator feeds neither the integer multiplier nor the inverters of logic."""
    for operand in subject.sources:
        register = operand.register
        if register.arf is ArfKind.acc:
            if subject.opcode == "mul" and register.type.is_integer:
                yield f"{operand.name} of an integer mul is the accumulator; copy it with a mov"
            elif subject.opcode in LOGIC and register.negate:
                yield f"{subject.name} takes no modifier on the accumulator; apply it with a not"
