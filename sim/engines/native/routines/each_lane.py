"""Any access, one enabled lane after another. It is the quickest routine to compile."""

from __future__ import annotations

from ir.types import Type, u32
from sim.engines.llvm.alu import emit_alu
from sim.engines.llvm.text import constant, element_type, vector_type
from sim.engines.native.routines.stage import DATA, MASK, SECOND, for_each_lane, wrapped
from sim.engines.native.shapes import VARYING
from sim.engines.native.vectors import Code, Vec
from sim.lir import opcodes as lir

_MOST_LANES = 32


def each_lane(
    code: Code,
    type: Type,
    opcode: lir.Opcode,
    contended: bool,
    wraps: bool = False,
    lanes: str = "%lanes",
) -> None:
    """`contended`: other workers use the memory too."""
    element = element_type(type)
    with for_each_lane(code, lanes, "done") as (lane, offset):
        if wraps:
            offset = wrapped(code, offset, "%who")
        slot = code.emit(f"getelementptr {element}, ptr %data, i64 {lane}")
        fits = code.emit(f"icmp sle i64 {offset}, %last")
        if opcode.is_atomic:
            spare = code.emit(f"and i64 {offset}, {type.size - 1}")
            fits = code.emit(f"and i1 {fits}, {code.emit(f'icmp eq i64 {spare}, 0')}")
        code.unless(fits, "fault")
        one_lane(code, type, opcode, contended, code.at("%base", offset), slot)
        code.jump("next")
        code.start("fault")
        code.do("store i64 %who, ptr %note")
        code.do(f"store {element} {constant(type, 0, 0)}, ptr {slot}")
        code.jump("next")
        code.start("next")


def each_in_run(code: Code, type: Type, opcode: lir.Opcode) -> None:
    """The stage has only the first offset and the stride, and says which lanes are enabled."""
    first, stride = (code.emit(f"load i32, ptr {code.at('%stage', at)}") for at in (0, u32.size))
    dwords, counting = vector_type(u32, _MOST_LANES), tuple(range(_MOST_LANES))
    steps = code.splat(stride, u32, _MOST_LANES)
    steps = code.emit(f"mul {dwords} {steps}, {constant(u32, _MOST_LANES, counting)}")
    offsets = code.emit(f"add {dwords} {code.splat(first, u32, _MOST_LANES)}, {steps}")
    code.do(f"store {dwords} {offsets}, ptr %stage, align 32")
    mask = code.emit(f"load {dwords}, ptr {code.at('%stage', MASK)}, align 32")
    enabled = code.bits(Vec(mask, VARYING, None, _MOST_LANES))
    each_lane(code, type, opcode, False, lanes=code.emit(f"and i32 {enabled}, %lanes"))


def one_lane(
    code: Code, type: Type, opcode: lir.Opcode, contended: bool, address: str, slot: str
) -> None:
    """`slot` holds the lane's operand, and takes its result."""
    element, update = element_type(type), opcode.combiner
    operand = code.emit(f"load {element}, ptr {slot}")
    if not opcode.reads_memory:
        code.do(f"store {element} {operand}, ptr {address}, align 1")
        return
    if contended:  # only updates that commute and give no result are; others run in order
        sign = "u" if update in (lir.MIN, lir.MAX) and not type.is_signed else ""
        code.emit(f"atomicrmw {sign}{update} ptr {address}, i{type.bits} {operand} monotonic")
        return
    old = code.emit(f"load {element}, ptr {address}, align 1")
    if opcode is lir.ATOMIC_COMPARE_EXCHANGE:
        second = code.emit(f"load {element}, ptr {code.at(slot, SECOND - DATA)}")
        equal = code.emit(f"icmp eq {element} {old}, {operand}")
        operand = code.emit(f"select i1 {equal}, {element} {second}, {element} {old}")
    elif update is not None:
        operand = emit_alu(code, update, type, (type, type), 0, (old, operand))
    if opcode.writes_memory:
        code.do(f"store {element} {operand}, ptr {address}, align 1")
    code.do(f"store {element} {old}, ptr {slot}")
