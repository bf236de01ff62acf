"""The fixed runs of instructions, as Intel's compiler spells them. r127 is theirs alone."""

from __future__ import annotations

import functools
from typing import NamedTuple

import attrs

import ir
from gen9.machine.codec import template_of
from gen9.machine.control_register import KEEPS_DENORMALS, TOWARD_ZERO
from gen9.machine.flag_use import FLAG_REGISTERS, FlagUse, flag_use
from gen9.machine.instruction import GRF_COUNT, ArfKind, Instruction, Register, Source
from gen9.machine.messages import Kind, Message, Unit, encode_message
from ir.operands import SCALAR

_BARRIER_ID_BITS = 0x8F000000  # of the header's dword 2


class Encoded(NamedTuple):
    """A machine instruction with its bytes and its use of flags."""

    instruction: Instruction  # what `raw` holds, but for the numbers of its general registers
    raw: bytes
    flags: FlagUse


def _encoded(instruction: Instruction) -> Encoded:
    raw = template_of(instruction).encode(range(GRF_COUNT))
    return Encoded(instruction, raw, flag_use(instruction))


def _code(opcode: str, lanes: int, destination: Register | None, *sources: Source) -> Encoded:
    # Nothing but {Switch} makes later instructions wait for a write to these.
    is_state = destination is not None and destination.arf in (ArfKind.cr, ArfKind.n)
    instruction = Instruction(
        opcode=opcode,
        exec_size=lanes,
        no_mask=bool(sources),
        destination=destination,
        sources=sources,
        options=frozenset({"Switch"} if is_state else ()),
    )
    return _encoded(instruction)


def _send(lanes: int, response: Register, payload: Register, message: Message) -> Encoded:
    instruction = Instruction(
        opcode="send",
        exec_size=lanes,
        no_mask=True,
        destination=response,
        sources=(payload,),
        send=encode_message(message),
    )
    return _encoded(instruction)


def _scalar(register: Register, dword: int = 0) -> Register:
    return attrs.evolve(register, offset=4 * dword, region=SCALAR)


def _whole(register: Register) -> Register:
    return attrs.evolve(register, region=ir.Region(8, 8, 1))


_HEADER, _OWN = Register(type=ir.u32), Register(type=ir.u32, number=GRF_COUNT - 1)
_NULL, _CR0, _N0 = (Register(type=ir.u32, arf=a) for a in (ArfKind.null, ArfKind.cr, ArfKind.n))

NOP = _code("nop", 1, None)
TRAP = (_code("illegal", 1, None),)
FENCE = (
    _send(8, _OWN, _HEADER, Message(Unit.data_port_0, Kind.fence, header=True, returns=True)),
    _code("mov", 8, _NULL, _whole(_OWN)),  # stalls until the response says that it is done
)
BARRIER_ID = (_code("and", 8, _OWN, _scalar(_HEADER, 2), ir.Imm(_BARRIER_ID_BITS, ir.u32)),)
BARRIER = (
    _code("mov", 1, _N0, ir.Imm(0, ir.u32)),
    _send(1, _NULL, _OWN, Message(Unit.gateway, Kind.barrier)),
    _code("wait", 1, None, _scalar(_N0)),
)
FLAG_READS = tuple(
    _code("mov", 1, _NULL, _scalar(Register(type=ir.u32, arf=ArfKind.f, number=number)))
    for number in range(len(FLAG_REGISTERS))
)
END_OF_THREAD = (
    _code("mov", 8, _OWN, _whole(_HEADER)),
    _send(8, _NULL, _OWN, Message(Unit.spawner, Kind.end_of_thread)),
)


@functools.cache
def read_register(number: int) -> Encoded:
    """A read that does nothing but wait until a general register is written."""
    return _code("mov", 8, _NULL, _whole(Register(type=ir.u32, number=number)))


@functools.cache
def set_float_mode(mode: ir.FloatMode) -> tuple[Encoded, ...]:
    """Sets cr0 for a mode. A thread may start with denormals kept, so flushing clears bits."""
    flushed = sum(bit for type, bit in KEEPS_DENORMALS.items() if mode.flushes(type))
    wanted = sum(KEEPS_DENORMALS.values()) - flushed | TOWARD_ZERO * mode.rounds_to_zero
    clear = [_code("and", 1, _CR0, _scalar(_CR0), ir.Imm.of(~flushed, ir.u32))] * bool(flushed)
    return (*clear, _code("or", 1, _CR0, _scalar(_CR0), ir.Imm(wanted, ir.u16)))
