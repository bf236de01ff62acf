"""Moves values between lanes."""

from __future__ import annotations

from ir.types import u32
from sim.engines.abi import Report
from sim.engines.llvm.text import constant, vector_type
from sim.engines.native.access.lookups import can_look_up, look_up
from sim.engines.native.frame import Frame
from sim.engines.native.routines import stage
from sim.engines.native.routines.gather import gather
from sim.engines.native.shapes import VARYING
from sim.engines.native.vectors import CHUNK, Vec, every_lane
from sim.lir.code import Const, Op


def shuffled(frame: Frame, op: Op, values: Vec, order: Vec) -> str:
    code, type = frame.code, values.type
    if values.shape.is_uniform or order.shape.is_uniform or order.lanes == 1:
        return code.lane(values, order.text)
    if isinstance(op.args[1], Const) and isinstance(op.args[1].bits, tuple):
        return code.permute(values, op.args[1].bits).text
    assert type is not None
    values, order = code.spread(values), code.spread(order)
    if type.size == u32.size and values.lanes >= CHUNK and can_look_up(values.lanes, order.lanes):
        bits = code.emit(f"bitcast {values.typed} to {vector_type(u32, values.lanes)}")
        whole, starts = Vec(bits, VARYING, u32, values.lanes), range(0, values.lanes, CHUNK)
        chunks = [code.permute(whole, range(start, start + CHUNK)).text for start in starts]
        return look_up(code, chunks, order, type)
    table = frame.invariant("alloca [32 x i64], align 32")
    code.do(f"store {values.typed}, ptr {table}, align 32")
    offsets = code.emit(f"mul {order.typed}, {constant(u32, order.lanes, type.size)}")
    code.do(f"store {order._replace(text=offsets).typed}, ptr %stage, align 32")
    routine = frame.routines.get(gather, type.unsigned, False)
    code.do(
        f"call fastcc void {routine}(ptr {table}, i64 256, "
        f"i32 {code.bits(every_lane(order.lanes))}, ptr %stage, "
        f"ptr {frame.report(Report.OUT_OF_BOUNDS)}, i64 {op.origin + 1})"
    )
    vector = vector_type(type, order.lanes)
    return code.emit(f"load {vector}, ptr {code.at('%stage', stage.DATA)}, align 32")
