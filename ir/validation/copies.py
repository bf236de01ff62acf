"""Rules for copies: parallel copies, and those that edges, calls and returns make."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from ir.instruction import Instruction
from ir.operands import FlagImm, Imm, Operand, PhysicalFlag, Register, VFlag
from ir.types import Type
from ir.validation.codes import Code
from ir.validation.context import Context
from ir.wording import count

ItemType: TypeAlias = Type | None  # None is a flag

# Null matches anything, and an operand of another kind is reported as that.
_ITEMS = Register | Imm | VFlag | PhysicalFlag | FlagImm


def type_words(type: ItemType) -> str:
    return "a flag" if type is None else str(type)


def item_type(operand: Operand) -> ItemType:
    return operand.type if isinstance(operand, Register | Imm) else None


def mismatches(
    operands: Sequence[Operand], wanted: Sequence[Operand | ItemType]
) -> Iterator[tuple[Operand, ItemType, ItemType]]:
    """Each operand whose type is not that of its counterpart: it, its type and the one wanted."""
    for operand, other in zip(operands, wanted, strict=True):
        if isinstance(operand, _ITEMS) and isinstance(other, _ITEMS | Type | None):
            type = other if isinstance(other, Type | None) else item_type(other)
            if item_type(operand) is not type:
                yield operand, item_type(operand), type


def check_copy(
    context: Context,
    operands: Sequence[Operand],
    wanted: Sequence[Operand | ItemType],
    owner: str,
    noun: str,
    codes: tuple[Code, Code, Code],
) -> None:
    """`operands` match the `noun`s of `owner`. `codes` are for count, kind and type."""
    if len(operands) != len(wanted):
        context.fault(codes[0], f"{owner} has {count(len(wanted), noun)}, not {len(operands)}")
        return
    for operand, found, type in mismatches(operands, wanted):
        context.fault(
            codes[1] if None in (found, type) else codes[2],
            f"{context.show(operand)} is {type_words(found)}, "
            f"but that {noun} of {owner} is {type_words(type)}",
        )


def check_parallel_copy(context: Context, instruction: Instruction) -> None:
    if not instruction.results and not instruction.sources:
        context.fault(Code.EmptyParallelCopy, "a parallel copy needs something to copy; remove it")
    if instruction.predicate is not None:
        context.fault(
            Code.PredicatedParallelCopy,
            "a parallel copy takes no predicate; put it under a branch, or use select",
        )
    codes = Code.OperandCount, Code.ParallelCopyType, Code.ParallelCopyType
    check_copy(context, instruction.sources, instruction.results, "the copy", "result", codes)
