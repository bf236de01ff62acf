"""The loops of a program in SSA form, with their induction variables and trip counts.

A block is known by its place in the layout, and a value by `key_of`. A turn is one run of a loop's
head, so a loop that is entered takes at least one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from ir import opcodes
from ir.analysis.bounds import Bounds, split_constant
from ir.analysis.cfg import loops_of
from ir.analysis.lanes import key_of
from ir.analysis.values import PerProgram, Values, is_bare
from ir.blocks import Block, Branch
from ir.identities import NEGATED, SWAPPED
from ir.instruction import PredicateMode
from ir.operands import Imm, Operand, Typed, VReg, typed
from ir.program import Program
from ir.types import Type


class Counter(NamedTuple):
    """An induction variable: a parameter of a loop's head that grows by `step` in each turn.

    It wraps. A step that is not an `Imm` is a value that the loop does not change.
    """

    parameter: VReg
    place: int  # among the head's parameters
    start: Typed
    step: Typed


class Test(NamedTuple):
    """A branch in every turn, after which a lane stays while `counter + offset condition limit`.

    The sum wraps, and is compared in the type of `limit`, which the loop does not change.
    """

    block: int
    counter: Counter
    offset: int
    condition: str
    limit: Typed


@attrs.define(eq=False)
class Loop:
    """A natural loop. Its lists are in layout order, with a block for each edge."""

    head: int
    parent: Loop | None = attrs.field(repr=False)
    blocks: list[int] = attrs.Factory(list)  # those of inner loops too
    members: frozenset[int] = frozenset()  # the same blocks
    children: list[Loop] = attrs.Factory(list)
    entries: list[int] = attrs.Factory(list)  # the blocks outside that lead to the head
    latches: list[int] = attrs.Factory(list)  # the blocks inside that do
    exits: list[tuple[int, int]] = attrs.Factory(list)  # a block inside, and its target outside
    counters: dict[int, Counter] = attrs.Factory(dict)  # by the parameter's key
    tests: list[Test] = attrs.Factory(list)


class LoopNest(metaclass=PerProgram):
    """The loops of a program. It is shared, so do not change its lists."""

    def __init__(self, program: Program) -> None:
        self._values, self._blocks = Values(program), program.blocks
        graph = self._values.graph
        found = loops_of(graph)
        by_head: dict[int | None, Loop] = {}
        for head in reversed(found.heads):
            by_head[head] = Loop(head, by_head.get(found.parent[head]))
        self.loops = [by_head[head] for head in found.heads]  # inner loops first
        self.innermost = [by_head.get(at) for at in found.innermost]  # by block
        for number, around in enumerate(self.innermost):
            while around:
                around.blocks.append(number)
                around = around.parent
        for loop in sorted(self.loops, key=lambda each: each.head):
            members = loop.members = frozenset(loop.blocks)
            if loop.parent:
                loop.parent.children.append(loop)
            for before in sorted(graph.predecessors[loop.head]):
                (loop.latches if before in members else loop.entries).append(before)
            loop.exits = [
                (at, to) for at in loop.blocks for to in graph.successors[at] if to not in members
            ]
            loop.counters = {each.parameter.index: each for each in self._find_counters(loop)}
            loop.tests = [test for at, _ in loop.exits if (test := self._find_test(loop, at))]

    def is_invariant(self, operand: Operand, loop: Loop) -> bool:
        """Whether an operand is a constant, or is given before a loop and never changed."""
        values = self._values
        return (
            values.is_stable(operand) and values.def_blocks.get(key_of(operand)) not in loop.members
        )

    def _find_counters(self, loop: Loop) -> Iterator[Counter]:
        head = self._blocks[loop.head]
        for place, parameter in enumerate(head.parameters):
            if not (isinstance(parameter, VReg) and parameter.type.is_integer):
                continue
            starts = self._arguments(loop.entries, head, place)
            steps = {
                self._find_step(loop, parameter, argument)
                for argument in self._arguments(loop.latches, head, place)
            }
            if len(starts) == len(steps) == 1 and self._values.is_value(parameter):
                start, step = starts.pop(), steps.pop()
                if step and self._values.is_stable(start):
                    yield Counter(parameter, place, start, step)

    def _arguments(self, sources: list[int], head: Block, place: int) -> set[Typed]:
        edges = (edge for at in sources for edge in self._blocks[at].edges)
        return {typed(edge.arguments)[place] for edge in edges if edge.target == head.name}

    def _find_step(self, loop: Loop, parameter: VReg, following: Operand) -> Typed | None:
        base, constant = split_constant(self._values, following)
        if _is_same(base, parameter):
            return Imm.of(constant, parameter.type)
        total = self._values.definition(following)
        if total and total.opcode is opcodes.ADD and is_bare(total):
            first, second = typed(total.sources)
            for own, step in ((first, second), (second, first)):
                if _is_same(own, parameter) and self.is_invariant(step, loop):
                    return step
        return None

    def _find_test(self, loop: Loop, number: int) -> Test | None:
        values, branch = self._values, self._blocks[number].terminator
        if not isinstance(branch, Branch) or branch.predicate.mode is not PredicateMode.lane:
            return None
        if not all(values.graph.dominates(number, latch) for latch in loop.latches):
            return None
        compare = values.definition(branch.predicate.flag)
        if not (compare and compare.modifier and compare.opcode is opcodes.CMP):
            return None
        condition = compare.modifier.condition.value
        if not is_bare(compare) or condition not in NEGATED:
            return None
        if (values.graph.successors[number][0] in loop.members) == branch.predicate.invert:
            condition = NEGATED[condition]
        a, b = typed(compare.sources)
        for value, limit, holds in ((a, b, condition), (b, a, SWAPPED.get(condition, condition))):
            if limit.type.is_integer and self.is_invariant(limit, loop):
                base, offset = split_constant(values, value)
                if base and (counter := loop.counters.get(key_of(base))):
                    return Test(number, counter, offset, holds, limit)
        return None


def _is_same(operand: Operand | None, value: VReg) -> bool:
    return (
        isinstance(operand, VReg) and operand.type.is_integer and operand.view(value.type) == value
    )


class Turns(NamedTuple):
    """The range of a trip count, over all lanes and all entries to a loop."""

    least: int
    most: int


def count_turns(program: Program, loop: Loop) -> Turns | None:
    """How many turns a loop takes, if a counter that does not wrap on the way limits them."""
    counts = [turns for test in loop.tests if (turns := count_tested(program, loop, test))]
    if not counts:
        return None
    least = min(turns.least for turns in counts) if len(counts) == len(loop.exits) else 1
    return Turns(least, min(turns.most for turns in counts))


def count_tested(program: Program, loop: Loop, test: Test) -> Turns | None:
    """How many turns one of a loop's tests allows."""
    type, step = test.limit.type, test.counter.step
    if not isinstance(step, Imm):
        return None

    def ends(operand: Typed) -> tuple[int, int]:
        if isinstance(operand, Imm):
            return (int(type.from_bits(operand.bits)),) * 2
        return Bounds(program).range(operand, loop.head).ends(type)

    low, high = ends(test.counter.start)
    first = int(type.from_bits(low + test.offset & type.all_ones))
    if first + high - low > type.highest:
        return None
    stride = int(type.signed.from_bits(step.bits))
    return turns_until((first, first + high - low), stride, test.condition, ends(test.limit), type)


def turns_until(
    first: tuple[int, int], step: int, condition: str, limit: tuple[int, int], type: Type
) -> Turns | None:
    """How many of first, first + step and so on are compared with a limit, until one fails.

    `first` and `limit` are ranges. It gives None if a number could wrap before then.
    """
    highest = int(type.highest)
    if step < 0:
        first, limit, highest = (-first[1], -first[0]), (-limit[1], -limit[0]), -int(type.lowest)
        step, condition = -step, SWAPPED.get(condition, condition)
    if condition == "le":
        limit = (limit[0] + 1, limit[1] + 1)
    if not step or condition not in ("lt", "le", "ne"):
        return None
    is_known = first[0] == first[1] and limit[0] == limit[1]
    if condition == "ne" and (
        first[1] > limit[0] or ((limit[0] - first[0]) % step if is_known else step != 1)
    ):
        return None
    least, most = (
        1 + max(-((start - end) // step), 0)
        for start, end in ((first[1], limit[0]), (first[0], limit[1]))
    )
    last = first[0] + (most - 1) * step if is_known else limit[1] - 1 + step
    return Turns(least, most) if last <= highest else None
