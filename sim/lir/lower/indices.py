"""`index` becomes plain arithmetic, then a select of `OUTSIDE` in the lanes that fail its tests."""

from __future__ import annotations

import functools

from ir.addresses import OUTSIDE
from ir.analysis.indices import Indices
from ir.analysis.lanes import key_of
from ir.instruction import Instruction
from ir.operands import Imm
from ir.program import Program
from ir.types import i32, u32, u64
from sim.lir.code import Const, Op, Value
from sim.lir.lower.emitter import Offset
from sim.lir.lower.lanes import Lanes


def is_bounding(op: Op) -> bool:
    """Whether it gives its second argument where its first holds, and `OUTSIDE` elsewhere."""
    last = op.args[-1] if op.name == "select" else None
    return isinstance(last, Const) and last.type is u32 and last.bits == OUTSIDE.bits


def lower_index(instruction: Instruction, lanes: Lanes, program: Program) -> None:
    """A chain has one select for all its tests, so that the sum keeps its lane shape."""
    emitter, indices = lanes.emitter, Indices(program)
    start, index, length, stride = map(lanes.read, instruction.sources[:4])
    source, target = instruction.sources[0], instruction.results[0]
    base = emitter.offsets.get(key_of(source)) or Offset(start, None, indices.reach(source))
    tests, narrow = indices.tests(instruction, base.reach), _as_dword(lanes, index)
    known = emitter.by_index if indices.is_written_once(instruction.sources[1]) else {}

    def with_constant(name: str, bits: int) -> Value:
        """The members of one element share it."""
        if (key := (index, name, bits)) not in known:
            type = None if name == "cmp_lt" else u32
            value = emitter.value(name, type, lanes.count, narrow, lanes.constant(bits))
            known[key] = emitter.pinned(value)
        return known[key]

    if not isinstance(step := instruction.sources[3], Imm):
        scaled: Value = emitter.alu("mul", narrow, stride)
    elif step.bits.bit_count() == 1:
        scaled = with_constant("shl", step.bits.bit_length() - 1)
    else:
        scaled = with_constant("mul", step.bits)
    wrapped = scaled if base.wrapped == lanes.constant(0) else None
    wrapped = wrapped or emitter.alu("add", scaled, base.wrapped)
    within = base.within
    if tests.are_needed:
        truths = [] if tests.limit is None else [with_constant("cmp_lt", tests.limit)]
        if tests.length:
            truths.append(emitter.compare("lt", narrow, length))
        if tests.product:
            high = emitter.alu("mul_high", narrow, stride)
            truths.append(emitter.compare("eq", high, lanes.constant(0)))
        if tests.sum:
            truths.append(emitter.compare("le", scaled, emitter.alu("not", base.wrapped)))
        own = functools.reduce(functools.partial(emitter.alu, "and"), truths)
        within = own if within is None else emitter.alu("and", within, own)
        if lanes.notes:
            shown = index if index.type and index.type.size == u64.size else narrow
            _note_strays(lanes, own, start, shown, length, wrapped)
    result = wrapped
    if within is not None:
        result = emitter.alu("select", within, wrapped, lanes.constant(OUTSIDE.bits))
    if indices.is_written_once(target):
        emitter.offsets[key_of(target)] = Offset(emitter.pinned(wrapped), within, tests.reach)
    lanes.write(target, result)


def _as_dword(lanes: Lanes, index: Value) -> Value:
    emitter, type = lanes.emitter, index.type
    assert type is not None
    if type.size == u64.size:
        index = emitter.alu(
            "min", emitter.reinterpret(index, u64), lanes.constant(u32.all_ones, u64)
        )
    elif type.is_signed:
        index = emitter.convert(index, i32)
    return emitter.convert(index, u32)


def _note_strays(lanes: Lanes, passes: Value, base: Value, *shown: Value) -> None:
    """A base that is outside already is the fault of an earlier index."""
    emitter = lanes.emitter
    strays = emitter.alu("not", passes)
    if not isinstance(base, Const):
        is_sound = emitter.compare("ne", base, lanes.constant(OUTSIDE.bits))
        strays = emitter.alu("and", strays, is_sound)
    acting = lanes.enable or emitter.enabled(lanes.count)
    emitter.effect("stray", *shown, enable=emitter.alu("and", acting, strays))
