"""Python's operators on scalars, so that a formula reads as one."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from ir.operands import Imm
from ir.spirv.translate.scalars import Number, Scalars, Truth, view
from ir.types import Type


@attrs.frozen(order=False)
class Term:
    """A number. Each operator emits one instruction; a Python number takes the term's type."""

    s: Scalars
    number: Number

    @property
    def type(self) -> Type:
        return self.number.type

    def op(self, name: str, *others: Term | float) -> Term:
        return Term(self.s, self.s.op(name, self.number, *map(_bare, others)))

    def compare(self, condition: str, other: Term | float) -> Comparison:
        return Comparison(self, self.s.compare(condition, self.number, _bare(other)))

    def constant(self, value: float) -> Term:
        return Term(self.s, Imm.of(value, self.type))

    def view(self, type: Type) -> Term:
        return Term(self.s, view(self.number, type))

    def convert(self, type: Type) -> Term:
        return Term(self.s, self.s.convert(self.number, type))

    def bits(self) -> Term:
        return self.view(self.type.unsigned)

    def fma(self, factor: Term | float, addend: Term | float) -> Term:
        return self.op("fma", factor, addend)

    def clamp(self, low: Term | float, high: Term | float) -> Term:
        return self.op("max", low).op("min", high)

    def polynomial(self, coefficients: Sequence[float]) -> Term:
        """The constant coefficient comes first."""
        total = self.constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self.fma(total, coefficient)
        return total

    def with_sign_of(self, other: Term) -> Term:
        """Of a float that is not negative, or has that sign already."""
        return (self.bits() | other.bits() & 1 << self.type.bits - 1).view(self.type)

    def __neg__(self) -> Term:
        return Term(self.s, self.s.negate(self.number))

    def __abs__(self) -> Term:
        return Term(self.s, self.s.absolute(self.number))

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

    def __lshift__(self, count: int) -> Term:
        return self.op("shl", count)

    def __rshift__(self, count: int) -> Term:
        return self.op("asr" if self.type.is_signed else "shr", count)

    def __lt__(self, other: Term | float) -> Comparison:
        return self.compare("lt", other)

    def __gt__(self, other: Term | float) -> Comparison:
        return self.compare("gt", other)


@attrs.frozen
class Comparison:
    """What comparing `subject` with something gave."""

    subject: Term
    truth: Truth

    def choose(self, if_true: Term | float, if_false: Term | float) -> Term:
        """Two Python numbers take the subject's type."""
        if not isinstance(if_true, Term) and not isinstance(if_false, Term):
            if_true = self.subject.constant(if_true)
        s = self.subject.s
        return Term(s, s.select(self.truth, _bare(if_true), _bare(if_false)))


def _bare(operand: Term | float) -> Number | float:
    return operand.number if isinstance(operand, Term) else operand
