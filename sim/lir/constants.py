"""Integer and truth operations on lane code's constants, worked out at compile time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from ir.types import Type
from sim.lir.code import Const, LaneType, table

COMMUTATIVE = ("add", "mul", "and", "or", "xor")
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


def _numbers(constant: Const, type: Type | None, lanes: int) -> list[int]:
    each = constant.each[:lanes]
    if type is None:
        return list(each)
    sign = type.is_signed << type.bits - 1
    return [((bits & type.all_ones) ^ sign) - sign for bits in each]


def evaluated(name: str, type: LaneType, args: Sequence[Const]) -> Const | None:
    """None for an op that is left to run time. No argument may be a float."""
    lanes = 1 if all(isinstance(arg.bits, int) for arg in args) else args[0].lanes
    columns = [_numbers(arg, arg.type, lanes) for arg in args]
    function = _EXACT.get(name)
    if name in _DIVISIONS and min(columns[0]) >= 0 and min(columns[1]) > 0:
        function = _DIVISIONS[name]
    elif name in _SHIFTS and type:
        function = _SHIFTS[name]
        columns[0] = _numbers(args[0], type.signed if name == "asr" else type.unsigned, lanes)
        columns[1] = [count & max(type.bits, 32) - 1 for count in columns[1]]
    if function is None:
        return None
    return table(map(function, *columns), type)._replace(lanes=args[0].lanes)
