"""Removes the instructions that only `sim.check` reads: `domain`, `forget` and `forget_array`."""

from __future__ import annotations

from collections import Counter

import attrs

from ir import opcodes
from ir.analysis.lanes import LaneVariables, key_of, storage_key
from ir.blocks import Block
from ir.instruction import Instruction
from ir.opcodes import Trait
from ir.operands import Flag, VReg
from ir.program import Program

_ANNOTATIONS = frozenset(row for row in opcodes.OPCODES.values() if row.has(Trait.ANNOTATES))


def _has_annotations(program: Program) -> bool:
    return any(i.opcode in _ANNOTATIONS for b in program.all_blocks() for i in b.instructions)


def vanishing(program: Program) -> set[tuple[str, int]]:
    """The annotations that need no move in their place, by their block's name and their position.

    A `domain` needs none if the instruction before it can write the result instead.
    """
    if not _has_annotations(program):
        return set()
    variables, reads, found = LaneVariables(program), Counter[int](), set()
    for block in program.all_blocks():
        for step in block.instructions:
            is_plain_domain = step.opcode is opcodes.DOMAIN and not step.predicate
            reads.update(map(storage_key, step.sources[:1] if is_plain_domain else step.reads()))
        reads.update(map(storage_key, block.terminator.reads() if block.terminator else ()))

    def takes_over(before: Instruction, step: Instruction) -> bool:
        (result,), source = step.results, step.sources[0]
        return (
            isinstance(result, VReg)
            and isinstance(source, VReg)
            and result.type is source.type
            and len(variables.keys((result, source))) == 2
            and reads[source.index] == 1
            and [*map(key_of, before.writes())] == [source.index]
            and not (before.predicate or step.predicate)
        )

    for block in program.all_blocks():
        code = block.instructions
        for at, step in enumerate(code):
            if step.opcode is opcodes.DOMAIN:
                vanishes = at > 0 and takes_over(code[at - 1], step)
                vanishes = vanishes and not _is_self_copy(code[at - 1])
            else:
                vanishes = step.opcode is opcodes.FORGET_ARRAY or _is_self_copy(step)
            if vanishes:
                found.add((block.name, at))
    return found


def _is_self_copy(step: Instruction) -> bool:
    return step.opcode is opcodes.FORGET and step.results[0] == step.sources[0]


def as_move(annotation: Instruction) -> Instruction:
    """The move that gives the same result as a `domain` or a `forget`."""
    opcode = opcodes.FLAG_MOV if isinstance(annotation.results[0], Flag) else opcodes.MOV
    return attrs.evolve(annotation, opcode=opcode, sources=annotation.sources[:1])


def strip_annotations(program: Program) -> Program:
    """The program without its annotations. Each becomes a move, unless it is `vanishing`."""
    if not _has_annotations(program):
        return program
    gone = vanishing(program)

    def strip(block: Block) -> Block:
        code: list[Instruction] = []
        for at, step in enumerate(block.instructions):
            if (block.name, at) not in gone:
                code.append(as_move(step) if step.opcode in _ANNOTATIONS else step)
            elif step.opcode is opcodes.DOMAIN:
                (result,), (replaced,) = step.results, code[-1].results
                assert isinstance(result, VReg) and isinstance(replaced, VReg)
                code[-1] = attrs.evolve(code[-1], results=(result.view(replaced.type),))
        return attrs.evolve(block, instructions=code)

    functions = [attrs.evolve(f, blocks=map(strip, f.blocks)) for f in program.functions]
    return attrs.evolve(program, blocks=map(strip, program.blocks), functions=functions)
