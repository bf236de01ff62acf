"""Rewrites a program for the reducer, and clears up after an edit.

It uses none of the optimising passes, since one of them may be the pass at fault.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

import attrs

import ir
from ir.analysis.cfg import flow_graph
from ir.declarations import RegisterClass
from ir.operands import Operand
from ir.passes.rewrite import terminator_with_reads, with_code, with_reads, without_parameters
from ir.passes.unreachable import with_valid_merges

Edit: TypeAlias = Callable[[], ir.Program]
Key: TypeAlias = int | None  # a virtual register's number, or a virtual flag's inverted


def key_of(operand: object) -> Key:
    """The key of the virtual register or flag that an operand names, or None for any other."""
    if isinstance(operand, ir.Span):
        operand = operand.start
    if isinstance(operand, ir.VFlag):
        return ~operand.index
    return operand.index if isinstance(operand, ir.VReg) else None


def zero_like(operand: Operand) -> ir.Imm | ir.FlagImm:
    return ir.Imm(0, operand.type) if hasattr(operand, "type") else ir.FlagImm(False)


def move_opcode(target: Operand) -> str:
    return "mov" if hasattr(target, "type") else "flag_mov"


def copy_of(target: Operand, source: Operand, width: int) -> ir.Instruction:
    return ir.Instruction(move_opcode(target), [target], [source], width)


def map_bodies(
    program: ir.Program, change: Callable[[Sequence[ir.Block]], Iterable[ir.Block]]
) -> ir.Program:
    """Applies `change` to the kernel's blocks, then to each function's."""
    blocks = list(change(program.blocks))
    functions = [attrs.evolve(f, blocks=change(f.blocks)) for f in program.functions]
    return attrs.evolve(program, blocks=blocks, functions=functions)


def replace_instructions(
    program: ir.Program, changes: Mapping[int, Sequence[ir.Instruction]]
) -> ir.Program:
    """Replaces instructions, by their numbers in the order of `program.instructions()`."""
    numbers = itertools.count()

    def changed(block: ir.Block) -> ir.Block:
        code = [new for old in block.instructions for new in changes.get(next(numbers), [old])]
        return with_code(block, code)

    return map_bodies(program, lambda blocks: map(changed, blocks))


def replace_reads(program: ir.Program, replace: Callable[[Operand], Operand]) -> ir.Program:
    """Applies `replace` to every operand that an instruction or a terminator reads."""

    def changed(block: ir.Block) -> ir.Block:
        code = [with_reads(instruction, replace) for instruction in block.instructions]
        return with_code(
            block, code, block.terminator and terminator_with_reads(block.terminator, replace)
        )

    return map_bodies(program, lambda blocks: map(changed, blocks))


def repair_program(program: ir.Program) -> ir.Program:
    """Removes what nothing reaches, and puts zero for each value that nothing writes."""

    def reachable(blocks: Sequence[ir.Block]) -> list[ir.Block]:
        ranked = zip(blocks, flow_graph(blocks).rank, strict=True)
        return with_valid_merges([block for block, rank in ranked if rank >= 0], {})

    program = map_bodies(program, reachable)
    if program.functions:
        named = symbols(program)
        program = attrs.evolve(program, functions=[f for f in program.functions if f.name in named])
    written = {key_of(o) for i in program.instructions() for o in i.writes()}
    written |= {key_of(o) for block in program.all_blocks() for o in block.parameters}
    written |= {n for n, r in enumerate(program.registers) if r.kind is RegisterClass.payload}

    def defined(operand: Operand) -> Operand:
        is_virtual = isinstance(operand, ir.VReg | ir.VFlag)
        return zero_like(operand) if is_virtual and key_of(operand) not in written else operand

    return replace_reads(program, defined)


def symbols(program: ir.Program) -> set[str]:
    """The names of the memories and functions that the code refers to."""
    return {o.name for i in program.instructions() for o in i.sources if isinstance(o, ir.Symbol)}


def remove_dead_code(program: ir.Program) -> ir.Program:
    """Removes each value on which no effect or branch depends, whatever path it takes."""
    feeds: dict[Key, list[Operand]] = {}
    roots: list[Operand] = []
    for instruction in program.instructions():
        if _is_kept(instruction):
            roots += instruction.reads()
        for target in instruction.writes():
            feeds.setdefault(key_of(target), []).extend(instruction.reads())
    for blocks in (program.blocks, *(function.blocks for function in program.functions)):
        parameters = {block.name: block.parameters for block in blocks}
        roots += blocks[0].parameters
        for block in blocks:
            if isinstance(block.terminator, ir.Branch):
                roots.append(block.terminator.predicate.flag)
            elif isinstance(block.terminator, ir.Return):
                roots += block.terminator.values
            for edge in block.edges:
                for target, argument in zip(parameters[edge.target], edge.arguments, strict=True):
                    (
                        roots if key_of(target) is None else feeds.setdefault(key_of(target), [])
                    ).append(argument)
    live: set[Key] = set()
    while roots:
        if (key := key_of(roots.pop())) is not None and key not in live:
            live.add(key)
            roots += feeds.get(key, ())

    def is_dead(operand: Operand) -> bool:
        return key_of(operand) is not None and key_of(operand) not in live

    def swept(blocks: Sequence[ir.Block]) -> Iterable[ir.Block]:
        for block in without_parameters(blocks, is_dead):
            code = block.instructions
            yield with_code(
                block,
                [i for i in code if _is_kept(i) or any(key_of(o) in live for o in i.writes())],
            )

    return map_bodies(program, swept)


def _is_kept(instruction: ir.Instruction) -> bool:
    return instruction.opcode.has_side_effects or any(
        key_of(target) is None and not isinstance(target, ir.Null)
        for target in instruction.writes()
    )
