"""Finds the variants whose outputs are wrong, by a vote of those that ran their whole grids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from ir.phrases import count
from sim.errors import ArgumentError
from sim.runtime.binding.buffers import Array
from sim.tools.differences import Tolerance, fit_expected, mark_differences
from sim.tools.tuning.trials import Output, as_bits

_RTOL = {2: 1e-2, 4: 1e-4, 8: 1e-10}  # by a float's size; they allow for a long sum's order
_TYPICAL_OF = 4096  # elements, from which a buffer's typical magnitude is taken
_COVERED = 0.9  # the share of a buffer's changes that a sample must promise


class Entrant(NamedTuple):
    """A row of the sweep: its position, the number of its variant, and its name."""

    row: int
    variant: int
    name: str


@attrs.define(eq=False)
class _Answer:
    """One content of a buffer, and the rows that gave it. They `changed` so many elements."""

    values: Array
    changed: float
    rows: list[Entrant] = attrs.Factory(list)
    is_expected: bool = False

    @property
    def is_input(self) -> bool:
        return not self.changed and not self.is_expected


class Agreement:
    """The answers so far. It keeps one copy of each distinct content of each buffer."""

    def __init__(self, expected: Mapping[str, Any], rtol: float | None, atol: float | None) -> None:
        self.expected, self._rtol, self._atol = expected, rtol, atol
        self._answers: dict[tuple[str, int, np.dtype[Any]], list[_Answer]] = {}
        self.is_vacuous = True  # while no run has changed a buffer, so that all agree in any case

    def add(
        self, entrant: Entrant, outputs: Mapping[str, Output], inputs: Mapping[str, Array]
    ) -> None:
        """Takes the outputs of a whole run, whose buffers began as `inputs`."""
        for name, output in outputs.items():
            self.is_vacuous &= not output.changed
            values = inputs[name] if output.values is None else output.values
            answers = self._answers.setdefault((name, output.size, output.dtype), [])
            if not answers and name in self.expected:
                answers.append(_Answer(self._fit(name, output), output.changed, is_expected=True))
            same = (each for each in answers if self._is_same(each, values, output.changed))
            if (answer := next(same, None)) is None:
                answers.append(answer := _Answer(values, output.changed))
            answer.rows.append(entrant)

    def _fit(self, name: str, output: Output) -> Array:
        like = np.broadcast_to(np.zeros((), output.dtype), output.size)
        try:
            return fit_expected(np.ravel(self.expected[name]), like, True).view(output.dtype)
        except ArgumentError as error:
            raise ArgumentError(f"what is expected of {name!r} does not fit: {error}") from None

    @property
    def is_unanimous(self) -> bool:
        return all(len(answers) == 1 for answers in self._answers.values())

    def confirms(self, outputs: Mapping[str, Output]) -> bool:
        """Whether a sample wrote what the whole runs did, and promises to write all of it.

        If not, it may yet be right, as where workgroups add to one total. Only a whole run can say.
        """
        for name, output in outputs.items():
            if not (answers := self._answers.get((name, output.size, output.dtype))):
                if output.changed:
                    return False
                continue
            whole = answers[0]
            if output.changed < _COVERED * whole.changed or (whole.is_input and output.changed):
                return False
            assert output.values is not None
            if self._mismatches(whole.values[output.indices], output.values, whole.values).size:
                return False
        return True

    def judge(self) -> tuple[dict[int, str], list[str]]:
        """Why each wrong row is wrong, by its position, and the disputes that no vote settles."""
        wrong: dict[int, str] = {}
        doubts = []
        for (name, *_), answers in self._answers.items():
            ranked = _by_votes(answers)
            (right, votes), others = ranked[0], ranked[1:]
            if not others:
                continue
            if not right.is_expected and not _carries(votes, [n for _, n in others]):
                other = others[0][0]
                contrast = self._contrast(name, other, right, f"{right.rows[0].name} gives")
                doubts.append(
                    f"the variants disagree on {name!r}, and no answer has a majority: with "
                    f"{other.rows[0].name}, {contrast}; say which is right with expected=, or "
                    "name a buffer of scratch space in ignore="
                )
                continue
            who = f"{count(len(right.rows), 'other run')} give{'s' * (len(right.rows) == 1)}"
            for answer, _ in others:
                why = self._contrast(
                    name, answer, right, "it should be" if right.is_expected else who
                )
                for entrant in answer.rows:
                    wrong.setdefault(entrant.row, f"its output is wrong: {why}")
        return wrong, doubts

    def list_gaps(self) -> Iterator[str]:
        """Names the outputs that could not be compared among all variants."""
        written = {key[0] for key, each in self._answers.items() if any(a.changed for a in each)}
        for name, forms in Counter(key[0] for key in self._answers).items():
            if forms > 1 and name in written:
                yield (
                    f"{name!r} has {forms} different sizes or types, so it is compared only among "
                    "the variants that share one; name a buffer of scratch space in ignore="
                )

    def _is_same(self, answer: _Answer, values: Array, changed: float) -> bool:
        if answer.is_input and not changed:  # each variant may have its own layout of an input
            return True
        return not self._mismatches(answer.values, values, answer.values).size

    def _contrast(self, name: str, answer: _Answer, right: _Answer, who: str) -> str:
        if answer.is_input:
            return f"it leaves {name!r} unchanged, where {who} other values"
        if right.is_input:
            return f"it changes {name!r}, where {who} no change"
        wrong = self._mismatches(right.values, answer.values, right.values)
        if not wrong.size:  # the tolerance is relative to the other one
            wrong = self._mismatches(answer.values, right.values, answer.values)
        at = wrong[0]
        rest = f" ({wrong.size:,} elements differ)" if wrong.size > 1 else ""
        return f"{name}[{at}] is {answer.values[at]!s}, where {who} {right.values[at]!s}{rest}"

    def _mismatches(self, expected: Array, found: Array, whole: Array) -> Array:
        """The indices at which two arrays differ. `whole` is the buffer that `expected` is from."""
        unequal = np.flatnonzero(as_bits(expected) != as_bits(found))
        if not unequal.size:
            return unequal
        wrong = np.zeros(unequal.size, bool)
        for old, new, every in _fields(expected[unequal], found[unequal], whole):
            wrong |= mark_differences(old, new, self._tolerance(every, old))
        return unequal[wrong]

    def _tolerance(self, values: Array, disputed: Array) -> Tolerance:
        """A sum that cancels is small, and its error is not, so the typical value sets `atol`."""
        if values.dtype.kind not in "fc":
            return Tolerance(None, self._atol or 0.0, is_for_texels=True)
        rtol = _RTOL[values.real.itemsize] if self._rtol is None else self._rtol
        if self._atol is not None:
            return Tolerance(rtol, self._atol)
        some = [each[:: len(each) // _TYPICAL_OF | 1] for each in (values, disputed)]
        # Each magnitude counts once, since a buffer may be nearly full of a large filler.
        sizes = np.unique(np.abs(np.concatenate(some)))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        return Tolerance(rtol, rtol * float(sizes[sizes.size // 4]) if sizes.size else 0.0)


def _fields(*arrays: Array) -> Iterator[Sequence[Array]]:
    if not (names := arrays[0].dtype.names):
        yield arrays
    for name in names or ():
        yield from _fields(*(array[name] for array in arrays))


def _by_votes(answers: Sequence[_Answer]) -> list[tuple[_Answer, float]]:
    """The answers with their votes, the winner first. A variant's widths share its one vote."""
    widths = Counter(entrant.variant for answer in answers for entrant in answer.rows)
    votes = [(each, sum(1 / widths[row.variant] for row in each.rows)) for each in answers]
    return sorted(votes, key=lambda pair: (not pair[0].is_expected, -round(pair[1], 6)))


def _carries(votes: float, others: Sequence[float]) -> bool:
    """Whether an answer has most votes, or twice those of any other. Wrong ones seldom agree."""
    return votes > sum(others) + 1e-6 or votes > 2 * max(others) - 1e-6
