"""Names and numbers the handlers, for both the packer and the code that defines them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ir import opcodes
from ir.opcode import Trait
from ir.types import u8, u16, u32, u64
from sim.engines.interpreter.layout import stored_type
from sim.engines.llvm.alu import SIGNATURES
from sim.lir.code import LaneType


class Handler(NamedTuple):
    name: str
    type: LaneType = None  # of the result, or of the memory that is accessed
    arguments: tuple[LaneType, ...] = ()  # of an ALU operation
    masked: bool = False  # whether it keeps the result's other lanes
    memory: str = ""  # "private"; or "buffer" for an atomic that other workers may race with


def _handlers() -> Iterator[Handler]:
    for name, result, arguments in SIGNATURES:
        yield Handler(name, result, arguments)
        # The rest are rare, and take a masked move after them.
        if name == "mov" or all(stored_type(t).bits == 32 for t in (result, *arguments)):
            yield Handler(name, result, arguments, masked=True)
    for bits in (u8, u16, u32, u64):
        yield from (Handler(name, bits) for name in ("load", "store", "shuffle", "broadcast"))
        yield Handler("load", bits, masked=True)
        yield from (Handler(name, bits, memory="private") for name in ("load", "store"))
    for opcode in opcodes.OPCODES.values():
        if opcode.has(Trait.ATOMIC):
            for type in opcode.types:
                yield from (Handler(opcode.name, type, memory=memory) for memory in ("", "buffer"))
    yield from (Handler("system_value", u32, masked=masked) for masked in (False, True))
    yield Handler("ballot", u32)
    yield from map(Handler, ("fence", "hook", "leave", "choose_of_8", "choose_of_32"))


NUMBERS: dict[Handler, int] = {handler: number for number, handler in enumerate(_handlers())}
