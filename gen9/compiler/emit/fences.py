"""Finds what must be finished before each barrier.

The gateway's barrier orders shared memory only. A write to a buffer may still be on its way when
other threads pass it, and so may a read whose response nothing has used yet.
"""

from __future__ import annotations

import ir
from gen9.compiler.emit.graph import Node
from gen9.compiler.emit.sequences import FENCE as FENCE_CODE
from gen9.compiler.emit.sequences import Encoded, read_register
from gen9.compiler.operands import general_registers
from gen9.machine.instruction import GRF_COUNT
from ir.analysis.waiting import thread_successors
from ir.analysis.worklist import Worklist
from ir.bit_sets import members
from ir.opcodes import BARRIER, FENCE, SURFACE_MESSAGE
from ir.operands import SCRATCH_SURFACE, SHARED_SURFACE, Operand

_MOST_READS = 6  # past that, one fence waits for all
_WRITE = 1 << GRF_COUNT  # the lower bits are the registers that reads are yet to fill


def unfinished_at_barriers(nodes: list[Node]) -> dict[tuple[int, int], int]:
    """The accesses that may be unfinished at each barrier, by its node's index and its position."""
    instructions = [instruction for node in nodes for instruction in node.instructions]
    if not any(instruction.opcode is BARRIER for instruction in instructions):
        return {}
    if not any(_started(instruction) & _WRITE for instruction in instructions):
        return {}
    targets = [[target.index for target in node.targets] for node in nodes]
    following = thread_successors(targets, [node.waiting for node in nodes])
    fenced: dict[tuple[int, int], int] = {}
    on_entry, worklist = [0] * len(nodes), Worklist(range(len(nodes)))
    for index in worklist:
        unfinished = _after(nodes[index], on_entry[index], fenced)
        for successor in following[index]:
            if unfinished & ~on_entry[successor]:
                on_entry[successor] |= unfinished
                worklist.add(successor)
    return fenced


def finish(unfinished: int) -> tuple[Encoded, ...]:
    """The code that waits for some accesses. To read a response is to wait for it."""
    if unfinished & _WRITE or unfinished.bit_count() > _MOST_READS:
        return FENCE_CODE
    return tuple(map(read_register, members(unfinished)))


def _after(node: Node, unfinished: int, fenced: dict[tuple[int, int], int]) -> int:
    for position, instruction in enumerate(node.instructions):
        if instruction.opcode is BARRIER and unfinished:
            fenced[node.index, position] = unfinished
        if instruction.opcode is BARRIER or instruction.opcode is FENCE:
            unfinished = 0
        elif unfinished & ~_WRITE:
            for source in instruction.sources:
                unfinished &= ~_registers(source, instruction.exec_size)
        unfinished |= _started(instruction)
    return unfinished


def _started(instruction: ir.Instruction) -> int:
    if instruction.opcode is not SURFACE_MESSAGE:
        return 0
    surface, message = instruction.sources[:2]
    if isinstance(surface, ir.Surface) and surface.index in (SHARED_SURFACE, SCRATCH_SURFACE):
        return 0
    if isinstance(message, ir.Message) and message.only_reads:
        return _registers(instruction.results[0], instruction.exec_size)
    return _WRITE


def _registers(operand: Operand, lanes: int) -> int:
    numbers = general_registers(operand, lanes)
    return (1 << len(numbers)) - 1 << numbers.start
