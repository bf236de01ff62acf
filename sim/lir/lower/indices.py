"""`index` becomes plain arithmetic, then a select of `OUTSIDE` in the lanes that fail its tests."""

from __future__ import annotations

import functools

from ir.addresses import OUTSIDE
from ir.analysis.bounds import Indices
from ir.analysis.lanes import key_of
from ir.instruction import Instruction
from ir.operands import Imm
from ir.program import Program
from ir.types import i32, u32, u64
from sim.lir import opcodes as lir
from sim.lir.code import Const, Value
from sim.lir.lower.emitter import Offset
from sim.lir.lower.lanes import Lanes


def lower_index(instruction: Instruction, lanes: Lanes, program: Program) -> None:
    """A chain has one select for all its tests, so that the sum keeps its lane shape."""
    emitter, indices = lanes.emitter, Indices(program)
    start, index, length, stride = map(lanes.read, instruction.sources[:4])
    source, target = instruction.sources[0], instruction.results[0]
    base = emitter.offsets.get(key_of(source)) or Offset(start, None, indices.reach(source))
    tests, narrow = indices.tests(instruction, base.reach), _as_dword(lanes, index)
    known = emitter.by_index if indices.is_written_once(instruction.sources[1]) else {}

    def with_constant(opcode: lir.Opcode, bits: int) -> Value:
        """The members of one element share it."""
        if (key := (index, opcode, bits)) not in known:
            type = None if opcode is lir.CMP_LT else u32
            value = emitter.value(opcode, type, lanes.count, narrow, lanes.constant(bits))
            known[key] = emitter.pin(value)
        return known[key]

    if not isinstance(step := instruction.sources[3], Imm):
        scaled: Value = emitter.alu(lir.MUL, narrow, stride)
    elif step.bits.bit_count() == 1:
        scaled = with_constant(lir.SHL, step.bits.bit_length() - 1)
    else:
        scaled = with_constant(lir.MUL, step.bits)
    wrapped = scaled if base.wrapped == lanes.constant(0) else None
    wrapped = wrapped or emitter.alu(lir.ADD, scaled, base.wrapped)
    within = base.within
    if tests.are_needed:
        truths = [] if tests.limit is None else [with_constant(lir.CMP_LT, tests.limit)]
        if tests.length:
            truths.append(emitter.compare(lir.CMP_LT, narrow, length))
        if tests.product:
            high = emitter.alu(lir.MUL_HIGH, narrow, stride)
            truths.append(emitter.compare(lir.CMP_EQ, high, lanes.constant(0)))
        if tests.sum:
            truths.append(emitter.compare(lir.CMP_LE, scaled, emitter.alu(lir.NOT, base.wrapped)))
        own = functools.reduce(functools.partial(emitter.alu, lir.AND), truths)
        within = own if within is None else emitter.alu(lir.AND, within, own)
        if lanes.notes:
            shown = index if index.type and index.type.size == u64.size else narrow
            _note_strays(lanes, own, start, shown, length, wrapped)
    result = wrapped
    if within is not None:
        result = emitter.alu(lir.SELECT, within, wrapped, lanes.constant(OUTSIDE.bits))
    if indices.is_written_once(target):
        emitter.offsets[key_of(target)] = Offset(emitter.pin(wrapped), within, tests.reach)
    lanes.write(target, result)


def _as_dword(lanes: Lanes, index: Value) -> Value:
    emitter, type = lanes.emitter, index.type
    assert type is not None
    if type.size == u64.size:
        index = emitter.alu(
            lir.MIN, emitter.reinterpret(index, u64), lanes.constant(u32.all_ones, u64)
        )
    elif type.is_signed:
        index = emitter.convert(index, i32)
    return emitter.convert(index, u32)


def _note_strays(lanes: Lanes, passes: Value, base: Value, *shown: Value) -> None:
    """A base that is outside already is the fault of an earlier index."""
    emitter = lanes.emitter
    strays = emitter.alu(lir.NOT, passes)
    if not isinstance(base, Const):
        is_sound = emitter.compare(lir.CMP_NE, base, lanes.constant(OUTSIDE.bits))
        strays = emitter.alu(lir.AND, strays, is_sound)
    acting = lanes.enable or emitter.enabled(lanes.count)
    emitter.effect(lir.STRAY, *shown, enable=emitter.alu(lir.AND, acting, strays))
