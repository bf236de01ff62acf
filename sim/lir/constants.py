"""Integer and truth operations on lane code's constants, worked out at compile time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from ir.types import Type
from sim.lir import opcodes as lir
from sim.lir.code import Const, table
from sim.lir.opcodes import LaneType

_EXACT: dict[lir.Opcode, Callable[..., int]] = {
    lir.ADD: operator.add,
    lir.SUB: operator.sub,
    lir.MUL: operator.mul,
    lir.AND: operator.and_,
    lir.OR: operator.or_,
    lir.XOR: operator.xor,
    lir.NOT: operator.invert,
    lir.NEG: operator.neg,
    lir.MIN: min,
    lir.MAX: max,
    lir.CONVERT: int,
    lir.SELECT: lambda condition, a, b: a if condition else b,
    **{lir.COMPARISONS[c]: getattr(operator, c) for c in ("eq", "ne", "lt", "le", "gt", "ge")},
}
_DIVISIONS = {lir.QUOTIENT: operator.floordiv, lir.REMAINDER: operator.mod}
_SHIFTS = {lir.SHL: operator.lshift, lir.SHR: operator.rshift, lir.ASR: operator.rshift}


def _numbers(constant: Const, type: Type | None, lanes: int) -> list[int]:
    each = constant.each[:lanes]
    if type is None:
        return list(each)
    sign = type.is_signed << type.bits - 1
    return [((bits & type.all_ones) ^ sign) - sign for bits in each]


def evaluated(opcode: lir.Opcode, type: LaneType, args: Sequence[Const]) -> Const | None:
    """None for an op that is left to run time. No argument may be a float."""
    lanes = 1 if all(isinstance(arg.bits, int) for arg in args) else args[0].lanes
    columns = [_numbers(arg, arg.type, lanes) for arg in args]
    function = _EXACT.get(opcode)
    if opcode in _DIVISIONS and min(columns[0]) >= 0 and min(columns[1]) > 0:
        function = _DIVISIONS[opcode]
    elif opcode in _SHIFTS and type:
        function = _SHIFTS[opcode]
        columns[0] = _numbers(args[0], type.signed if opcode is lir.ASR else type.unsigned, lanes)
        columns[1] = [count & max(type.bits, 32) - 1 for count in columns[1]]
    if function is None:
        return None
    return table(map(function, *columns), type)._replace(lanes=args[0].lanes)
