"""Loads, a chunk at a time, since a chunk's addresses are often close where a thread's are not."""

from __future__ import annotations

from ir.types import Type, u32
from sim.engines.llvm import host
from sim.engines.llvm.text import constant, element_type, vector_type
from sim.engines.native.routines.each_lane import each_lane
from sim.engines.native.routines.stage import (
    DWORDS,
    for_each_chunk,
    offset_at,
    past_offsets,
    zeroed_outside,
)
from sim.engines.native.vectors import CHUNK, Code
from sim.lir import opcodes as lir


def gather(code: Code, type: Type, wraps: bool) -> None:
    element, vector = element_type(type), vector_type(type, CHUNK)
    past = past_offsets(code, "%last")
    # Lanes that are out of bounds read offset 0, of the stage if the memory has no such element.
    memory = code.emit(f"select i1 {code.emit('icmp sge i64 %last, 0')}, ptr %base, ptr %stage")
    with for_each_chunk(code, "done") as (first, lanes):
        place = code.emit(f"getelementptr i32, ptr %stage, i64 {first}")
        offsets = code.emit(f"load {DWORDS}, ptr {place}, align 4")
        close, near = _from_window(code, type, place, offsets), code.label
        code.jump("join")

        code.start("scattered")
        inside, all_fit = zeroed_outside(code, place, offsets, past, lanes)
        code.unless(all_fit, "stray")
        code.jump("safe")
        code.start("stray")
        if wraps:  # start again, lane by lane
            code.do(f"store {DWORDS} {offsets}, ptr {place}, align 4")
            each_lane(code, type, lir.LOAD, False, wraps)
        else:
            code.do("store i64 %who, ptr %note")
            code.jump("safe")
        code.start("safe")
        far = "poison"
        for lane in range(CHUNK):
            address = code.at(memory, offset_at(code, place, lane))
            value = code.emit(f"load {element}, ptr {address}, align 1")
            far = code.emit(f"insertelement {vector} {far}, {element} {value}, i32 {lane}")
        far = code.emit(f"select <{CHUNK} x i1> {inside}, {vector} {far}, {vector} zeroinitializer")
        code.jump("join")

        code.start("join")
        result = code.emit(f"phi {vector} [{close}, %{near}], [{far}, %safe]")
        target = code.emit(f"getelementptr {element}, ptr %data, i64 {first}")
        code.do(f"store {vector} {result}, ptr {target}, align 1")


def _from_window(code: Code, type: Type, place: str, offsets: str) -> str:
    """One vector load from the first lane's offset, if it serves every lane; else `scattered`."""
    reach = (CHUNK - 1) * type.size
    head, tail = offset_at(code, place, 0), offset_at(code, place, CHUNK - 1)
    test = code.new_label()
    span = code.emit(f"sub i64 {tail}, {head}")
    code.branch(code.emit(f"icmp ule i64 {span}, {reach}"), test, "scattered")
    code.start(test)
    heads = code.splat(code.emit(f"trunc i64 {head} to i32"), u32, CHUNK)
    steps = code.emit(f"sub {DWORDS} {offsets}, {heads}")
    permutes = type.size == u32.size and host.permutes_dwords()
    if permutes:
        stray = code.emit(f"and {DWORDS} {steps}, {constant(u32, CHUNK, ~reach)}")
    else:
        run = constant(u32, CHUNK, tuple(range(0, reach + 1, type.size)))
        stray = code.emit(f"xor {DWORDS} {steps}, {run}")
    fits = code.mask(code.emit(f"icmp eq {DWORDS} {stray}, zeroinitializer"), CHUNK)
    code.unless(code.all(fits), "scattered")
    code.unless(
        code.emit(f"icmp sle i64 {code.emit(f'add i64 {head}, {reach}')}, %last"), "scattered"
    )
    window = code.emit(f"load {vector_type(type, CHUNK)}, ptr {code.at('%base', head)}, align 1")
    if not permutes:
        return window
    return code.permute_dwords(
        window, code.emit(f"lshr {DWORDS} {steps}, {constant(u32, CHUNK, 2)}")
    )
