"""Exact rewrites that undo the idioms of machine code, so that a value's lane shape shows.

Each looks at the ops that made the arguments, or at their known bits. The folder has had its turn.
"""

from __future__ import annotations

from ir.types import Type, i64, u32, u64
from sim.lir import opcodes as lir
from sim.lir.code import Const, Value, constant_bits, like
from sim.lir.folding import shift_count
from sim.lir.opcodes import LaneType
from sim.lir.promote.values import Values

_DEEPEST = 4


def undo_idiom(
    v: Values, opcode: lir.Opcode, type: LaneType, args: tuple[Value, ...]
) -> Value | None:
    """A simpler value that an op equals, maybe of the other signedness; None if there is none."""
    if opcode is lir.BITCAST:
        return _operand(v, args[0], opcode)
    if not opcode.is_lanewise or opcode is lir.SELECT:
        return None
    source = args[0].type
    if (type and type.is_float) or (source and source.is_float):
        return None
    if all(isinstance(arg, Const) for arg in args):
        return None
    if opcode is lir.CONVERT:
        assert type is not None
        return _convert(v, args[0], type)
    if len(args) == 1:
        return _operand(v, args[0], opcode) if opcode in (lir.NOT, lir.NEG) else None
    a, b = args
    if opcode.is_commutative and isinstance(a, Const):
        return v.alu(opcode, b, a)
    if opcode.result is lir.Role.TRUTH or opcode in (lir.MIN, lir.MAX):
        return _compare(v, opcode, a, b)
    if (bits := constant_bits(b)) is not None:
        return _with_constant(v, opcode, a, b, bits)
    if opcode is lir.OR:
        return _join_halves(v, a, b)
    return _sum(v, opcode, a, b) if opcode in (lir.ADD, lir.SUB) else None


def _operand(
    v: Values, value: Value | None, opcode: lir.Opcode, constant: int | None = None
) -> Value | None:
    """The first argument of the op that made a value, if it has this opcode and this constant."""
    args = v.match(value, opcode)
    return args[0] if args and (constant is None or constant_bits(args[1]) == constant) else None


def _convert(v: Values, value: Value, type: Type) -> Value | None:
    """Drops a conversion between integers, or moves it towards the sources."""
    middle, op = value.type, v.def_of(value)
    assert middle is not None
    assert op is not None
    if middle.size == type.size:
        return value
    if not v.ones(value) & (type.all_ones if type.size < middle.size else -1):
        return Const(0, type, value.lanes)
    if type is u32 and (difference := _floored_difference(v, value)):
        return difference
    if middle.size > type.size:
        return _narrow(v, value, type) if _narrows_freely(v, value, type, _DEEPEST) else None
    source = op.args[0] if op.args else None
    if source is None or source.type is None or source.type.is_float:
        return None
    most = int(middle.highest)
    if op.opcode is lir.CONVERT:
        if v.ones(source) <= min(most, source.type.highest):
            return v.convert(v.unsigned(source), type)
        if source.type.size < middle.size and middle.is_signed:
            return v.convert(source, type)
    bits = constant_bits(op.args[-1])
    if op.opcode is lir.ADD and bits is not None and v.ones(source) + bits <= most:
        return v.apply(lir.ADD, v.convert(v.unsigned(source), type), bits)
    return None


def _floored_difference(v: Values, value: Value) -> Value | None:
    """A dword plus a negative constant, saturated by way of 64 bits, is a `sub_sat`."""
    floored = _operand(v, value, lir.MIN, u32.all_ones)
    total = _operand(v, floored, lir.MAX, 0)
    wide, bits = v.match_constant(total, lir.ADD_SAT) or (None, 0)
    dword = _operand(v, wide, lir.CONVERT)
    if not (floored and total and wide and dword and dword.type is u32):
        return None
    if any(each.type is not i64 for each in (floored, total, wide)):
        return None
    less = -int(i64.from_bits(bits))
    return v.apply(lir.SUB_SAT, dword, less) if 0 <= less <= u32.all_ones else None


def _join_halves(v: Values, low: Value, high: Value) -> Value | None:
    """A qword that is put together from its own two dwords is that qword."""
    dword = _operand(v, low, lir.CONVERT)
    qword = _operand(v, dword, lir.CONVERT)
    source = _operand(v, _operand(v, high, lir.SHL, u32.bits), lir.SHR, u32.bits)
    if not (dword and qword and source and dword.type is u32 and low.type is u64):
        return None
    return qword if qword == source and qword.type is u64 else None


def _narrows_freely(v: Values, value: Value, type: Type, depth: int) -> bool:
    """Whether a value's low bits come from values that were no wider."""
    op = v.def_of(value)
    if op is None or not v.ones(value) & type.all_ones:
        return True
    if op.opcode is lir.CONVERT:
        return op.args[0].type is not None and op.args[0].type.is_integer
    if op.opcode.is_wrapping or (op.opcode is lir.SHL and shift_count(op.args[1]) is not None):
        return depth > 0 and all(_narrows_freely(v, arg, type, depth - 1) for arg in op.args)
    return False


def _narrow(v: Values, value: Value, type: Type) -> Value:
    """Computes a value that `_narrows_freely` again, in the narrower type."""
    op = v.def_of(value)
    assert op is not None
    if op.opcode is lir.CONVERT:
        return v.convert(op.args[0], type)
    if op.opcode is lir.SHL:  # by fewer bits than `type` has, or none would be left
        return v.apply(lir.SHL, v.convert(op.args[0], type), shift_count(op.args[1]) or 0)
    return v.alu(op.opcode, *(v.convert(arg, type) for arg in op.args))


def _compare(v: Values, opcode: lir.Opcode, a: Value, b: Value) -> Value | None:
    """Sees through a truth kept as a number, and narrows a comparison or a choice of qwords."""
    op, wide = v.def_of(a), a.type
    assert wide is not None
    if (
        op
        and op.opcode is lir.SELECT
        and opcode in (lir.CMP_EQ, lir.CMP_NE)
        and constant_bits(b) == 0
    ):
        truth, yes, no = op.args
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
    op = v.def_of(value)
    assert value.type is not None
    if op is None:
        bits = constant_bits(value)
        return bits is not None and type.lowest <= value.type.from_bits(bits) <= type.highest
    source = op.args[0].type if op.opcode is lir.CONVERT else None
    if source is None or source.is_float:
        return False
    is_exact = (
        value.type.is_signed and type.lowest <= source.lowest <= source.highest <= type.highest
    )
    return is_exact or v.ones(value) <= type.highest


def _with_constant(v: Values, opcode: lir.Opcode, a: Value, b: Value, bits: int) -> Value | None:
    """Simplifies an op on `a` and the constant `b`, mostly by the known bits of `a`."""
    ones, op, count = v.ones(a), v.def_of(a), shift_count(b)
    assert op is not None
    if opcode is lir.AND and ones & bits in (0, ones):
        return a if ones & bits else like(a, 0)
    if opcode is lir.OR and not ones & ~bits:
        return b
    if opcode is lir.OR and a.type and not ones & bits:
        return v.alu(lir.ADD, a, b)
    inner = constant_bits(op.args[1]) if len(op.args) == 2 and not op.space else None
    rest = op.args[0].as_type(a.type) if inner is not None else a
    if opcode is lir.ADD and op.opcode is lir.ADD and inner is not None:
        return v.apply(lir.ADD, rest, inner + bits)
    if opcode is not lir.SHR or count is None:
        return None
    if not ones >> count:
        return like(a, 0)
    if (
        op.opcode is lir.ADD
        and inner is not None
        and v.ones(rest) + inner % (1 << count) < 1 << count
    ):
        return like(a, inner >> count)  # the high half of an address
    return _quotient(v, a, count)


def _quotient(v: Values, high: Value, shift: int) -> Value | None:
    """The high half of a product by a reciprocal, shifted, is a division."""
    if high.type is None or high.type.size != u32.size:
        return None
    product = _operand(v, _operand(v, high, lir.CONVERT), lir.SHR, u32.bits)
    value, reciprocal = v.match_constant(product, lir.MUL) or (None, 0)
    if value is None or value.type not in (u64, i64):
        return None
    scale = 1 << u32.bits + shift
    if not reciprocal or max(reciprocal, v.ones(value)) > u32.all_ones:
        return None
    divisor = -(-scale // reciprocal)
    if divisor > u32.all_ones or divisor * reciprocal - scale > 1 << shift:
        return None
    return v.apply(lir.QUOTIENT, v.convert(value, u32), divisor)


def _sum(v: Values, opcode: lir.Opcode, a: Value, b: Value) -> Value | None:
    """Adding a negation is a subtraction, and `a - a / n * n` is a remainder."""
    if opcode is lir.ADD:
        for kept, other in ((a, b), (b, a)):
            if negated := _operand(v, other, lir.NEG):
                return v.alu(lir.SUB, kept, negated.as_type(kept.type))
        return None
    ratio, divisor = v.match_constant(b, lir.MUL) or (None, 0)
    dividend = _operand(v, ratio, lir.QUOTIENT, divisor)
    if divisor and dividend and dividend == a.as_type(dividend.type):
        return v.apply(lir.REMAINDER, dividend, divisor)
    return None
