"""Numbers registers and flags in the order of their first use, and drops those that have none."""

from __future__ import annotations

from typing import Any

import attrs

from ir.operands import Span, VFlag, VReg
from ir.passes.dead_code import PAYLOAD_ENTRIES
from ir.passes.rewrite import terminator_with_reads, with_code, with_operands
from ir.program import Program


def renumber(program: Program) -> Program:
    """The program has no functions."""
    registers: dict[int, int] = {}
    flags: dict[int, int] = {}
    done: dict[int, VReg] = {}  # by identity, since readers tend to share their writer's operand

    def renamed(operand: Any) -> Any:
        if isinstance(operand, VReg):
            if id(operand) not in done:
                index = registers.setdefault(operand.index, len(registers))
                done[id(operand)] = VReg(
                    index,
                    operand.type,
                    offset=operand.offset,
                    region=operand.region,
                    negate=operand.negate,
                    absolute=operand.absolute,
                )
            return done[id(operand)]
        if isinstance(operand, VFlag):
            return VFlag(flags.setdefault(operand.index, len(flags)))
        if isinstance(operand, Span):
            start = renamed(operand.start)
            return attrs.evolve(operand, start=start) if isinstance(start, VReg) else operand
        return operand

    layout = program.payload
    entries: dict[str, Any] = {name: renamed(getattr(layout, name)) for name in PAYLOAD_ENTRIES}
    values = [attrs.evolve(value, register=renamed(value.register)) for value in layout.values]
    payload = attrs.evolve(layout, values=values, **entries)
    blocks = [
        with_code(
            block,
            parameters=[*map(renamed, block.parameters)],
            code=[with_operands(instruction, renamed) for instruction in block.instructions],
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
