"""Instruction selection: the machine instruction for an IR instruction in physical registers.

Selection only translates: `gen9.validation.eu` says whether the EU can run the result. It gives
every instruction in Align1 terms, `mad` too.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import attrs

import ir
from gen9.machine import messages
from gen9.machine.instruction import GRF_BYTES, ArfKind, Instruction, Register, Send, is_direct_grf
from gen9.machine.messages.message import STATELESS_SURFACES
from ir.instruction import PredicateMode
from ir.message import DESCRIPTOR_SAMPLERS, DWORD_BYTES, QWORD_BYTES, MessageKind
from ir.operands import SCALAR, SHARED_SURFACE, Operand

# fmt: off
_OPCODES = {
    "mov": "mov", "convert": "mov", "add": "add", "sub": "add", "mul": "mul", "fma": "mad",
    "select": "sel", "min": "sel", "max": "sel", "cmp": "cmp",
    "shl": "shl", "shr": "shr", "asr": "asr", "and": "and", "or": "or", "xor": "xor", "not": "not",
    "count_ones": "cbit", "leading_zeros": "lzd", "reverse_bits": "bfrev",
    "floor": "rndd", "ceil": "rndu", "trunc": "rndz", "round_even": "rnde", "fract": "frc",
}
MATH_FUNCTIONS = {
    "quotient": "iqot", "remainder": "irem", "div": "fdiv", "rcp": "inv", "sqrt": "sqt",
    "rsqrt": "rsqt", "exp2": "exp", "log2": "log", "pow": "pow", "sin": "sin", "cos": "cos",
}
# fmt: on
_CHOICES = {"min": "lt", "max": "ge"}
_ARFS = {
    ir.ArfName.a0: (ArfKind.a, 0),
    ir.ArfName.acc0: (ArfKind.acc, 0),
    ir.ArfName.acc1: (ArfKind.acc, 1),
    ir.ArfName.f0: (ArfKind.f, 0),
    ir.ArfName.f1: (ArfKind.f, 1),
    ir.ArfName.ce0: (ArfKind.ce, 0),
}
_STATELESS = STATELESS_SURFACES[0]
_Op = messages.AtomicOp
# For unsigned, signed and float data.
_ATOMICS = {
    "atomic_add": (_Op.add, _Op.add, None),
    "atomic_sub": (_Op.sub, _Op.sub, None),
    "atomic_and": (_Op.and_, _Op.and_, None),
    "atomic_or": (_Op.or_, _Op.or_, None),
    "atomic_xor": (_Op.xor, _Op.xor, None),
    "atomic_min": (_Op.umin, _Op.imin, _Op.fmin),
    "atomic_max": (_Op.umax, _Op.imax, _Op.fmax),
    "atomic_exchange": (_Op.mov, _Op.mov, _Op.mov),
    "atomic_store": (_Op.mov, _Op.mov, _Op.mov),
    "atomic_compare_exchange": (_Op.cmpwr, _Op.cmpwr, None),
}


class _NoFormError(Exception):
    """No one machine instruction does that."""


def select(instruction: ir.Instruction) -> Instruction | None:
    """The machine instruction for an IR instruction.

    It is None if no one machine instruction does the same, or if an operand is still virtual.
    """
    try:
        if instruction.opcode.name == "surface_message":
            return _send(instruction)
        return _arithmetic(instruction)
    except _NoFormError:
        return None


def machine_register(operand: Operand, lanes: int, *, is_source: bool) -> Register | None:
    """An IR operand as a machine operand, or None for anything but a physical register."""
    if not isinstance(operand, ir.Grf | ir.Arf | ir.Indirect):
        return None
    region = operand.region
    if lanes == 1 and not is_source:
        region = ir.Region.stride(1)
    elif lanes == 1 and region == ir.Region.stride(region.vstride):
        region = SCALAR  # an IR stride holds at any execution size
    register = partial(
        Register, type=operand.type, region=region, negate=operand.negate, absolute=operand.absolute
    )
    if isinstance(operand, ir.Indirect):
        return register(offset=operand.offset, address=operand.address, per_row=operand.per_row)
    arf, first = (None, operand.number) if isinstance(operand, ir.Grf) else _ARFS[operand.name]
    further, offset = divmod(operand.offset, GRF_BYTES)
    return register(arf=arf, number=first + further, offset=offset)


def predicate_control(predicate: ir.Predicate | None) -> str | None:
    """An IR predicate's mode, as a machine instruction spells it."""
    if predicate is None:
        return None
    return "" if predicate.group == 1 else f"{predicate.mode.name}{predicate.group}h"


def _controls(
    instruction: ir.Instruction, opcode: str, predicate: ir.Predicate | None
) -> Instruction:
    modifier = instruction.modifier
    flag, *others = {user.flag for user in (predicate, modifier) if user} or {ir.PhysicalFlag(0)}
    if others or not isinstance(flag, ir.PhysicalFlag):
        raise _NoFormError
    if predicate and predicate.mode is PredicateMode.first:  # only `jmpi` reads a flag so
        raise _NoFormError
    return Instruction(
        opcode=opcode,
        exec_size=instruction.exec_size,
        channel_offset=instruction.channel_offset,
        no_mask=instruction.no_mask,
        predicate=predicate_control(predicate),
        predicate_inverted=bool(predicate and predicate.invert),
        condition=modifier.condition.name if modifier else None,
        flag=flag,
        saturate=instruction.saturate,
    )


def _arithmetic(instruction: ir.Instruction) -> Instruction:
    name, lanes = instruction.opcode.name, instruction.exec_size
    opcode = "math" if name in MATH_FUNCTIONS else _OPCODES.get(name)
    predicate, operands = instruction.predicate, instruction.sources
    # On `sel` a predicate chooses a source, and so cannot also mask the write.
    if opcode is None or (opcode == "sel" and predicate):
        raise _NoFormError
    if name == "select":
        if not isinstance(operands[0], ir.PhysicalFlag):
            raise _NoFormError
        # Only the last source can be an immediate.
        swaps = isinstance(operands[1], ir.Imm) and not isinstance(operands[2], ir.Imm)
        predicate = ir.Predicate(operands[0], invert=swaps)
        operands = operands[:0:-1] if swaps else operands[1:]
    sources = [_source(operand, lanes) for operand in operands]
    destination = _destination(instruction, sources[0].type)
    if name == "sub":
        sources[1] = _negated(sources[1], destination.type, instruction.saturate)
    elif name == "fma":
        sources = [sources[2], sources[0], sources[1]]
    types = [source.type for source in sources]
    if opcode == "cmp" and destination.type.size == types[0].size and types[0].is_float:
        destination = attrs.evolve(destination, type=types[0])  # it gets the same bits
    if lanes == 1 and opcode not in ("mad", "math"):
        destination = _in_its_slot(destination, types)
    if opcode != "mad" and takes_wide_pipe(opcode, destination.type, types):
        sources = [_in_whole_rows(source, lanes) for source in sources]
    machine = _controls(instruction, opcode, predicate)
    return attrs.evolve(
        machine,
        function=MATH_FUNCTIONS.get(name, ""),
        condition=_CHOICES.get(name, machine.condition),
        destination=destination,
        sources=tuple(sources),
    )


def takes_wide_pipe(opcode: str, result: ir.Type, sources: Sequence[ir.Type]) -> bool:
    """Whether Broxton and Gemini Lake use their pipe for 64 bits and dword products for this."""
    if any(type.size == QWORD_BYTES for type in (result, *sources)):
        return True
    return opcode == "mul" and all(type in (ir.u32, ir.i32) for type in sources)


def _in_its_slot(destination: Register, sources: Sequence[ir.Type]) -> Register:
    """The destination of a one-lane instruction, with the stride that more lanes would need.

    One lane has no use for a stride, but the EU wants it all the same.
    """
    result, slot = destination.type, max(type.size for type in sources)
    if ir.f16 in (result, *sources) and result.is_float != sources[0].is_float:
        slot = max(slot, DWORD_BYTES)
    if slot // result.size not in (2, 4):
        return destination
    return attrs.evolve(destination, region=ir.Region.stride(slot // result.size))


def _in_whole_rows(source: Register | ir.Imm, lanes: int) -> Register | ir.Imm:
    """A strided source, with its region spelt as V = W * H, as the wide pipe wants it."""
    if not is_direct_grf(source):
        return source
    stride = source.region.vstride
    if source.region.width == 1 and stride in (1, 2, 4):
        step = stride * source.type.size
        for width in (8, 4, 2):
            row = width * step
            if width <= lanes and row <= GRF_BYTES and source.offset % row < step:
                return attrs.evolve(source, region=ir.Region(width * stride, width, stride))
    return source


def _source(operand: Operand, lanes: int) -> Register | ir.Imm:
    source = (
        operand if isinstance(operand, ir.Imm) else machine_register(operand, lanes, is_source=True)
    )
    if source is None:
        raise _NoFormError
    return source


def _destination(instruction: ir.Instruction, source_type: ir.Type) -> Register:
    result = instruction.results[0]
    if isinstance(result, ir.Null):
        is_tested = instruction.modifier and instruction.opcode.name != "cmp"
        return Register(type=result.type if is_tested else source_type, arf=ArfKind.null)
    register = machine_register(result, instruction.exec_size, is_source=False)
    if register is None:
        raise _NoFormError
    return register


def _negated(source: Register | ir.Imm, result: ir.Type, saturate: bool) -> Register | ir.Imm:
    if isinstance(source, Register):
        return attrs.evolve(source, negate=not source.negate)
    type = source.type
    if type.is_float:
        return ir.Imm(source.bits ^ 1 << type.bits - 1, type)
    if result.size <= type.size and not saturate:
        return ir.Imm.of(-source.value, type)
    # The exact value shows in a wider or clamped result, so it must not wrap.
    for wide in (type.signed, ir.i32):
        if wide.lowest <= -source.value <= wide.highest:
            return ir.Imm.of(-source.value, wide)
    raise _NoFormError


def constant_descriptor(instruction: ir.Instruction) -> int:
    """The descriptor of a message that Gen9 has, before a run adds to it."""
    descriptor = _encoded(instruction)[1].descriptor
    assert descriptor is not None
    return descriptor


def _encoded(instruction: ir.Instruction) -> tuple[messages.Message, Send]:
    (response,), (surface, request, _, second, *_) = instruction.results, instruction.sources
    if not (isinstance(surface, ir.Surface) and isinstance(request, ir.Message)):
        raise _NoFormError
    message = _message(request, surface.index, isinstance(response, ir.Span))
    if message.kind is messages.Kind.typed:  # each eight channels take the other half of a mask
        message = attrs.evolve(message, high=bool(instruction.channel_offset & 8))
    try:
        return message, messages.encode_message(message, getattr(second, "length", 0))
    except ir.BuildError:
        raise _NoFormError from None


def _send(instruction: ir.Instruction) -> Instruction:
    (response,), payloads = instruction.results, instruction.sources[2:4]
    (message, send), second = _encoded(instruction), isinstance(payloads[1], ir.Span)
    if instruction.sources[4:]:
        send = attrs.evolve(send, descriptor=None)
    return attrs.evolve(
        _controls(instruction, "sends" if second else "send", instruction.predicate),
        # The IR moves whole registers at any size, but the chip only those that have channels.
        exec_size=max(message.block_channels, 8) if message.is_block else instruction.exec_size,
        destination=_span_start(response),
        sources=tuple(map(_span_start, payloads if second else payloads[:1])),
        send=send,
    )


def _span_start(operand: Operand) -> Register:
    if isinstance(operand, ir.Null):
        return Register(type=ir.u32, arf=ArfKind.null)
    if not (isinstance(operand, ir.Span) and isinstance(start := operand.start, ir.Grf)):
        raise _NoFormError
    return Register(type=start.type, number=start.number + start.offset // GRF_BYTES)


def _message(request: ir.Message, surface: int, has_response: bool) -> messages.Message:
    if request.moves_registers:
        return messages.Message(
            messages.Unit.data_port_0,
            messages.Kind.scratch,
            writes=request.kind is MessageKind.spill,
            header=True,
            size=request.registers * GRF_BYTES,
            offset=request.offset,
            dword_mode=True,
        )
    if request.kind is MessageKind.block_read:
        size, unit = request.lanes * DWORD_BYTES, messages.Unit.data_port_0
        return messages.Message(unit, messages.Kind.block, header=True, surface=surface, size=size)
    message = messages.Message(
        messages.Unit.data_port_1,
        messages.Kind.untyped,
        writes=request.kind in (MessageKind.write, MessageKind.byte_write, MessageKind.typed_write),
        header=request.header,
        a64=request.a64,
        surface=_STATELESS if request.a64 else surface,
        lanes=request.lanes,
    )
    type, components = request.type, tuple(request.channels)
    if request.kind is MessageKind.sampler:
        return attrs.evolve(
            message,
            unit=messages.Unit.sampler,
            kind=messages.Kind.sampler,
            components=tuple(range(len(components))),
            operation=request.operation,
            sampler=request.sampler % DESCRIPTOR_SAMPLERS,
            parameters=request.parameters,
        )
    if request.is_for_image:
        message = attrs.evolve(message, kind=messages.Kind.typed, parameters=request.parameters)
    if request.is_atomic:
        choices = _ATOMICS.get(request.atomic)
        atomic = choices[2 if type.is_float else type.is_signed] if choices else None
        if atomic is None:
            raise _NoFormError
        if type.size == QWORD_BYTES:
            if surface == SHARED_SURFACE:  # a 64-bit address cannot reach it
                raise _NoFormError
            message = attrs.evolve(message, a64=True, size=QWORD_BYTES, surface=_STATELESS)
        kind = message.kind if request.is_for_image else messages.Kind.atomic
        return attrs.evolve(message, kind=kind, atomic=atomic, returns=has_response)
    if request.kind in (MessageKind.byte_read, MessageKind.byte_write):
        unit = message.unit if request.a64 else messages.Unit.data_port_0
        return attrs.evolve(message, unit=unit, kind=messages.Kind.byte_scattered, size=type.size)
    return attrs.evolve(message, components=components)
