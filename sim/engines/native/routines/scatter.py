"""Stores and uncontended atomics. Leading chunks that are full and in bounds take one test each."""

from __future__ import annotations

from ir.types import Type, u32
from sim.engines.llvm.text import constant, element_type, vector_type
from sim.engines.native.routines.each_lane import each_lane, one_lane
from sim.engines.native.routines.stage import DWORDS, FULL_CHUNK, offset_at, past_offsets
from sim.engines.native.vectors import CHUNK, Code
from sim.lir import opcodes as lir


def scatter(code: Code, type: Type, opcode: lir.Opcode, wraps: bool) -> None:
    past, element = past_offsets(code, "%last"), element_type(type)
    code.jump("chunk")
    code.start("chunk")
    code.do("%first = phi i64 [0, %entry], [%after, %stored]")
    code.do("%pending = phi i32 [%lanes, %entry], [%unstored, %stored]")
    own = code.emit(f"shl i32 {FULL_CHUNK}, {code.emit('trunc i64 %first to i32')}")
    code.unless(code.emit(f"icmp eq i32 {code.emit(f'and i32 %pending, {own}')}, {own}"), "each")
    place = code.emit("getelementptr i32, ptr %stage, i64 %first")
    data = code.emit(f"getelementptr {element}, ptr %data, i64 %first")
    offsets = code.emit(f"load {DWORDS}, ptr {place}, align 4")
    fits = code.emit(f"icmp ult {DWORDS} {offsets}, {past}")
    if opcode is not lir.STORE:
        spare = code.emit(f"and {DWORDS} {offsets}, {constant(u32, CHUNK, type.size - 1)}")
        aligned = code.emit(f"icmp eq {DWORDS} {spare}, zeroinitializer")
        fits = code.emit(f"and <{CHUNK} x i1> {fits}, {aligned}")
    code.unless(code.all(code.mask(fits, CHUNK)), "each")
    if opcode is lir.STORE:
        _store_run(code, type, place, offsets, data)
    for lane in range(CHUNK):
        address = code.at("%base", offset_at(code, place, lane))
        one_lane(code, type, opcode, False, address, code.at(data, lane * type.size))
    code.jump("stored")

    code.start("stored")
    code.do(f"%after = add i64 %first, {CHUNK}")
    code.do(f"%unstored = xor i32 %pending, {own}")
    code.branch(code.emit("icmp eq i32 %unstored, 0"), "done", "chunk")
    code.start("each")
    each_lane(code, type, opcode, False, wraps, "%pending")


def _store_run(code: Code, type: Type, place: str, offsets: str, data: str) -> None:
    """Leaves for `stored` if the offsets are consecutive."""
    vector, head = vector_type(type, CHUNK), offset_at(code, place, 0)
    steps = constant(u32, CHUNK, tuple(range(0, CHUNK * type.size, type.size)))
    heads = code.splat(code.emit(f"trunc i64 {head} to i32"), u32, CHUNK)
    wanted = code.emit(f"add {DWORDS} {heads}, {steps}")
    same = code.all(code.mask(code.emit(f"icmp eq {DWORDS} {offsets}, {wanted}"), CHUNK))
    end = code.emit(f"add i64 {head}, {(CHUNK - 1) * type.size}")  # the offsets may have wrapped
    code.branch(
        code.emit(f"and i1 {same}, {code.emit(f'icmp sle i64 {end}, %last')}"), "run", "apart"
    )
    code.start("run")
    values = code.emit(f"load {vector}, ptr {data}, align 1")
    code.do(f"store {vector} {values}, ptr {code.at('%base', head)}, align 1")
    code.jump("stored")
    code.start("apart")
