"""What an instruction counts for each time that it is issued, in the IR and in machine code."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import ir
from gen9.machine.instruction import GRF_BYTES, VectorImm
from gen9.machine.instruction import Instruction as MachineInstruction
from gen9.machine.messages import Kind, message_of
from gen9.machine.opcodes import FORMS, Form
from ir import opcodes
from ir.blocks import Terminator
from ir.message import MessageKind
from ir.opcodes import Trait

# fmt: off
_MOVES = frozenset((
    "mov", "convert", "select", "undef", "parallel_copy", "uniform", "array_length", "flag_mov",
    "shuffle",
))
_MATH = frozenset((
    "quotient", "remainder", "div", "rcp", "sqrt", "rsqrt", "exp2", "log2", "pow", "sin", "cos",
))
# fmt: on
_MACHINE_MOVES = frozenset(("mov", "movi", "smov", "csel"))


class Nature(NamedTuple):
    class_name: str
    barriers: int = 0
    spill_bytes: int = 0
    fill_bytes: int = 0


def nature_in_ir(piece: ir.Instruction | Terminator) -> Nature:
    if not isinstance(piece, ir.Instruction):
        return Nature("branch")
    opcode = piece.opcode
    if opcode.has(Trait.ORDERS):
        return Nature("sync", barriers=int(opcode is opcodes.BARRIER))
    if opcode.has(Trait.READS_MEMORY | Trait.WRITES_MEMORY):
        message = piece.sources[1]
        if isinstance(message, ir.Message) and message.moves_registers:
            return _transfer(message.registers * GRF_BYTES, message.kind is MessageKind.spill)
        return Nature("memory")
    if opcode.name in _MOVES or opcode.has(Trait.SYSTEM_VALUE):
        return Nature("move")
    if opcode.name in _MATH:
        return Nature("math")
    # A comparison's result says nothing of what it compares.
    operands = piece.sources if opcode is opcodes.CMP else piece.results
    return _arithmetic(getattr(operand, "type", None) for operand in operands)


def nature_in_machine_code(instruction: MachineInstruction) -> Nature:
    opcode, form = instruction.opcode, FORMS[instruction.opcode]
    if instruction.send:
        message = message_of(instruction)
        assert message is not None  # or it would not have lifted
        if message.kind is Kind.scratch:
            return _transfer(message.size, message.writes)
        if message.accesses_memory:
            return Nature("memory")
        return Nature("branch" if message.kind is Kind.end_of_thread else "sync")
    if form is Form.BRANCH or opcode == "illegal":
        return Nature("branch")
    if form in (Form.WAIT, Form.BARE):
        return Nature("sync", barriers=int(form is Form.WAIT))
    if form is Form.MATH:
        return Nature("math")
    if opcode in _MACHINE_MOVES or (opcode == "sel" and instruction.condition is None):
        return Nature("move")
    result = None if opcode in ("cmp", "cmpn") else instruction.destination
    operands = (result, *instruction.sources)
    return _arithmetic(o.type for o in operands if o and not isinstance(o, VectorImm))


def _transfer(size: int, is_spill: bool) -> Nature:
    return Nature("memory", spill_bytes=size) if is_spill else Nature("memory", fill_bytes=size)


def _arithmetic(types: Iterable[ir.Type | None]) -> Nature:
    known = [type for type in types if type is not None]
    if any(type.size == ir.u64.size for type in known):
        return Nature("64-bit")
    return Nature("float" if any(type.is_float for type in known) else "integer")
