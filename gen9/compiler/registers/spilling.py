"""Spill code: a spilled register's bytes visit the registers set aside, one instruction long.

Spills and fills move whole registers under NoMask. So a write that leaves bytes which matter, to
its own lanes or to waiting ones, is preceded by a fill as a read is.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import ir
from gen9.compiler.payload import HEADER
from gen9.compiler.registers.demands import Demands
from gen9.machine.instruction import GRF_BYTES
from ir.addresses import SCRATCH_BASE_BYTE
from ir.analysis.footprints import byte_range, extent_of
from ir.analysis.thread_liveness import Step
from ir.message import MessageKind
from ir.operands import SCALAR, SCRATCH_SURFACE, Operand
from ir.program import array_offsets

_REACH = 128 << 10  # of a scratch message's offset; past it, the header's base has to move
_BLOCK_LENGTHS = (4, 2, 1)


class Visit(NamedTuple):
    """Some of a spilled register, counted in general registers from its start."""

    key: int  # the register's index
    first: int
    end: int

    @property
    def bytes(self) -> int:
        return byte_range(self.first * GRF_BYTES, (self.end - self.first) * GRF_BYTES)


def visits(instruction: ir.Instruction, step: Step, places: Mapping[int, int]) -> list[Visit]:
    if all(a.key < 0 or a.key in places for a in step.reads + step.writes):
        return []
    extents = [(a.key, *extent_of(a.bytes)) for a in step.reads + step.writes if a.key >= 0]
    extents += (
        (span.start.index, span.start.offset, span.start.offset + span.length * GRF_BYTES)
        for span in instruction.results + instruction.sources
        if isinstance(span, ir.Span) and isinstance(span.start, ir.VReg)
    )
    found: list[Visit] = []
    for index, start, end in sorted(extent for extent in extents if extent[0] not in places):
        visit = Visit(index, start // GRF_BYTES, -(-end // GRF_BYTES))
        if found and found[-1].key == index and found[-1].end > visit.first:
            visit = Visit(index, found[-1].first, max(found.pop().end, visit.end))
        found.append(visit)
    return found


def scratch_slots(demands: Demands, places: Mapping[int, int]) -> tuple[dict[int, int], int]:
    """Where each spilled register starts in scratch memory, and how much of that there is."""
    slots, end = {}, array_offsets(demands.program.private_arrays)[-1]
    for demand in demands.all:
        if demand.key not in places:
            slots[demand.key] = end + -end % GRF_BYTES
            end = slots[demand.key] + max(demand.size, GRF_BYTES)
    return slots, end


def room_for_visits(demands: Demands, places: Mapping[int, int]) -> int:
    """How many general registers must be set aside."""
    slots, end = scratch_slots(demands, places)
    if not slots:
        return 0
    return (end > _REACH) + max(
        sum(visit.end - visit.first for visit in visits(instruction, step, places))
        for block, steps in zip(demands.program.blocks, demands.liveness.steps, strict=True)
        for instruction, step in zip(block.instructions, steps, strict=False)
    )


def transfer(
    kind: MessageKind, registers: range, offset: int, spare: int, location: ir.Location | None
) -> Iterator[ir.Instruction]:
    """Between general registers and scratch memory. Register `spare` may hold a header."""

    def instruction(opcode: str, lanes: int, result: Operand, *sources: Operand) -> ir.Instruction:
        return ir.Instruction(opcode, [result], sources, lanes, no_mask=True, location=location)

    while registers:
        length, header = next(n for n in _BLOCK_LENGTHS if n <= len(registers)), HEADER
        if offset >= _REACH:
            header = ir.Grf(spare, ir.u32)
            base = header.view(offset=SCRATCH_BASE_BYTE)
            yield instruction("mov", 8, header, HEADER)
            moved = ir.Imm.of(offset - offset % _REACH)
            yield instruction("add", 1, base, base.view(region=SCALAR), moved)
        data = ir.Span(ir.Grf(registers.start, ir.u32), length)
        message = ir.Message(kind, header=True, offset=offset % _REACH, registers=length)
        response, sent = (data, ir.Null()) if kind is MessageKind.fill else (ir.Null(), data)
        surface = ir.Surface(SCRATCH_SURFACE)
        yield instruction(
            "surface_message", 8, response, surface, message, ir.Span(header, 1), sent
        )
        registers, offset = registers[length:], offset + length * GRF_BYTES
