"""Loop unrolling: puts a copy of a loop's body in place of each turn, where that pays."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ir import opcodes
from ir.analysis.cfg import loops_of
from ir.analysis.lanes import key_of
from ir.analysis.loops import Loop, Turns, count_tested
from ir.analysis.pressure import Pressure
from ir.analysis.values import PURE, Values
from ir.blocks import LoopMerge
from ir.operands import FlagImm, Imm, Operand, Symbol, Typed, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.constant_folding import fold_constants
from ir.passes.dce import remove_dead_code
from ir.passes.licm import hoist_limits
from ir.passes.loop_copies import Copier, Link, find_regions
from ir.program import Program, Property


class _Limit(NamedTuple):
    """How many turns are unrolled at most, and to how many instructions."""

    turns: int
    size: int


_CROWDED = _Limit(8, 256)  # where registers are short, and the copies could share still more values
_PLAIN = _Limit(32, 400)
_FOR_ARRAYS = _Limit(256, 4000)  # each access that stays would be a message or an indirect move
REQUESTED = _Limit(1024, 8000)
MOST_GROWTH = 16_000  # of a whole program
_MOST_WORK = 100_000  # instructions read, which also bounds the attempts that are given up


def requested_copies(program: Program, loop: Loop) -> int | None:
    """The `unroll` of a loop's merge annotation."""
    merge = program.blocks[loop.head].merge
    return merge.unroll if isinstance(merge, LoopMerge) else None


class _Unroller(Copier):
    """Unrolls from the outside in, so that an inner loop knows the counters around it.

    It copies turns until none leads on, and takes them back if they grow too large.
    """

    def expand(self, loop: Loop, links: list[Link]) -> list[Link] | None:
        if requested_copies(self.program, loop) == 1 or self.work > _MOST_WORK:
            return None
        counts = self._count_turns(loop, links)
        most = min((turns.most for turns in counts.values()), default=None)
        if most is None and not self._may_end_by_constants(loop, links):
            return None
        limit = self._choose_limit(loop)
        if most is not None and most > limit.turns:
            if len(counts) == len(loop.exits):
                return None
            most = None
        drafts, registers, size = len(self.drafts), len(self.registers), self.size
        exits = self._copy_turns(loop, links, counts, most, limit)
        if exits is None:
            del self.drafts[drafts:]
            self.forget_registers(registers)
            self.size = size
        return exits

    def _copy_turns(
        self,
        loop: Loop,
        links: list[Link],
        counts: dict[int, Turns],
        most: int | None,
        limit: _Limit,
    ) -> list[Link] | None:
        exits: list[Link] = []
        start, first = self.size, len(self.drafts)
        for turn in range(1, limit.turns + 1):
            stays = {at: turn < n.least for at, n in counts.items() if not n.least <= turn < n.most}
            folded = self.folded_branches[loop]
            links = self.copy_turn(loop, links, exits, stays)
            size = self.size - start
            if not links and (turn == 1 or size <= limit.size):
                break
            if size > limit.size or self.size > MOST_GROWTH or self.work > _MOST_WORK:
                return None
            if most is None and folded == self.folded_branches[loop]:
                return None
            if most is not None and size * most > 2 * turn * limit.size:
                return None
        else:
            return None
        # To copy a loop that stays saves next to nothing.
        keeps_loop = any(draft.latch for draft in self.drafts[first:])
        return None if keeps_loop and turn > 1 and limit in (_CROWDED, _PLAIN) else exits

    def _count_turns(self, loop: Loop, links: list[Link]) -> dict[int, Turns]:
        """The turns that each test allows, by its block, with the constants of the present copy."""

        def known(operand: Typed, *now: Operand) -> Typed:
            return now[0] if isinstance(now[0], Imm) and len(set(now)) == 1 else operand

        counts = {}
        for test in loop.tests:
            counter = test.counter
            counter = counter._replace(
                start=known(counter.start, *(link.arguments[counter.place] for link in links)),
                step=known(counter.step, self.current(counter.step)),
            )
            limit = known(test.limit, self.current(test.limit))
            turns = count_tested(self.program, loop, test._replace(counter=counter, limit=limit))
            if turns and (isinstance(limit, Imm) or turns.most <= _CROWDED.turns):
                counts[test.block] = turns
        return counts

    def _may_end_by_constants(self, loop: Loop, links: list[Link]) -> bool:
        if not any(isinstance(argument, Imm | FlagImm) for argument in links[0].arguments):
            return False
        open_ended = sum(not isinstance(self.current(test.limit), Imm) for test in loop.tests)
        return open_ended < len(loop.exits)

    def _choose_limit(self, loop: Loop) -> _Limit:
        copies = requested_copies(self.program, loop)
        if copies is not None:
            return REQUESTED._replace(turns=min(copies or REQUESTED.turns, REQUESTED.turns))
        parameters = self.program.blocks[loop.head].parameters
        if not self._array_indices.isdisjoint(map(key_of, parameters)):
            return _FOR_ARRAYS
        return _PLAIN if Pressure(self.program).room(loop.blocks) >= 0 else _CROWDED

    @functools.cached_property
    def _array_indices(self) -> set[int]:
        """The values that make up those offsets into private arrays that only counters change."""
        program, values = self.program, self.values
        private = {Symbol(array.name) for array in program.private_arrays}
        if not private:
            return set()
        inputs: dict[int, list[Operand]] = {
            key: list(step.sources)
            for key, step in values.definitions.items()
            if step and step.opcode in PURE and not step.opcode.has(opcodes.Trait.SYSTEM_VALUE)
        }
        for block, targets in zip(program.blocks, values.graph.successors, strict=True):
            for edge, target in zip(block.edges, targets, strict=True):
                parameters = program.blocks[target].parameters
                for parameter, argument in zip(parameters, edge.arguments, strict=True):
                    inputs.setdefault(key_of(parameter), []).append(argument)
        found: set[int] = set()
        for step in program.instructions():
            if step.opcode.is_access and step.sources[0] in private:
                found |= _trace_constant(step.sources[1], inputs, found)
        return found


def _trace_constant(offset: Operand, inputs: dict[int, list[Operand]], known: set[int]) -> set[int]:
    """The values from which an offset is made, if they all go back to constants; else none."""
    seen, pending = set[int](), [offset]
    while pending:
        operand = pending.pop()
        key = key_of(operand)
        if isinstance(operand, Symbol) or (isinstance(operand, VReg | VFlag) and key not in inputs):
            return set()
        if key in inputs and key not in seen and key not in known:
            seen.add(key)
            pending += inputs[key]
    return seen


def _unroll(program: Program) -> Program:
    if not loops_of(Values(program).graph).heads:
        return program
    program = hoist_limits(program)
    unrolled = _Unroller(program, find_regions(program)).replace_loops()
    return program if unrolled is program else remove_dead_code(fold_constants(unrolled))


unroll_loops = Pass("unroll-loops", _unroll, needs=Property.CALLS)
