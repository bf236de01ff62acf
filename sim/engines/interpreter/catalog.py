"""Names and numbers the handlers, for both the packer and the code that defines them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ir.types import u8, u16, u32, u64
from sim.engines.interpreter.layout import stored_type
from sim.engines.llvm.alu import SIGNATURES
from sim.lir import opcodes as lir
from sim.lir.opcodes import LaneType


class Handler(NamedTuple):
    kind: lir.Opcode | str  # the op that it runs, or the name of a step that is no op
    type: LaneType = None  # of the result, or of the memory that is accessed
    arguments: tuple[LaneType, ...] = ()  # of an ALU operation
    masked: bool = False  # whether it keeps the result's other lanes
    memory: str = ""  # "private"; or "buffer" for an atomic that other workers may race with

    @property
    def opcode(self) -> lir.Opcode:
        assert isinstance(self.kind, lir.Opcode)
        return self.kind


def _handlers() -> Iterator[Handler]:
    for kind, result, arguments in SIGNATURES:
        yield Handler(kind, result, arguments)
        # The rest are rare, and take a masked move after them.
        if kind is lir.MOV or all(stored_type(t).bits == 32 for t in (result, *arguments)):
            yield Handler(kind, result, arguments, masked=True)
    for bits in (u8, u16, u32, u64):
        yield from (Handler(kind, bits) for kind in (lir.LOAD, lir.STORE, lir.SHUFFLE))
        yield Handler("broadcast", bits)
        yield Handler(lir.LOAD, bits, masked=True)
        yield from (Handler(kind, bits, memory="private") for kind in (lir.LOAD, lir.STORE))
    for opcode in lir.OPCODES.values():
        if opcode.is_atomic:
            for type in opcode.types:
                yield from (Handler(opcode, type, memory=memory) for memory in ("", "buffer"))
    yield from (Handler("system_value", u32, masked=masked) for masked in (False, True))
    yield Handler(lir.BALLOT, u32)
    yield from map(Handler, (lir.FENCE, lir.HOOK))
    yield from map(Handler, ("leave", "choose_of_8", "choose_of_32"))


NUMBERS: dict[Handler, int] = {handler: number for number, handler in enumerate(_handlers())}
