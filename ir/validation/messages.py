"""Rules for `surface_message`: its request, and the spans that carry it."""

from __future__ import annotations

from ir.errors import one_of
from ir.image_messages import image_opcode, owner_of
from ir.instruction import Instruction
from ir.message import (
    BLOCK_DWORDS,
    DESCRIPTOR_SAMPLERS,
    DWORD_BYTES,
    QWORD_BYTES,
    SAMPLER_PARAMETERS,
    Message,
    MessageKind,
)
from ir.opcodes import ATOMICS, OPCODES, SAMPLING
from ir.operands import (
    BUFFERS,
    MEMORY,
    PACKED,
    SCALAR,
    SCRATCH_SURFACE,
    SHARED_SURFACE,
    Arf,
    ArfName,
    Operand,
    Span,
    Surface,
)
from ir.phrases import count
from ir.types import u32
from ir.validation.codes import Code
from ir.validation.context import EXECUTION_SIZES, Context
from ir.validation.images import use_fault
from ir.validation.operands import check_bytes

_DESCRIPTOR = Arf(ArfName.a0, u32, region=SCALAR)
_WITH_COMPONENTS = (
    *(MessageKind.read, MessageKind.write),
    *(MessageKind.typed_read, MessageKind.typed_write, MessageKind.sampler),
)
_SPILL_LANES = 8
_SPILL_OFFSETS = range(0, 128 << 10, 32)


def check_message(context: Context, instruction: Instruction) -> None:
    (response,), (surface, message, *payload) = instruction.results, instruction.sources[:4]
    assert isinstance(message, Message)
    if not context.has_register_file:
        return
    spans_fit = [_check_span(context, span) for span in (response, *payload)]
    faults = _request_faults(message)
    if surface == BUFFERS:
        faults.append("a message cannot choose its buffer; load an address, and use `memory`")
    elif message.a64 != (surface == MEMORY):
        faults.append("a message to `memory` has a64, and no other has")
    if message.is_for_image and not faults:
        faults += _image_faults(context, instruction, message)
    elif instruction.sources[4:]:
        faults.append("only a typed or sampler message takes a descriptor")
    for text in faults:
        context.fault(Code.InvalidMessage, text)
    if faults:
        return
    if message.moves_registers:
        _check_spill_controls(context, instruction, surface, message)
    elif message.kind is MessageKind.block_read:
        _check_block_controls(context, instruction, surface, message)
    elif instruction.exec_size > message.lanes and instruction.exec_size in EXECUTION_SIZES:
        context.fault(
            Code.InvalidMessage,
            f"the message has {message.lanes} lanes, too few for execution size "
            f"{instruction.exec_size}; split it",
        )
    grf_bytes = context.program.device.grf_bytes
    sent, needed = sum(map(_length, payload)), message.payload_length(grf_bytes)
    if sent != needed and all(spans_fit[1:]):
        context.fault(
            Code.MessagePayloadLength,
            f"the payload has {count(sent, 'register')}; this message takes {needed}",
        )
    room, needed = _length(response), message.response_length(grf_bytes)
    if room != needed and spans_fit[0] and (room or not message.is_atomic):
        context.fault(
            Code.MessageResponseLength,
            f"the response has {count(room, 'register')}; this message returns {needed}",
        )


def _check_spill_controls(
    context: Context, instruction: Instruction, surface: Operand, message: Message
) -> None:
    name = message.kind.name
    if surface != Surface(SCRATCH_SURFACE):
        context.fault(Code.InvalidMessage, f"a {name} goes to surface {SCRATCH_SURFACE}")
    if instruction.exec_size != _SPILL_LANES or not instruction.no_mask or instruction.predicate:
        context.fault(
            Code.InvalidMessage,
            f"a {name} runs with NoMask at execution size {_SPILL_LANES}, and has no predicate",
        )


def _check_block_controls(
    context: Context, instruction: Instruction, surface: Operand, message: Message
) -> None:
    if surface in (Surface(SCRATCH_SURFACE), Surface(SHARED_SURFACE)):
        context.fault(Code.InvalidMessage, "a block read goes to a buffer or a uniform")
    if instruction.exec_size != message.lanes or not instruction.no_mask or instruction.predicate:
        context.fault(
            Code.InvalidMessage,
            "a block read runs with NoMask in all of its lanes, and has no predicate",
        )


def _length(operand: Operand) -> int:
    return operand.length if isinstance(operand, Span) else 0


def _check_span(context: Context, span: Operand) -> bool:
    if not isinstance(span, Span):
        return True
    start, grf_bytes = span.start, context.program.device.grf_bytes
    if span.length < 1:
        reason = "must hold at least one register; write null for none"
    elif start.offset % grf_bytes:
        reason = f"must start at a multiple of {grf_bytes} bytes"
    elif start.negate or start.absolute or start.region != PACKED:
        reason = "takes no region, negate or absolute"
    else:
        return check_bytes(context, start, span.length * grf_bytes)
    context.fault(Code.InvalidSpan, f"span {context.show(span)} {reason}")
    return False


def _request_faults(message: Message) -> list[str]:
    kind, type, faults = message.kind, message.type, []
    is_wide = message.lane_bytes == QWORD_BYTES
    if message.moves_registers:
        faults += _spill_faults(message)
    elif message.offset or message.registers != 1:
        faults.append(f"{kind.name} messages take no offset or registers; a spill or fill does")
    if message.a64 and (message.header or message.moves_registers):
        faults.append("a message with a64 has no header")
    if is_wide or (message.a64 and kind is MessageKind.atomic):
        if message.lanes != 8 or message.header:
            faults.append(f"{'a 64-bit' if is_wide else 'an a64'} atomic has 8 lanes and no header")
    elif kind is MessageKind.block_read:
        if message.lanes not in BLOCK_DWORDS or not message.header:
            faults.append("a block read has 4, 8 or 16 lanes and a header")
    elif message.lanes not in (8, 16):
        faults.append(f"a message has 8 or 16 lanes, not {message.lanes}")
    if not message.is_for_image and message.parameters != 1:
        faults.append(f"{kind.name} messages take no parameters; typed and sampler ones do")
    if kind is not MessageKind.sampler and (
        message.operation or message.sampler or message.control
    ):
        faults.append(f"{kind.name} messages take no operation, sampler or control")
    if kind in _WITH_COMPONENTS:
        if not 1 <= message.components <= 0b1111:
            faults.append(f"components is {message.components:#b}; set some of the low four bits")
    elif message.components != 1:
        faults.append(f"{kind.name} messages move one component; leave components at 1")
    if kind in (MessageKind.byte_read, MessageKind.byte_write):
        if type.size > DWORD_BYTES:
            faults.append(f"byte messages move 1, 2 or 4 bytes, so not {type}")
    elif type.size != DWORD_BYTES and not is_wide:
        sizes = "dwords or qwords" if kind is MessageKind.atomic else "dwords"
        faults.append(f"{kind.name} messages move {sizes}, so not {type}")
    opcode = OPCODES.get(message.atomic)
    if not message.is_atomic:
        if message.atomic:
            faults.append(f"{kind.name} messages take no atomic operation")
    elif opcode is None or opcode not in ATOMICS:
        faults.append(f"{message.atomic!r} is not an atomic opcode, such as 'atomic_add'")
    elif type.size >= DWORD_BYTES and type not in opcode.types:
        faults.append(f"{opcode.name} does not work on {type}")
    return faults


def _image_faults(context: Context, instruction: Instruction, message: Message) -> list[str]:
    program, names, faults = context.program, message.parameter_names, []
    if not names:
        return [f"the sampler has no {message.operation!r}; give {one_of(SAMPLER_PARAMETERS)}"]
    if not 1 <= message.parameters <= len(names):
        faults.append(f"this message has 1 to {len(names)} parameters, not {message.parameters}")
    if message.kind is not MessageKind.sampler and (message.lanes != 8 or message.header):
        faults.append("a typed message has 8 lanes and no header")
    if message.type.size != DWORD_BYTES or (message.type is not u32 and not message.is_atomic):
        return [*faults, "a message moves texels as u32, or as the dwords that an atomic takes"]
    if message.kind is MessageKind.sampler:
        is_implied = message.components in (1, 3, 7, 15) and message.sampler < DESCRIPTOR_SAMPLERS
        if not message.header and (message.control or not is_implied):
            faults.append("only a header can give this control, sampler or choice of components")
    if instruction.sources[4:] not in ((), (_DESCRIPTOR,)):
        faults.append(f"a descriptor is {context.show(_DESCRIPTOR)}")
    surface, opcode = instruction.sources[0], image_opcode(message)
    owner = owner_of(program.images, surface.index) if isinstance(surface, Surface) else None
    if owner is None:
        return [*faults, f"no image has {context.show(surface)}"]
    if opcode in SAMPLING and not owner_of(program.samplers, message.sampler):
        faults.append(f"no sampler has slot {message.sampler}")
    return faults + [fault for fault in [use_fault(opcode, "depth" in names, owner[0])] if fault]


def _spill_faults(message: Message) -> list[str]:
    name, faults = message.kind.name, []
    if message.lanes != _SPILL_LANES or not message.header:
        faults.append(f"a {name} has {_SPILL_LANES} lanes and a header")
    if message.registers not in (1, 2, 4):
        faults.append(f"a {name} moves 1, 2 or 4 registers, not {message.registers}")
    if message.offset not in _SPILL_OFFSETS:
        faults.append(
            f"the offset is {message.offset}; a {name} takes a multiple of "
            f"{_SPILL_OFFSETS.step} from 0 to {_SPILL_OFFSETS[-1]}"
        )
    return faults
