"""Writes an allocation into a program: physical names, spills, fills, moves and recipes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import attrs

import ir
from gen9.compiler.live_ranges import PAIR_BYTES, LiveRanges
from gen9.compiler.payload import HEADER
from gen9.compiler.register_allocation.assignment import Move
from gen9.compiler.register_allocation.splitting import Split
from gen9.compiler.resources.surfaces import scratch_array
from gen9.machine.instruction import GRF_BYTES
from ir.addresses import SCRATCH_BASE_BYTE
from ir.message import DWORD_BYTES, MessageKind
from ir.opcodes import MOV
from ir.operands import SCALAR, SCRATCH_SURFACE, Operand
from ir.passes.rewrite import with_operands
from ir.program import array_offsets

_REACH = 128 << 10  # of a scratch message's offset; past it, the header's base has to move
_BLOCK_LENGTHS = (4, 2, 1)


def _assign_slots(live: LiveRanges, split: Split) -> tuple[dict[int, int], int]:
    """The start of each spilled part in scratch memory, and the size of that memory."""
    transfers = (split.spills_after, split.spills_before, split.fills)
    spilled = {key for by_step in transfers for keys in by_step.values() for key in keys}
    slots, end = {}, array_offsets(live.program.private_arrays)[-1]
    for key in sorted(spilled - split.recipes.keys()):
        slots[key] = end + -end % GRF_BYTES
        end = slots[key] + max(live.sizes[key], GRF_BYTES)
    return slots, end


def needs_moved_header(live: LiveRanges, split: Split) -> bool:
    """Whether a spill lies so far into scratch memory that its header needs a register."""
    slots, end = _assign_slots(live, split)
    return bool(slots) and end > _REACH


def apply_allocation(
    live: LiveRanges, split: Split, moves: list[Move], header: int | None
) -> ir.Program:
    """The program in general registers. Register `header` is free for a scratch header."""
    program, rewriter = live.program, _Rewriter(live, split, moves, header)
    layout = program.payload
    x, y, z = (entry and rewriter.register(entry) for entry in layout.local_ids)
    payload = ir.PayloadLayout(
        header=HEADER,
        local_id_x=x,
        local_id_y=y,
        local_id_z=z,
        values=[attrs.evolve(v, register=rewriter.register(v.register)) for v in layout.values],
    )
    return attrs.evolve(
        program,
        blocks=[rewriter.block(number, block) for number, block in enumerate(program.blocks)],
        registers=(),
        payload=payload,
        private_arrays=scratch_array(program, rewriter.scratch_bytes),
    )


def _unmasked(
    opcode: str, lanes: int, result: Operand, *sources: Operand, at: ir.Location | None
) -> ir.Instruction:
    return ir.Instruction(opcode, [result], sources, lanes, no_mask=True, location=at)


class _Rewriter:
    """Rewrites the blocks in their order, and keeps track of where each part is."""

    def __init__(
        self, live: LiveRanges, split: Split, moves: list[Move], header: int | None
    ) -> None:
        self._live, self._split, self._header = live, split, header
        self._slots, self.scratch_bytes = _assign_slots(live, split)
        self._places = dict(live.payload)
        self._arrivals: dict[int, list[tuple[int, int]]] = defaultdict(list)  # by step
        self._moves: dict[int, list[Move]] = defaultdict(list)
        for move in moves:
            self._moves[move.step].append(move)
        moved: dict[int, list[Move]] = defaultdict(list)
        for move in moves:
            moved[move.key].append(move)
        for key, pieces in split.pieces.items():
            if len(pieces) == 1:
                self._places[key] = pieces[0].place
                continue
            for piece in pieces:
                place = piece.place
                for start, end in piece.ranges:
                    self._arrivals[start // 2].append((key, place))
                    for move in moved.get(key, ()):
                        place = move.target if start < 2 * move.step <= end else place
        events = self._arrivals, self._moves, split.fills, split.spills_before
        self._eventful = {step for by_step in events for step in by_step}

    def block(self, number: int, block: ir.Block) -> ir.Block:
        code: list[ir.Instruction] = []
        spills = self._split.spills_after
        for step, old in enumerate((*block.instructions, None), self._live.starts[number]):
            if step in self._eventful:
                code += self._prepare(step, old, (old or block.terminator or block).location)
            if old is not None:
                code.append(with_operands(old, self._operand))
                for key in spills.get(step, ()):
                    code += self._transfer(MessageKind.spill, key, old.location)
        return attrs.evolve(block, instructions=code)

    def register(self, operand: ir.VReg | ir.Grf) -> ir.Grf:
        if isinstance(operand, ir.Grf):
            return operand
        key = self._live.key_of(operand)
        start = self._places[key] + operand.offset - self._live.offsets[key]
        return ir.Grf(
            start // GRF_BYTES,
            operand.type,
            offset=start % GRF_BYTES,
            region=operand.region,
            negate=operand.negate,
            absolute=operand.absolute,
        )

    def _operand(self, operand: Operand) -> Operand:
        if type(operand) is ir.VReg:
            return self.register(operand)
        if type(operand) is ir.Span:
            return ir.Span(self.register(operand.start), operand.length)
        return operand

    def _prepare(
        self, step: int, served: ir.Instruction | None, location: ir.Location | None
    ) -> Iterator[ir.Instruction]:
        """The code that goes before a step."""
        split = self._split
        self._places.update(self._arrivals.get(step, ()))
        for key in split.spills_before.get(step, ()):
            yield from self._transfer(MessageKind.spill, key, location)
        for move in self._moves.get(step, ()):
            self._places[move.key] = move.target
            yield from self._copy(move, served, location)
        for key in split.fills.get(step, ()):
            if key in split.recipes:
                yield with_operands(split.recipes[key], self._operand)
            else:
                yield from self._transfer(MessageKind.fill, key, location)

    def _copy(
        self, move: Move, served: ir.Instruction | None, location: ir.Location | None
    ) -> Iterator[ir.Instruction]:
        # A move that looked like the instruction after it would be taken for that.
        is_alike = served and served.opcode is MOV and getattr(served.results[0], "type", None)
        type = ir.i32 if is_alike is ir.u32 else ir.u32
        most = min(self._live.program.width * DWORD_BYTES, PAIR_BYTES)
        for offset in range(0, move.size, most):
            target, source = (
                ir.Grf(start // GRF_BYTES, type, offset=start % GRF_BYTES)
                for start in (move.target + offset, move.source + offset)
            )
            lanes = min(move.size - offset, most) // DWORD_BYTES
            source = source.view(region=SCALAR) if lanes == 1 else source
            yield _unmasked("mov", lanes, target, source, at=location)

    def _transfer(
        self, kind: MessageKind, key: int, at: ir.Location | None
    ) -> Iterator[ir.Instruction]:
        """The messages that spill or fill a part."""
        number, offset = self._places[key] // GRF_BYTES, self._slots[key]
        left = -(-self._live.sizes[key] // GRF_BYTES)
        while left:
            length, header = next(n for n in _BLOCK_LENGTHS if n <= left), HEADER
            if offset >= _REACH:
                assert self._header is not None
                header = ir.Grf(self._header, ir.u32)
                base, moved = header.view(offset=SCRATCH_BASE_BYTE), offset - offset % _REACH
                yield _unmasked("mov", 8, header, HEADER, at=at)
                yield _unmasked("add", 1, base, base.view(region=SCALAR), ir.Imm.of(moved), at=at)
            data = ir.Span(ir.Grf(number, ir.u32), length)
            message = ir.Message(kind, header=True, offset=offset % _REACH, registers=length)
            response, sent = (data, ir.Null()) if kind is MessageKind.fill else (ir.Null(), data)
            sources = ir.Surface(SCRATCH_SURFACE), message, ir.Span(header, 1), sent
            yield _unmasked("surface_message", 8, response, *sources, at=at)
            number, left, offset = number + length, left - length, offset + length * GRF_BYTES
