"""The folder of lane code: constant evaluation, and the identities that an op's arguments show.

Float arithmetic is left to run time. `sim.lir.promote.idioms` has the rules that look further, at
the ops that made the arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ir.folding import ON_INTEGERS, compare
from sim.lir import opcodes as lir
from sim.lir.code import Const, Value, constant_bits, table
from sim.lir.opcodes import LaneType

_EVALUATORS: dict[lir.Opcode, Callable[..., int]] = {
    **{lir.OPCODES[name]: function for name, function in ON_INTEGERS.items()},
    **{row: partial(lambda c, _, a, b: compare(c, a, b), c) for c, row in lir.COMPARISONS.items()},
    lir.NEG: lambda _, a: -a,
    lir.CONVERT: lambda _, a: a,
}
_ZERO_CHANGES_NOTHING = frozenset((lir.ADD, lir.SUB, lir.OR, lir.XOR))


def fold(opcode: lir.Opcode, type: LaneType, lanes: int, args: Sequence[Value]) -> Value | None:
    """The constant or the argument that an op gives, or None if that is not plain to see."""
    if opcode is lir.MOV:
        return args[0]
    if opcode is lir.SELECT:
        return _fold_select(*args)
    constants = [arg for arg in args if isinstance(arg, Const)]
    if not constants:
        return None
    first = constants[0]
    if opcode is lir.SHUFFLE:
        return _fold_shuffle(*args)
    if opcode is lir.BALLOT:
        return Const(sum(bit << lane for lane, bit in enumerate(first.each)), type, lanes)
    if opcode is lir.BITCAST:
        return first.as_type(type)
    if (
        opcode not in _EVALUATORS
        or (type and type.is_float)
        or (first.type and first.type.is_float)
    ):
        return None
    if len(constants) == len(args):
        return _evaluate(opcode, type, constants)
    if args[1] is first:
        return _fold_identity(opcode, args[0], first)
    return _fold_identity(opcode, args[1], first) if opcode.is_commutative else None


def shift_count(count: Value) -> int | None:
    """The number of bits that a shift by this value moves, if the value is one constant."""
    bits = constant_bits(count)
    if bits is None or count.type is None:
        return None
    return bits & (63 if count.type.size == 8 else 31)


def _evaluate(opcode: lir.Opcode, type: LaneType, args: Sequence[Const]) -> Const:
    function, lanes = _EVALUATORS[opcode], args[0].lanes
    is_uniform = all(isinstance(arg.bits, int) for arg in args)
    columns = [_numbers(arg, 1 if is_uniform else lanes) for arg in args]
    return Const(table(map(partial(function, type), *columns), type).bits, type, lanes)


def _numbers(constant: Const, lanes: int) -> Sequence[int]:
    """The integers in a constant's first lanes."""
    type, each = constant.type, constant.each[:lanes]
    if type is None or not type.is_signed:
        return each
    sign = 1 << type.bits - 1
    return [(bits ^ sign) - sign for bits in each]


def _fold_identity(opcode: lir.Opcode, other: Value, constant: Const) -> Value | None:
    """The result of an op on a value and a constant, if it is just one of the two."""
    bits = constant.bits
    if opcode in lir.SHIFTS:
        return other if shift_count(constant) == 0 else None
    if bits == 0 and opcode in _ZERO_CHANGES_NOTHING:
        return other
    if bits == 0 and opcode in (lir.MUL, lir.AND):
        return constant
    if bits == 1 and opcode in (lir.MUL, lir.QUOTIENT):
        return other
    if bits == (constant.type.all_ones if constant.type else 1):
        return other if opcode is lir.AND else constant if opcode is lir.OR else None
    return None


def _fold_select(condition: Value, a: Value, b: Value) -> Value | None:
    if isinstance(condition, Const):
        if isinstance(condition.bits, int):
            return a if condition.bits else b
        if isinstance(a, Const) and isinstance(b, Const):
            rows = zip(condition.bits, a.each, b.each, strict=True)
            return table((x if chosen else y for chosen, x, y in rows), a.type)
    return a if a == b else None


def _fold_shuffle(values: Value, order: Value) -> Value | None:
    if isinstance(values, Const) and isinstance(values.bits, int):
        return Const(values.bits, values.type, order.lanes)
    if not isinstance(order, Const):
        return None
    if isinstance(values, Const):
        each = values.each
        return table((each[lane] for lane in order.each), values.type)
    return values if order.each == tuple(range(values.lanes)) else None
