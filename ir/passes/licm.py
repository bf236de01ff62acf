"""Loop-invariant code motion, for as long as the registers are likely to last."""

from __future__ import annotations

from collections import defaultdict

from ir import opcodes
from ir.analysis.cfg import loops_of
from ir.analysis.lanes import key_of
from ir.analysis.values import PURE, Values, liveness_of
from ir.instruction import Instruction
from ir.operands import SCALAR, Imm, Operand, VReg
from ir.passes.base import Pass
from ir.passes.gvn import read_only_memory
from ir.passes.rewrite import with_blocks, with_code
from ir.program import Program, Property

_SHARE_OF_REGISTERS = 0.7  # the rest are for payloads, temporaries and gaps
_PER_LANE = (opcodes.GLOBAL_ID, opcodes.LOCAL_ID, opcodes.LOCAL_INDEX, opcodes.SUBGROUP_LANE)


class _Hoister:
    """Moves pure instructions out of the loops that do not change their sources."""

    def __init__(self, program: Program) -> None:
        self.program, self.values = program, Values(program)
        self.graph = self.values.graph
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
        sizes = self._sizes()
        pressures = self._pressures(sizes)
        peaks: dict[int | None, int] = defaultdict(int)
        for head in loops.heads:
            peak = max(peaks[head], *(pressures[number] for number in members[head]))
            above = graph.immediate.get(head)
            # Not into another loop that this one follows.
            if above is not None and loops.innermost[above] == loops.parent[head]:
                peak = self._hoist(head, members[head], above, peak, sizes)
            peaks[loops.parent[head]] = max(peaks[loops.parent[head]], peak)
        pairs = zip(self.program.blocks, self.code, strict=True)
        return with_blocks(self.program, [with_code(block, code) for block, code in pairs])

    def _hoist(
        self, head: int, blocks: list[int], above: int, peak: int, sizes: dict[int, int]
    ) -> int:
        device = self.program.device
        budget = _SHARE_OF_REGISTERS * device.grf_count * device.grf_bytes
        for number in blocks:
            kept = []
            for step in self.code[number]:
                if self._is_invariant(step, head):
                    key = key_of(step.results[0])
                    last_reads = [s for s in step.sources if self.values.uses(s) == 1]
                    growth = sizes[key] - sum(sizes.get(key_of(s), 0) for s in last_reads)
                    if growth <= 0 or peak + growth <= budget:
                        peak += growth
                        self.def_blocks[key] = above
                        self.code[above].append(step)
                        continue
                kept.append(step)
            self.code[number] = kept
        return peak

    def _is_invariant(self, step: Instruction, head: int) -> bool:
        if step.modifier or len(step.results) != 1 or not self._is_pure(step):
            return False
        if not (isinstance(step.results[0], VReg) and self.values.is_value(step.results[0])):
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

    def _sizes(self) -> dict[int, int]:
        """The bytes that each register takes. What all lanes share takes one element."""
        registers, values = self.program.registers, self.values
        sizes = {key: registers[key].size for key in values.reads if key >= 0}
        uniform: set[int] = set()

        def is_uniform(operand: Operand) -> bool:
            key = key_of(operand)
            if isinstance(operand, VReg) and key in values.invariants:
                return operand.region == SCALAR
            return key in uniform or (values.is_stable(operand) and not values.is_value(operand))

        for key, step in values.definitions.items():
            if step and self._is_pure(step) and step.opcode not in _PER_LANE:
                uniform.update([key] if all(map(is_uniform, step.sources)) else ())
            if key >= 0:
                sizes[key] = registers[key].type.size * (
                    1 if key in uniform else self.program.width
                )
        return sizes

    def _pressures(self, sizes: dict[int, int]) -> list[int]:
        """The register pressure of each block in a loop: the most bytes that are live at once."""
        liveness = liveness_of(self.program.blocks, sizes)
        by_size: dict[int, int] = defaultdict(int)
        for key, bit in liveness.bit.items():
            by_size[sizes[key]] |= 1 << bit
        pressures = [0] * len(self.code)
        for number, block in enumerate(self.program.blocks):
            if self.loops.innermost[number] is None or block.terminator is None:
                continue
            out, changed = liveness.live_out[number], dict[int, bool]()
            load = sum(size * (out & bits).bit_count() for size, bits in by_size.items())
            steps = [(step.results, step.sources) for step in block.instructions]
            for written, read in reversed([*steps, ((), block.terminator.reads())]):
                for operands, is_live in ((written, False), (read, True)):
                    for key in map(key_of, operands):
                        was_live = changed[key] if key in changed else liveness.holds(out, key)
                        load += sizes.get(key, 0) * (is_live - was_live)
                        changed[key] = is_live
                pressures[number] = max(pressures[number], load)
        return pressures


def _hoist_invariants(program: Program) -> Program:
    return _Hoister(program).run() if loops_of(Values(program).graph).heads else program


hoist_invariants = Pass("hoist-invariants", _hoist_invariants, needs=Property.CALLS)
