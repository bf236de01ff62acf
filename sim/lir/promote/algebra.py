"""Exact rewrites that undo what machine code does to a value, so that its lane shape shows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ir.types import Type, i64, u32, u64
from sim.lir import opcodes as lir
from sim.lir.code import Const, Value, Var, table
from sim.lir.constants import evaluated
from sim.lir.opcodes import LaneType
from sim.lir.promote.known_bits import constant_bits, shift_count

if TYPE_CHECKING:
    from sim.lir.promote.values import Values

_DEEPEST = 4


def simplified(
    v: Values, opcode: lir.Opcode, type: LaneType, lanes: int, args: tuple[Value, ...], axis: int
) -> Value | None:
    """An equal value, though maybe of the other signedness; None if there is no simpler one."""
    if opcode is lir.LOCAL_ID and v.workgroup_size[axis] == 1:
        return Const(0, type, lanes)
    if not args:
        return None
    if opcode is lir.MOV:
        return args[0]
    if opcode is lir.SELECT:
        return _select(*args)
    if opcode is lir.SHUFFLE:
        return _shuffle(v, *args)
    if opcode is lir.BALLOT:
        known = isinstance(args[0], Const) and args[0].each
        return Const(sum(bit << n for n, bit in enumerate(known)), u32, lanes) if known else None
    if opcode is lir.BITCAST:
        return _bitcast(v, args[0])
    source = args[0].type
    if (type and type.is_float) or (source and source.is_float):
        return None
    if len(constants := [arg for arg in args if isinstance(arg, Const)]) == len(args):
        return evaluated(opcode, type, constants)
    if opcode is lir.CONVERT:
        assert type is not None
        return _convert(v, args[0], type)
    if len(args) == 1:
        maker = v.maker(args[0])
        return (
            maker.args[0]
            if maker and opcode is maker.opcode and opcode in (lir.NOT, lir.NEG)
            else None
        )
    a, b = args
    if opcode.is_commutative and isinstance(a, Const):
        return v.alu(opcode, b, a)
    if opcode.result is lir.Role.TRUTH or opcode in (lir.MIN, lir.MAX):
        return _compared(v, opcode, a, b)
    if (bits := constant_bits(b)) is not None:
        return _with_constant(v, opcode, a, b, bits)
    if opcode is lir.OR:
        return _halves_joined(v, a, b)
    return _sum(v, opcode, a, b) if opcode in (lir.ADD, lir.SUB) else None


def _select(condition: Value, a: Value, b: Value) -> Value | None:
    if (bits := constant_bits(condition)) is not None:
        return a if bits else b
    if isinstance(condition, Const) and isinstance(a, Const) and isinstance(b, Const):
        rows = zip(condition.each, a.each, b.each, strict=True)
        return table((x if chosen else y for chosen, x, y in rows), a.type)
    return a if a == b else None


def _shuffle(v: Values, values: Value, order: Value) -> Value | None:
    if isinstance(values, Const) and isinstance(values.bits, int):
        return values._replace(lanes=order.lanes)
    if not isinstance(order, Const):
        return None
    if isinstance(values, Const):
        return table((values.each[lane] for lane in order.each), values.type)
    return values if order.each == tuple(range(values.lanes)) else None


def _bitcast(v: Values, value: Value) -> Value | None:
    maker = v.maker(value)
    if maker is None:
        return value
    return maker.args[0] if maker.opcode is lir.BITCAST else None


def _convert(v: Values, value: Value, type: Type) -> Value | None:
    middle, maker = value.type, v.maker(value)
    assert middle is not None
    assert maker is not None
    if middle.size == type.size:
        return value
    if not v.ones(value) & (type.all_ones if type.size < middle.size else -1):
        return Const(0, type, value.lanes)
    if type is u32 and (difference := _floored_difference(v, value)):
        return difference
    if middle.size > type.size:
        return _narrowed(v, value, type) if _narrows_freely(v, value, type, _DEEPEST) else None
    source = maker.args[0] if maker.args else None
    if source is None or source.type is None or source.type.is_float:
        return None
    most = int(middle.highest)
    if maker.opcode is lir.CONVERT:
        if v.ones(source) <= min(most, source.type.highest):
            return v.convert(v.unsigned(source), type)
        if source.type.size < middle.size and middle.is_signed:
            return v.convert(source, type)
    bits = constant_bits(maker.args[-1])
    if maker.opcode is lir.ADD and bits is not None and v.ones(source) + bits <= most:
        return v.apply(lir.ADD, v.convert(v.unsigned(source), type), bits)
    return None


def _inner(
    v: Values, value: Value | None, opcode: lir.Opcode, constant: int | None = None
) -> Value | None:
    """The first argument of the op that made it, if that has this name and second argument."""
    maker = value and v.maker(value)
    if not maker or maker.opcode is not opcode:
        return None
    return maker.args[0] if constant is None or constant_bits(maker.args[1]) == constant else None


def _floored_difference(v: Values, value: Value) -> Value | None:
    """A dword plus a negative constant, saturated by way of 64 bits."""
    floored = _inner(v, value, lir.MIN, u32.all_ones)
    total = _inner(v, floored, lir.MAX, 0)
    wide = _inner(v, total, lir.ADD_SAT)
    dword = _inner(v, wide, lir.CONVERT)
    if not (floored and total and wide and dword and dword.type is u32):
        return None
    bits = constant_bits(v.makers[total.number].args[1]) if isinstance(total, Var) else None
    if bits is None or any(each.type is not i64 for each in (floored, total, wide)):
        return None
    less = -int(i64.from_bits(bits))
    return v.apply(lir.SUB_SAT, dword, less) if 0 <= less <= u32.all_ones else None


def _halves_joined(v: Values, low: Value, high: Value) -> Value | None:
    dword = _inner(v, low, lir.CONVERT)
    qword = _inner(v, dword, lir.CONVERT)
    source = _inner(v, _inner(v, high, lir.SHL, u32.bits), lir.SHR, u32.bits)
    if not (dword and qword and source and dword.type is u32 and low.type is u64):
        return None
    return qword if qword == source and qword.type is u64 else None


def _narrows_freely(v: Values, value: Value, type: Type, depth: int) -> bool:
    """Whether its low bits come from values that were no wider."""
    maker = v.maker(value)
    if maker is None or not v.ones(value) & type.all_ones:
        return True
    if maker.opcode is lir.CONVERT:
        return maker.args[0].type is not None and maker.args[0].type.is_integer
    if maker.opcode.is_wrapping or (
        maker.opcode is lir.SHL and shift_count(maker.args[1]) is not None
    ):
        return depth > 0 and all(_narrows_freely(v, arg, type, depth - 1) for arg in maker.args)
    return False


def _narrowed(v: Values, value: Value, type: Type) -> Value:
    maker = v.maker(value)
    assert maker is not None
    if maker.opcode is lir.CONVERT:
        return v.convert(maker.args[0], type)
    if maker.opcode is lir.SHL:  # by fewer bits than `type` has, or none would be left
        return v.apply(lir.SHL, v.convert(maker.args[0], type), shift_count(maker.args[1]) or 0)
    return v.alu(maker.opcode, *(v.convert(arg, type) for arg in maker.args))


def _compared(v: Values, opcode: lir.Opcode, a: Value, b: Value) -> Value | None:
    maker, wide = v.maker(a), a.type
    assert wide is not None
    if (
        maker
        and maker.opcode is lir.SELECT
        and opcode in (lir.CMP_EQ, lir.CMP_NE)
        and constant_bits(b) == 0
    ):
        truth, yes, no = maker.args
        if constant_bits(yes) and constant_bits(no) == 0:
            return truth if opcode is lir.CMP_NE else v.alu(lir.NOT, truth)
    if wide.size < 8:
        return None
    # Sources of different types meet in 64 bits, though 32 mostly hold both.
    for type in (u32, u32.signed):
        if _holds(v, type, a) and _holds(v, type, b):
            x, y = v.convert(a, type), v.convert(b, type)
            if opcode in (lir.MIN, lir.MAX):
                return v.convert(v.alu(opcode, x, y), wide)
            return v.value(opcode, None, a.lanes, x, y)
    return None


def _holds(v: Values, type: Type, value: Value) -> bool:
    """Whether a 64-bit value is a constant or a widened one that lies in the type's range."""
    maker = v.maker(value)
    assert value.type is not None
    if maker is None:
        bits = constant_bits(value)
        return bits is not None and type.lowest <= value.type.from_bits(bits) <= type.highest
    source = maker.args[0].type if maker.opcode is lir.CONVERT else None
    if source is None or source.is_float:
        return False
    is_exact = (
        value.type.is_signed and type.lowest <= source.lowest <= source.highest <= type.highest
    )
    return is_exact or v.ones(value) <= type.highest


def _with_constant(v: Values, opcode: lir.Opcode, a: Value, b: Value, bits: int) -> Value | None:
    ones, maker, count = v.ones(a), v.maker(a), shift_count(b)
    assert maker is not None
    if opcode in (lir.ADD, lir.SUB, lir.OR, lir.XOR) and not bits:
        return a
    if opcode is lir.QUOTIENT and bits == 1:
        return a
    if opcode is lir.MUL and bits < 2:
        return a if bits else b
    if opcode is lir.AND and ones & bits in (0, ones):
        return a if ones & bits else v.number(0, a)
    if opcode is lir.OR and not ones & ~bits:
        return b
    if opcode is lir.OR and a.type and not ones & bits:
        return v.alu(lir.ADD, a, b)
    if opcode in (lir.SHL, lir.SHR, lir.ASR) and count == 0:
        return a
    inner = constant_bits(maker.args[1]) if len(maker.args) == 2 and not maker.space else None
    rest = maker.args[0]._replace(type=a.type) if inner is not None else a
    if opcode is lir.ADD and maker.opcode is lir.ADD and inner is not None:
        return v.apply(lir.ADD, rest, inner + bits)
    if opcode is not lir.SHR or count is None:
        return None
    if not ones >> count:
        return v.number(0, a)
    if (
        maker.opcode is lir.ADD
        and inner is not None
        and v.ones(rest) + inner % (1 << count) < 1 << count
    ):
        return v.number(inner >> count, a)  # the high half of an address
    return _quotient(v, a, count)


def _quotient(v: Values, high: Value, shift: int) -> Value | None:
    """The high half of a product by a reciprocal, shifted, is a division."""
    if high.type is None or high.type.size != u32.size:
        return None
    product = _inner(v, _inner(v, high, lir.CONVERT), lir.SHR, u32.bits)
    value, maker = _inner(v, product, lir.MUL), product and v.maker(product)
    if not (value and maker and value.type in (u64, i64)):
        return None
    reciprocal, scale = constant_bits(maker.args[1]), 1 << u32.bits + shift
    if not reciprocal or max(reciprocal, v.ones(value)) > u32.all_ones:
        return None
    divisor = -(-scale // reciprocal)
    if divisor > u32.all_ones or divisor * reciprocal - scale > 1 << shift:
        return None
    return v.apply(lir.QUOTIENT, v.convert(value, u32), divisor)


def _sum(v: Values, opcode: lir.Opcode, a: Value, b: Value) -> Value | None:
    left, right = v.maker(a), v.maker(b)
    if opcode is lir.ADD and right and right.opcode is lir.NEG:
        return v.alu(lir.SUB, a, right.args[0]._replace(type=a.type))
    if opcode is lir.ADD and left and left.opcode is lir.NEG:
        return v.alu(lir.SUB, b, left.args[0]._replace(type=b.type))
    if (
        opcode is lir.SUB
        and right
        and right.opcode is lir.MUL
        and (ratio := v.maker(right.args[0]))
    ):
        divisor = constant_bits(right.args[1])
        if ratio.opcode is lir.QUOTIENT and divisor and divisor == constant_bits(ratio.args[1]):
            dividend = ratio.args[0]
            if dividend == a._replace(type=dividend.type):
                return v.apply(lir.REMAINDER, dividend, divisor)
    return None
