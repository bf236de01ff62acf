"""System values, and the payload that a thread starts with."""

from __future__ import annotations

from ir import opcodes
from ir.addresses import WORKGROUP_ID_DWORDS
from ir.declarations import PayloadValue
from ir.instruction import Instruction
from ir.operands import PACKED, SCALAR, Imm, Symbol
from ir.program import Program
from ir.types import u8, u16, u32
from sim.lir import opcodes as lir
from sim.lir.code import Const, Space, SpaceKind, Value, table
from sim.lir.lower.emitter import Emitter
from sim.lir.lower.lanes import Lanes
from sim.lir.lower.storage import Storage

_WIDTH_DEPENDENT = (
    opcodes.SUBGROUP_ID,
    opcodes.SUBGROUP_LANE,
    opcodes.SUBGROUP_SIZE,
    opcodes.NUM_SUBGROUPS,
)


def lower_system_value(instruction: Instruction, lanes: Lanes, program: Program) -> None:
    opcode, emitter, width = instruction.opcode, lanes.emitter, program.width
    emitter.width_matters |= opcode in _WIDTH_DEPENDENT
    channels = range(lanes.first, lanes.first + lanes.count)
    value: Value
    if opcode is opcodes.SUBGROUP_LANE:
        value = table(channels)
    elif opcode is opcodes.SUBGROUP_SIZE:
        value = lanes.constant(width)
    elif opcode is opcodes.NUM_SUBGROUPS:
        value = lanes.constant(-(-program.invocations // width))
    else:
        component = next((s.bits for s in instruction.sources if isinstance(s, Imm)), 0)
        value = emitter.value(lir.OPCODES[opcode.name], u32, width, axis=component)
        if instruction.no_mask and program.invocations % width:
            # Channels past the last invocation have no id.
            index = emitter.value(lir.LOCAL_INDEX, u32, width)
            real = emitter.compare(lir.CMP_LT, index, Const(program.invocations, u32, width))
            if opcode in (opcodes.GLOBAL_ID, opcodes.LOCAL_ID):
                value = emitter.alu(lir.SELECT, real, value, Const(0, u32, width))
        if channels != range(width):
            value = emitter.shuffle(value, table(channel % width for channel in channels))
    lanes.write(instruction.results[0], value)


def fill_payload(program: Program, emitter: Emitter, storage: Storage) -> None:
    payload, width = program.payload, program.width
    lanes = Lanes(emitter, storage, width)
    if payload.header is not None:
        for component, dword in enumerate(WORKGROUP_ID_DWORDS):
            target = payload.header.view(u32, offset=payload.header.offset + 4 * dword)
            group = emitter.value(lir.WORKGROUP_ID, u32, width, axis=component)
            first = Lanes(emitter, storage, 1, no_mask=True)
            first.write(target.view(region=SCALAR), emitter.shuffle(group, first.constant(0)))
    for component, register in enumerate(payload.local_ids):
        if register is not None:
            ids = emitter.value(lir.LOCAL_ID, u32, width, axis=component)
            lanes.write(register.view(u16, region=PACKED), emitter.convert(ids, u16))
    for value in payload.values:
        first = Lanes(emitter, storage, 1, no_mask=True)
        first.write(value.register, _payload_value(value, first))
    if payload.uniforms is not None:
        size, done = program.push_constant_bytes, 0
        source = Space(SpaceKind.UNIFORM, 0, size, "the push constants")
        for type, count in ((u32, 8), (u32, 1), (u8, 1)):
            piece = Lanes(emitter, storage, count, no_mask=True)
            while done + count * type.size <= size:
                offsets = table(done + i * type.size for i in range(count))
                offset = payload.uniforms.offset + done
                target = payload.uniforms.view(type, offset=offset, region=PACKED)
                piece.write(target, piece.read_file(source, offsets, type))
                done += count * type.size


def _payload_value(value: PayloadValue, first: Lanes) -> Value:
    emitter, type = first.emitter, value.register.type
    if value.kind == "num_workgroups":
        count = emitter.value(lir.NUM_WORKGROUPS, u32, emitter.width, axis=value.index)
        return emitter.reinterpret(emitter.shuffle(count, first.constant(0)), type)
    space = first.storage.memory(Symbol(value.name))
    if value.kind == "uniform":
        return first.load(space, first.constant(value.index), type)
    if value.kind == "buffer_size":
        return emitter.reinterpret(emitter.value(lir.SIZE, u32, 1, space=space), type)
    return first.constant(space.start + 1 << 32, type)
