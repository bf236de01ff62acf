"""Merges accesses to the bytes and words of one aligned dword.

A dword that passes the end of its surface is dropped whole, where its first bytes alone would not
be. So if a buffer may end within a dword, a test of its size chooses between the merged code and
the code as it was.
"""

from __future__ import annotations

import functools
import operator
from collections import defaultdict

import attrs

import ir
from gen9.compiler.merging.neighbours import Member, Neighbours, find_neighbours
from gen9.compiler.operands import moved_type, retyped
from gen9.compiler.payload import Payload
from ir.analysis.bounds import Bounds
from ir.analysis.memory import written_memory
from ir.blocks import Branch, Jump
from ir.build.term import Term
from ir.declarations import Buffer, surface_count
from ir.message import DWORD_BYTES
from ir.opcodes import LOAD, STORE
from ir.operands import SHARED_SURFACE, Operand
from ir.passes.editor import Editor
from ir.passes.ssa import build_ssa
from ir.program import array_offsets

_FURTHEST = 64  # instructions between the accesses to one dword
_LEAST_SAVED = 3  # messages that make a test of sizes worth its instructions
_MOST_COPIED = 40  # instructions for each message that is saved


def _is_narrow(step: ir.Instruction) -> bool:
    return (step.opcode is LOAD or step.opcode is STORE) and moved_type(step).size < DWORD_BYTES


class _Merger:
    def __init__(self, program: ir.Program) -> None:
        self.e = Editor(program)
        self.payload, self._written = Payload(self.e), written_memory(program)
        sizes = {ir.Surface(u.surface): u.size for u in program.uniforms if u.surface is not None}
        sizes[ir.Surface(SHARED_SURFACE)] = array_offsets(program.shared_arrays)[-1]
        self._whole = {surface for surface, size in sizes.items() if not size % DWORD_BYTES}
        bound = program.buffers[: surface_count(program.buffers)]
        self._buffers: dict[Operand, Buffer] = {ir.Surface(n): b for n, b in enumerate(bound)}

    def merge_block(self, number: int, block: ir.Block) -> list[ir.Block]:
        program, code = self.e.program, block.instructions
        if sum(map(_is_narrow, code)) < 2:
            return [block]
        sure: dict[int, list[ir.Instruction]] = {}
        tested: dict[int, list[ir.Instruction]] = {}
        buffers: dict[str, None] = {}
        saved = 0
        for neighbours in find_neighbours(program, number, _is_narrow):
            buffer = self._buffers.get(neighbours.surface)
            for group in self._groups(neighbours):
                if buffer:
                    tested |= self._one_access(code, neighbours, group)
                    buffers[buffer.name], saved = None, saved + len(group) - 1
                elif neighbours.surface in self._whole:
                    sure |= self._one_access(code, neighbours, group)

        def part(
            start: int, end: int, changes: dict[int, list[ir.Instruction]]
        ) -> list[ir.Instruction]:
            return [new for n in range(start, end) for new in changes.get(n, (code[n],))]

        start, end = min(tested, default=0), max(tested, default=0) + 1
        if saved < _LEAST_SAVED or end - start > saved * _MOST_COPIED:
            return [attrs.evolve(block, instructions=part(0, len(code), sure)) if sure else block]
        e, place = self.e, code[start].location
        e.use_lanes_of(code[start])
        e.code = part(0, start, sure)
        sizes = (Term(e, self.payload.value("buffer_size", ir.u32, name)) for name in buffers)
        rest = functools.reduce(operator.or_, sizes) & DWORD_BYTES - 1
        apart, merged, after = (e.block_name(stem) for stem in ("apart", "merged", "accessed"))
        test = Branch(ir.Predicate(e.compare("ne", rest.operand, 0)), apart, merged, location=place)
        onward = Jump(after, location=place)
        # A loop's head is where the back edge lands; a selection's is where the branch is.
        loop = block.merge if isinstance(block.merge, ir.LoopMerge) else None
        last = part(end, len(code), sure), block.terminator, None if loop else block.merge
        return [
            attrs.evolve(block, instructions=e.code, terminator=test, merge=loop),
            ir.Block(apart, (), part(start, end, sure), onward, location=place),
            ir.Block(merged, (), part(start, end, sure | tested), onward, location=place),
            ir.Block(after, (), *last, location=place),
        ]

    def _groups(self, neighbours: Neighbours) -> list[list[Member]]:
        """The accesses to each dword that may be one."""
        base = neighbours.base
        if base is not None and 1 << Bounds(self.e.program).of(base).zeros < DWORD_BYTES:
            return []
        groups: dict[tuple[bool, int], list[Member]] = defaultdict(list)
        for is_load, members in ((True, neighbours.loads), (False, neighbours.stores)):
            for member in members:
                if (dword := member.constant // DWORD_BYTES) == (member.end - 1) // DWORD_BYTES:
                    groups[is_load, dword].append(member)
        # To read a byte that is not wanted could race with a write to it.
        may_skip = neighbours.surface not in self._written
        return [
            group
            for group in groups.values()
            if len(group) > 1
            and group[-1].position - group[0].position <= _FURTHEST
            and (
                may_skip or len({n for m in group for n in range(m.constant, m.end)}) == DWORD_BYTES
            )
        ]

    def _one_access(
        self, code: tuple[ir.Instruction, ...], neighbours: Neighbours, group: list[Member]
    ) -> dict[int, list[ir.Instruction]]:
        """The code that takes each member's place."""
        e, start = self.e, group[0].constant // DWORD_BYTES * DWORD_BYTES
        changes: dict[int, list[ir.Instruction]] = {}
        dword: Term | None = None
        for member in group:
            e.use_lanes_of(step := code[member.position])
            e.code = changes[member.position] = []
            type, shift = member.data.type, 8 * (member.constant - start)
            if step.opcode is STORE:
                part = Term(e, member.data).view(type.unsigned).convert(ir.u32) << shift
                dword = part if dword is None else dword | part
                continue
            if dword is None:
                offset: Operand = neighbours.emit_offset(e, start)
                dword = Term(e, e.value("surface_read", ir.u32, neighbours.surface, offset))
            e.emit("convert", retyped(member.data, type.unsigned), (dword >> shift).operand)
        if dword is not None and step.opcode is STORE:
            offset = neighbours.emit_offset(e, start)
            e.emit("surface_write", (), neighbours.surface, offset, dword.operand)
        return changes


def merge_narrow(program: ir.Program) -> ir.Program:
    """The program with its narrow accesses merged into dwords."""
    if not any(map(_is_narrow, program.instructions())):
        return program
    merger = _Merger(program)
    blocks = [new for n, old in enumerate(program.blocks) for new in merger.merge_block(n, old)]
    merged = merger.e.finish(blocks, payload=merger.payload.layout)
    return merged if merged is program else build_ssa(merged)
