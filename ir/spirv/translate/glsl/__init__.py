"""The GLSL.std.450 extended instructions, as branch-free IR."""

from __future__ import annotations

from typing import Any

from ir.build.term import Term
from ir.operands import Imm, VReg
from ir.spirv.translate.glsl import (
    common,
    exponential,
    float_parts,
    geometry,
    matrices,
    packing,
    trigonometry,
)
from ir.spirv.translate.glsl.numbering import NUMBERED
from ir.spirv.translate.glsl.signatures import leaves, map_leaves
from ir.spirv.translate.scalars import FeatureError, MalformedError, Scalars
from ir.types import Type

_TOPICS = (common, exponential, float_parts, geometry, matrices, packing, trigonometry)
_INSTRUCTIONS = {name: each for topic in _TOPICS for name, each in topic.INSTRUCTIONS.items()}


def extended(s: Scalars, number: int, args: list[Any], result_types: list[Type]) -> Any:
    """Emits instruction `number`. `result_types` has the type of each scalar of its result."""
    if number not in NUMBERED:
        raise MalformedError(f"GLSL.std.450 has no instruction {number}")
    name, operand_count = NUMBERED[number]
    if name.startswith("InterpolateAt"):
        raise FeatureError(f"fragment input interpolation ({name})")
    try:
        if len(args) != operand_count:
            raise MalformedError(f"it has {len(args)} operands, and takes {operand_count}")
        if not all(map(_is_numeric, args)):
            raise MalformedError("its operands must be numbers, vectors or matrices")
        operands = map_leaves(lambda scalar: Term(s, scalar), tuple(args))
        result = _INSTRUCTIONS[name](operands, result_types)
        _check_result([term.type for term in leaves(result)], result_types)
    except MalformedError as error:
        raise MalformedError(f"{name}: {error}") from None
    return map_leaves(lambda term: term.operand, result)


def _is_numeric(operand: Any) -> bool:
    return {isinstance(scalar, VReg | Imm) for scalar in leaves(operand)} == {True}


def _check_result(given: list[Type], declared: list[Type]) -> None:
    if [(t.is_float, t.size) for t in given] != [(t.is_float, t.size) for t in declared]:
        gives, holds = (", ".join(map(str, types)) for types in (given, declared))
        raise MalformedError(f"it gives ({gives}), but its result type holds ({holds})")
