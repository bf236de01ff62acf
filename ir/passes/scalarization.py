"""Scalarization: a uniform value takes one element, and one lane computes it under NoMask.

A branch on such a value reads channel 0's bit, and so shows that it does not diverge.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import attrs

from ir.analysis.uniformity import Uniformity
from ir.analysis.values import is_bare
from ir.blocks import Block, Branch
from ir.declarations import VirtualRegister
from ir.instruction import Instruction, PredicateMode
from ir.opcodes import MOV, PARALLEL_COPY
from ir.operands import SCALAR, Grf, Operand, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.rewrite import same, with_sources
from ir.program import Program, Property


class _Scalars:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.is_scalar = Uniformity(program).is_scalar
        self.wide_flags: set[int] = set()  # uniform, but read by channels other than 0
        for instruction in program.instructions():
            if not self._runs_once(instruction):
                self.wide_flags.update(f.index for f in instruction.reads() if isinstance(f, VFlag))
        self.shrunk: set[int] = set()
        self._in_header = _header_copies(program)

    def block(self, block: Block) -> Block:
        code = [new for old in block.instructions for new in self._instruction(old)]
        terminator = block.terminator
        if isinstance(terminator, Branch) and self.is_scalar(terminator.predicate.flag):
            predicate = attrs.evolve(terminator.predicate, mode=PredicateMode.first)
            terminator = attrs.evolve(terminator, predicate=predicate)
        return attrs.evolve(block, instructions=code, terminator=terminator)

    def registers(self) -> list[VirtualRegister]:
        registers = list(self.program.registers)
        for index in self.shrunk:
            registers[index] = attrs.evolve(
                registers[index], lanes=1, size=registers[index].type.size
            )
        return registers

    def _runs_once(self, instruction: Instruction) -> bool:
        return any(map(self.is_scalar, instruction.writes()))

    def _instruction(self, instruction: Instruction) -> Iterator[Instruction]:
        if instruction.opcode is not PARALLEL_COPY:
            result = instruction.results[0] if instruction.opcode is MOV else None
            if not (isinstance(result, VReg) and self._header_dword(result)):
                yield self._rewrite(instruction)
            return
        # The scalars come second, as the others may read what they overwrite.
        for scalars in (False, True):
            pairs = zip(instruction.results, instruction.sources, strict=True)
            if kept := [pair for pair in pairs if self.is_scalar(pair[0]) == scalars]:
                results, sources = zip(*kept, strict=True)
                yield self._rewrite(attrs.evolve(instruction, results=results, sources=sources))

    def _rewrite(self, instruction: Instruction) -> Instruction:
        sources = tuple(map(self._source, instruction.sources))
        if not self._runs_once(instruction):
            is_same = same(sources, instruction.sources)
            return instruction if is_same else with_sources(instruction, sources)
        self.shrunk.update(r.index for r in instruction.results if isinstance(r, VReg))
        flag = instruction.modifier.flag if instruction.modifier else None
        lanes = (
            instruction.exec_size
            if isinstance(flag, VFlag) and flag.index in self.wide_flags
            else 1
        )
        return attrs.evolve(instruction, sources=sources, exec_size=lanes, no_mask=True)

    def _source(self, operand: Operand) -> Operand:
        if not (isinstance(operand, VReg) and self.is_scalar(operand)):
            return operand
        if dword := self._header_dword(operand):
            return attrs.evolve(
                dword, type=operand.type, negate=operand.negate, absolute=operand.absolute
            )
        return operand.view(region=SCALAR)

    def _header_dword(self, register: VReg) -> Grf | None:
        return self._in_header.get(register.index) if self.is_scalar(register) else None


def _header_copies(program: Program) -> dict[int, Grf]:
    """The registers that only ever hold a dword of the thread header, which can stand for them."""
    header, copies, writes = program.payload.header, {}, Counter[int]()
    if not isinstance(header, Grf):
        return {}
    for instruction in program.instructions():
        for result in instruction.results:
            if isinstance(result, Grf) and result.number == header.number:
                return {}
            if isinstance(result, VReg):
                writes[result.index] += 1
    for move in program.blocks[0].instructions:
        if move.opcode is MOV and is_bare(move):
            (result,), (source,) = move.results, move.sources
            if isinstance(result, VReg) and isinstance(source, Grf) and writes[result.index] == 1:
                copies[result.index] = source
    return {index: source for index, source in copies.items() if source.number == header.number}


def _keep_scalars(program: Program) -> Program:
    scalars = _Scalars(program)
    blocks = [scalars.block(block) for block in program.blocks]
    return attrs.evolve(program, blocks=blocks, registers=scalars.registers())


keep_scalars = Pass("keep-scalars", _keep_scalars, needs=Property.BLOCK_PARAMETERS)
