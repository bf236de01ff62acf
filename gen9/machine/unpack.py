"""Unpacks the 128 bits of an instruction."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import ir
from gen9.machine import formats, opcodes
from gen9.machine.bits import FormatError
from gen9.machine.instruction import Instruction, Register, Send, Source, VectorImm
from gen9.machine.opcodes import Form
from ir.operands import PACKED, SCALAR

_Fields: TypeAlias = dict[str, Any]


def unpack(word: int, origin: bytes) -> Instruction:
    """The instruction that `word` holds. `origin` is its bytes, which may be compacted."""
    opcode = formats.OPCODE.read(word)
    form = opcodes.FORMS[opcode]
    align16 = formats.ALIGN16.read(word)
    options = [option.name for option in formats.OPTIONS if word & option.mask]
    if thread_control := formats.THREAD_CONTROL.read(word):
        options.append(thread_control)
    if form in (Form.SEND, Form.SPLIT_SEND) and formats.NO_SOURCE_DEPENDENCY.read(word):
        options.append(formats.NO_SOURCE_DEPENDENCY.name)
    body = _BODIES[form](word, opcode, align16)
    if opcode == "jmpi" and "jip" in body:
        body["jip"] += len(origin)  # its bits count from the next instruction
    return Instruction(
        opcode=opcode,
        exec_size=formats.EXEC_SIZE.read(word),
        channel_offset=formats.CHANNEL_OFFSET.read(word),
        no_mask=formats.NO_MASK.read(word),
        predicate=formats.PREDICATE[align16].read(word),
        predicate_inverted=formats.PREDICATE_INVERTED.read(word),
        flag=formats.FLAG.read(word),
        saturate=formats.SATURATE.read(word),
        align16=align16,
        options=frozenset(options),
        compacted=len(origin) == 8,
        origin=origin,
        **body,
    )


def _register(word: int, place: formats.OperandFields, **fields: Any) -> Register:
    file = place.file.read(word) if place.file else formats.GRF
    if file == formats.IMMEDIATE:
        raise FormatError(f"{place.name} cannot be an immediate here")
    if place.indirect.read(word):
        if file == formats.ARF:
            raise FormatError(f"{place.name} is indirect, but not in the general registers")
        fields["address"] = place.address.read(word)
        fields["offset"] = place.address_offset.read(word)
    else:
        fields["offset"] = place.offset.read(word)
        if file == formats.ARF:
            fields["arf"], fields["number"] = place.arf.read(word)
        else:
            fields["number"] = place.number.read(word)
    return Register(type=place.type.read(word) if place.type else ir.u32, **fields)


def _destination(word: int, align16: bool) -> Register:
    if align16:
        return _register(word, formats.DST[True], write_mask=formats.WRITE_MASK.read(word))
    region = ir.Region.stride(formats.DST_STRIDE.read(word))
    return _register(word, formats.DST[False], region=region)


def _register_source(word: int, fields: formats.SourceFields, align16: bool) -> Register:
    place = fields.place[align16]
    if fields.file.read(word) == formats.IMMEDIATE:
        raise FormatError(f"{fields.name} cannot be an immediate here")
    vstride = fields.vstride.read(word)
    per_row = vstride == formats.PER_ROW
    if per_row and not place.indirect.read(word):
        raise FormatError(f"{fields.name} has an address for each row, but is not indirect")
    row = (4, 1) if align16 else (fields.width.read(word), fields.hstride.read(word))
    return _register(
        word,
        place,
        region=ir.Region(0 if per_row else vstride, *row),
        per_row=per_row,
        negate=fields.negate.read(word),
        absolute=fields.absolute.read(word),
        swizzle=fields.swizzle.read(word) if align16 else None,
    )


def _last_source(word: int, fields: formats.SourceFields, align16: bool) -> Source:
    if fields.file.read(word) != formats.IMMEDIATE:
        return _register_source(word, fields, align16)
    type = fields.immediate_type.read(word)
    if isinstance(type, str):
        return VectorImm(formats.IMMEDIATES[4].read(word), type)
    if type.size == 8 and fields is formats.SRC1:
        raise FormatError("src1 cannot be a 64-bit immediate")
    return ir.Imm(formats.IMMEDIATES[type.size].read(word), type)


def _operands(word: int, count: int, align16: bool) -> _Fields:
    first = [_register_source(word, formats.SRC0, align16)] if count == 2 else []
    return {
        "writes_accumulator": formats.WRITES_ACCUMULATOR.read(word),
        "destination": _destination(word, align16),
        "sources": (*first, _last_source(word, formats.SOURCES[count - 1], align16)),
    }


def _alu(word: int, opcode: str, align16: bool) -> _Fields:
    count = 1 if opcodes.FORMS[opcode] is Form.UNARY else 2
    return {"condition": formats.CONDITION.read(word), **_operands(word, count, align16)}


def _math(word: int, opcode: str, align16: bool) -> _Fields:
    function = formats.FUNCTION.read(word)
    return {
        "function": function,
        "condition": "eo" if function in opcodes.MACRO_FUNCTIONS else None,
        **_operands(word, 2 if function in opcodes.BINARY_FUNCTIONS else 1, align16),
    }


def _ternary(word: int, opcode: str, align16: bool) -> _Fields:
    if not align16:
        raise FormatError(f"{opcode} has three sources, and so no Align1 form")
    first = formats.TERNARY_SRC_TYPE.read(word)
    sources = tuple(
        Register(
            type=fields.half.read(word) if fields.half and first in (ir.f32, ir.f16) else first,
            number=fields.register.read(word),
            offset=fields.offset.read(word),
            region=SCALAR if fields.replicate.read(word) else PACKED,
            negate=fields.negate.read(word),
            absolute=fields.absolute.read(word),
            swizzle=fields.swizzle.read(word),
        )
        for fields in formats.TERNARY_SOURCES
    )
    destination = Register(
        type=formats.TERNARY_DST_TYPE.read(word),
        number=formats.TERNARY_DST_REGISTER.read(word),
        offset=formats.TERNARY_DST_OFFSET.read(word),
        write_mask=formats.TERNARY_WRITE_MASK.read(word),
    )
    return {
        "condition": formats.CONDITION.read(word),
        "writes_accumulator": formats.WRITES_ACCUMULATOR.read(word),
        "destination": destination,
        "sources": sources,
    }


def _send(word: int, opcode: str, align16: bool) -> _Fields:
    split = opcodes.FORMS[opcode] is Form.SPLIT_SEND
    fields = formats.SPLIT_SEND if split else formats.SEND
    unit, end_of_thread = formats.UNIT.read(word), formats.END_OF_THREAD.read(word)
    sources = [_register(word, fields.payload)]
    extended = (
        fields.extended_high.read(word) << 16 | formats.EXTENDED_EOT_BIT * end_of_thread | unit
    )
    if split:
        sources.append(_second_payload(word))
        extended |= formats.SECOND_LENGTH.read(word) << 6
    in_a0 = split and formats.EXTENDED_IN_A0.read(word)
    send = Send(
        unit=unit,
        descriptor=None if fields.descriptor_in_a0.read(word) else formats.DESCRIPTOR.read(word),
        extended=None if in_a0 else extended,
        extended_address=formats.EXTENDED_ADDRESS.read(word) if in_a0 else 0,
        end_of_thread=end_of_thread,
    )
    destination = _register(word, fields.destination)
    return {"destination": destination, "sources": tuple(sources), "send": send}


def _second_payload(word: int) -> Register:
    if formats.SECOND_FILE.read(word) == formats.GRF:
        return Register(type=ir.u32, number=formats.SECOND_REGISTER.read(word))
    kind, number = formats.SECOND_ARF.read(word)
    return Register(type=ir.u32, arf=kind, number=number)


def _branch(word: int, opcode: str, align16: bool) -> _Fields:
    body = {"branch_control": formats.BRANCH_CONTROL.read(word)}
    if opcode in opcodes.CALLS:
        body["destination"] = _destination(word, align16)
    target = (
        formats.SOURCES[opcodes.TARGET_SOURCE[opcode]] if opcode in opcodes.TARGET_SOURCE else None
    )
    if target and (opcode == "ret" or target.file.read(word) != formats.IMMEDIATE):
        body["sources"] = (_register_source(word, target, align16),)
    elif opcode == "calla":
        body["sources"] = (ir.Imm(formats.IMMEDIATES[4].read(word), ir.i32),)
    else:
        body["jip"] = formats.JIP.read(word)
        if opcode in opcodes.WITH_UIP:
            body["uip"] = formats.UIP.read(word)
    return body


def _wait(word: int, opcode: str, align16: bool) -> _Fields:
    return {"sources": (_register_source(word, formats.SRC0, align16),)}


_BODIES: dict[Form, Callable[[int, str, bool], _Fields]] = {
    Form.BARE: lambda word, opcode, align16: {},
    Form.UNARY: _alu,
    Form.BINARY: _alu,
    Form.MATH: _math,
    Form.TERNARY: _ternary,
    Form.SEND: _send,
    Form.SPLIT_SEND: _send,
    Form.BRANCH: _branch,
    Form.WAIT: _wait,
}
