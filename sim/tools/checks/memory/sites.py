"""What an access is, in the source and in machine code."""

from __future__ import annotations

from typing import NamedTuple

import ir
from gen9.machine.codec import decode_one
from gen9.machine.messages import Kind, Message, message_of
from ir.message import Message as SurfaceMessage
from ir.message import MessageKind
from sim.engines.interpreter.layout import stored_type
from sim.lir import opcodes as lir
from sim.lir.code import Op, Space, SpaceKind
from sim.runtime.launch import Launch
from sim.tools.checks.memory.hook.layout import Role, Use

_USES = {lir.LOAD: Use.READ, lir.STORE: Use.WRITE, lir.ATOMIC_LOAD: Use.ATOMIC_READ}


class Site(NamedTuple):
    number: int
    role: Role
    op: Op
    indices: frozenset[int] = frozenset()  # the origins of the `index`es behind an access's offset

    @property
    def space(self) -> Space:
        assert self.op.space is not None
        return self.op.space

    @property
    def size(self) -> int:
        return stored_type((self.op.result or self.op.args[-1]).type).size

    @property
    def use(self) -> Use:
        return _USES.get(self.op.opcode, Use.ATOMIC_WRITE)

    def instruction(self, launch: Launch) -> ir.Instruction | None:
        piece = launch.prepared.kernel.origins[self.op.origin]
        return piece if isinstance(piece, ir.Instruction) else None

    def message(self, launch: Launch) -> Message | None:
        """Of the machine instruction, if it is a `send`."""
        location = launch.prepared.kernel.origins[self.op.origin].location
        if launch.binary is None or location is None or location.byte_offset is None:
            return None
        instruction = decode_one(launch.binary.code, location.byte_offset)
        return message_of(instruction) if instruction.send else None

    def may_be_subgroup_block(self, launch: Launch) -> bool:
        """In OpenCL's subgroup block reads and writes, each lane has only its own part."""
        if launch.binary is None or launch.binary.producer == "gen9sim":
            return False
        message = self.message(launch)
        return message is not None and "block" in message.kind.name

    def alignment(self, launch: Launch) -> int:
        """Messages that move bytes may start anywhere."""
        if launch.binary:
            message = self.message(launch)
            return 1 if message is None or message.kind is Kind.byte_scattered else self.size
        instruction = self.instruction(launch)
        moves_bytes = instruction is not None and any(
            isinstance(source, SurfaceMessage)
            and source.kind in (MessageKind.byte_read, MessageKind.byte_write)
            for source in instruction.sources
        )
        return 1 if moves_bytes or self.space.kind is SpaceKind.REGISTERS else self.size
