"""Turns a formula into an instruction: checks the operands' types, and walks their components."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ir.build.scalars import MalformedError, Scalars, flat, view
from ir.build.term import Term
from ir.types import FLOAT_TYPES, INTEGER_TYPES, Type, f16, f32

Tree: TypeAlias = Any  # a Term, or a tuple of trees
Formula: TypeAlias = Callable[..., Tree]
# From the operands and the type of each scalar of the result, to the result.
Instruction: TypeAlias = Callable[[tuple[Tree, ...], Sequence[Type]], Tree]

SHORT_FLOATS = (f16, f32)


def map_leaves(function: Callable[..., Tree], *trees: Tree) -> Tree:
    """Applies a function to the matching scalars of trees of one shape."""
    if len({len(tree) if isinstance(tree, tuple) else None for tree in trees}) > 1:
        raise MalformedError("its operands differ in their number of components")
    if isinstance(trees[0], tuple):
        return tuple(map_leaves(function, *branches) for branches in zip(*trees, strict=True))
    return function(*trees)


def common_type(tree: Tree, allowed: Sequence[Type]) -> Type:
    """The type of every scalar, signedness aside."""
    first: Type = next(flat(tree)).type
    for term in flat(tree):
        if term.type not in allowed:
            names = " or ".join(map(str, allowed))
            raise MalformedError(f"an operand is {term.type} where {names} is needed")
        if term.type.size != first.size:
            raise MalformedError(f"its operands mix {first} and {term.type}")
    return first


def each(formula: Formula) -> Formula:
    """A formula on scalars, extended to vectors."""
    return lambda *operands: map_leaves(formula, *operands)


def opcode(name: str) -> Formula:
    """The IR's own operation, on each component."""
    return each(lambda first, *rest: first.op(name, *rest))


def within(domain: str, result: Term, *operands: Term) -> Term:
    """A result that is undefined for operands outside a domain."""
    s = result.emitter
    assert isinstance(s, Scalars)
    number = view(result.operand, result.type)
    return Term(s, s.within(domain, number, *(term.operand for term in operands)))


def partial(domain: str, formula: Formula, judged: slice = slice(None)) -> Formula:
    """A formula on each component, whose `judged` operands must lie in a domain."""
    return each(lambda *operands: within(domain, formula(*operands), *operands[judged]))


def floats(formula: Formula, allowed: Sequence[Type] = FLOAT_TYPES) -> Instruction:
    """An instruction that applies a formula in its float operands' own type."""

    def instruction(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
        common_type(operands, allowed)
        return formula(*operands)

    return instruction


def widened(formula: Formula, allowed: Sequence[Type] = FLOAT_TYPES) -> Instruction:
    """An instruction that works on f16 in f32, so that no step overflows or adds up errors."""

    def instruction(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
        if common_type(operands, allowed) is not f16:
            return formula(*operands)
        return convert_all(formula(*convert_all(operands, f32)), f16)

    return instruction


def integers(formula: Formula, *, signed: bool) -> Instruction:
    """An instruction that takes its operands as signed or unsigned, whatever their types say."""

    def instruction(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
        type = common_type(operands, INTEGER_TYPES)
        return formula(*convert_all(operands, type.signed if signed else type.unsigned))

    return instruction


def convert_all(tree: Tree, type: Type) -> Tree:
    return map_leaves(lambda term: Term.convert(term, type), tree)
