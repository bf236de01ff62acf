"""Lifts a `send` to loads, stores and atomics."""

from __future__ import annotations

from gen9.lift.emitter import LiftEmitter, NotModelledError
from gen9.lift.memory_map import MemoryMap
from gen9.lift.sends.atomics import lift_atomic
from gen9.lift.sends.blocks import lift_block
from gen9.lift.sends.registers import MessageRegisters
from gen9.lift.sends.scattered import lift_read, lift_write
from gen9.machine.instruction import Instruction
from gen9.machine.messages import Kind, describe, lengths, message_of


def lift_send(e: LiftEmitter, instruction: Instruction, memory: MemoryMap) -> None:
    """The caller ends the thread, and puts a barrier at the `wait` that follows its message."""
    send, stated, message = instruction.send, lengths(instruction), message_of(instruction)
    assert send is not None
    if stated is None:
        raise NotModelledError("a message descriptor that comes from a0")
    if message is None:
        raise NotModelledError(f"the message '{describe(send)}'")
    if message.kind is Kind.end_of_thread and not send.end_of_thread:
        raise NotModelledError("a spawner message without {EOT}")
    if message.kind is Kind.fence:
        e.use_lanes(e.builder.width)
        e.emit("fence", ())
    if not message.accesses_memory:
        return

    registers = MessageRegisters(e, instruction, message, stated)
    if message.is_block:
        lift_block(e, message, registers, memory)
        return
    e.use_lanes(min(e.exec_size, message.lanes), e.channel_offset, e.no_mask)
    lift = lift_atomic if message.atomic else lift_write if message.writes else lift_read
    lift(e, message, registers, memory)
