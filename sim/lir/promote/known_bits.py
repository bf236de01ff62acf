"""Which bits of a value may be set."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Value

if TYPE_CHECKING:
    from sim.lir.promote.values import Values


def constant_bits(value: Value) -> int | None:
    """If it is the same constant in all lanes."""
    return value.bits if isinstance(value, Const) and isinstance(value.bits, int) else None


def shift_count(count: Value) -> int | None:
    bits = constant_bits(count)
    if bits is None or count.type is None:
        return None
    return bits & (63 if count.type.size == 8 else 31)


def possible_ones(v: Values, op: Op) -> int:
    assert op.result is not None
    opcode, type = op.opcode, op.result.type
    if type is None:
        return 1
    if opcode is lir.LOCAL_ID:
        return _up_to(v.workgroup_size[op.axis] - 1)  # no lane that lacks an id is ever used
    if type.is_float or op.space or not op.args:
        return type.all_ones
    a, b = v.ones(op.args[0]), v.ones(op.args[-1])
    ones, source = -1, op.args[0].type
    if opcode is lir.SHUFFLE:
        ones = a
    elif opcode is lir.AND:
        ones = a & b
    elif opcode in (lir.OR, lir.XOR) or (opcode is lir.ADD and not a & b):
        ones = a | b
    elif opcode is lir.MIN and not type.is_signed:
        ones = (a | b) & _up_to(min(a, b))
    elif opcode in (lir.SELECT, lir.MIN, lir.MAX):
        ones = v.ones(op.args[-2]) | b
    elif opcode is lir.ADD:
        ones = _up_to(a + b) & -_lowest(a | b)
    elif opcode is lir.SUB:
        ones = -_lowest(a | b)
    elif opcode is lir.MUL:
        ones = _up_to(a * b) & -(_lowest(a) * _lowest(b))
    elif opcode in (lir.SHL, lir.SHR) and (count := shift_count(op.args[1])) is not None:
        ones = a << count if opcode is lir.SHL else a >> count
    elif opcode is lir.CONVERT and source is not None and source.is_integer:
        may_be_negative = source.is_signed and a >> source.bits - 1
        ones = a | ~source.all_ones if may_be_negative else a
    return ones & type.all_ones


def _up_to(most: int) -> int:
    return (1 << most.bit_length()) - 1


def _lowest(ones: int) -> int:
    return ones & -ones
