"""Emits the code of polynomials, from the values that a program already has where it can."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from ir.analysis.loops import Loop, LoopNest
from ir.analysis.polynomials import Polynomial, Polynomials, Terms
from ir.analysis.pressure import Pressure
from ir.analysis.values import Values, is_bare
from ir.identities import Number
from ir.instruction import Instruction
from ir.opcodes import OPCODES, QUOTIENT, REMAINDER
from ir.operands import Imm, Operand, VReg, typed
from ir.passes.editor import Editor
from ir.passes.rewrite import seen_as
from ir.types import u32

_MOST_KEPT = 4  # values with the same terms
_DEEPEST = 3  # atoms behind one that is computed before its loop
_REPEATABLE = {
    *(OPCODES[name] for name in ("shl", "shr", "asr", "and", "or", "xor", "min", "max")),
    *(OPCODES[name] for name in ("mul_high", "convert", "global_id", "local_id", "local_index")),
    *(OPCODES[name] for name in ("workgroup_id", "num_workgroups")),
}


def _is_repeatable(step: Instruction) -> bool:
    """Whether an instruction may also run before its loop, where a divisor could be zero."""
    divides = step.opcode in (QUOTIENT, REMAINDER)
    return is_bare(step) and (
        isinstance(step.sources[1], Imm) if divides else step.opcode in _REPEATABLE
    )


class Held(NamedTuple):
    """A value that holds a polynomial from some block on."""

    value: VReg
    polynomial: Polynomial
    block: int


class PolynomialCode:
    """Emits polynomials through an editor, with what changes least often computed first."""

    def __init__(self, editor: Editor) -> None:
        self._e, program = editor, editor.program
        self._values, self._nest = Values(program), LoopNest(program)
        self._polynomials, self._pressure = Polynomials(program), Pressure(program)
        self._held: dict[Terms, list[Held]] = defaultdict(list)
        self._changes: dict[tuple[int, Loop], bool] = {}

    def note(self, held: Held) -> None:
        """Offers a value to the code that is emitted from now on."""
        alike = self._held[held.polynomial.terms]
        if len(alike) == _MOST_KEPT:
            del alike[1]
        alike.append(held)

    def reaches(self, held: Held, block: int) -> bool:
        """Whether a block may read a value, without carrying it out of a loop."""
        loop = self._nest.innermost[held.block]
        return self._values.graph.dominates(held.block, block) and (
            loop is None or block in loop.members
        )

    def find(self, wanted: Polynomial, block: int) -> Held | None:
        """A value with the same terms, and the same constant if there is one such."""
        alike = [held for held in self._held.get(wanted.terms, ()) if self.reaches(held, block)]
        return min(alike, key=lambda held: held.polynomial != wanted, default=None)

    def is_varying(self, atom: int) -> bool:
        return not self._pressure.is_uniform(self._polynomials.operand(atom))

    def changes_in(self, atom: int, loop: Loop | None, depth: int = _DEEPEST) -> bool:
        """Whether an atom may differ from turn to turn. If not, it can be computed beforehand."""
        if loop is None or self._values.def_blocks.get(atom) not in loop.members:
            return False
        if (known := self._changes.get((atom, loop))) is None:
            step = self._values.definitions[atom]
            known = self._changes[atom, loop] = not (
                depth and step and _is_repeatable(step)
            ) or any(self._source_changes(source, loop, depth - 1) for source in step.sources)
        return known

    def _source_changes(self, source: Operand, loop: Loop, depth: int) -> bool:
        if (found := self._polynomials.of(source)) is None:
            return not self._nest.is_invariant(source, loop)
        return any(self.changes_in(atom, loop, depth) for atom in found.atoms)

    def emit(self, wanted: Polynomial, block: int) -> Number:
        """A u32 that holds a polynomial, at the editor's place in a block."""
        terms, constant = wanted
        if not terms:
            return Imm.of(constant, u32)
        atom = None if constant else wanted.sole_atom
        if atom is not None and self._values.graph.dominates(
            self._values.def_blocks.get(atom, 0), block
        ):
            return self._polynomials.operand(atom)
        held = self.find(wanted, block)
        if held and held.polynomial == wanted:
            return held.value
        if atom is not None:
            value = self._repeat(atom, block)
        elif held and wanted.sole_atom is None:
            value = self._e.value("add", u32, held.value, constant - held.polynomial.constant)
        else:
            name, *parts = self._split(wanted, block)
            value = self._e.value(name, u32, *[self.emit(part, block) for part in parts])
        self.note(Held(value, wanted, block))
        return value

    def _repeat(self, atom: int, block: int) -> VReg:
        """Computes an atom before the loop that has it."""
        step = self._values.definitions[atom]
        assert step is not None
        sources = [
            source
            if (found := self._polynomials.of(source)) is None
            else seen_as(self.emit(found, block), source.type)
            for source in typed(step.sources)
        ]
        return self._e.value(step.opcode.name, typed(step.results)[0].type, *sources).view(u32)

    def _split(self, wanted: Polynomial, block: int) -> tuple[str, Polynomial, Polynomial]:
        """The last operation of a polynomial, and its two sources."""
        terms, constant = wanted
        if constant:
            return "add", Polynomial(terms), Polynomial((), constant)
        factor = math.gcd(*(c for _, c in terms)) * (-1 if all(c < 0 for _, c in terms) else 1)
        reduced = Polynomial.of_terms((m, c // factor) for m, c in terms)
        counts = Counter(atom for monomial, _ in terms for atom in set(monomial))
        atom = max(sorted(counts), key=lambda each: (counts[each], self._rank(each, block)))
        is_product = len(terms) == 1 and len(terms[0][0]) > 1
        if factor != 1 and not is_product:
            return "mul", reduced, Polynomial((), factor)
        quotient, rest = wanted.divide(atom)
        if not rest.terms:
            return "mul", Polynomial.of_atom(atom), quotient
        if counts[atom] == 1 and (pair := self._held_pair(terms, block)):
            rest = wanted.plus(pair, -1)
        first = wanted.plus(rest, -1)
        for kept, taken in ((first, rest), (rest, first)):
            if all(coefficient < 0 for _, coefficient in taken.terms):
                return "sub", kept, Polynomial().plus(taken, -1)
        return "add", first, rest

    def _held_pair(self, terms: Terms, block: int) -> Polynomial | None:
        """Two of more terms whose sum is at hand, as that of an invocation's id is."""
        pairs = (Polynomial((a, b)) for at, a in enumerate(terms) for b in terms[at + 1 :])
        return next((p for p in pairs if self.find(p, block)), None) if len(terms) > 2 else None

    def _rank(self, atom: int, block: int) -> tuple[int, bool]:
        """Orders atoms by the loops around a block that change them, and then by lane."""
        loop, depth = self._nest.innermost[block], 0
        while loop:
            loop, depth = loop.parent, depth + self.changes_in(atom, loop)
        return depth, self.is_varying(atom)
