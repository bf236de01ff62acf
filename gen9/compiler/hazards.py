"""Keeps a write of two registers from following `pow` or `div`, which are still writing then."""

from __future__ import annotations

import ir
from gen9.compiler.operands import Register
from gen9.machine.instruction import GRF_BYTES
from ir.opcodes import DIV, POW
from ir.passes.editor import Editor
from ir.validation.operands import extent


def _writes_two_registers(instruction: ir.Instruction) -> bool:
    return any(
        result.offset % GRF_BYTES + extent(result, instruction.exec_size) > GRF_BYTES
        for result in instruction.results
        if isinstance(result, Register)
    )


def _separate(program: ir.Program) -> ir.Program:
    e, follows_math = Editor(program), False

    def expand(instruction: ir.Instruction) -> bool:
        nonlocal follows_math
        clashes = follows_math and _writes_two_registers(instruction)
        follows_math = instruction.opcode is POW or instruction.opcode is DIV
        if clashes:
            e.use_lanes(1, no_mask=True)
            e.emit("mov", ir.Null(), ir.Imm.of(0))  # the IR's way to say nop
            e.code.append(instruction)
        return clashes

    return e.rewrite(expand)


avoid_hazards = ir.Pass("avoid-hazards", _separate, needs=ir.Property.REGIONS)
