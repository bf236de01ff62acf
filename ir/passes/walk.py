"""The frame of a pass that replaces values by others as it goes."""

from __future__ import annotations

from typing import Any

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.values import Values
from ir.blocks import Block, Terminator
from ir.instruction import Instruction
from ir.operands import Imm, Operand, VReg
from ir.passes.editor import Editor
from ir.passes.rewrite import seen_as, terminator_with_reads, with_code, with_reads
from ir.program import Program


class Walk(Editor):
    """Visits each reachable instruction after the definitions of the values that it reads."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.values = Values(program)
        self.graph = self.values.graph
        self.block = 0  # the one being visited
        self.replacements: dict[int, Any] = {}

    def visit(self, instruction: Instruction) -> None:
        """Appends to `code` what stays of an instruction. Its reads are already replaced."""
        self.code.append(instruction)

    def enter(self, block: Block) -> None:
        """Comes before the block's instructions."""

    def leave(self, terminator: Terminator) -> Terminator:
        return terminator

    def replace(self, value: Operand, stable: Operand) -> None:
        """What reads `value` from now on reads `stable`. The caller drops its definition."""
        key = key_of(value)
        if isinstance(stable, Imm) and key in self.values.modified:
            # A constant takes no source modifier, so those readers need the register.
            assert isinstance(value, VReg)
            sources = (seen_as(stable, value.type),)
            copy = Instruction(opcodes.MOV, (value,), sources, self.width, location=self.location)
            old = self.values.definitions.get(key)
            self.code.append(old if old is not None and old == copy else copy)
        self.replacements[key] = stable

    def current(self, operand: Any) -> Any:
        new = self.replacements.get(key_of(operand))
        if new is None:
            return operand
        if type(operand) is not VReg:
            return new
        if not (operand.negate or operand.absolute):
            return seen_as(new, operand.type)
        if isinstance(new, Imm):
            return operand
        return VReg(
            new.index,
            operand.type,
            offset=new.offset,
            region=new.region,
            negate=operand.negate,
            absolute=operand.absolute,
        )

    def walked_blocks(self) -> list[Block]:
        blocks, current, visit = list(self.program.blocks), self.current, self.visit
        for number in self.graph.order:
            self.block, self.code, block = number, [], blocks[number]
            self.location = block.location
            self.enter(block)
            for instruction in block.instructions:
                self.location = instruction.location
                visit(with_reads(instruction, current) if self.replacements else instruction)
            assert block.terminator is not None
            terminator = self.leave(terminator_with_reads(block.terminator, current))
            blocks[number] = with_code(block, self.code, terminator)
        for number in self.graph.unreachable:
            block = blocks[number]
            assert block.terminator is not None
            code = [with_reads(instruction, current) for instruction in block.instructions]
            blocks[number] = with_code(
                block, code, terminator_with_reads(block.terminator, current)
            )
        return blocks
