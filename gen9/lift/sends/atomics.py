"""Atomic messages."""

from __future__ import annotations

from collections.abc import Sequence

import ir
from gen9.lift.emitter import LiftEmitter, Number
from gen9.lift.memory_map import MemoryMap
from gen9.lift.sends.registers import MessageRegisters
from gen9.lift.sends.routes import Route, access, lane_routes
from gen9.lift.sends.scattered import element_type
from gen9.machine.messages import AtomicOp, Message
from ir.operands import SCALAR

_OPCODES = {
    AtomicOp.and_: "atomic_and",
    AtomicOp.or_: "atomic_or",
    AtomicOp.xor: "atomic_xor",
    AtomicOp.mov: "atomic_exchange",
    AtomicOp.inc: "atomic_add",
    AtomicOp.dec: "atomic_sub",
    AtomicOp.add: "atomic_add",
    AtomicOp.sub: "atomic_sub",
    AtomicOp.imax: "atomic_max",
    AtomicOp.imin: "atomic_min",
    AtomicOp.umax: "atomic_max",
    AtomicOp.umin: "atomic_min",
    AtomicOp.cmpwr: "atomic_compare_exchange",
    AtomicOp.fmax: "atomic_max",
    AtomicOp.fmin: "atomic_min",
}


def lift_atomic(
    e: LiftEmitter, message: Message, registers: MessageRegisters, memory: MemoryMap
) -> None:
    op, type = message.atomic, _type(message)
    assert op is not None
    routes, offset = lane_routes(e, message, registers, memory, once=op in _OPCODES)
    operands: list[Number] = [registers.data(n, type) for n in range(op.operand_count)]
    operands = operands or [ir.Imm.of(1, type)]
    result = registers.response(0, type)
    if op in _OPCODES:
        access(e, routes, _OPCODES[op], result, offset, *operands)
    else:
        _lane_by_lane(e, op, routes, result, offset, operands)


def _type(message: Message) -> ir.Type:
    if message.atomic in (AtomicOp.fmax, AtomicOp.fmin, AtomicOp.fcmpwr):
        return ir.f32
    type = element_type(message)
    return type.signed if message.atomic in (AtomicOp.imax, AtomicOp.imin) else type


def _lane_by_lane(
    e: LiftEmitter,
    op: AtomicOp,
    routes: Sequence[Route],
    result: ir.Grf | ir.Null,
    offset: Number,
    operands: Sequence[Number],
) -> None:
    """For operations that the IR lacks.

    Nothing can come between a lane's two atomics: a kernel that uses an atomic's result runs its
    workgroups in order, and threads take turns only at barriers.
    """
    first, lanes, type = e.channel_offset, e.exec_size, result.type
    e.use_lanes(1, first, e.no_mask)
    old, new, equal = e.register(type), e.register(type), e.flag()
    for lane in range(lanes):
        e.use_lanes(1, first + lane, e.no_mask)
        place, values = _of_lane(offset, lane), [_of_lane(operand, lane) for operand in operands]
        target = result if isinstance(result, ir.Null) else _of_lane(result, lane)
        if op is AtomicOp.predec:  # the new value is read back, so that out of bounds it is zero
            access(e, routes, "atomic_sub", ir.Null(type), place, *values)
            access(e, routes, "atomic_load", target, place)
            continue
        access(e, routes, "atomic_load", old, place)
        if op is AtomicOp.revsub:
            e.emit("sub", new, values[0], old)
        else:
            modifier = ir.ConditionalModifier("eq", equal)
            e.emit("cmp", ir.Null(type), old, values[0], modifier=modifier)
            e.emit("select", new, equal, values[1], old)
        access(e, routes, "atomic_exchange", target, place, new)


def _of_lane(operand: Number, lane: int) -> Number:
    if isinstance(operand, ir.Imm):
        return operand
    return operand.view(offset=operand.byte_offsets(lane + 1)[lane], region=SCALAR)
