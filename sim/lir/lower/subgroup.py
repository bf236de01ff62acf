"""Subgroup operations, as ballots, shuffles and lane-by-lane arithmetic."""

from __future__ import annotations

import math

from ir import opcodes
from ir.instruction import Instruction
from ir.opcodes import Opcode
from ir.operands import Imm, Null
from ir.types import Type
from sim.lir import opcodes as lir
from sim.lir.code import Const, Value, table
from sim.lir.lower.arithmetic import type_of
from sim.lir.lower.lanes import Lanes

_COMBINER = {
    opcode: combiner
    for family in (opcodes.REDUCTIONS, opcodes.SCANS, opcodes.EXCLUSIVE_SCANS)
    for combiner, opcode in family.items()
}


def lower_subgroup(instruction: Instruction, lanes: Lanes) -> None:
    target = instruction.results[0]
    if isinstance(target, Null):
        return
    opcode, emitter = instruction.opcode, lanes.emitter
    source, enabled = lanes.read(instruction.sources[0]), emitter.enabled(lanes.count)
    if source.type is None:
        lanes.write(target, _vote(opcode, lanes, source, enabled))
        return
    if opcode is opcodes.SHUFFLE:
        visible = emitter.alu(lir.SELECT, enabled, source, lanes.constant(0, source.type))
        indices = lanes.read(instruction.sources[1])
        indices = emitter.alu(lir.AND, indices, lanes.constant(lanes.count - 1))
        value: Value = emitter.shuffle(visible, indices)
        if lanes.notes:
            found = emitter.shuffle(enabled, indices)
            value = emitter.value(lir.SHUFFLED, source.type, lanes.count, value, found, indices)
    else:
        value = _combine(instruction, lanes, source, enabled)
        can_overflow = source.type.is_float and _COMBINER[opcode] in (opcodes.ADD, opcodes.MUL)
        if can_overflow and lanes.notes and lanes.notes.floats:
            lanes.notes.combined(lanes, source, value)
    lanes.write(target, emitter.convert(value, type_of(target)))


def _vote(opcode: Opcode, lanes: Lanes, truths: Value, enabled: Value) -> Value:
    emitter = lanes.emitter
    if opcode is opcodes.VOTE_ALL:
        truths = emitter.alu(lir.NOT, truths)
    bits = emitter.ballot(emitter.alu(lir.AND, truths, enabled), lanes.count)
    if opcode is opcodes.BALLOT:
        return bits
    return emitter.compare(
        lir.CMP_EQ if opcode is opcodes.VOTE_ALL else lir.CMP_NE, bits, lanes.constant(0)
    )


def _combine(instruction: Instruction, lanes: Lanes, source: Value, enabled: Value) -> Value:
    emitter, every = lanes.emitter, range(lanes.count)
    combiner = _COMBINER[instruction.opcode]
    assert source.type is not None
    identity = Const(_identity(combiner, source.type), source.type, lanes.count)
    value = emitter.alu(lir.SELECT, enabled, source, identity)
    distances = [1 << n for n in range(lanes.count.bit_length() - 1)]

    if instruction.opcode is opcodes.REDUCTIONS[combiner]:
        cluster = instruction.sources[1]
        assert isinstance(cluster, Imm)
        for d in distances:
            if d < (cluster.bits or lanes.count):
                lower = emitter.shuffle(value, table(i & ~d for i in every))
                upper = emitter.shuffle(value, table(i | d for i in every))
                value = emitter.alu(lir.OPCODES[combiner.name], lower, upper)
        return value

    def from_below(distance: int) -> tuple[Value, Value]:
        moved = emitter.shuffle(value, table(max(i - distance, 0) for i in every))
        return table((i >= distance for i in every), None), moved

    if instruction.opcode is opcodes.EXCLUSIVE_SCANS[combiner]:
        value = emitter.alu(lir.SELECT, *from_below(1), identity)
    for d in distances:
        reached, moved = from_below(d)
        value = emitter.alu(
            lir.SELECT, reached, emitter.alu(lir.OPCODES[combiner.name], moved, value), value
        )
    return value


def _identity(combiner: Opcode, type: Type) -> int:
    if combiner is opcodes.MIN:
        return type.to_bits(math.inf if type.is_float else type.highest)
    if combiner is opcodes.MAX:
        return type.to_bits(-math.inf if type.is_float else type.lowest)
    return type.to_bits({opcodes.MUL: 1, opcodes.AND: -1}.get(combiner, 0))
