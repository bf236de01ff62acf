"""Block messages: consecutive dwords from one address, which the header holds."""

from __future__ import annotations

import ir
from gen9.lift.emitter import LiftEmitter, Number
from gen9.lift.memory_map import MemoryMap
from gen9.lift.sends.registers import MessageRegisters
from gen9.lift.sends.routes import (
    GLOBAL_OFFSET,
    Route,
    When,
    access,
    lane_numbers,
    routes_by_address,
    surface_memory,
    surface_offset,
)
from gen9.machine.messages import Kind, Message
from gen9.machine.messages.message import OWORD_BYTES
from ir.addresses import NOWHERE
from ir.instruction import Predicate, PredicateMode
from ir.operands import SCALAR

_OWORD_DWORDS = OWORD_BYTES // 4


def lift_block(
    e: LiftEmitter, message: Message, registers: MessageRegisters, memory: MemoryMap
) -> None:
    lanes = e.exec_size, e.channel_offset, e.no_mask
    e.use_lanes(1, no_mask=True)
    start = _start(e, message, registers).view(region=SCALAR)
    high = e.value("mov", ir.u32, registers.header(1)).view(region=SCALAR) if message.a64 else None
    e.use_lanes(*lanes)

    when = _use_block_lanes(e, message)
    if high is None:
        routes = [Route(surface_memory(message, memory), when)]
    else:
        routes = routes_by_address(e, message, memory, high, when)
    first = e.value("add", ir.u32, e.value("shl", ir.u32, lane_numbers(e), 2), start)
    block = registers.data(0, ir.u32) if message.writes else registers.response(0, ir.u32)
    for byte in range(0, message.size, 4 * e.exec_size):
        offset = e.value("add", ir.u32, first, byte) if byte else first
        part = block
        if not isinstance(block, ir.Null):
            part = block.view(offset=byte + message.high * message.size)
        if message.writes:
            access(e, routes, "store", (), offset, part)
        else:
            access(e, routes, "load", part, offset)


def _start(e: LiftEmitter, message: Message, registers: MessageRegisters) -> ir.VReg:
    """The block's byte offset, where the response cannot overwrite it."""
    if message.a64:  # clamped, so that no dword wraps to the start of the buffer below
        return e.value("min", ir.u32, registers.header(0), NOWHERE)
    address: Number = registers.header(GLOBAL_OFFSET)
    if message.kind is Kind.scratch:
        address = ir.Imm.of(message.offset)
    elif message.aligned:
        address = e.value("mul", ir.u32, address, OWORD_BYTES)
    offset = surface_offset(e, message, registers, address)
    return offset if isinstance(offset, ir.VReg) else e.value("mov", ir.u32, offset)


def _use_block_lanes(e: LiftEmitter, message: Message) -> When:
    """Sets lanes that take a dword each of one part of the block. Gives those that act.

    Every part has the same channels: 16 of them if the instruction has as many, and else 8.
    """
    dwords, skipped = message.size // 4, _OWORD_DWORDS * message.high
    if e.no_mask and e.predicate is None:
        e.use_lanes(min(dwords, 16), no_mask=True)
        return None
    lanes = e.exec_size, e.channel_offset, e.no_mask
    period = 16 if e.exec_size >= 16 else 8
    base, group = e.channel_offset - e.channel_offset % period, _channel_group(message, period)
    if group == 1 and e.exec_size >= period:
        e.use_lanes(min(dwords, period), base + skipped, e.no_mask)
        return e.predicate
    e.use_lanes(period, base, no_mask=True)
    enabled = e.logic("mov", ir.FlagImm(False))
    e.use_lanes(*lanes)
    e.emit("flag_mov", enabled, ir.FlagImm(True), predicate=e.predicate)
    e.use_lanes(min(dwords, period), base + skipped, no_mask=True)
    return enabled if group == 1 else Predicate(enabled, False, PredicateMode.any, group)


def _channel_group(message: Message, period: int) -> int:
    """How many dwords move together if any of their channels is enabled."""
    if message.kind is Kind.scratch:
        return 1 if message.dword_mode else _OWORD_DWORDS
    if message.writes:
        return 1
    return _OWORD_DWORDS if message.aligned else period
