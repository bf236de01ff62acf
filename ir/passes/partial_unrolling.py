"""Partial unrolling: gives a loop several copies of its body, with one test for all of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ir.analysis.cfg import loops_of
from ir.analysis.loops import Loop, Test, count_tested
from ir.analysis.pressure import Pressure
from ir.analysis.values import Values
from ir.blocks import Branch
from ir.instruction import Instruction, Predicate
from ir.opcodes import INDEX, Trait
from ir.operands import Imm, Typed, typed
from ir.passes.base import Pass
from ir.passes.loop_copies import Copier, Draft, Link, find_regions
from ir.passes.rewrite import seen_as
from ir.passes.unrolling import MOST_GROWTH, REQUESTED, requested_copies
from ir.program import Program, Property

# The most copies, and the most instructions in them all.
_WITH_KNOWN_TURNS = 8, 160
_WITH_UNKNOWN_TURNS = 4, 96
_LEAST_ROUNDS = 8  # that a loop must be able to make, to pay for a second one
_CONVERGENT = Trait.CROSS_LANE | Trait.ORDERS | Trait.ATOMIC


class _PartialUnroller(Copier):
    """Unrolls small inner loops that have a counter, and those that ask for it."""

    def expand(self, loop: Loop, links: list[Link]) -> list[Link] | None:
        program = self.program
        asked = requested_copies(program, loop) or None  # it could not be unrolled fully
        if asked == 1 or (asked is None and (loop.children or not loop.tests)):
            return None
        size = sum(step.opcode is not INDEX for step in self._steps(loop)) + 2 * len(loop.exits) - 2
        counts = ((test, count_tested(program, loop, test)) for test in loop.tests)
        counts_known = [(turns, test) for test, turns in counts if turns]
        most = min((turns.most for turns, _ in counts_known), default=None)
        exact = next((test for turns, test in counts_known if turns.least == most), None)
        ahead = None if exact else self._find_test_ahead(loop, asked is not None)
        if asked is None and not (exact or ahead):
            return None
        copies, room = _WITH_KNOWN_TURNS if exact else _WITH_UNKNOWN_TURNS
        if asked:
            copies, room = min(asked, REQUESTED.turns), REQUESTED.size // 2
        copies = min(copies, min(room, (MOST_GROWTH - self.size) // 2) // max(size, 1))
        if most:
            copies = min(copies, most // (1 if asked else 2 if exact else _LEAST_ROUNDS))
        if not asked:
            copies = 1 << copies.bit_length() >> 1
        if copies < 2 or (asked is None and Pressure(program).room(loop.blocks) < 0):
            return None
        exits: list[Link] = []
        if exact and most:
            for _ in range(most % copies):
                links = self.copy_turn(loop, links, exits, {exact.block: True})
            self._repeat(loop, links, exits, copies, {exact.block: True})
        elif ahead and abs(_stride(ahead)) * copies <= ahead.limit.type.signed.highest:
            self._repeat_with_remainder(loop, links, exits, copies, ahead)
        else:
            self._repeat(loop, links, exits, copies, {})
        return exits

    def _steps(self, loop: Loop) -> Iterator[Instruction]:
        for block in self.program.blocks[loop.head : loop.blocks[-1] + 1]:
            yield from block.instructions

    def _find_test_ahead(self, loop: Loop, is_asked: bool) -> Test | None:
        """The test at a loop's latch, if lanes may skip it while their counters are far from it.

        Lanes then reach their last turns at different times, so none may depend on the others.
        """
        test = next((test for test in loop.tests if test.block == loop.blocks[-1]), None)
        if test is None or not isinstance(test.counter.step, Imm) or not _stride(test):
            return None
        if test.condition not in (("lt", "le", "ne") if _stride(test) > 0 else ("gt", "ge", "ne")):
            return None
        if any(step.volatile or step.opcode.has(_CONVERGENT) for step in self._steps(loop)):
            return None
        # Where counts differ much, a thread would run the most turns of both loops.
        is_uniform = Pressure(self.program).is_uniform
        is_even = is_uniform(test.limit) and (
            is_uniform(test.counter.start) or abs(_stride(test)) >= self.width
        )
        return test if is_asked or is_even else None

    def _repeat(
        self,
        loop: Loop,
        links: list[Link],
        exits: list[Link],
        copies: int,
        stays: Mapping[int, bool],
    ) -> Link | None:
        """Makes a loop of copies, whose last has every test. Gives the link that leads back."""
        if not links:
            return None
        # A block of its own keeps what is later hoisted from the lanes that go round the loop.
        head = self.program.blocks[loop.head]
        before = self.open_draft(head, links)
        arguments = [self.current(parameter) for parameter in head.parameters]
        links = before.links = [Link(before, loop.head, loop.head, arguments)]
        first = len(self.drafts)
        for turn in range(copies):
            known = stays if turn < copies - 1 else {}
            links = self.copy_turn(loop, links, exits, known, repeats=not turn)
        if not links:
            return None
        self.close(links[0], self.drafts[first])
        self.drafts[first].unroll = 1
        return links[0]

    def _repeat_with_remainder(
        self, loop: Loop, links: list[Link], exits: list[Link], copies: int, test: Test
    ) -> None:
        """Makes a loop of copies for the lanes that have so many turns left, then one as it was."""
        head = self.program.blocks[loop.head]
        guard = self.open_draft(head, links)
        latch = self.program.blocks[test.block]
        assert isinstance(latch.terminator, Branch)
        guard.block, self.location = latch, latch.terminator.location
        limit = typed([self.current(test.limit)])[0]
        near = self._compute_near_limit(test, limit, copies - 1)
        is_far = "lt" if _stride(test) > 0 else "gt"
        before = self._tested(test, test.offset - _stride(test))
        guard.predicate = Predicate(self.compare(is_far, before, near))
        arguments = [self.current(parameter) for parameter in head.parameters]
        guard.links = [Link(guard, loop.head, loop.head, arguments) for _ in range(2)]
        rest = guard.links[1:]
        if back := self._repeat(loop, guard.links[:1], exits, copies, {test.block: True}):
            last, leaving = back.draft, exits[-1]
            self.code, self.location = last.code, latch.terminator.location
            tested = self._tested(test, test.offset)
            last.predicate = Predicate(self.compare(is_far, tested, near))
            check = leaving.draft = Draft(latch)
            last.links = [back, Link(last, test.block, test.block, (), check)]
            self.drafts.append(check)
            self.code = check.code
            check.predicate = Predicate(self.compare(test.condition, tested, limit))
            check.links = [Link(check, test.block, loop.head, back.arguments), leaving]
            rest.append(check.links[0])
        self._repeat(loop, rest, exits, 1, {})

    def _tested(self, test: Test, offset: int) -> Typed:
        """Emits the sum of the present copy's counter and a constant."""
        type = test.limit.type
        counter = seen_as(self.current(test.counter.parameter), type)
        return self.value("add", type, counter, Imm.of(offset, type))

    def _compute_near_limit(self, test: Test, limit: Typed, turns: int) -> Typed:
        """Emits the number short of which a counter passes its test, and does for `turns` more.

        It stops at the end of its type, short of which there is nothing.
        """
        type, stride = limit.type, _stride(test)
        gap = turns * abs(stride) - (test.condition in ("le", "ge"))
        # A saturating sum would be shorter, but would hide the counter's range from the guards.
        if stride > 0:
            clamped = self.value("max", type, limit, Imm.of(type.lowest + gap, type))
            return self.value("add", type, clamped, Imm.of(-gap, type))
        clamped = self.value("min", type, limit, Imm.of(type.highest - gap, type))
        return self.value("add", type, clamped, Imm.of(gap, type))


def _stride(test: Test) -> int:
    step = test.counter.step
    assert isinstance(step, Imm)
    return int(step.type.signed.from_bits(step.bits))


def _unroll_in_part(program: Program) -> Program:
    if not loops_of(Values(program).graph).heads:
        return program
    return _PartialUnroller(program, find_regions(program)).replace_loops()


unroll_in_part = Pass("unroll-in-part", _unroll_in_part, needs=Property.CALLS)
