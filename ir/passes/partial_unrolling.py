"""Partial unrolling: gives a loop several copies of its body, with one test for all of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ir.analysis.cfg import loops_of
from ir.analysis.loops import Loop, Test, count_tested
from ir.analysis.polynomials import Polynomial, Polynomials
from ir.analysis.pressure import Pressure
from ir.analysis.values import Values
from ir.blocks import Branch
from ir.instruction import Instruction, Predicate
from ir.message import DWORD_BYTES, MOST_COMPONENTS
from ir.opcodes import INDEX, LOAD, STORE, Trait
from ir.operands import Imm, Typed
from ir.passes.base import Pass
from ir.passes.loop_copies import Copier, Draft, Link, find_regions
from ir.passes.rewrite import seen_as
from ir.passes.unrolling import MOST_GROWTH, REQUESTED, requested_copies
from ir.program import Program, Property

# The most copies, and the most instructions in them all.
_WITH_KNOWN_TURNS = 8, 160
_WITH_UNKNOWN_TURNS = 4, 96
_LEAST_ROUNDS = 8  # that a loop must be able to make, to pay for a second one
_ROOM_FOR_A_MERGE = 32  # more instructions, for each access whose copies can share a message
_LARGEST_MERGING = 400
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
        if asked is None and room < MOST_COMPONENTS * size <= _LARGEST_MERGING:
            room = min(room + _ROOM_FOR_A_MERGE * self._count_neighbours(loop), _LARGEST_MERGING)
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
            back = self._repeat(loop, links, exits, copies, {exact.block: True})
            if back and exact.block == back.source and _may_look_ahead(exact, copies):
                # This test gives the same answers, and shows the range of the counter.
                self.code, leaving = back.draft.code, exits[-1]
                self._test_ahead(back, exact, self._compute_near_limit(exact, copies))
                back.draft.links = [back, leaving]
        elif ahead and _may_look_ahead(ahead, copies):
            self._repeat_with_remainder(loop, links, exits, copies, ahead)
        else:
            self._repeat(loop, links, exits, copies, {})
        return exits

    def _steps(self, loop: Loop) -> Iterator[Instruction]:
        for block in self.program.blocks[loop.head : loop.blocks[-1] + 1]:
            yield from block.instructions

    def _count_neighbours(self, loop: Loop) -> int:
        """How many accesses move on by one dword in each turn, so that their copies can merge."""
        polynomials, count = Polynomials(self.program), 0
        for step in self._steps(loop):
            if step.opcode not in (LOAD, STORE) or step.volatile:
                continue
            offset, scale = step.sources[1], 1
            index = self.values.definition(offset)
            if index and index.opcode is INDEX and isinstance(index.sources[3], Imm):
                offset, scale = index.sources[1], index.sources[3].bits
            growth, place = Polynomial(), polynomials.of(offset) or Polynomial()
            for key in loop.counters.keys() & place.atoms:
                stride = polynomials.of(loop.counters[key].step) or Polynomial()
                growth = growth.plus(place.divide(key)[0].times(stride))
            count += not growth.terms and abs(growth.constant) * scale == DWORD_BYTES
        return count

    def _find_test_ahead(self, loop: Loop, is_asked: bool) -> Test | None:
        """The test at a loop's latch, if lanes may skip it while their counters are far from it.

        Lanes then reach their last turns at different times, so none may depend on the others.
        """
        test = next((test for test in loop.tests if test.block == loop.blocks[-1]), None)
        if test is None or not isinstance(test.counter.step, Imm) or not _may_look_ahead(test, 1):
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
        limit = seen_as(self.current(test.limit), test.limit.type)
        near = self._compute_near_limit(test, copies)
        arguments = [self.current(parameter) for parameter in head.parameters]
        guard.links = [Link(guard, loop.head, loop.head, arguments) for _ in range(2)]
        rest = guard.links[1:]
        self._test_ahead(guard.links[0], test, near)
        if back := self._repeat(loop, guard.links[:1], exits, copies, {test.block: True}):
            last, leaving = back.draft, exits[-1]
            self.code, self.location = last.code, latch.terminator.location
            tested = self._test_ahead(back, test, near)
            check = leaving.draft = Draft(latch)
            last.links = [back, Link(last, test.block, test.block, (), check)]
            self.drafts.append(check)
            self.code = check.code
            check.predicate = Predicate(self.compare(test.condition, tested, limit))
            check.links = [Link(check, test.block, loop.head, back.arguments), leaving]
            rest.append(check.links[0])
        self._repeat(loop, rest, exits, 1, {})

    def _test_ahead(self, link: Link, test: Test, near: Typed) -> Typed:
        """Lets only the lanes that are short of `near` take a link to a loop's head.

        It gives the number that it compares, which is the one that the turn before has tested.
        """
        type, stride = test.limit.type, _stride(test)
        tested: Typed = seen_as(link.arguments[test.counter.place], type)
        if test.offset != stride:
            tested = self.value("add", type, tested, Imm.of(test.offset - stride, type))
        link.draft.predicate = Predicate(self.compare("lt" if stride > 0 else "gt", tested, near))
        return tested

    def _compute_near_limit(self, test: Test, copies: int) -> Typed:
        """Emits the number short of which a counter passes its test for so many turns in a row.

        It stops at the end of its type, short of which there is nothing.
        """
        type, stride = test.limit.type, _stride(test)
        limit = seen_as(self.current(test.limit), type)
        gap = (copies - 1) * abs(stride) - (test.condition in ("le", "ge"))
        # A saturating sum would be shorter, but would hide the counter's range from the guards.
        if stride > 0:
            clamped = self.value("max", type, limit, Imm.of(type.lowest + gap, type))
            return self.value("add", type, clamped, Imm.of(-gap, type))
        clamped = self.value("min", type, limit, Imm.of(type.highest - gap, type))
        return self.value("add", type, clamped, Imm.of(gap, type))


def _may_look_ahead(test: Test, copies: int) -> bool:
    """Whether a counter moves toward its limit, by less than half of its type in so many turns."""
    stride = _stride(test)
    toward = ("lt", "le", "ne") if stride > 0 else ("gt", "ge", "ne")
    return test.condition in toward and 0 < abs(stride) * copies <= test.limit.type.signed.highest


def _stride(test: Test) -> int:
    step = test.counter.step
    assert isinstance(step, Imm)
    return int(step.type.signed.from_bits(step.bits))


def _unroll_in_part(program: Program) -> Program:
    if not loops_of(Values(program).graph).heads:
        return program
    return _PartialUnroller(program, find_regions(program)).replace_loops()


unroll_in_part = Pass("unroll-in-part", _unroll_in_part, needs=Property.CALLS)
