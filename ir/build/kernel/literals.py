"""Python and numpy numbers as immediates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ir.build.kernel.draft import ValueType, misuse, spell
from ir.operands import FlagImm, Imm
from ir.types import Type, f32, i32, u32


def plain(number: Any) -> Any:
    """A numpy scalar as a Python number; anything else as it is."""
    return number.item() if getattr(number, "shape", None) == () else number


def whole_number(number: object, what: str, least: int = 0) -> int:
    """A Python int that shapes the kernel, such as an array's length."""
    value = plain(number)
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise misuse(f"{what} is {number!r}; give a Python int of at least {least}")
    return value


def number_type(type: object) -> Type:
    if not isinstance(type, Type):
        raise misuse(f"{type!r} is not an element type; write ir.f32, ir.u32 or the like")
    return type


def value_type(type: object) -> ValueType:
    return bool if type is bool else number_type(type)


def default_type(numbers: Sequence[object]) -> ValueType:
    """The type of numbers that meet no typed value."""
    for number in numbers:
        for type in Type if hasattr(number, "dtype") else ():
            if type.dtype == getattr(number, "dtype", None):
                return type
    values = [plain(number) for number in numbers]
    if all(isinstance(value, bool) for value in values):
        return bool
    if any(isinstance(value, float) for value in values):
        return f32
    return i32 if any(isinstance(value, int) and value < 0 for value in values) else u32


def immediate(number: object, type: ValueType) -> Imm | FlagImm:
    """A number as a constant of a type that it fits. Floats round to nearest."""
    value = plain(number)
    if not isinstance(value, int | float):
        raise misuse(_not_a_number(number))
    if not isinstance(type, Type):
        if not isinstance(value, bool):
            raise misuse(
                f"{value!r} is not a truth value; write True or False, "
                "or make the truth value a number with c.cast(ir.u32)"
            )
        return FlagImm(value)
    if isinstance(value, bool):
        raise misuse(f"{value} is a truth value where {spell(type)} is needed; write {int(value)}")
    if type.is_float:
        return _float_immediate(value, type)
    if isinstance(value, float):
        whole = f"write {int(value)}, or " if value.is_integer() else ""
        raise misuse(
            f"{value!r} is a float where {spell(type)} is needed; "
            f"{whole}convert the integer value with x.cast(ir.f32)"
        )
    if not type.lowest <= value <= type.highest:
        wraps = type.signed.lowest <= value <= type.all_ones
        same_bits = f"write {type.from_bits(value)} for the same bits, or " if wraps else ""
        raise misuse(
            f"{value} does not fit {spell(type)} ({type.lowest} to {type.highest}); "
            f"{same_bits}use x.cast(...) to work in a type that holds it"
        )
    return Imm.of(value, type)


def _float_immediate(value: float, type: Type) -> Imm:
    constant = Imm.of(value, type)
    rounded = constant.value
    if rounded != value and (math.isinf(rounded) or rounded == 0):
        raise misuse(
            f"{value!r} does not fit {spell(type)}; write float('{rounded}') if that is meant, "
            "or use x.cast(...) to work in a wider type"
        )
    return constant


def _not_a_number(thing: object) -> str:
    kind = type(thing).__name__
    if kind == "ndarray":
        return "a numpy array is not a kernel value; declare a k.buffer and give it to sim.run"
    if hasattr(thing, "atomic_add"):
        return f"{thing!r} is a whole array; take an element, as in a[i]"
    return f"expected a kernel value or a number, not {kind} {thing!r}"
