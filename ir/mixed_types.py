"""The types in which an ALU instruction is worked out when its operands' types differ.

The passes that spell such an instruction out and the simulator both follow these rules.
"""

from __future__ import annotations

from collections.abc import Sequence

from ir.instruction import Instruction
from ir.operands import Imm, Register, RegisterOperand
from ir.types import Type, i32, i64, u64

SHIFTS = frozenset(("shl", "shr", "asr"))
# The low bits of their results depend only on the low bits of their sources.
_WRAPPING = frozenset(("mov", "convert", "select", "add", "sub", "mul", "and", "or", "xor", "not"))
_GROW_A_BIT_AT_MOST = frozenset(("mov", "convert", "select", "add", "sub", "min", "max", "cmp"))


def is_modified(operand: object) -> bool:
    """Whether an operand has a source modifier."""
    return isinstance(operand, RegisterOperand) and (operand.negate or operand.absolute)


def working_type(instruction: Instruction, sources: Sequence[Register | Imm], result: Type) -> Type:
    """A type in which the operation gives the exact result, or all of it that is kept.

    A saturating sum or difference must still saturate in this type.
    """
    name = instruction.opcode.name
    types = [source.type for source in sources]
    widest = max(types, key=lambda type: type.size)
    if widest.is_float:
        return result if name not in ("convert", "cmp") and result.size > widest.size else widest
    if name in _WRAPPING and result.is_integer and not instruction.saturate:
        return result
    modified = any(map(is_modified, sources))
    overflows = instruction.saturate and (
        name == "mul" or (name in ("add", "sub") and result is not widest)
    )
    widens = name in ("quotient", "remainder") and result.size > widest.size
    if name == "mul_high" or (len(set(types)) == 1 and not (modified or overflows or widens)):
        return widest
    if widest.size <= 2 and name in _GROW_A_BIT_AT_MOST:
        return i32
    return u64 if u64 in types else i64


def shift_types(name: str, source: Type, result: Type) -> tuple[Type, Type]:
    """The type that a shift takes its source's bits as, and the type in which it shifts them."""
    taken_as = {"shl": source, "shr": source.unsigned, "asr": source.signed}[name]
    return taken_as, result if result.size >= source.size else taken_as
