"""Reads and writes with an address for each lane."""

from __future__ import annotations

import ir
from gen9.lift.emitter import LiftEmitter, Number
from gen9.lift.memory_map import MemoryMap
from gen9.lift.sends.registers import MessageRegisters
from gen9.lift.sends.routes import access, lane_routes
from gen9.machine.messages import Message


def lift_read(
    e: LiftEmitter, message: Message, registers: MessageRegisters, memory: MemoryMap
) -> None:
    type = element_type(message)
    routes, offset = lane_routes(e, message, registers, memory, once=len(message.components) == 1)
    if type.size < ir.u32.size:
        narrow = e.register(type)
        access(e, routes, "load", narrow, offset)
        e.emit("convert", registers.response(0, ir.u32), narrow, predicate=e.predicate)
        return
    for position, component in enumerate(message.components):
        place = _advanced(e, message, offset, component)
        access(e, routes, "load", registers.response(position, type), place)


def lift_write(
    e: LiftEmitter, message: Message, registers: MessageRegisters, memory: MemoryMap
) -> None:
    routes, offset = lane_routes(e, message, registers, memory, once=False)
    for position, component in enumerate(message.components):
        data = registers.data(position, element_type(message))
        access(e, routes, "store", (), _advanced(e, message, offset, component), data)


def element_type(message: Message) -> ir.Type:
    return ir.Type(f"u{8 * message.size}")


def _advanced(e: LiftEmitter, message: Message, offset: Number, component: int) -> Number:
    if not component:
        return offset
    # The low half of a 64-bit address must not wrap to the start of the buffer below.
    place, step = e.register(ir.u32), ir.Imm.of(component * message.size)
    e.emit("add", place, offset, step, saturate=message.a64)
    return place
