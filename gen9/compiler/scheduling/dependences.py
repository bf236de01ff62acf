"""Which instructions of a block must keep their order."""

from __future__ import annotations

import functools
import operator
from collections.abc import Container, Hashable, Sequence
from typing import TypeAlias

import ir
from gen9.machine.instruction import FLAG_HALF_BITS, GRF_BYTES
from ir.analysis.thread_liveness import Step
from ir.opcodes import SURFACE_MESSAGE, Opcode, Trait
from ir.operands import SCRATCH_SURFACE, SHARED_SURFACE, Operand

# A store of state, and a mask of the parts of it that are touched.
_Touch: TypeAlias = tuple[Hashable, int]

_ALL = -1
_KEY_AND_BYTES = operator.itemgetter(0, 1)
_FLAGS = {ir.ArfName.f0: "f0", ir.ArfName.f1: "f1"}
_MEMORIES = {SHARED_SURFACE: "shared", SCRATCH_SURFACE: "scratch"}  # any two buffers may be one
_EFFECTS = Trait.ORDERS | Trait.READS_MEMORY | Trait.WRITES_MEMORY
_UNPLACED = frozenset({ir.VReg, ir.Imm, ir.Null, ir.VFlag, ir.Surface, ir.Message})


@functools.cache
def is_movable(opcode: Opcode) -> bool:
    """Whether an instruction of this opcode may move, and others may move across it.

    A barrier, a fence and an access of unknown reach may not.
    """
    return opcode is SURFACE_MESSAGE or not opcode.has(_EFFECTS)


def find_dependences(
    instructions: Sequence[ir.Instruction], steps: Sequence[Step], constants: Container[int | None]
) -> list[dict[int, bool]]:
    """For each instruction, the earlier ones that it follows, and if it waits for their results.

    `constants` are the surfaces that nothing can write.
    """
    writers: dict[Hashable, list[tuple[int, int]]] = {}
    readers: dict[Hashable, list[tuple[int, int]]] = {}
    found = []
    for position, (instruction, step) in enumerate(zip(instructions, steps, strict=True)):
        reads, writes = _touches(instruction, step, constants)
        earlier: dict[int, bool] = {}
        for key, mask in reads + writes:
            for other, written in writers.get(key, ()):
                if written & mask:  # messages to one memory keep their order with no wait
                    earlier[other] = type(key) is not tuple or earlier.get(other, False)
        for key, mask in reads:
            readers.setdefault(key, []).append((position, mask))
        for key, mask in writes:
            if key in readers or key in writers:
                for other, read in readers.get(key, ()):
                    if read & mask and other != position:
                        earlier.setdefault(other, False)
                for users in (readers, writers):  # what follows this follows all that it follows
                    users[key] = [(n, rest) for n, m in users.get(key, ()) if (rest := m & ~mask)]
            writers.setdefault(key, []).append((position, mask))
        found.append(earlier)
    return found


def _touches(
    instruction: ir.Instruction, step: Step, constants: Container[int | None]
) -> tuple[list[_Touch], list[_Touch]]:
    reads: list[_Touch] = list(map(_KEY_AND_BYTES, step.reads))
    writes: list[_Touch] = list(map(_KEY_AND_BYTES, step.writes))
    for operands, touches in ((instruction.sources, reads), (instruction.results, writes)):
        for operand in operands:
            if type(operand) not in _UNPLACED:
                touches += _physical(operand, instruction)
                if isinstance(operand, ir.Indirect):
                    reads.append(("a0", _ALL))
    if instruction.predicate:
        whole = instruction.predicate.mode.name != "lane"
        reads += [
            (key, _ALL if whole else mask)
            for key, mask in _physical(instruction.predicate.flag, instruction)
        ]
    if instruction.modifier:
        writes += _physical(instruction.modifier.flag, instruction)
    if instruction.opcode is SURFACE_MESSAGE:
        surface, message = instruction.sources[:2]
        assert isinstance(surface, ir.Surface)
        assert isinstance(message, ir.Message)
        if surface.index not in constants:
            memory = "memory", _MEMORIES.get(surface.index, "buffers")
            (reads if message.only_reads else writes).append((memory, _ALL))
        if instruction.volatile:
            writes.append((("memory", "volatile"), _ALL))
    return reads, writes


def _physical(operand: Operand, instruction: ir.Instruction) -> list[_Touch]:
    """The physical state that an operand touches.

    A mask has a bit for each byte of the general registers, and for each bit of a flag.
    """
    lanes = instruction.exec_size
    if isinstance(operand, ir.PhysicalFlag):
        first = FLAG_HALF_BITS * operand.half + instruction.channel_offset
        return [(f"f{operand.register}", (1 << lanes) - 1 << first)]
    if isinstance(operand, ir.Grf):
        return [("grf", _mask(operand, lanes, 1) << operand.number * GRF_BYTES)]
    if isinstance(operand, ir.Span) and isinstance(start := operand.start, ir.Grf):
        first = start.number * GRF_BYTES + start.offset
        return [("grf", (1 << operand.length * GRF_BYTES) - 1 << first)]
    if isinstance(operand, ir.Indirect):
        return [("grf", _ALL)]
    if isinstance(operand, ir.Arf):
        if operand.name in _FLAGS:
            return [(_FLAGS[operand.name], _mask(operand, lanes, 8))]
        return [("a0" if operand.name is ir.ArfName.a0 else "other", _ALL)]
    return []


@functools.lru_cache(maxsize=1024)
def _mask(operand: ir.Grf | ir.Arf, lanes: int, bits_per_byte: int) -> int:
    element = (1 << operand.type.size * bits_per_byte) - 1
    return sum(element << offset * bits_per_byte for offset in set(operand.byte_offsets(lanes)))
