"""Values whose Python operators emit instructions, so that an expansion reads as its formula."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from ir.build.emitter import Emitter, as_operand
from ir.operands import Imm, Operand, Register
from ir.types import Type


class Term:
    """One number for each lane. A Python number beside it is a constant of its type.

    Each operator emits at most one instruction. Parts of a term are reached by shifts and
    conversions, never by a view of some of its bytes, which would stop its register from being a
    lane variable.
    """

    __slots__ = ("emitter", "operand", "type")

    def __init__(self, emitter: Emitter, operand: Register | Imm) -> None:
        self.emitter, self.operand, self.type = emitter, operand, operand.type

    @property
    def known_bits(self) -> int | None:
        return self.operand.bits if isinstance(self.operand, Imm) else None

    def op(
        self, name: str, *others: Term | float, into: Type | None = None, saturate: bool = False
    ) -> Term:
        """Applies an opcode, with this term as its first source."""
        e, sources = self.emitter, map(_bare, others)
        if into or saturate:
            operands = (as_operand(source, self.type) for source in sources)
            type = into or self.type
            return Term(e, e.value(name, type, self.operand, *operands, saturate=saturate))
        return Term(e, e.op(name, self.operand, *sources))

    def compare(self, condition: str, other: Term | float) -> Comparison:
        return Comparison(self, self.emitter.test(condition, self.operand, _bare(other)))

    def constant(self, value: float, type: Type | None = None) -> Term:
        return Term(self.emitter, Imm.of(value, type or self.type))

    def view(self, type: Type) -> Term:
        """The same bits as another type of the same size."""
        return Term(self.emitter, self.emitter.view(self.operand, type))

    def convert(self, type: Type, *, saturate: bool = False) -> Term:
        """The same value in another type, by one conversion."""
        if saturate:
            return self.op("convert", into=type, saturate=True)
        return Term(self.emitter, self.emitter.convert(self.operand, type))

    def bits(self) -> Term:
        return self.view(self.type.unsigned)

    def replaced(self, where: Comparison, by: Term | float) -> Term:
        """This term, but `by` in the lanes where the comparison holds."""
        return where.choose(by, self)

    def min(self, other: Term | float) -> Term:
        return self.op("min", other)

    def max(self, other: Term | float) -> Term:
        return self.op("max", other)

    def fma(self, factor: Term | float, addend: Term | float) -> Term:
        return self.op("fma", factor, addend)

    def clamp(self, low: Term | float, high: Term | float) -> Term:
        return self.max(low).min(high)

    def polynomial(self, coefficients: Sequence[float]) -> Term:
        """Evaluates a polynomial by Horner's rule. The constant coefficient comes first."""
        total = self.constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self.fma(total, coefficient)
        return total

    def with_sign_of(self, other: Term) -> Term:
        """Copies a sign onto this float, which is not negative or has that sign already."""
        return (self.bits() | other.bits() & 1 << self.type.bits - 1).view(self.type)

    def __neg__(self) -> Term:
        return Term(self.emitter, self.emitter.negate(self.operand))

    def __abs__(self) -> Term:
        return Term(self.emitter, self.emitter.absolute(self.operand))

    def __add__(self, other: Term | float) -> Term:
        return self.op("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.op("sub", other)

    def __rsub__(self, other: float) -> Term:
        return self.constant(other) - self

    def __mul__(self, other: Term | float) -> Term:
        return self.op("mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.op("div", other)

    def __rtruediv__(self, other: float) -> Term:
        return self.constant(other) / self

    def __and__(self, other: Term | int) -> Term:
        return self.op("and", other)

    def __or__(self, other: Term | int) -> Term:
        return self.op("or", other)

    def __xor__(self, other: Term | int) -> Term:
        return self.op("xor", other)

    def __invert__(self) -> Term:
        return self.op("not")

    def __lshift__(self, count: int) -> Term:
        return self.op("shl", count)

    def __rshift__(self, count: int) -> Term:
        if isinstance(self.operand, Imm):
            return self.constant(int(self.operand.value) >> count)
        return self.op("asr" if self.type.is_signed else "shr", count)

    def __lt__(self, other: Term | float) -> Comparison:
        return self.compare("lt", other)

    def __gt__(self, other: Term | float) -> Comparison:
        return self.compare("gt", other)


@attrs.frozen
class Comparison:
    """The flag that comparing `subject` with something gave."""

    subject: Term
    flag: Operand

    def choose(self, if_true: Term | float, if_false: Term | float) -> Term:
        """Selects by the flag. Two Python numbers take the subject's type."""
        if not isinstance(if_true, Term) and not isinstance(if_false, Term):
            if_true = self.subject.constant(if_true)
        e = self.subject.emitter
        return Term(e, e.select(self.flag, _bare(if_true), _bare(if_false)))


def _bare(number: Term | float) -> Register | Imm | float:
    return number.operand if isinstance(number, Term) else number
