"""The exact identities of the IR, which the SPIR-V reader and constant folding both apply.

Each keeps every bit of the result, and needs to know no more than the operands. Rules that look at
how an operand was made, or at its range, belong to the pass, so that the simulator can judge them.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias, TypeVar

from ir.folding import shift_count
from ir.mixed_types import SHIFTS
from ir.operands import FlagImm, Imm, Operand, VFlag, VReg
from ir.types import Type

Number: TypeAlias = VReg | Imm
Truth: TypeAlias = VFlag | FlagImm
_Operand = TypeVar("_Operand", bound=Operand)

SWAPPED = {"gt": "lt", "ge": "le", "lt": "gt", "le": "ge"}  # a condition with its sides swapped
# The opposite of a condition. With a NaN, that holds only of `eq` and `ne`.
NEGATED = {"gt": "le", "ge": "lt", "lt": "ge", "le": "gt", "eq": "ne", "ne": "eq"}
_NEUTRAL = {"add": 0, "sub": 0, "or": 0, "xor": 0, "mul": 1}


class Form(NamedTuple):
    """A simpler operation with the same result. A comparison is named by its condition."""

    name: str
    sources: tuple[Operand, ...]


def form(name: str, *sources: Operand) -> Form:
    return Form(name, sources)


def simplify_integer(name: str, type: Type, a: Number, constant: Imm) -> Number | Form | None:
    """Simplifies an integer operation with a neutral constant, or a product with a power of two."""
    bits = constant.bits
    if not shift_count(constant, type) if name in SHIFTS else _NEUTRAL.get(name) == bits:
        return a
    if name == "mul" and bits.bit_count() == 1:
        return form("shl", a, Imm.of(bits.bit_length() - 1, type))
    return None


def simplify_logic(name: str, a: Truth, b: Truth) -> Truth | Form | None:
    """Simplifies `and`, `or` or `xor` of two flags, if one is a constant."""
    if isinstance(a, FlagImm):
        a, b = b, a
    if not isinstance(b, FlagImm):
        return None
    if name != "xor":
        return a if b.value == (name == "and") else b
    return (simplify_not(a) or form("flag_not", a)) if b.value else a


def simplify_not(a: Truth) -> FlagImm | None:
    """The inverse of a flag, if it is a constant."""
    return FlagImm(not a.value) if isinstance(a, FlagImm) else None


def simplify_select(flag: Operand, a: _Operand, b: _Operand) -> _Operand | None:
    """The operand that a `select` picks, if its flag is a constant."""
    return (a if flag.value else b) if isinstance(flag, FlagImm) else None


def apply_modifiers(constant: Imm, *, negate: bool = False, absolute: bool = False) -> Imm:
    """A constant with source modifiers applied. Of a float, they change only the sign bit."""
    type, bits = constant.type, constant.bits
    if type.is_float:
        sign = 1 << type.bits - 1
        return Imm((bits & ~sign if absolute else bits) ^ sign * negate, type)
    number = abs(constant.value) if absolute else bits
    return Imm.of(-number if negate else number, type)
