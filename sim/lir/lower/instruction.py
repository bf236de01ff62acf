"""Sends each opcode to its lowering."""

from __future__ import annotations

from collections.abc import Callable

from ir import opcodes
from ir.instruction import Instruction
from ir.opcodes import Opcode, Trait
from ir.program import Program
from sim.lir import opcodes as lir
from sim.lir.code import Const, as_volatile
from sim.lir.lower import memory
from sim.lir.lower.arithmetic import lower_arithmetic
from sim.lir.lower.debugging import lower_debugging
from sim.lir.lower.emitter import Emitter
from sim.lir.lower.indices import lower_index
from sim.lir.lower.lanes import Lanes
from sim.lir.lower.notes import Notes
from sim.lir.lower.storage import Storage
from sim.lir.lower.subgroup import lower_subgroup
from sim.lir.lower.system import lower_system_value


def _lower_undef(instruction: Instruction, lanes: Lanes) -> None:
    target = instruction.results[0]
    zero = Const(0, getattr(target, "type", None), lanes.count)
    lanes.write(target, lanes.emitter.alu(lir.UNDEF, zero) if lanes.notes else zero)


def _lower_copy(instruction: Instruction, lanes: Lanes) -> None:
    lanes.copy(instruction.results, instruction.sources)


def _lower_flag_logic(instruction: Instruction, lanes: Lanes) -> None:
    opcode = lir.OPCODES[instruction.opcode.name.removeprefix("flag_")]
    value = lanes.emitter.alu(opcode, *map(lanes.read, instruction.sources))
    lanes.write(instruction.results[0], value)


def _lower_sync(instruction: Instruction, lanes: Lanes) -> None:
    if instruction.opcode is opcodes.SUBGROUP_BARRIER:
        lanes.emitter.width_matters = True  # lanes are in lockstep already
    else:
        lanes.emitter.settle()
        lanes.emitter.effect(lir.OPCODES[instruction.opcode.name])


_Lowering = Callable[[Instruction, Lanes], None]
_FLAG_LOGIC = (
    opcodes.FLAG_MOV,
    opcodes.FLAG_NOT,
    opcodes.FLAG_AND,
    opcodes.FLAG_OR,
    opcodes.FLAG_XOR,
)
_LOWERINGS: dict[Opcode, _Lowering] = {
    opcodes.UNDEF: _lower_undef,
    opcodes.PARALLEL_COPY: _lower_copy,
    opcodes.UNIFORM: memory.lower_uniform,
    opcodes.ARRAY_LENGTH: memory.lower_array_length,
    opcodes.LOAD: memory.lower_read,
    opcodes.SURFACE_READ: memory.lower_read,
    opcodes.STORE: memory.lower_write,
    opcodes.SURFACE_WRITE: memory.lower_write,
    opcodes.PRINT: lower_debugging,
    opcodes.ASSERT: lower_debugging,
    **dict.fromkeys(_FLAG_LOGIC, _lower_flag_logic),
    **dict.fromkeys((opcodes.BARRIER, opcodes.SUBGROUP_BARRIER, opcodes.FENCE), _lower_sync),
    **{op: memory.lower_atomic for op in opcodes.OPCODES.values() if op.has(Trait.ATOMIC)},
    **{op: lower_subgroup for op in opcodes.OPCODES.values() if op.has(Trait.CROSS_LANE)},
}


def lower_instruction(
    instruction: Instruction,
    program: Program,
    emitter: Emitter,
    storage: Storage,
    notes: Notes | None = None,
) -> None:
    emitter.begin(instruction)
    lanes = Lanes(
        emitter,
        storage,
        instruction.exec_size,
        instruction.channel_offset,
        instruction.no_mask,
        instruction.predicate,
    )
    if notes:
        lanes.notes = notes
        notes.begin(instruction)
    start = len(emitter.ops)
    lower_in_lanes(instruction, lanes, program)
    if instruction.volatile:
        emitter.ops[start:] = map(as_volatile, emitter.ops[start:])
        # In one wider vector, a lane that spins would hold up the thread that it waits for.
        emitter.width_matters = True


def lower_in_lanes(instruction: Instruction, lanes: Lanes, program: Program) -> None:
    opcode = instruction.opcode
    if opcode.has(Trait.SYSTEM_VALUE):
        lower_system_value(instruction, lanes, program)
    elif opcode is opcodes.INDEX:
        lower_index(instruction, lanes, program)
    elif opcode is opcodes.SURFACE_MESSAGE:
        memory.lower_message(instruction, lanes, program.device.grf_bytes)
    else:
        _LOWERINGS.get(opcode, lower_arithmetic)(instruction, lanes)
