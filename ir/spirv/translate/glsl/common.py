"""Rounding, signs, extremes, interpolation and bit searches."""

from __future__ import annotations

from collections.abc import Sequence

from ir.build.term import Term
from ir.spirv.translate.glsl.signatures import (
    Formula,
    Instruction,
    Tree,
    converted,
    each,
    floats,
    integers,
    opcode,
    widened,
)
from ir.types import Type


def _float_sign(x: Term) -> Term:
    return (x > 0).choose(1, (x < 0).choose(-1, 0))


# The IR's min and max pass over a NaN already, but do not put -0 below +0.
def _least(x: Term, y: Term) -> Term:
    return x.compare("eq", y).choose((x.bits() | y.bits()).view(x.type), x.op("min", y))


def _greatest(x: Term, y: Term) -> Term:
    return x.compare("eq", y).choose((x.bits() & y.bits()).view(x.type), x.op("max", y))


def _mix(x: Term, y: Term, a: Term) -> Term:
    """Unlike x + (y - x) * a, this is exact at both ends."""
    return y.fma(a, x * (1 - a))


def _smooth_step(low: Term, high: Term, x: Term) -> Term:
    t = ((x - low) / (high - low)).clamp(0, 1)
    return t * t * t.fma(-2, 3)


def _lowest_bit(x: Term) -> Term:
    return x.compare("eq", 0).choose(-1, x.op("trailing_zeros"))


def _highest_bit(x: Term) -> Term:
    return x.type.bits - 1 - x.op("leading_zeros")


def _highest_bit_unlike_sign(x: Term) -> Term:
    return _highest_bit(x ^ x >> x.type.bits - 1)


def _search(formula: Formula) -> Instruction:
    """A bit's number, or -1, in a result that need not be as wide as the operand."""
    search = integers(each(formula), signed=True)

    def instruction(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
        return converted(search(operands, result_types), result_types[0].signed)

    return instruction


INSTRUCTIONS: dict[str, Instruction] = {
    "Round": floats(opcode("round_even")),
    "RoundEven": floats(opcode("round_even")),
    "Trunc": floats(opcode("trunc")),
    "Floor": floats(opcode("floor")),
    "Ceil": floats(opcode("ceil")),
    "Fract": floats(opcode("fract")),
    "FAbs": floats(each(abs)),
    "SAbs": integers(each(abs), signed=True),
    "FSign": floats(each(_float_sign)),
    "SSign": integers(each(lambda x: x.clamp(-1, 1)), signed=True),
    "FMin": floats(opcode("min")),
    "NMin": floats(each(_least)),
    "UMin": integers(opcode("min"), signed=False),
    "SMin": integers(opcode("min"), signed=True),
    "FMax": floats(opcode("max")),
    "NMax": floats(each(_greatest)),
    "UMax": integers(opcode("max"), signed=False),
    "SMax": integers(opcode("max"), signed=True),
    "FClamp": floats(each(Term.clamp)),
    "NClamp": floats(each(lambda x, low, high: _least(_greatest(x, low), high))),
    "UClamp": integers(each(Term.clamp), signed=False),
    "SClamp": integers(each(Term.clamp), signed=True),
    "FMix": widened(each(_mix)),
    "Step": floats(each(lambda edge, x: (x < edge).choose(0, 1))),
    "SmoothStep": widened(each(_smooth_step)),
    "Fma": floats(opcode("fma")),
    "FindILsb": _search(_lowest_bit),
    "FindUMsb": _search(_highest_bit),
    "FindSMsb": _search(_highest_bit_unlike_sign),
}
