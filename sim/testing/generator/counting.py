"""How a random counted loop counts. Each plan is played through, so the loop surely ends."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence

import attrs

import ir
from ir.identities import NEGATED, SWAPPED
from ir.instruction import Condition
from ir.types import Type, i32, u32
from sim.testing.generator.draft import Index, ProgramDraft

_TURNS = (4, 2, 3, 8, 1, 0, 4, 5, 6, 7, 8, 9, 12, 16, 17, 32, 33, 64, 100)
_STEPS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "asr": operator.rshift,
}
_WIDEST_SPAN = 400  # of a counter that serves as an index


def _wrap(number: int, type: Type) -> int:
    return (number - type.lowest & type.all_ones) + type.lowest


@attrs.frozen
class Count:
    """A counter that goes from `start` by `opcode` and `step` while it is `condition` the `limit`.

    Each of the three is a constant, plus the low bits of a run-time number if `masks` has any.
    """

    type: Type
    start: int
    step: int
    limit: int
    opcode: str = "add"
    condition: str = "lt"
    masks: tuple[int, int, int] = (0, 0, 0)
    tested: str = "first"  # before each turn; or after it, on the "next" value or the "last"
    compared_as: Type = attrs.field(default=attrs.Factory(lambda self: self.type, takes_self=True))

    def play(self, start: int, step: int, limit: int, most: int) -> list[int]:
        """The counter in each turn. It stops after one turn more than `most`."""
        holds, seen_as = getattr(operator, self.condition), self.compared_as
        values: list[int] = []
        value, limit = _wrap(start, self.type), _wrap(limit, seen_as)
        goes_on = self.tested != "first" or holds(_wrap(value, seen_as), limit)
        while goes_on and len(values) <= most:
            values.append(value)
            value = self.after(value, step)
            goes_on = holds(_wrap(values[-1] if self.tested == "last" else value, seen_as), limit)
        return values

    def after(self, value: int, step: int) -> int:
        return _wrap(_STEPS[self.opcode](value, step), self.type)

    def runs(self, most: int) -> list[list[int]]:
        """What `play` gives for each value that the run-time numbers can have."""
        bases = (self.start, self.step, self.limit)
        ranges = [range(n, n + mask + 1) for n, mask in zip(bases, self.masks, strict=True)]
        return [self.play(a, b, c, most) for a, b, c in itertools.product(*ranges)]

    def operands(self, draft: ProgramDraft, uniform: bool) -> list[ir.Imm | ir.VReg]:
        """Emits the start, the step and the limit."""

        def emit(base: int, mask: int) -> ir.Imm | ir.VReg:
            constant = ir.Imm.of(base, self.type)
            if not mask:
                return constant
            makers = (draft.uniform_number, draft.lane_number, draft.row)
            number = draft.choices.pick(makers[:1] if uniform else (*makers, makers[0]))()
            low = draft.converted(draft.compute("and", u32, number, mask), self.type)
            return draft.compute("add", self.type, low, constant) if base else low

        return list(map(emit, (self.start, self.step, self.limit), self.masks))

    def test(self, draft: ProgramDraft, counter: ir.VReg, limit: ir.Imm | ir.VReg) -> ir.Predicate:
        """Emits whether the loop goes on, in one of the four ways to say it."""
        type, negated = self.compared_as, draft.choices.one_in(4)
        a = counter.view(type)
        b = ir.Imm(limit.bits, type) if isinstance(limit, ir.Imm) else limit.view(type)
        name = NEGATED[self.condition] if negated else self.condition
        if draft.choices.one_in(4):
            return ir.Predicate(draft.compare(Condition(SWAPPED.get(name, name)), b, a), negated)
        return ir.Predicate(draft.compare(Condition(name), a, b), negated)


def choose_count(draft: ProgramDraft, most: int) -> tuple[Count, list[list[int]]]:
    """Chooses a count of at most so many turns, and gives it with its runs."""
    turns = draft.choices.pick([n for n in _TURNS if n <= most])
    for _ in range(6 * draft.choices.below(4)):
        count = _any_count(draft, turns)
        runs = count.runs(most)
        if min(turns, 2) <= max(map(len, runs)) <= most:
            return count, runs
    count = Count(draft.choices.pick((u32, i32)), 0, 1, turns)
    return count, count.runs(most)


def _any_count(draft: ProgramDraft, turns: int) -> Count:
    """Chooses a count that aims at so many turns. It may miss, and may never end."""
    choices = draft.choices
    type = choices.pick(draft.integer_types if choices.one_in(3) else (u32, i32))
    opcode = choices.pick(("add", "add", "sub", "add", "add", "shl", "shr", "mul"))
    masks = [choices.pick((1, 3, 7)) * choices.one_in(odds) for odds in (5, 8, 3)]
    if opcode in ("add", "sub"):
        step = choices.pick((1, 1, 1, -1, 2, 3, 4, -2, 16, draft.invocations))
        travel = turns * (step if opcode == "add" else -step)
        edge = choices.pick((type.highest + 1, 0, 1 << type.bits - 1, 1 << 15, 1 << 16))
        near_edge = edge - choices.pick((travel, travel // 2, 0)) + choices.below(5) - 2
        start = choices.pick((max(-travel, 0), max(-travel, 0), choices.below(9) - 3, near_edge))
    elif opcode == "shr":
        opcode, step = "asr" if type.is_signed else "shr", 1 + choices.one_in(4)
        start = choices.pick((1, 1, 3, -1)) << min(turns, type.bits - 1)
    else:
        start, step = 1 + choices.below(3), (1 if opcode == "shl" else 2) + choices.one_in(4)
    count = Count(type, start, step, 0, opcode, masks=(masks[0], masks[1], masks[2]))
    first = limit = _wrap(start, type)
    for _ in range(turns):
        limit = count.after(limit, step)
    towards = ("lt", "le") if count.after(first, step) > first else ("gt", "ge")
    twins = [other for other in draft.integer_types if other.size == type.size]
    return attrs.evolve(
        count,
        limit=limit + choices.pick((0, 0, 0, 1, -1, -masks[2])),
        condition=choices.pick((towards[0], *towards, "ne")),
        tested=choices.pick(("first", "first", "next", "last")),
        compared_as=choices.pick(twins) if choices.one_in(6) else type,
    )


def as_index(counter: ir.VReg, runs: Sequence[Sequence[int]]) -> Index | None:
    """The counter with its range, unless that is too wide for any array."""
    values = [value for run in runs for value in run] or [0]
    index = Index(counter, min(values), max(values))
    return index if index.highest - index.lowest < _WIDEST_SPAN else None
