"""Reads several dwords from an address that all lanes share, packed into one or two registers.

A buffer has block messages for that. They read 4, 8 or 16 dwords, and each is tested against the
buffer's end by itself. A block never passes the last dword that the program reads, so it strays
only if the program does. Where no block fits, and in shared memory, for which Gen9 has none, each
lane of an ordinary message reads one dword.
"""

from __future__ import annotations

import functools

import attrs

import ir
from gen9.compiler.operands import Value
from gen9.machine.instruction import GRF_BYTES
from ir.analysis.memory import written_memory
from ir.message import BLOCK_DWORDS, BLOCK_OFFSET_BYTE, DWORD_BYTES, MOST_COMPONENTS, MessageKind
from ir.opcodes import SURFACE_READ
from ir.operands import SCALAR, SCRATCH_SURFACE, SHARED_SURFACE, Operand
from ir.passes.editor import Editor

_MOST_POOLED = 8  # tables of distances that are set once, at the start


class BlockReads:
    """Emits the messages for a `surface_read` that has many results."""

    def __init__(self, editor: Editor) -> None:
        self.e = editor
        self._tables: dict[bytes, ir.VReg] = {}

    def read(self, load: ir.Instruction) -> bool:
        """Emits one message for a scalar load, if that is better than one in a single lane."""
        surface, offset = load.sources
        wanted = {n: r for n, r in enumerate(load.results) if not isinstance(r, ir.Null)}
        if len(wanted) < 2 or load.exec_size > 1 or not load.no_mask or load.predicate:
            return False
        if load.volatile or surface in (ir.MEMORY, ir.Surface(SCRATCH_SURFACE)):
            return False
        assert isinstance(offset, Value)
        offset = offset if isinstance(offset, ir.Imm) else offset.view(region=SCALAR)
        if block := self._choose_block(surface, offset, [*wanted]):
            response = self._block(surface, offset, block)
            places = [n - block.start for n in wanted]
        elif max(wanted) >= MOST_COMPONENTS:
            response, places = self._gather(surface, offset, [*wanted]), [*range(len(wanted))]
        else:
            return False
        self.e.use_lanes_of(load)
        for place, result in zip(places, wanted.values(), strict=True):
            assert isinstance(result, ir.VReg | ir.Grf)
            element = response.view(result.type, offset=place * DWORD_BYTES, region=SCALAR)
            self.e.emit("mov", result, element)
        return True

    def split(self, access: ir.Instruction) -> list[ir.Instruction]:
        """An access as parts that each fit a message. It emits their offsets."""
        if access.opcode is not SURFACE_READ or len(access.results) <= MOST_COMPONENTS:
            return [access]
        (surface, offset), parts = access.sources, []
        type = ir.u64 if surface == ir.MEMORY else ir.u32
        for first in range(0, len(access.results), MOST_COMPONENTS):
            results = access.results[first : first + MOST_COMPONENTS]
            if access.volatile or not all(isinstance(result, ir.Null) for result in results):
                start = self._moved(offset, first, self.e.register(type))
                parts.append(attrs.evolve(access, results=results, sources=(surface, start)))
        return parts

    def _choose_block(self, surface: Operand, offset: Value, wanted: list[int]) -> range | None:
        """The dwords of a block that covers those wanted, counted from the offset."""
        if surface == ir.Surface(SHARED_SURFACE):
            return None
        end = wanted[-1] + 1
        size = next(size for size in BLOCK_DWORDS if size >= end - wanted[0])
        # To read a dword that is not wanted could race with a write to it.
        if size > len(wanted) and surface in self._written:
            return None
        lowest = -(offset.bits // DWORD_BYTES) if isinstance(offset, ir.Imm) else wanted[0]
        return range(end - size, end) if end - size >= lowest else None

    def _block(self, surface: Operand, offset: Value, dwords: range) -> ir.VReg:
        header = self._registers(1)
        self._moved(offset, dwords.start, header.view(offset=BLOCK_OFFSET_BYTE))
        message = ir.Message(MessageKind.block_read, len(dwords), header=True)
        return self._send(surface, message, ir.Span(header, 1), len(dwords))

    def _gather(self, surface: Operand, offset: Value, wanted: list[int]) -> ir.VReg:
        e, lanes = self.e, next(size for size in BLOCK_DWORDS if size >= len(wanted))
        padded = wanted + wanted[-1:] * (lanes - len(wanted))
        distances = self._table(bytes(n * DWORD_BYTES for n in padded))
        message = ir.Message(MessageKind.read, max(lanes, GRF_BYTES // DWORD_BYTES))
        length = message.address_registers(GRF_BYTES)
        addresses = self._registers(length)
        e.use_lanes(lanes, no_mask=True)
        e.emit("add", addresses, distances, offset)
        return self._send(surface, message, ir.Span(addresses, length), lanes)

    def _table(self, distances: bytes) -> ir.VReg:
        if distances in self._tables:
            return self._tables[distances]
        e, is_pooled = self.e, len(self._tables) < _MOST_POOLED
        table = e.register(ir.u8, len(distances), alignment=len(distances))
        type = ir.u32 if e.program.device.low_power or len(distances) == DWORD_BYTES else ir.u64
        for at in range(0, len(distances), type.size):
            bits = ir.Imm(int.from_bytes(distances[at : at + type.size], "little"), type)
            target = table.view(type, offset=at)
            move = ir.Instruction("mov", [target], [bits], 1, no_mask=True, location=e.location)
            (e.prologue if is_pooled else e.code).append(move)
        return self._tables.setdefault(distances, table) if is_pooled else table

    def _moved(self, offset: Operand, dwords: int, target: ir.VReg) -> ir.VReg:
        """Writes an offset that is so many dwords further on."""
        distance = dwords * DWORD_BYTES
        if isinstance(offset, ir.Imm):
            self.e.emit("mov", target, ir.Imm.of(offset.bits + distance, target.type))
        elif distance:
            self.e.emit("add", target, offset, ir.Imm.of(distance, target.type))
        else:
            self.e.emit("mov", target, offset)
        return target

    def _send(self, surface: Operand, message: ir.Message, payload: ir.Span, lanes: int) -> ir.VReg:
        length = message.response_length(GRF_BYTES)
        response = self._registers(length)
        self.e.use_lanes(lanes, no_mask=True)
        sources = surface, message, payload, ir.Null()
        self.e.emit("surface_message", ir.Span(response, length), *sources)
        return response

    def _registers(self, count: int) -> ir.VReg:
        return self.e.register(ir.u32, count * GRF_BYTES // DWORD_BYTES, alignment=GRF_BYTES)

    @functools.cached_property
    def _written(self) -> set[Operand]:
        return written_memory(self.e.program)
