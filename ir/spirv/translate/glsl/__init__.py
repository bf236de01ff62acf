"""The GLSL.std.450 extended instructions, as branch-free IR."""

from __future__ import annotations

from ir.build.term import Term
from ir.operands import Imm, VReg
from ir.spirv.translate.glsl import scalar, vector
from ir.spirv.translate.glsl.signatures import map_leaves
from ir.spirv.translate.scalars import FeatureError, MalformedError, Scalars
from ir.spirv.translate.values import Value, flat
from ir.types import Type

# The name and operand count of each instruction. 47 is reserved. Modf (35) and Frexp (51) store
# through a pointer, so the translator turns them into ModfStruct and FrexpStruct.
NUMBERED = {
    1: ("Round", 1),
    2: ("RoundEven", 1),
    3: ("Trunc", 1),
    4: ("FAbs", 1),
    5: ("SAbs", 1),
    6: ("FSign", 1),
    7: ("SSign", 1),
    8: ("Floor", 1),
    9: ("Ceil", 1),
    10: ("Fract", 1),
    11: ("Radians", 1),
    12: ("Degrees", 1),
    13: ("Sin", 1),
    14: ("Cos", 1),
    15: ("Tan", 1),
    16: ("Asin", 1),
    17: ("Acos", 1),
    18: ("Atan", 1),
    19: ("Sinh", 1),
    20: ("Cosh", 1),
    21: ("Tanh", 1),
    22: ("Asinh", 1),
    23: ("Acosh", 1),
    24: ("Atanh", 1),
    25: ("Atan2", 2),
    26: ("Pow", 2),
    27: ("Exp", 1),
    28: ("Log", 1),
    29: ("Exp2", 1),
    30: ("Log2", 1),
    31: ("Sqrt", 1),
    32: ("InverseSqrt", 1),
    33: ("Determinant", 1),
    34: ("MatrixInverse", 1),
    36: ("ModfStruct", 1),
    37: ("FMin", 2),
    38: ("UMin", 2),
    39: ("SMin", 2),
    40: ("FMax", 2),
    41: ("UMax", 2),
    42: ("SMax", 2),
    43: ("FClamp", 3),
    44: ("UClamp", 3),
    45: ("SClamp", 3),
    46: ("FMix", 3),
    48: ("Step", 2),
    49: ("SmoothStep", 3),
    50: ("Fma", 3),
    52: ("FrexpStruct", 1),
    53: ("Ldexp", 2),
    54: ("PackSnorm4x8", 1),
    55: ("PackUnorm4x8", 1),
    56: ("PackSnorm2x16", 1),
    57: ("PackUnorm2x16", 1),
    58: ("PackHalf2x16", 1),
    59: ("PackDouble2x32", 1),
    60: ("UnpackSnorm2x16", 1),
    61: ("UnpackUnorm2x16", 1),
    62: ("UnpackHalf2x16", 1),
    63: ("UnpackSnorm4x8", 1),
    64: ("UnpackUnorm4x8", 1),
    65: ("UnpackDouble2x32", 1),
    66: ("Length", 1),
    67: ("Distance", 2),
    68: ("Cross", 2),
    69: ("Normalize", 1),
    70: ("FaceForward", 3),
    71: ("Reflect", 2),
    72: ("Refract", 3),
    73: ("FindILsb", 1),
    74: ("FindSMsb", 1),
    75: ("FindUMsb", 1),
    76: ("InterpolateAtCentroid", 1),
    77: ("InterpolateAtSample", 2),
    78: ("InterpolateAtOffset", 2),
    79: ("NMin", 2),
    80: ("NMax", 2),
    81: ("NClamp", 3),
}


_INSTRUCTIONS = scalar.INSTRUCTIONS | vector.INSTRUCTIONS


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
        result = _INSTRUCTIONS[name](operands, result_types)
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
