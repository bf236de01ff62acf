"""Finds the lane variables of which one copy can serve the whole thread.

Each write to such a variable gives all of its lanes the same value, and no lane that waits
elsewhere still needs the old one. The program has no block parameters.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ir.analysis.lanes import LaneVariables, is_plain
from ir.analysis.liveness import BlockUse, Liveness
from ir.analysis.waiting import held_for_waiting, is_uniform, successors, waiting_sets
from ir.blocks import Block, Branch
from ir.instruction import Instruction
from ir.opcodes import CMP, PARALLEL_COPY, Trait
from ir.operands import SCALAR, FlagImm, Imm, Indirect, Null, Operand, RegisterOperand, Surface
from ir.program import Program

_LANE_BY_LANE = (
    Trait.WRITES_MEMORY | Trait.CROSS_LANE | Trait.SYSTEM_VALUE | Trait.ATOMIC | Trait.DEBUGS
)
_MOST_ROUNDS = 6  # each finds branches that diverge only because others do


class Uniformity:
    """Which lane variables of a program are uniform."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.variables = LaneVariables(program)
        self._varying: set[int] = set()
        self._spreads: dict[int, list[int]] = {}  # to the variables that vary if this one does
        seeds = self._connect()
        self._vary(seeds)
        self._follow_divergence()

    def is_scalar(self, operand: Operand) -> bool:
        key = self.variables.key(operand)
        return key is not None and key not in self._varying

    def _connect(self) -> list[int]:
        keys, seeds, instructions = self.variables.keys, [], list(self._program.instructions())
        # Only a bare comparison can give a scalar's answer to every channel.
        narrow_flags = {
            key
            for i in instructions
            if not _is_bare_comparison(i)
            for key in keys(i.writes())
            if key < 0
        }
        for instruction in instructions:
            is_lane_by_lane = (
                instruction.opcode.has(_LANE_BY_LANE)
                or instruction.volatile
                or not is_plain(instruction, self._program.width)
            )
            for writes, reads in _dependences(instruction):
                written, read = keys(writes), keys(reads)
                tied = written + [key for key in read if key in narrow_flags]
                if (
                    is_lane_by_lane
                    or len(written) < sum(not isinstance(w, Null) for w in writes)
                    or not all(self.variables.key(r) is not None or _is_one_value(r) for r in reads)
                ):
                    seeds += tied
                for key in read + written:
                    self._spreads.setdefault(key, []).extend(tied)
        return seeds

    def _vary(self, keys: Iterable[int]) -> None:
        pending = list(keys)
        while pending:
            if (key := pending.pop()) not in self._varying:
                self._varying.add(key)
                pending += self._spreads.get(key, ())

    def _follow_divergence(self) -> None:
        program, keys = self._program, self.variables.keys
        blocks = program.blocks
        written = [
            [k for i in block.instructions for k in keys(i.writes()) if k not in self._varying]
            for block in blocks
        ]
        if not any(written):
            return
        liveness = Liveness(
            [
                BlockUse(self._steps(block), after)
                for block, after in zip(blocks, successors(program), strict=True)
            ]
        )
        uniform = self._uniform_branches()
        for rounds_left in range(_MOST_ROUNDS, -1, -1):
            waiting = waiting_sets(program, uniform if rounds_left else ())
            for held, own in zip(held_for_waiting(liveness.live_in, waiting), written, strict=True):
                self._vary(key for key in own if liveness.holds(held, key))
            before, uniform = uniform, self._uniform_branches()
            if uniform == before:
                return

    def _uniform_branches(self) -> set[int]:
        return {
            position
            for position, block in enumerate(self._program.blocks)
            if isinstance(block.terminator, Branch)
            and not is_uniform(block, self._program.width)
            and self.is_scalar(block.terminator.predicate.flag)
        }

    def _steps(self, block: Block) -> Iterator[tuple[list[int], list[int]]]:
        def candidates(operands: Iterable[Operand]) -> list[int]:
            return [key for key in self.variables.keys(operands) if key not in self._varying]

        for instruction in block.instructions:
            ended = () if instruction.predicate else instruction.writes()
            yield candidates(instruction.reads()), candidates(ended)
        yield candidates(block.terminator.reads() if block.terminator else ()), []


def _is_bare_comparison(instruction: Instruction) -> bool:
    return instruction.opcode is CMP and isinstance(instruction.results[0], Null)


def _dependences(instruction: Instruction) -> list[tuple[list[Operand], list[Operand]]]:
    """Groups of what an instruction writes, each with the operands that it is made from."""
    if instruction.opcode is PARALLEL_COPY:
        return [([r], [s]) for r, s in zip(instruction.results, instruction.sources, strict=True)]
    return [([*instruction.writes()], [*instruction.reads()])]


def _is_one_value(operand: Operand) -> bool:
    if isinstance(operand, RegisterOperand):
        return operand.region == SCALAR and not isinstance(operand, Indirect)
    return isinstance(operand, Imm | FlagImm | Surface)
