"""Removes the moves into a message's payload and out of its response.

A value that is written once can live in its place in the message instead.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import attrs

import ir
from gen9.compiler.operands import is_raw_move, stride_of
from gen9.machine.instruction import GRF_BYTES
from ir.analysis.footprints import byte_range, footprints_of
from ir.message import DWORD_BYTES
from ir.opcodes import SURFACE_MESSAGE
from ir.operands import Operand
from ir.passes.rewrite import with_reads, with_writes

_BRIEF = 32  # instructions


class _ByteRange(NamedTuple):
    """Some bytes of a virtual register."""

    key: int  # the register's index
    start: int
    size: int

    @property
    def bytes(self) -> int:
        return byte_range(self.start, self.size)


class _Reference(NamedTuple):
    """A def or a use of some bytes of a register, with its place in the program."""

    block: int
    position: int
    bytes: int


class _Forwarder:
    """Coalesces the two sides of moves, and records where each range of bytes now lives."""

    def __init__(self, program: ir.Program) -> None:
        self.program = program
        self.reads: dict[int, list[_Reference]] = {}
        self.writes: dict[int, list[_Reference]] = {}
        self.moved: dict[
            int, list[tuple[_ByteRange, _ByteRange]]
        ] = {}  # by register: from where to where
        self._taken: dict[int, int] = {}  # bytes that have moved, or been moved to
        self.dropped: set[tuple[int, int]] = set()
        for number, block in enumerate(program.blocks):
            for position, instruction in enumerate(block.instructions):
                for found, table in zip(
                    footprints_of(instruction), (self.reads, self.writes), strict=True
                ):
                    for key, bytes, _ in found:
                        table.setdefault(key, []).append(_Reference(number, position, bytes))

    def forward(self, move: _Reference, target: _ByteRange, source: _ByteRange) -> None:
        defs, filled = (
            self._overlapping(self.writes, source),
            self._overlapping(self.writes, target),
        )
        if (
            len(defs) != 1
            or len(filled) != 1
            or defs[0][:2] >= move[:2]
            or defs[0].block != move.block
        ):
            return
        definition, copy = self._at(defs[0]), self._at(move)
        lanes = [
            (i.exec_size, i.channel_offset, i.no_mask, i.predicate) for i in (definition, copy)
        ]
        readers = self._overlapping(self.reads, target)
        is_unmasked = definition.no_mask and copy.no_mask and not definition.predicate
        is_covered = lanes[0] == lanes[1] or (is_unmasked and definition.opcode is SURFACE_MESSAGE)
        if not is_covered or any(defs[0][:2] <= r[:2] < move[:2] for r in readers):
            return
        if any(self._taken.get(piece.key, 0) & piece.bytes for piece in (target, source)):
            return
        # One element would keep a whole register of the response, so not for long.
        is_brief = max(target.size, _response_bytes(definition)) >= GRF_BYTES // 2 or all(
            r.block == move.block and 0 < r.position - move.position <= _BRIEF for r in readers
        )
        if (
            definition.opcode is SURFACE_MESSAGE
            and is_brief
            and self._can_move(target, readers, source)
        ):
            gone, kept = target, source
        elif lanes[0] != lanes[1] or (
            definition.opcode is SURFACE_MESSAGE and target.size < GRF_BYTES
        ):
            return  # a response takes whole registers
        elif len(self._overlapping(self.reads, source)) == 1 and self._can_move(
            source, defs, target
        ):
            gone, kept = source, target
        else:
            return
        for piece in (gone, kept):
            self._taken[piece.key] = self._taken.get(piece.key, 0) | piece.bytes
        self.moved.setdefault(gone.key, []).append((gone, kept))
        self.dropped.add(move[:2])

    def renamed(self, operand: Operand) -> Operand:
        if isinstance(operand, ir.Span):
            start = self.renamed(operand.start)
            return ir.Span(start, operand.length) if isinstance(start, ir.VReg) else operand
        if isinstance(operand, ir.VReg):
            for gone, kept in self.moved.get(operand.index, ()):
                if 0 <= operand.offset - gone.start < gone.size:
                    offset = operand.offset - gone.start + kept.start
                    return attrs.evolve(operand, index=kept.key, offset=offset)
        return operand

    def _can_move(self, piece: _ByteRange, references: list[_Reference], to: _ByteRange) -> bool:
        if self.program.registers[piece.key].kind.name == "payload":
            return False
        for reference in references:  # the two payloads of a message must stay apart
            spans = [s for s in self._at(reference).sources if isinstance(s, ir.Span)]
            if {piece.key, to.key} == {getattr(span.start, "index", None) for span in spans}:
                return False
        return not any(reference.bytes & ~piece.bytes for reference in references)

    def _at(self, reference: _Reference) -> ir.Instruction:
        return self.program.blocks[reference.block].instructions[reference.position]

    @staticmethod
    def _overlapping(table: dict[int, list[_Reference]], piece: _ByteRange) -> list[_Reference]:
        return [
            reference for reference in table.get(piece.key, ()) if reference.bytes & piece.bytes
        ]


def _response_bytes(message: ir.Instruction) -> int:
    """The bytes that a message fills of each row of its response."""
    return message.exec_size * DWORD_BYTES


def _moves(program: ir.Program) -> Iterator[tuple[_Reference, _ByteRange, _ByteRange]]:
    """Yields the moves of whole registers, or of one element, to or from a message's registers."""
    in_messages = {
        span.start.index
        for i in program.instructions()
        if i.opcode is SURFACE_MESSAGE
        for span in i.results + i.sources
        if isinstance(span, ir.Span) and isinstance(span.start, ir.VReg)
    }
    for number, block in enumerate(program.blocks if in_messages else ()):
        for position, move in enumerate(block.instructions):
            if move.predicate or move.modifier or not is_raw_move(move):
                continue
            (target,), (source,), lanes = move.results, move.sources, move.exec_size
            if not (isinstance(target, ir.VReg) and isinstance(source, ir.VReg)):
                continue
            sides, size = (target, source), lanes * target.type.size
            is_whole = not size % GRF_BYTES and all(
                stride_of(side.region, lanes) == 1 and not side.offset % GRF_BYTES for side in sides
            )
            is_named = target.index in in_messages or source.index in in_messages
            if is_named and target.index != source.index and (is_whole or lanes == 1):
                pieces = [_ByteRange(side.index, side.offset, size) for side in sides]
                yield _Reference(number, position, 0), pieces[0], pieces[1]


def _remove(program: ir.Program) -> ir.Program:
    if not (moves := list(_moves(program))):
        return program
    forwarder = _Forwarder(program)
    for move in moves:
        forwarder.forward(move[0], move[1], move[2])
    changed = {
        reference[:2]
        for index in forwarder.moved
        for table in (forwarder.reads, forwarder.writes)
        for reference in table.get(index, ())
    }
    blocks = list(program.blocks)
    for number in sorted({number for number, _ in changed}):
        code = [
            with_writes(with_reads(old, forwarder.renamed), forwarder.renamed)
            if (number, position) in changed
            else old
            for position, old in enumerate(blocks[number].instructions)
            if (number, position) not in forwarder.dropped
        ]
        blocks[number] = attrs.evolve(blocks[number], instructions=code)
    return attrs.evolve(program, blocks=blocks) if changed else program


remove_message_copies = ir.Pass("remove-message-copies", _remove, needs=ir.Property.REGIONS)
