"""Integer and truth operations on constants, worked out at compile time."""

from __future__ import annotations

import operator
from collections.abc import Callable

from ir.types import Type
from sim.lanecode import Const, Op, Value, table
from sim.native.passes.editing import lane_bits

_EXACT: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "neg": operator.neg,
    "min": min,
    "max": max,
    "convert": int,
    "select": lambda condition, a, b: a if condition else b,
    **{f"cmp_{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}
_DIVISIONS = {"quotient": operator.floordiv, "remainder": operator.mod}
_SHIFTS = {"shl": operator.lshift, "shr": operator.rshift, "asr": operator.rshift}
_ZERO_CHANGES_NOTHING = frozenset(("add", "sub", "or", "xor", *_SHIFTS))
_COMMUTATIVE = frozenset(("add", "mul", "and", "or", "xor"))


def folded(op: Op) -> Value | None:
    """The constant or the argument that an op gives, if that is plain to see."""
    name, args = op.name, op.args
    if name == "mov":
        return args[0]
    constants = [arg for arg in args if isinstance(arg, Const)]
    if not constants or op.result is None or op.space is not None:
        return None
    if name == "select" and args[0] is constants[0] and isinstance(constants[0].bits, int):
        return args[1] if constants[0].bits else args[2]
    if any(value.type and value.type.is_float for value in (op.result, *args)):
        return None
    if len(constants) == len(args):
        return _evaluated(name, op.result, constants)
    if len(args) == 2 and (args[1] is constants[0] or name in _COMMUTATIVE):
        return _simplified(name, args[args[0] is constants[0]], constants[0])
    return None


def _numbers(constant: Const, type: Type | None, lanes: int) -> list[int]:
    each = lane_bits(constant)[:lanes]
    if type is None:
        return list(each)
    sign = type.is_signed << type.bits - 1
    return [((bits & type.all_ones) ^ sign) - sign for bits in each]


def _evaluated(name: str, result: Value, args: list[Const]) -> Const | None:
    lanes = 1 if all(isinstance(arg.bits, int) for arg in args) else result.lanes
    columns = [_numbers(arg, arg.type, lanes) for arg in args]
    function = _EXACT.get(name)
    if name in _DIVISIONS and min(columns[0]) >= 0 and min(columns[1]) > 0:
        function = _DIVISIONS[name]
    elif name in _SHIFTS and (type := result.type):
        function = _SHIFTS[name]
        columns[0] = _numbers(args[0], type.signed if name == "asr" else type.unsigned, lanes)
        columns[1] = [count & max(type.bits, 32) - 1 for count in columns[1]]
    if function is None:
        return None
    return table(map(function, *columns), result.type)._replace(lanes=result.lanes)


def _simplified(name: str, other: Value, constant: Const) -> Value | None:
    bits, ones = constant.bits, constant.type.all_ones if constant.type else 1
    if (bits == 0 and name in _ZERO_CHANGES_NOTHING) or (name, bits) in (("mul", 1), ("and", ones)):
        return other
    if (name, bits) in (("mul", 0), ("and", 0), ("or", ones)):
        return constant
    return None
