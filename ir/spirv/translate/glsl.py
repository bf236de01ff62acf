"""The GLSL.std.450 extended instructions, as branch-free IR."""

from __future__ import annotations

from ir.build.glsl import INSTRUCTIONS
from ir.build.glsl.signatures import map_leaves
from ir.build.scalars import FeatureError, MalformedError, Scalars, flat
from ir.build.term import Term
from ir.operands import Imm, VReg
from ir.spirv.translate.values import Value
from ir.types import Type

# Each row has a first number, an operand count, and the instructions numbered from there on.
# 47 is reserved. Modf (35) and Frexp (51) store through a pointer, so the translator turns them
# into ModfStruct and FrexpStruct.
_ROWS = (
    (1, 1, "Round RoundEven Trunc FAbs SAbs FSign SSign Floor Ceil Fract Radians Degrees Sin"),
    (14, 1, "Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh"),
    (25, 2, "Atan2 Pow"),
    (27, 1, "Exp Log Exp2 Log2 Sqrt InverseSqrt Determinant MatrixInverse"),
    (36, 1, "ModfStruct"),
    (37, 2, "FMin UMin SMin FMax UMax SMax"),
    (43, 3, "FClamp UClamp SClamp FMix"),
    (48, 2, "Step"),
    (49, 3, "SmoothStep Fma"),
    (52, 1, "FrexpStruct"),
    (53, 2, "Ldexp"),
    (54, 1, "PackSnorm4x8 PackUnorm4x8 PackSnorm2x16 PackUnorm2x16 PackHalf2x16"),
    (59, 1, "PackDouble2x32 UnpackSnorm2x16 UnpackUnorm2x16 UnpackHalf2x16 UnpackSnorm4x8"),
    (64, 1, "UnpackUnorm4x8 UnpackDouble2x32 Length"),
    (67, 2, "Distance Cross"),
    (69, 1, "Normalize"),
    (70, 3, "FaceForward"),
    (71, 2, "Reflect"),
    (72, 3, "Refract"),
    (73, 1, "FindILsb FindSMsb FindUMsb InterpolateAtCentroid"),
    (77, 2, "InterpolateAtSample InterpolateAtOffset NMin NMax"),
    (81, 3, "NClamp"),
)
NUMBERED = {
    number: (name, operand_count)
    for first, operand_count, names in _ROWS
    for number, name in enumerate(names.split(), first)
}


def extended(s: Scalars, number: int, args: list[Value], result_types: list[Type]) -> Value:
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
        operands = map_leaves(lambda number: Term(s, number), tuple(args))
        result = INSTRUCTIONS[name](operands, result_types)
        _check_result([term.type for term in flat(result)], result_types)
    except MalformedError as error:
        raise MalformedError(f"{name}: {error}") from None
    return map_leaves(lambda term: term.operand, result)


def _is_numeric(operand: Value) -> bool:
    return {isinstance(leaf, VReg | Imm) for leaf in flat(operand)} == {True}


def _check_result(given: list[Type], declared: list[Type]) -> None:
    if [(t.is_float, t.size) for t in given] != [(t.is_float, t.size) for t in declared]:
        gives, holds = (", ".join(map(str, types)) for types in (given, declared))
        raise MalformedError(f"it gives ({gives}), but its result type holds ({holds})")
