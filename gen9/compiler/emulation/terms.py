"""Values whose Python operators emit instructions, so that an expansion reads as its formula."""

from __future__ import annotations

from typing import TypeAlias

from ir.operands import Imm, Operand, Register, VFlag
from ir.passes.editor import Editor
from ir.types import Type, u32

Number: TypeAlias = "Term | float"  # a Python number is a constant of the other operand's type


class Term:
    """One value for each lane.

    Parts of it are reached by shifts and conversions, never by a view of some of its bytes, which
    would stop its register from being a lane variable.
    """

    __slots__ = ("editor", "operand", "type")

    def __init__(self, editor: Editor, operand: Register | Imm) -> None:
        self.editor, self.operand, self.type = editor, operand, operand.type

    @property
    def known_bits(self) -> int | None:
        return self.operand.bits if isinstance(self.operand, Imm) else None

    def constant(self, value: float, type: Type | None = None) -> Term:
        return Term(self.editor, Imm.of(value, type or self.type))

    def viewed(self, type: Type) -> Term:
        """The same bits as another type of the same size."""
        if type is self.type:
            return self
        old = self.operand
        return Term(self.editor, Imm(old.bits, type) if isinstance(old, Imm) else old.view(type))

    def to(self, type: Type, *, saturate: bool = False) -> Term:
        """One conversion, which the EU must have."""
        if self.type.is_integer and type.is_integer and not saturate:
            if isinstance(self.operand, Imm):
                return self.constant(self.operand.value, type)
            if type.size == self.type.size:
                return self.viewed(type)
        return self._emit("convert", type, self.operand, saturate=saturate)

    def apply(
        self, opcode: str, *others: Number, into: Type | None = None, saturate: bool = False
    ) -> Term:
        sources = map(self._operand, others)
        return self._emit(opcode, into or self.type, self.operand, *sources, saturate=saturate)

    def compare(self, condition: str, other: Number) -> VFlag:
        return self.editor.compare(condition, self.operand, self._operand(other))

    def replaced(self, where: Operand, by: Number) -> Term:
        """`by` in the lanes where the flag is set."""
        return self._emit("select", self.type, where, self._operand(by), self.operand)

    def min(self, other: Number) -> Term:
        return self.apply("min", other)

    def max(self, other: Number) -> Term:
        return self.apply("max", other)

    def fma(self, factor: Number, addend: Number) -> Term:
        return self.apply("fma", factor, addend)

    def __add__(self, other: Number) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Number) -> Term:
        return self.apply("sub", other)

    def __mul__(self, other: Number) -> Term:
        return self.apply("mul", other)

    def __and__(self, other: Number) -> Term:
        return self.apply("and", other)

    def __or__(self, other: Number) -> Term:
        return self.apply("or", other)

    def __xor__(self, other: Number) -> Term:
        return self.apply("xor", other)

    def __invert__(self) -> Term:
        return self.apply("not")

    def __lshift__(self, count: int) -> Term:
        return self.apply("shl", self.constant(count, u32))

    def __rshift__(self, count: int) -> Term:
        if isinstance(self.operand, Imm):
            return self.constant(int(self.operand.value) >> count)
        return self.apply("asr" if self.type.is_signed else "shr", self.constant(count, u32))

    def __neg__(self) -> Term:
        if isinstance(self.operand, Imm):
            return self.constant(-self.operand.value)
        return self._emit("mov", self.type, -self.operand)

    def __abs__(self) -> Term:
        if isinstance(self.operand, Imm):
            return self.constant(abs(self.operand.value))
        return self._emit("mov", self.type, self.operand.__abs__())

    def _operand(self, number: Number) -> Register | Imm:
        return number.operand if isinstance(number, Term) else Imm.of(number, self.type)

    def _emit(self, opcode: str, type: Type, *sources: Operand, saturate: bool = False) -> Term:
        result = self.editor.register(type)
        self.editor.emit(opcode, result, *sources, saturate=saturate)
        return Term(self.editor, result)
