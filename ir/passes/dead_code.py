"""Removes instructions whose results no lane reads, and the registers that then go unused."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from ir.analysis.lanes import LaneVariables
from ir.analysis.liveness import BlockUse, Liveness
from ir.blocks import Block
from ir.instruction import Instruction
from ir.operands import Null, Operand, Span, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.rewrite import terminator_with_reads, with_reads, with_writes
from ir.program import Program, Property

_MOST_ROUNDS = 4  # each finds what only the last round's dead code read from another block


def _steps(block: Block, variables: LaneVariables) -> Iterator[tuple[list[int], list[int]]]:
    yield [], variables.keys(block.parameters)
    for instruction in block.instructions:
        overwritten = () if instruction.predicate else instruction.writes()
        yield variables.keys(instruction.reads()), variables.keys(overwritten)
    yield variables.keys(block.terminator.reads() if block.terminator else ()), []


def _swept(block: Block, variables: LaneVariables, liveness: Liveness, live_out: int) -> Block:
    live = dict.fromkeys(variables.keys(block.terminator.reads() if block.terminator else ()), True)

    def matters(operand: Operand) -> bool:
        key = variables.key(operand)
        if key is None:
            return not isinstance(operand, Null)
        return live[key] if key in live else liveness.holds(live_out, key)

    kept: list[Instruction] = []
    for instruction in reversed(block.instructions):
        if instruction.opcode.has_side_effects or any(map(matters, instruction.writes())):
            kept.append(instruction)
            if not instruction.predicate:
                live.update(dict.fromkeys(variables.keys(instruction.writes()), False))
            live.update(dict.fromkeys(variables.keys(instruction.reads()), True))
    if len(kept) == len(block.instructions):
        return block
    return attrs.evolve(block, instructions=kept[::-1])


def _renumbered(program: Program) -> Program:
    registers: dict[int, int] = {}
    flags: dict[int, int] = {}

    def renamed(operand: Operand) -> Operand:
        if isinstance(operand, VReg):
            return attrs.evolve(operand, index=registers.setdefault(operand.index, len(registers)))
        if isinstance(operand, VFlag):
            return VFlag(flags.setdefault(operand.index, len(flags)))
        if isinstance(operand, Span):
            start = renamed(operand.start)
            return attrs.evolve(operand, start=start) if isinstance(start, VReg) else operand
        return operand

    entries = attrs.asdict(program.payload, recurse=False)
    payload = attrs.evolve(program.payload, **{k: renamed(v) for k, v in entries.items()})  # type: ignore[arg-type]
    blocks = [
        attrs.evolve(
            block,
            parameters=[*map(renamed, block.parameters)],
            instructions=[with_writes(with_reads(i, renamed), renamed) for i in block.instructions],
            terminator=block.terminator and terminator_with_reads(block.terminator, renamed),
        )
        for block in program.blocks
    ]
    return attrs.evolve(
        program,
        blocks=blocks,
        payload=payload,
        registers=[program.registers[index] for index in registers],
        flag_count=len(flags),
    )


def _remove_dead_code(program: Program) -> Program:
    variables, blocks = LaneVariables(program), program.blocks
    position = {block.name: i for i, block in enumerate(blocks)}
    for _ in range(_MOST_ROUNDS):
        liveness = Liveness(
            [BlockUse(_steps(b, variables), [position[e.target] for e in b.edges]) for b in blocks]
        )
        before = blocks
        blocks = tuple(
            _swept(block, variables, liveness, live_out)
            for block, live_out in zip(before, liveness.live_out, strict=True)
        )
        if all(new is old for new, old in zip(blocks, before, strict=True)):
            break
    return _renumbered(attrs.evolve(program, blocks=blocks))


remove_dead_code = Pass("remove-dead-code", _remove_dead_code, needs=Property.CALLS)
