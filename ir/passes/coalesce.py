"""Register coalescing: both sides of a copy get one register, if they never have to differ."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from ir.analysis.thread_liveness import ThreadLiveness
from ir.analysis.waiting import loop_depths
from ir.blocks import Block
from ir.declarations import RegisterClass
from ir.instruction import Instruction
from ir.opcodes import MOV, PARALLEL_COPY
from ir.operands import PACKED, Operand, Span, VReg
from ir.passes.base import Pass
from ir.passes.rewrite import with_reads, with_writes
from ir.program import Program, Property


class _Groups:
    """A union-find structure over register indices."""

    def __init__(self) -> None:
        self.parents: dict[int, int] = {}

    def find(self, index: int) -> int:
        while (parent := self.parents.get(index, index)) != index:
            self.parents[index] = index = self.parents.get(parent, parent)
        return index

    def join(self, kept: int, other: int) -> None:
        self.parents[self.find(other)] = self.parents.setdefault(self.find(kept), self.find(kept))


def _copies(program: Program, instruction: Instruction) -> Iterator[tuple[int, int]]:
    """The whole-register copies that an instruction makes, as pairs of target and source."""
    if instruction.opcode is not PARALLEL_COPY and instruction.opcode is not MOV:
        return
    if instruction.predicate or instruction.modifier or instruction.saturate:
        return
    lanes = instruction.exec_size
    if instruction.channel_offset or instruction.no_mask != (lanes == 1):
        return
    for target, source in zip(instruction.results, instruction.sources, strict=True):
        if not (isinstance(target, VReg) and isinstance(source, VReg)):
            continue
        if source.negate or source.absolute or source.type is not target.type:
            continue
        if all(
            (lanes == 1 or side.region == PACKED)
            and program.registers[side.index].size == lanes * side.type.size
            and program.registers[side.index].kind is RegisterClass.general
            for side in (target, source)
        ):
            yield target.index, source.index


def _origins(program: Program, instruction: Instruction) -> dict[int, int | Operand]:
    """What a copy puts in each whole register: another's index, or a constant or a scalar."""
    origins: dict[int, int | Operand] = {}
    if instruction.opcode is PARALLEL_COPY and not instruction.predicate:
        for target, source in zip(instruction.results, instruction.sources, strict=True):
            if isinstance(target, VReg) and not target.offset and target.region == PACKED:
                size = program.registers[target.index].size
                if size == instruction.exec_size * target.type.size:
                    origins[target.index] = source
    origins.update(_copies(program, instruction))
    return origins


def _interference(
    program: Program, liveness: ThreadLiveness, related: _Groups
) -> dict[int, set[int]]:
    """The interference graph, among the registers that copies connect.

    Two interfere if one is live where the other is written.
    """
    family = {index: related.find(index) for index in list(related.parents)}
    conflicts: dict[int, set[int]] = {index: set() for index in family}
    for position, block in enumerate(program.blocks):
        steps = liveness.steps[position][:-1]
        if not any(access.key in family for step in steps for access in step.writes):
            continue
        live: dict[int, dict[int, int]] = {}  # by family, each member's live bytes
        for key in liveness.live_out(position):
            if key in family:
                live.setdefault(family[key], {})[key] = liveness.read_bytes[key]
        for instruction, step in zip(block.instructions[::-1], steps[::-1], strict=True):
            if writes := [access for access in step.writes if access.key in family]:
                written = {access.key for access in writes}
                # Registers that now hold one value need not differ.
                origins = _origins(program, instruction)
                for key, _, _ in writes:
                    for other in (*live.get(family[key], ()), *written):
                        theirs = origins.get(other) if other in written else other
                        if other != key and (theirs is None or theirs != origins.get(key)):
                            conflicts[key].add(other)
                            conflicts[other].add(key)
            for key, bytes, _ in writes:
                members = live.get(family[key], {})
                if liveness.ends_value(step, key) and (rest := members.pop(key, 0) & ~bytes):
                    members[key] = rest
            for key, bytes, _ in step.reads:
                if key in family:
                    members = live.setdefault(family[key], {})
                    members[key] = members.get(key, 0) | bytes
    return conflicts


def _rename_registers(block: Block, names: dict[int, int], touches: list[bool]) -> Block:
    def rename(operand: Operand) -> Operand:
        if isinstance(operand, Span) and isinstance(operand.start, VReg):
            return attrs.evolve(operand, start=rename(operand.start))  # type: ignore[arg-type]
        if isinstance(operand, VReg) and operand.index in names:
            return attrs.evolve(operand, index=names[operand.index])
        return operand

    code: list[Instruction] = []
    for instruction, touched in zip(block.instructions, touches, strict=False):
        if touched:
            code += _drop_idle_copies(with_writes(with_reads(instruction, rename), rename))
        else:
            code.append(instruction)
    return attrs.evolve(block, instructions=code) if any(touches) else block


def _drop_idle_copies(instruction: Instruction) -> list[Instruction]:
    if instruction.opcode is not PARALLEL_COPY and instruction.opcode is not MOV:
        return [instruction]
    if instruction.modifier or instruction.saturate:
        return [instruction]
    # Two results that became one register got the same value.
    copies = {
        target: source
        for target, source in zip(instruction.results, instruction.sources, strict=True)
        if not isinstance(target, VReg)
        or not isinstance(source, VReg)
        or source != (target.view(region=source.region) if instruction.exec_size == 1 else target)
    }
    return [attrs.evolve(instruction, results=[*copies], sources=[*copies.values()])] * bool(copies)


def _coalesce(program: Program) -> Program:
    # Copies in the deepest loops first, as they run most often.
    ranked = sorted(
        (-depth, position, pair)
        for position, depth in enumerate(loop_depths(program))
        for instruction in program.blocks[position].instructions
        for pair in _copies(program, instruction)
    )
    if not ranked:
        return program
    liveness, related, merged = ThreadLiveness(program), _Groups(), _Groups()
    pairs = [
        pair
        for _, _, pair in ranked
        # A masked copy leaves bytes that a register seen by the whole thread may still need.
        if all(
            (index in liveness.thread_wide) == (program.registers[index].lanes == 1)
            for index in pair
        )
    ]
    for pair in pairs:
        related.join(*pair)
    conflicts = _interference(program, liveness, related)
    for pair in pairs:
        kept, gone = sorted(map(merged.find, pair), key=lambda index: -len(conflicts[index]))
        if kept != gone and gone not in conflicts[kept]:
            merged.join(kept, gone)
            for other in conflicts.pop(gone):
                conflicts[other].remove(gone)
                conflicts[other].add(kept)
                conflicts[kept].add(other)
    names = {i: kept for i in list(merged.parents) if (kept := merged.find(i)) != i}
    blocks = [
        _rename_registers(
            block, names, [any(a.key in names for a in s.reads + s.writes) for s in steps]
        )
        for block, steps in zip(program.blocks, liveness.steps, strict=True)
    ]
    return attrs.evolve(program, blocks=blocks) if names else program


coalesce_copies = Pass("coalesce-copies", _coalesce, needs=Property.BLOCK_PARAMETERS)
