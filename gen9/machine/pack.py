"""Packs an instruction into its 128 bits."""

from __future__ import annotations

from collections.abc import Callable

import attrs

import ir
from gen9.machine import formats, opcodes
from gen9.machine.align1 import ALL_CHANNELS, IDENTITY, ternary_as_align16
from gen9.machine.bits import FormatError, WordWriter
from gen9.machine.instruction import ArfKind, Instruction, Register, Source, VectorImm
from gen9.machine.opcodes import Form
from ir.operands import PACKED, SCALAR

_BLANK = Instruction(opcode="nop")
_PLAIN = Register(type=ir.u32)
_NULL = Register(type=ir.u32, arf=ArfKind.null)
_IP = Register(type=ir.u32, arf=ArfKind.ip, region=SCALAR)
_RETURN_ADDRESS = ir.Region(2, 2, 1)
_RESULT = ("condition", "writes_accumulator", "destination", "sources")
# What each form has bits for, beyond the header.
_HOLDS = {
    Form.BARE: (),
    Form.UNARY: _RESULT,
    Form.BINARY: _RESULT,
    Form.TERNARY: _RESULT,
    Form.MATH: (*_RESULT, "function"),
    Form.SEND: ("destination", "sources", "send"),
    Form.SPLIT_SEND: ("destination", "sources", "send"),
    Form.WAIT: ("sources",),
    Form.BRANCH: ("destination", "sources", "jip", "uip", "branch_control"),
}
_BODY = {name for names in _HOLDS.values() for name in names}
_LACKS = {form: sorted(_BODY - set(names)) for form, names in _HOLDS.items()}


def pack(inst: Instruction) -> WordWriter:
    """The uncompacted bits of an instruction, with Intel's values in those that mean nothing."""
    out = WordWriter()
    out.put(formats.OPCODE, inst.opcode)
    form = opcodes.FORMS[inst.opcode]
    _lacks(inst, *_LACKS[form])
    if form is Form.TERNARY and not inst.align16:
        inst = ternary_as_align16(inst)
    out.put(formats.ALIGN16, inst.align16)
    out.put(formats.EXEC_SIZE, inst.exec_size)
    out.put(formats.CHANNEL_OFFSET, inst.channel_offset)
    out.put(formats.NO_MASK, inst.no_mask)
    out.put(formats.PREDICATE[inst.align16], inst.predicate)
    out.put(formats.PREDICATE_INVERTED, inst.predicate_inverted)
    out.put(formats.FLAG, inst.flag)
    out.put(formats.SATURATE, inst.saturate)
    switches = [*formats.OPTIONS, *([formats.NO_SOURCE_DEPENDENCY] if inst.send else [])]
    for option in switches:
        out.put(option, option.name in inst.options)
    others = sorted(set(inst.options) - {option.name for option in switches})
    out.put(formats.THREAD_CONTROL, ",".join(others) or None)
    _BODIES[form](out, inst)
    return out


def _lacks(inst: Instruction, *names: str) -> None:
    """Raises FormatError if the instruction sets any of these fields, which its form lacks."""
    for name in names:
        if getattr(inst, name) != getattr(_BLANK, name):
            raise FormatError(f"{inst.opcode} has no field for its {name}; leave that out")


def _plain(register: Register, operand: str, *names: str) -> None:
    """Raises FormatError if the operand sets any of these fields, which its place lacks."""
    for name in names:
        if getattr(register, name) != getattr(_PLAIN, name):
            raise FormatError(f"{operand} has no field for its {name} here; leave that out")


def _as_register(operand: Source | None, name: str) -> Register:
    if not isinstance(operand, Register):
        raise FormatError(f"{name} must be a register here")
    return operand


def _sources(inst: Instruction, count: int) -> tuple[Source, ...]:
    if len(inst.sources) != count:
        raise FormatError(f"it has {len(inst.sources)} sources, but must have {count}")
    return inst.sources


def _register(out: WordWriter, place: formats.OperandFields, register: Register) -> None:
    if place.file:
        out.put(place.file, formats.GRF if register.arf is None else formats.ARF)
    else:
        _plain(register, place.name, "arf")
    if place.type:
        out.put(place.type, register.type)
    out.put(place.indirect, register.address is not None)
    if register.address is not None:
        _plain(register, place.name, "arf", "number")
        out.put(place.address, register.address)
        out.put(place.address_offset, register.offset)
        return
    _plain(register, place.name, "per_row")
    out.put(place.offset, register.offset)
    if register.arf is None:
        out.put(place.number, register.number)
    else:
        out.put(place.arf, (register.arf, register.number))


def _write_mask(register: Register) -> int:
    _plain(register, "dst", "region")
    return ALL_CHANNELS if register.write_mask is None else register.write_mask


def _destination(out: WordWriter, operand: Register | None, align16: bool) -> None:
    register = _as_register(operand, "dst")
    _plain(register, "dst", "negate", "absolute", "per_row", "swizzle")
    _register(out, formats.DST[align16], register)
    if align16:
        out.put(formats.WRITE_MASK, _write_mask(register))
        return
    _plain(register, "dst", "write_mask")
    if register.region != ir.Region.stride(register.region.vstride):
        raise FormatError("dst region must be ir.Region.stride(n)")
    out.put(formats.DST_STRIDE, register.region.vstride)


def _register_source(
    out: WordWriter, fields: formats.SourceFields, operand: Source, align16: bool
) -> None:
    register = _as_register(operand, fields.name)
    region = register.region
    _plain(register, fields.name, "write_mask")
    _register(out, fields.place[align16], register)
    out.put(fields.negate, register.negate)
    out.put(fields.absolute, register.absolute)
    out.put(fields.vstride, formats.PER_ROW if register.per_row else region.vstride)
    if not align16:
        _plain(register, fields.name, "swizzle")
        out.put(fields.width, region.width)
        out.put(fields.hstride, region.hstride)
    elif (region.width, region.hstride) == (4, 1):
        out.put(fields.swizzle, register.swizzle or IDENTITY)
    else:
        raise FormatError(f"{fields.name} region must be <n;4,1> in Align16")


def _last_source(
    out: WordWriter, fields: formats.SourceFields, source: Source, align16: bool
) -> None:
    if isinstance(source, Register):
        _register_source(out, fields, source, align16)
        return
    type, size = (
        (source.kind, 4) if isinstance(source, VectorImm) else (source.type, source.type.size)
    )
    if size == 8 and fields is formats.SRC1:
        raise FormatError("src1 cannot be a 64-bit immediate; move it to a register first")
    out.put(fields.file, formats.IMMEDIATE)
    out.put(fields.immediate_type, type)
    out.put(formats.IMMEDIATES[size], source.bits)
    if size == 2:
        out.fill(formats.IMMEDIATE_COPY, source.bits)


def _operands(out: WordWriter, inst: Instruction, sources: tuple[Source, ...]) -> None:
    out.put(formats.WRITES_ACCUMULATOR, inst.writes_accumulator)
    _destination(out, inst.destination, inst.align16)
    if len(sources) == 2:
        _register_source(out, formats.SRC0, sources[0], inst.align16)
    _last_source(out, formats.SOURCES[len(sources) - 1], sources[-1], inst.align16)


def _alu(out: WordWriter, inst: Instruction) -> None:
    out.put(formats.CONDITION, inst.condition)
    _operands(out, inst, _sources(inst, 1 if opcodes.FORMS[inst.opcode] is Form.UNARY else 2))
    if inst.align16:
        out.fill(formats.DST_STRIDE, 1)


def _math(out: WordWriter, inst: Instruction) -> None:
    out.put(formats.FUNCTION, inst.function)
    if inst.condition != "eo" or inst.function not in opcodes.MACRO_FUNCTIONS:
        _lacks(inst, "condition")
    count = 2 if inst.function in opcodes.BINARY_FUNCTIONS else 1
    match inst.sources:
        case (first, Register(arf=ArfKind.null)) if count == 1:
            _operands(out, inst, (first,))
        case _:
            _operands(out, inst, _sources(inst, count))


def _ternary(out: WordWriter, inst: Instruction) -> None:
    out.put(formats.CONDITION, inst.condition)
    out.put(formats.WRITES_ACCUMULATOR, inst.writes_accumulator)
    dst = _as_register(inst.destination, "dst")
    _plain(dst, "dst", "arf", "address", "per_row", "negate", "absolute", "swizzle")
    out.put(formats.TERNARY_DST_TYPE, dst.type)
    out.put(formats.TERNARY_DST_REGISTER, dst.number)
    out.put(formats.TERNARY_DST_OFFSET, dst.offset)
    out.put(formats.TERNARY_WRITE_MASK, _write_mask(dst))
    sources = [_as_register(source, f"src{n}") for n, source in enumerate(_sources(inst, 3))]
    first = sources[0].type
    out.put(formats.TERNARY_SRC_TYPE, first)
    for n, (fields, source) in enumerate(zip(formats.TERNARY_SOURCES, sources, strict=True)):
        _plain(source, f"src{n}", "arf", "address", "per_row", "write_mask")
        if fields.half and first in (ir.f32, ir.f16):
            out.put(fields.half, source.type)
        elif source.type is not first:
            raise FormatError(f"src{n} type must be {first}, as that of src0 is")
        if source.region not in (PACKED, SCALAR):
            raise FormatError(f"src{n} region must be packed or scalar")
        out.put(fields.register, source.number)
        out.put(fields.offset, source.offset)
        out.put(fields.replicate, source.region == SCALAR)
        out.put(fields.swizzle, source.swizzle or IDENTITY)
        out.put(fields.negate, source.negate)
        out.put(fields.absolute, source.absolute)


def _whole_registers(operand: Source | None, name: str) -> Register:
    """A message's operand. Its region means nothing."""
    register = _as_register(operand, name)
    _plain(register, name, "negate", "absolute", "per_row", "swizzle", "write_mask")
    return register


def _send(out: WordWriter, inst: Instruction) -> None:
    send = inst.send
    if send is None:
        raise FormatError("it has no `send` to give its descriptors")
    split = opcodes.FORMS[inst.opcode] is Form.SPLIT_SEND
    fields = formats.SPLIT_SEND if split else formats.SEND
    sources = _sources(inst, 1 + split)
    _register(out, fields.destination, _whole_registers(inst.destination, "dst"))
    _register(out, fields.payload, _whole_registers(sources[0], "src0"))
    out.put(formats.UNIT, send.unit)
    out.put(formats.END_OF_THREAD, send.end_of_thread)
    out.put(fields.descriptor_in_a0, send.descriptor is None)
    if send.descriptor is not None:
        out.put(formats.DESCRIPTOR, send.descriptor)
    if split:
        _second_payload(out, _whole_registers(sources[1], "src1"))
        out.put(formats.EXTENDED_IN_A0, send.extended is None)
    else:
        out.fill(formats.DST_STRIDE, 1)
        if send.descriptor is None:
            out.fill(formats.SRC1.place[False].arf, (ArfKind.a, 0))
    if send.extended is None:
        if not split:
            raise FormatError("only sends takes its extended descriptor from a0")
        out.put(formats.EXTENDED_ADDRESS, send.extended_address)
        return
    out.put(fields.extended_high, send.extended >> 16)
    free = formats.EXTENDED_EOT_BIT * send.end_of_thread
    if split:
        out.put(formats.SECOND_LENGTH, send.extended >> 6 & 0xF)
        free |= 0xF << 6
    if stray := (send.extended & 0xFFFF & ~free) ^ send.unit:
        raise FormatError(
            f"bits {stray:#x} of the extended descriptor have no field, "
            "or disagree with `unit` or `end_of_thread`"
        )


def _second_payload(out: WordWriter, register: Register) -> None:
    _plain(register, "src1", "address", "offset")
    out.put(formats.SECOND_FILE, formats.GRF if register.arf is None else formats.ARF)
    if register.arf is None:
        out.put(formats.SECOND_REGISTER, register.number)
    else:
        out.put(formats.SECOND_ARF, (register.arf, register.number))


def _branch(out: WordWriter, inst: Instruction) -> None:
    out.put(formats.BRANCH_CONTROL, inst.branch_control)
    if inst.opcode in opcodes.CALLS:
        _destination(out, inst.destination, inst.align16)
    else:
        _lacks(inst, "destination")
    out.word |= _implied_operands(inst.opcode)
    chosen = opcodes.TARGET_SOURCE.get(inst.opcode)
    fields = formats.SOURCES[inst.opcode not in opcodes.WITH_UIP if chosen is None else chosen]
    if chosen is not None and (inst.sources or inst.opcode in ("ret", "calla")):
        _lacks(inst, "jip", "uip")
        (target,) = _sources(inst, 1)
        if inst.opcode != "calla" or not isinstance(target, ir.Imm):
            _register_source(out, fields, target, inst.align16)
            return
        out.put(formats.IMMEDIATES[4], target.bits)
    else:
        _lacks(inst, "sources")
        from_next = inst.opcode == "jmpi" and inst.jip is not None
        out.put(formats.JIP, (inst.jip or 0) - inst.size if from_next else inst.jip)
        if inst.opcode in opcodes.WITH_UIP:
            out.put(formats.UIP, inst.uip)
        else:
            _lacks(inst, "uip")
    (out.fill if chosen is None else out.put)(fields.file, formats.IMMEDIATE)
    out.fill(fields.immediate_type, ir.i32)


def _implied_operands(opcode: str) -> int:
    """The bits of the operands that a branch's text leaves out."""
    out = WordWriter()
    if opcode in opcodes.CALLS:
        _register_source(out, formats.SRC0, attrs.evolve(_NULL, region=_RETURN_ADDRESS), False)
    elif opcode == "jmpi":
        _destination(out, attrs.evolve(_IP, region=PACKED), False)
        _register_source(out, formats.SRC0, _IP, False)
    elif opcode in ("brd", "brc"):
        _destination(out, attrs.evolve(_IP, type=ir.i32, region=PACKED), False)
    else:
        _destination(out, _NULL, False)
    return out.word


def _wait(out: WordWriter, inst: Instruction) -> None:
    register = _as_register(_sources(inst, 1)[0], "src0")
    _register_source(out, formats.SRC0, register, inst.align16)
    echo = WordWriter()  # the destination repeats the source
    _register(echo, formats.DST[False], register)
    out.word |= echo.word
    out.fill(formats.DST_STRIDE, 1)


_BODIES: dict[Form, Callable[[WordWriter, Instruction], None]] = {
    Form.BARE: lambda out, inst: None,
    Form.UNARY: _alu,
    Form.BINARY: _alu,
    Form.MATH: _math,
    Form.TERNARY: _ternary,
    Form.SEND: _send,
    Form.SPLIT_SEND: _send,
    Form.BRANCH: _branch,
    Form.WAIT: _wait,
}
