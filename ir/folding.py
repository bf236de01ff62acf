"""Evaluates integer operations, conversions and comparisons on constants."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from ir.operands import Imm
from ir.types import Type

_EXACT: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
}


def fold(name: str, type: Type, sources: Sequence[Imm]) -> Imm | None:
    """What an opcode gives, or None if that is left to run time."""
    if name == "convert":
        return _converted(sources[0], type)
    if type.is_float:
        return None
    values = [int(source.value) for source in sources]
    if name in _EXACT:
        return Imm.of(_EXACT[name](*values), type)
    if name in ("shl", "shr", "asr"):
        count = sources[1].bits & (63 if type.size == 8 else 31)
        value = int((type.signed if name == "asr" else type.unsigned).from_bits(sources[0].bits))
        return Imm.of(value << count if name == "shl" else value >> count, type)
    if name in ("quotient", "remainder"):
        a, b = values
        if not b:
            extreme = type.lowest if a < 0 else type.highest
            return Imm.of(extreme if name == "quotient" else -1, type)
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return Imm.of(quotient if name == "quotient" else a - quotient * b, type)
    return None


def fold_comparison(condition: str, a: Imm, b: Imm) -> bool:
    if condition == "un":
        return math.isnan(a.value) or math.isnan(b.value)
    return bool(getattr(operator, condition)(a.value, b.value))


def _converted(source: Imm, type: Type) -> Imm | None:
    value = source.value
    if source.type.is_float and type.is_integer:
        return Imm.of(0 if math.isnan(value) else max(type.lowest, min(value, type.highest)), type)
    if type.is_float and source.type.is_integer and abs(value) > 2**53:
        return None  # going through a Python float would round twice
    return Imm.of(value, type)
