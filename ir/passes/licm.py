"""Loop-invariant code motion, for as long as the registers are likely to last."""

from __future__ import annotations

from collections import defaultdict

from ir import opcodes
from ir.analysis.cfg import loops_of
from ir.analysis.lanes import key_of
from ir.analysis.loops import LoopNest
from ir.analysis.memory import read_only_memory
from ir.analysis.pressure import Pressure
from ir.analysis.values import PURE, Values
from ir.blocks import Branch
from ir.instruction import Instruction
from ir.operands import Imm, Null, Operand, VReg
from ir.passes.base import Pass
from ir.passes.rewrite import with_blocks, with_code
from ir.program import Program, Property


class _Hoister:
    """Moves pure instructions out of the loops that do not change their sources."""

    def __init__(self, program: Program) -> None:
        self.program, self.values = program, Values(program)
        self.graph, self.pressure = self.values.graph, Pressure(program)
        self.loops = loops_of(self.graph)
        self.code = [list(block.instructions) for block in program.blocks]
        self.def_blocks = dict(self.values.def_blocks)
        self._read_only = read_only_memory(program)

    def run(self) -> Program:
        graph, loops = self.graph, self.loops
        members = defaultdict(list)
        for number in graph.order:
            if (head := loops.innermost[number]) is not None:
                members[head].append(number)
        if not any(
            self._is_invariant(step, head)
            for head, blocks in members.items()
            for number in blocks
            for step in self.code[number]
        ):
            return self.program
        peaks: dict[int | None, int] = defaultdict(int)
        for head in loops.heads:
            peak = max(peaks[head], self.pressure.peak(members[head]))
            above = graph.immediate.get(head)
            # Not into another loop that this one follows.
            if above is not None and loops.innermost[above] == loops.parent[head]:
                peak = self._hoist(head, members[head], above, peak)
            peaks[loops.parent[head]] = max(peaks[loops.parent[head]], peak)
        return self._finish()

    def hoist_limits(self) -> Program:
        """Hoists only what the tests that end a loop compare with."""
        nest = LoopNest(self.program)
        for loop in nest.loops:
            above = self.graph.immediate.get(loop.head)
            if not loop.counters or above is None or nest.innermost[above] is not loop.parent:
                continue
            for number, _ in loop.exits:
                end = self.program.blocks[number].terminator
                test = self.values.definition(end.predicate.flag) if type(end) is Branch else None
                if test and test.opcode is opcodes.CMP:
                    self._hoist_sources(test, loop.head, number, above)
        return self._finish()

    def _hoist_sources(self, reader: Instruction, head: int, number: int, above: int) -> None:
        wanted = set(map(key_of, reader.sources))
        for step in reversed(self.code[number]):
            if step.results and type(step.results[0]) is VReg and step.results[0].index in wanted:
                wanted.update(map(key_of, step.sources))
        kept = []
        for step in self.code[number]:
            if self._is_invariant(step, head) and (key := key_of(_result(step))) in wanted:
                self.def_blocks[key] = above
                self.code[above].append(step)
            else:
                kept.append(step)
        self.code[number] = kept

    def _finish(self) -> Program:
        pairs = zip(self.program.blocks, self.code, strict=True)
        return with_blocks(self.program, [with_code(block, code) for block, code in pairs])

    def _hoist(self, head: int, blocks: list[int], above: int, peak: int) -> int:
        sizes, budget = self.pressure.sizes, self.pressure.budget
        for number in blocks:
            kept = []
            for step in self.code[number]:
                if self._is_invariant(step, head):
                    key = key_of(_result(step))
                    last_reads = [s for s in step.sources if self.values.uses(s) == 1]
                    growth = sizes.get(key, 0) - sum(sizes.get(key_of(s), 0) for s in last_reads)
                    if growth <= 0 or peak + growth <= budget:
                        peak += growth
                        self.def_blocks[key] = above
                        self.code[above].append(step)
                        continue
                kept.append(step)
            self.code[number] = kept
        return peak

    def _is_invariant(self, step: Instruction, head: int) -> bool:
        if len(step.results) != 1 or not self._is_pure(step):
            return False
        if (step.modifier and type(step.results[0]) is not Null) or not self.values.is_value(
            _result(step)
        ):
            return False
        for source in step.sources:
            def_block = self.def_blocks.get(key_of(source))
            if not self.values.is_stable(source) or (
                def_block is not None and self.graph.dominates(head, def_block)
            ):
                return False
        return True

    def _is_pure(self, step: Instruction) -> bool:
        """Whether an instruction may run where it did not before.

        A load at a computed offset may not, as it could go out of bounds there. Nor may a division
        by a variable, which could be by zero there.
        """
        if step.opcode in (opcodes.QUOTIENT, opcodes.REMAINDER):
            return isinstance(step.sources[1], Imm) and bool(step.sources[1].bits)
        return step.opcode in PURE or (
            step.opcode is opcodes.LOAD
            and isinstance(step.sources[1], Imm)
            and step.sources[0] in self._read_only
        )


def _result(step: Instruction) -> Operand:
    return step.modifier.flag if step.modifier else step.results[0]


def hoist_limits(program: Program) -> Program:
    """Moves limits such as `n / 4` out of their loops, so that the turns can be counted."""
    return _Hoister(program).hoist_limits()


def _hoist_invariants(program: Program) -> Program:
    return _Hoister(program).run() if loops_of(Values(program).graph).heads else program


hoist_invariants = Pass("hoist-invariants", _hoist_invariants, needs=Property.CALLS)
