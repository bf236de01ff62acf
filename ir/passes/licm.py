"""Loop-invariant code motion, for as long as the registers are likely to last."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from ir import opcodes
from ir.analysis.bounds import split_constant
from ir.analysis.cfg import loops_of
from ir.analysis.lanes import key_of
from ir.analysis.loops import Loop, LoopNest
from ir.analysis.memory import Memory, read_only_memory
from ir.analysis.pressure import Pressure
from ir.analysis.values import PURE, Values
from ir.blocks import Block, Branch, Edge, Jump
from ir.instruction import Instruction
from ir.operands import Imm, Null, VReg
from ir.passes.base import Pass
from ir.passes.editor import Editor
from ir.passes.rewrite import with_blocks, with_code, with_edges
from ir.program import Program, Property

_LOADS = (opcodes.LOAD, opcodes.SURFACE_READ)


class _Hoister:
    """Moves instructions out of the loops that change neither their sources nor their memory."""

    def __init__(self, program: Program) -> None:
        self.program, self.values = program, Values(program)
        self.graph, self.pressure = self.values.graph, Pressure(program)
        self.loops = loops_of(self.graph)
        self.code = [list(block.instructions) for block in program.blocks]
        self.def_blocks = dict(self.values.def_blocks)
        self.without_preheader: set[int] = set()  # the heads from which a load could not leave
        self._read_only = read_only_memory(program)

    def hoist_all(self) -> Program:
        graph, loops = self.graph, self.loops
        members = defaultdict(list)
        for number in graph.order:
            if (head := loops.innermost[number]) is not None:
                members[head].append(number)
        if not any(
            self._may_leave(step, number, head)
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
                    self._hoist_sources(test, loop, number, above)
        return self._finish()

    def _hoist_sources(self, reader: Instruction, loop: Loop, number: int, above: int) -> None:
        wanted = {source.index for source in reader.sources if type(source) is VReg}
        for step in reversed(self.code[number]):
            if step.results and key_of(step.results[0]) in wanted:
                wanted.update(source.index for source in step.sources if type(source) is VReg)
        kept = []
        for step in self.code[number]:
            is_wanted = step.results and key_of(step.results[0]) in wanted
            if (
                is_wanted
                and self._is_invariant(step, loop.head)
                and (self._is_pure(step) or self._is_fixed_limit(step, reader, loop, number))
            ):
                self._move(step, above)
            else:
                kept.append(step)
        self.code[number] = kept

    def _is_fixed_limit(self, load: Instruction, test: Instruction, loop: Loop, at: int) -> bool:
        """Whether a load for a test may be made once, before the loop, as in `k < ends[i]`.

        The test must be the only way out, so that every lane that enters makes the load. It must
        be of a counter too, for any other loop may be waiting for another thread's write.
        """
        if load.opcode not in _LOADS or load.volatile or len(loop.exits) > 1:
            return False
        bases = (split_constant(self.values, s)[0] for s in test.sources if type(s) is VReg)
        if not any(base and key_of(base) in loop.counters for base in bases):
            return False
        memory, blocks = Memory(self.program), self.program.blocks
        steps = (step for number in loop.blocks for step in blocks[number].instructions)
        return (
            all(self.graph.dominates(at, latch) for latch in loop.latches)
            and not any(memory.changed_by(step) & memory.space(load) for step in steps)
            and self._has_preheader(loop.head)
        )

    def _hoist(self, head: int, blocks: list[int], above: int, peak: int) -> int:
        size, budget = self.pressure.size, self.pressure.budget
        for number in blocks:
            kept = []
            for step in self.code[number]:
                if self._may_leave(step, number, head):
                    last_reads = [s for s in step.sources if self.values.uses(s) == 1]
                    growth = sum(map(size, step.results)) - sum(map(size, last_reads))
                    if growth <= 0 or peak + growth <= budget:
                        peak += growth
                        self._move(step, above)
                        continue
                kept.append(step)
            self.code[number] = kept
        return peak

    def _move(self, step: Instruction, above: int) -> None:
        self.def_blocks.update((key_of(w), above) for w in step.writes() if type(w) is not Null)
        self.code[above].append(step)

    def _finish(self) -> Program:
        pairs = zip(self.program.blocks, self.code, strict=True)
        return with_blocks(self.program, [with_code(block, code) for block, code in pairs])

    def _may_leave(self, step: Instruction, number: int, head: int) -> bool:
        """Whether an instruction of a block may move to the end of the one above a loop's head."""
        if self._is_pure(step):
            return self._is_invariant(step, head)
        # A load in the head runs for every lane that enters the loop, so it strays no more often.
        if step.opcode not in _LOADS or step.volatile or number != head or not head:
            return False
        if not self._is_invariant(step, head):
            return False
        memory = Memory(self.program)
        if memory.space(step) & memory.changed_in_loop(head):
            return False
        return self._has_preheader(head)

    def _has_preheader(self, head: int) -> bool:
        """Whether the block above a head leads only there. If not, the head is noted."""
        if self.graph.immediate[head] == head - 1 and self.graph.successors[head - 1] == (head,):
            return True
        self.without_preheader.add(head)
        return False

    def _is_invariant(self, step: Instruction, head: int) -> bool:
        for source in step.sources:
            def_block = self.def_blocks.get(key_of(source))
            if not self.values.is_stable(source) or (
                def_block is not None and self.graph.dominates(head, def_block)
            ):
                return False
        written = [operand for operand in step.writes() if type(operand) is not Null]
        return bool(written) and all(map(self.values.is_value, written))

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


def _add_preheaders(program: Program, heads: set[int]) -> Program:
    """Puts an empty block before each of some heads that is entered by one edge, from above."""
    editor, values = Editor(program), Values(program)
    blocks, before = list(program.blocks), dict[int, Block]()
    for loop in LoopNest(program).loops:
        if loop.head not in heads or len(loop.entries) != 1 or loop.entries[0] > loop.head:
            continue
        entry, head = blocks[loop.entries[0]], program.blocks[loop.head]
        edge = next(edge for edge in entry.edges if edge.target == head.name)
        if entry.terminator and all(map(values.is_stable, edge.arguments)):
            name, place = editor.block_name(head.name), head.location
            before[loop.head] = Block(name, (), (), Jump(edge, location=place), location=place)
            edges = [Edge(name) if each is edge else each for each in entry.edges]
            end = with_edges(entry.terminator, edges)
            blocks[loop.entries[0]] = with_code(entry, entry.instructions, end)
    laid_out = [b for at, block in enumerate(blocks) for b in (before.get(at), block) if b]
    return with_blocks(program, laid_out)


def _hoist_with_preheaders(program: Program, hoist: Callable[[_Hoister], Program]) -> Program:
    hoister = _Hoister(program)
    program = hoist(hoister)
    if hoister.without_preheader:
        program = hoist(_Hoister(_add_preheaders(program, hoister.without_preheader)))
    return program


def hoist_limits(program: Program) -> Program:
    """Moves limits such as `n / 4` out of their loops, so that the turns can be counted."""
    return _hoist_with_preheaders(program, _Hoister.hoist_limits)


def _hoist_invariants(program: Program) -> Program:
    if not loops_of(Values(program).graph).heads:
        return program
    return _hoist_with_preheaders(program, _Hoister.hoist_all)


hoist_invariants = Pass("hoist-invariants", _hoist_invariants, needs=Property.CALLS)
