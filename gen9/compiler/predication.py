"""Predication: `x = f ? a + b : x` becomes one `add` under the flag.

It works within a block, once copies are coalesced. Where the choice is the last reader of the old
value, the new one takes its register.
"""

from __future__ import annotations

from collections import Counter

import attrs

import ir
from gen9.compiler.operands import value_types
from ir.analysis.lanes import lanes_of, storage_key
from ir.opcodes import ADD, AND, ASR, FMA, MOV, MUL, NOT, OR, SELECT, SHL, SHR, SUB, XOR
from ir.operands import PACKED, SCALAR, Operand
from ir.passes.rewrite import with_blocks, with_code, with_operands

_PREDICABLE = frozenset((ADD, SUB, MUL, FMA, AND, OR, XOR, NOT, SHL, SHR, ASR, MOV))
_FURTHEST = 32  # instructions that an operation may move down, keeping its sources live


class _Predicator:
    def __init__(self, program: ir.Program) -> None:
        self._registers, steps = program.registers, list(program.instructions())
        self._reads = Counter(storage_key(source) for step in steps for source in step.sources)
        self._writes = Counter(storage_key(result) for step in steps for result in step.results)
        self.renamed: dict[int, int] = {}
        self._code: list[ir.Instruction | None] = []
        self._written: dict[int, int] = {}  # the position of each register's last write
        self._unread: dict[int, int] = {}  # the reads yet to come of what this block defines

    def block(self, block: ir.Block) -> ir.Block:
        if not any(step.opcode is SELECT for step in block.instructions):
            return block
        self._code, self._written, self._unread = [], {}, {}
        for old in block.instructions:
            for key in map(storage_key, old.sources):
                if key in self._unread:
                    self._unread[key] -= 1
            step = (old.opcode is SELECT and self._fused(old)) or old
            for key in map(storage_key, old.results):
                self._written[self.renamed.get(key, key)] = len(self._code)
                if self._writes[key] == 1 and not old.predicate:
                    self._unread[key] = self._reads[key]
            self._code.append(step)
        return with_code(block, [step for step in self._code if step])

    def rename(self, operand: Operand) -> Operand:
        if type(operand) is ir.VReg and operand.index in self.renamed:
            return attrs.evolve(operand, index=self.renamed[operand.index])
        if type(operand) is ir.Span and isinstance(start := self.rename(operand.start), ir.VReg):
            return operand if start is operand.start else ir.Span(start, operand.length)
        return operand

    def _fused(self, select: ir.Instruction) -> ir.Instruction | None:
        (result,), (flag, *arms) = select.results, select.sources
        if select.predicate or select.saturate or not isinstance(flag, ir.VFlag):
            return None
        if not (isinstance(result, ir.VReg) and self._is_whole(result, select)):
            return None
        for invert in (False, True):
            new, kept = arms[invert], arms[not invert]
            at = self._movable_definition(new, select)
            if (
                at is not None
                and self._is_whole(kept, select)
                and self._share(result, kept, select)
            ):
                step, self._code[at] = self._code[at], None
                assert step is not None
                results = (result.view(value_types(step)[0]),)
                return attrs.evolve(step, results=results, predicate=ir.Predicate(flag, invert))
        return None

    def _is_whole(self, operand: Operand, select: ir.Instruction) -> bool:
        """Whether an operand is all of its register, in the lanes and the size of a choice."""
        if not isinstance(operand, ir.VReg) or operand.offset or operand.negate or operand.absolute:
            return False
        size = value_types(select)[0].size
        is_even = operand.region == PACKED or (operand.region == SCALAR and select.exec_size == 1)
        is_all = self._registers[operand.index].size == size * select.exec_size
        return is_even and is_all and operand.type.size == size > 1

    def _movable_definition(self, arm: Operand, select: ir.Instruction) -> int | None:
        """The position of the operation that only this choice reads, if it can run here."""
        key = storage_key(arm)
        if key in self.renamed or self._unread.get(key) != 0 or self._reads[key] != 1:
            return None
        at = self._written[key]
        step = self._code[at]
        if step is None or step.opcode not in _PREDICABLE or step.modifier or step.predicate:
            return None
        if lanes_of(step) != lanes_of(select) or len(self._code) - at > _FURTHEST:
            return None
        if not (self._is_whole(arm, select) and self._is_whole(step.results[0], select)):
            return None
        for source in step.sources:
            key = storage_key(source)
            if not isinstance(source, ir.VReg | ir.Imm):
                return None
            if self._written.get(self.renamed.get(key, key), -1) >= at:
                return None
        return at

    def _share(self, result: ir.VReg, kept: Operand, select: ir.Instruction) -> bool:
        """Gives a choice's result the register of the value that it may keep, if it can."""
        key = storage_key(kept)
        if key == result.index:
            return True
        if self._unread.get(key) != 0 or self._writes[result.index] != 1:
            return False
        key = self.renamed.get(key, key)
        step = self._code[self._written[key]]
        if step is None or lanes_of(step) != lanes_of(select) or not step.results:
            return False
        if not any(
            storage_key(r) in (key, storage_key(kept)) and self._is_whole(r, select)
            for r in step.results
        ):
            return False
        self.renamed[result.index] = key
        return True


def _predicate(program: ir.Program) -> ir.Program:
    if not any(step.opcode is SELECT for step in program.instructions()):
        return program
    predicator = _Predicator(program)
    blocks = [predicator.block(block) for block in program.blocks]
    if predicator.renamed:
        blocks = [
            with_code(block, [with_operands(s, predicator.rename) for s in block.instructions])
            for block in blocks
        ]
    return with_blocks(program, blocks)


predicate_choices = ir.Pass("predicate-choices", _predicate, needs=ir.Property.PARALLEL_COPIES)
