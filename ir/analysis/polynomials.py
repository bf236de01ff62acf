"""32-bit integer values as polynomials of other values, in arithmetic that wraps.

Sums and products obey the ring laws even where they wrap, so equal polynomials give equal bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.values import PURE, PerProgram, Values, is_bare
from ir.instruction import Instruction
from ir.operands import SCALAR, Imm, Operand, VReg
from ir.program import Program
from ir.types import i32, u32

_MOST_TERMS = 10
_HIGHEST_DEGREE = 4
_RING = frozenset((opcodes.ADD, opcodes.SUB, opcodes.MUL, opcodes.SHL, opcodes.MOV))

Monomial: TypeAlias = tuple[int, ...]  # the keys of its factors, sorted
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]  # sorted, with signed coefficients


def _signed(number: int) -> int:
    return (number + 0x8000_0000 & 0xFFFF_FFFF) - 0x8000_0000


class Polynomial(NamedTuple):
    """A sum of terms and a signed constant. The factors of its terms are called *atoms*."""

    terms: Terms = ()
    constant: int = 0

    @classmethod
    def of_atom(cls, key: int) -> Polynomial:
        return cls((((key,), 1),))

    @classmethod
    def of_terms(cls, terms: Iterable[tuple[Monomial, int]], constant: int = 0) -> Polynomial:
        """The sum of some terms, of which one may have no factor, and several the same."""
        sums: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            sums[monomial] = _signed(sums.get(monomial, 0) + coefficient)
        constant += sums.pop((), 0)
        return cls(tuple(sorted(term for term in sums.items() if term[1])), _signed(constant))

    @property
    def atoms(self) -> list[int]:
        return [atom for monomial, _ in self.terms for atom in monomial]

    @property
    def sole_atom(self) -> int | None:
        """The atom, if the terms are just that."""
        if len(self.terms) == 1 and self.terms[0][1] == 1 == len(self.terms[0][0]):
            return self.terms[0][0][0]
        return None

    def plus(self, other: Polynomial, times: int = 1) -> Polynomial:
        constant = _signed(self.constant + times * other.constant)
        if not other.terms:
            return Polynomial(self.terms, constant)
        return Polynomial.of_terms(
            [*self.terms, *((m, times * c) for m, c in other.terms)], constant
        )

    def times(self, other: Polynomial) -> Polynomial:
        return Polynomial.of_terms(
            (tuple(sorted(m + n)) if n else m, c * d)
            for m, c in (*self.terms, ((), self.constant))
            for n, d in (*other.terms, ((), other.constant))
        )

    def with_any(self, wanted: Callable[[int], bool]) -> Polynomial:
        """The terms that have a wanted atom."""
        return Polynomial(tuple(term for term in self.terms if any(map(wanted, term[0]))))

    def divide(self, atom: int) -> tuple[Polynomial, Polynomial]:
        """The quotient by an atom, and the remainder."""
        quotient, rest = [], []
        for monomial, coefficient in self.terms:
            if atom in monomial:
                at = monomial.index(atom)
                quotient.append((monomial[:at] + monomial[at + 1 :], coefficient))
            else:
                rest.append((monomial, coefficient))
        return Polynomial.of_terms(quotient), Polynomial(tuple(rest), self.constant)


class Polynomials(metaclass=PerProgram):
    """The polynomial of each 32-bit integer value. A value that is no sum or product is an atom."""

    def __init__(self, program: Program) -> None:
        self._values, self._registers = Values(program), program.registers
        self.expanded: dict[int, Polynomial] = {}  # of the values that are not atoms
        for key, step in self._values.definitions.items():
            if step and key >= 0 and (found := self._expand(step)) is not None:
                self.expanded[key] = found

    def of(self, operand: Operand) -> Polynomial | None:
        """An operand's polynomial, if it is a 32-bit integer that may be read later."""
        if type(operand) is Imm:
            return Polynomial((), _signed(operand.bits)) if operand.type in (u32, i32) else None
        if type(operand) is not VReg or operand.type not in (u32, i32) or operand.absolute:
            return None
        key = operand.index
        found = self.expanded.get(key)
        if found is None:
            if not (key in self._values.definitions or self._is_scalar(operand)):
                return None
            found = Polynomial.of_atom(key)
        return Polynomial().plus(found, -1) if operand.negate else found

    def operand(self, atom: int) -> VReg:
        """An atom as a source."""
        whole = VReg(atom, u32)
        return whole if atom in self._values.definitions else whole.view(region=SCALAR)

    def _is_scalar(self, operand: VReg) -> bool:
        key = operand.index
        return key in self._values.invariants and operand.region == SCALAR and not operand.offset

    def _expand(self, step: Instruction) -> Polynomial | None:
        opcode, result = step.opcode, step.results[0]
        if opcode not in _RING or step.saturate or step.modifier:
            return None
        if not (isinstance(result, VReg) and result.type in (u32, i32)):
            return None
        a = self.of(step.sources[0])
        if a is None or opcode is opcodes.MOV:
            return a
        b = self.of(step.sources[1])
        if b is None or (opcode is opcodes.SHL and b.terms):
            return None
        if opcode is opcodes.SHL:
            return a.times(Polynomial((), 1 << (b.constant & 31)))
        if opcode is opcodes.MUL:
            found = a.times(b)
            if any(len(monomial) > _HIGHEST_DEGREE for monomial, _ in found.terms):
                return None
        else:
            found = a.plus(b, 1 if opcode is opcodes.ADD else -1)
        return found if len(found.terms) <= _MOST_TERMS else None


class EqualPolynomials(Polynomials):
    """Polynomials in which one atom stands for all that the same pure operation gives.

    They tell which values are equal. That atom need not be defined where the value is.
    """

    def __init__(self, program: Program) -> None:
        self._first: dict[object, int] = {}
        super().__init__(program)

    def _expand(self, step: Instruction) -> Polynomial | None:
        found, result = super()._expand(step), step.results[0]
        if found is not None or step.opcode not in PURE or step.opcode is opcodes.UNDEF:
            return found
        if len(step.results) > 1 or not (isinstance(result, VReg) and result.type in (u32, i32)):
            return None
        if step.modifier or not (is_bare(step) and all(map(self._values.is_stable, step.sources))):
            return None
        sources = [(self.of(s) or s, getattr(s, "type", None)) for s in step.sources]
        first = self._first.setdefault((step.opcode, result.type, *sources), key_of(result))
        return Polynomial.of_atom(first)
