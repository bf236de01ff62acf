"""Every lane-by-lane operation as LLVM text. Both engines use it, so they give the same bits.

No input gives poison or a trap, and a result does not depend on the lane count.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeAlias

from ir.types import Type, f16, f32, f64, i32, u32
from sim.engines.llvm import transcendental
from sim.engines.llvm.convert import convert
from sim.engines.llvm.text import Body, Lanes, Vector
from sim.lir import opcodes as lir
from sim.lir.opcodes import LaneType

_Emitter: TypeAlias = Callable[..., Vector]  # takes `Lanes`, then the arguments

_LITERAL = re.compile(r"(-?\d+)|splat \(i\d+ (-?\d+)\)")


def _sign(value: Vector) -> str:
    return "s" if value.numeric.is_signed else "u"


def _shift(instruction: str, v: Lanes, a: Vector, count: Vector) -> Vector:
    own = a.numeric
    wide = own if own.bits >= 32 else u32
    value = v.resize(v.view(a, own.signed if instruction == "ashr" else own.unsigned), wide)
    count = v.binary("and", v.resize(count, wide), wide.bits - 1)
    return v.resize(v.binary(instruction, value, count), own)


def _mul_high(v: Lanes, a: Vector, b: Vector) -> Vector:
    bits, emit = a.numeric.bits, v.body.emit
    wide = f"<{v.count} x i{2 * bits}>" if v.count else f"i{2 * bits}"
    extend = "sext" if a.numeric.is_signed else "zext"
    x, y = (emit(f"{extend} {v.typed(value)} to {wide}") for value in (a, b))
    count = f"splat (i{2 * bits} {bits})" if v.count else bits
    high = emit(f"lshr {wide} {emit(f'mul {wide} {x}, {y}')}, {count}")
    return Vector(a.type, emit(f"trunc {wide} {high} to {v.spell(a.type)}"))


def _is_safe_divisor(divisor: Vector) -> bool:
    """Whether the divisor is a literal that neither traps nor overflows."""
    literal = _LITERAL.fullmatch(divisor.text)
    all_ones = divisor.numeric.all_ones
    return literal is not None and int(literal[1] or literal[2]) & all_ones not in (0, all_ones)


def _harmless_divisor(v: Lanes, a: Vector, b: Vector, by_zero: Vector) -> Vector:
    """The divisor, with 1 in the lanes that would trap.

    That is right for the least value over -1.
    """
    traps = by_zero
    if a.numeric.is_signed:
        overflows = v.binary(
            "and", v.test("icmp eq", a, a.numeric.lowest), v.test("icmp eq", b, -1)
        )
        traps = v.binary("or", traps, overflows)
    return v.select(traps, 1, b)


def _divides_as_floats(v: Lanes, own: Type) -> bool:
    """Whether to divide as floats, since CPUs divide vectors of those but not of integers."""
    return v.count > 1 and own.bits <= 32


def _float_quotient(v: Lanes, a: Vector, b: Vector) -> Vector:
    """An integer quotient by a float division.

    It is exact: with so many spare bits, rounding never carries a quotient up to an integer.
    """
    own = a.numeric
    real, whole = (f64, own) if own.bits == 32 else (f32, i32)
    ratio = v.binary("fdiv", convert(v, a, real), convert(v, b, real))
    return v.resize(v.cast("fptosi" if whole.is_signed else "fptoui", ratio, whole), own)


def _quotient(v: Lanes, a: Vector, b: Vector) -> Vector:
    own, instruction = a.numeric, f"{_sign(a)}div"
    if _is_safe_divisor(b):
        return v.binary(instruction, a, b)
    by_zero = v.test("icmp eq", b, 0)
    b = _harmless_divisor(v, a, b, by_zero)
    result = _float_quotient(v, a, b) if _divides_as_floats(v, own) else v.binary(instruction, a, b)
    extreme = v.number(own, own.highest)
    if own.is_signed:
        extreme = v.select(v.test("icmp slt", a, 0), own.lowest, extreme)
    return v.select(by_zero, extreme, result)


def _remainder(v: Lanes, a: Vector, b: Vector) -> Vector:
    instruction = f"{_sign(a)}rem"
    if _is_safe_divisor(b):
        return v.binary(instruction, a, b)
    by_zero = v.test("icmp eq", b, 0)
    b = _harmless_divisor(v, a, b, by_zero)
    if _divides_as_floats(v, a.numeric):
        result = v.binary("sub", a, v.binary("mul", _float_quotient(v, a, b), b))
    else:
        result = v.binary(instruction, a, b)
    return v.select(by_zero, -1, result)


def _compare_integers(relation: str, v: Lanes, a: Vector, b: Vector) -> Vector:
    sign = "" if relation in ("eq", "ne") else _sign(a)
    return v.test(f"icmp {sign}{relation}", a, b)


_ZERO_IS_DEFINED = _LEAST_IS_DEFINED = "i1 false"

# Truth values take the first four rows too.
_INTEGER: dict[lir.Opcode, _Emitter] = {
    lir.AND: lambda v, a, b: v.binary("and", a, b),
    lir.OR: lambda v, a, b: v.binary("or", a, b),
    lir.XOR: lambda v, a, b: v.binary("xor", a, b),
    lir.NOT: lambda v, a: v.binary("xor", a, -1),
    lir.NEG: lambda v, a: v.binary("sub", v.number(a.type, 0), a),
    lir.ABS: lambda v, a: v.intrinsic("abs", a, flag=_LEAST_IS_DEFINED) if a.type.is_signed else a,
    lir.COUNT_ONES: lambda v, a: v.intrinsic("ctpop", a),
    lir.LEADING_ZEROS: lambda v, a: v.intrinsic("ctlz", a, flag=_ZERO_IS_DEFINED),
    lir.TRAILING_ZEROS: lambda v, a: v.intrinsic("cttz", a, flag=_ZERO_IS_DEFINED),
    lir.REVERSE_BITS: lambda v, a: v.intrinsic("bitreverse", a),
    lir.ADD: lambda v, a, b: v.binary("add", a, b),
    lir.SUB: lambda v, a, b: v.binary("sub", a, b),
    lir.MUL: lambda v, a, b: v.binary("mul", a, b),
    lir.MUL_HIGH: _mul_high,
    lir.ADD_SAT: lambda v, a, b: v.intrinsic(f"{_sign(a)}add.sat", a, b),
    lir.SUB_SAT: lambda v, a, b: v.intrinsic(f"{_sign(a)}sub.sat", a, b),
    lir.MIN: lambda v, a, b: v.intrinsic(f"{_sign(a)}min", a, b),
    lir.MAX: lambda v, a, b: v.intrinsic(f"{_sign(a)}max", a, b),
    lir.SHL: partial(_shift, "shl"),
    lir.SHR: partial(_shift, "lshr"),
    lir.ASR: partial(_shift, "ashr"),
    lir.QUOTIENT: _quotient,
    lir.REMAINDER: _remainder,
    **{
        lir.COMPARISONS[name]: partial(_compare_integers, name)
        for name in ("eq", "ne", "gt", "ge", "lt", "le")
    },
    lir.CMP_UN: lambda v, a, b: v.bits(None, 0),
}


def _reciprocal(v: Lanes, a: Vector) -> Vector:
    return v.binary("fdiv", v.number(a.type, 1), a)


def _saturate(v: Lanes, a: Vector) -> Vector:
    positive = v.select(v.test("fcmp ogt", a, 0), a, v.number(a.type, 0))
    return v.select(v.test("fcmp olt", positive, 1), positive, v.number(a.type, 1))


def _choose(relation: str, v: Lanes, a: Vector, b: Vector) -> Vector:
    """A minimum or a maximum. It is not `llvm.minnum`, which may give either zero."""
    chosen = v.select(v.test(f"fcmp {relation}", a, b), a, b)
    return v.select(v.test("fcmp uno", b, b), a, chosen)


def _compare_floats(relation: str, v: Lanes, a: Vector, b: Vector) -> Vector:
    return v.test(f"fcmp {relation}", a, b)


# With no fast-math flag, LLVM keeps the bits of each result.
_FLOAT: dict[lir.Opcode, _Emitter] = {
    lir.NEG: lambda v, a: Vector(a.type, v.body.emit(f"fneg {v.typed(a)}")),
    lir.ABS: lambda v, a: v.intrinsic("fabs", a),
    lir.SATURATE: _saturate,
    lir.RCP: _reciprocal,
    lir.SQRT: lambda v, a: v.intrinsic("sqrt", a),
    lir.RSQRT: lambda v, a: _reciprocal(v, v.intrinsic("sqrt", a)),
    lir.FLOOR: lambda v, a: v.intrinsic("floor", a),
    lir.CEIL: lambda v, a: v.intrinsic("ceil", a),
    lir.TRUNC: lambda v, a: v.intrinsic("trunc", a),
    lir.ROUND_EVEN: lambda v, a: v.intrinsic("rint", a),  # every C library has rint, not roundeven
    lir.FRACT: lambda v, a: v.binary("fsub", a, v.intrinsic("floor", a)),
    lir.ADD: lambda v, a, b: v.binary("fadd", a, b),
    lir.SUB: lambda v, a, b: v.binary("fsub", a, b),
    lir.MUL: lambda v, a, b: v.binary("fmul", a, b),
    lir.DIV: lambda v, a, b: v.binary("fdiv", a, b),
    lir.MIN: partial(_choose, "olt"),
    lir.MAX: partial(_choose, "oge"),
    lir.FMA: lambda v, a, b, c: v.intrinsic("fma", a, b, c),
    **transcendental.EMITTERS,
    **{
        lir.COMPARISONS[name]: partial(_compare_floats, f"o{name}")
        for name in ("eq", "gt", "ge", "lt", "le")
    },
    lir.CMP_NE: partial(_compare_floats, "une"),
    lir.CMP_UN: partial(_compare_floats, "uno"),
}


def _through(wide: Type, emitter: _Emitter, v: Lanes, *args: Vector) -> Vector:
    """Does an f16 operation in a type so much wider that rounding twice does no harm."""
    result = emitter(v, *(convert(v, arg, wide) for arg in args))
    return result if result.type is None else convert(v, result, f16)


@cache
def _emitter(opcode: lir.Opcode, result: LaneType, own: LaneType) -> _Emitter:
    """The emitter of an op whose last argument has the type `own`."""
    if opcode is lir.MOV:
        return lambda v, a: a
    if opcode is lir.SELECT:
        return Lanes.select
    if opcode in (lir.CONVERT, lir.BITCAST):
        assert result is not None
        return partial(convert if opcode is lir.CONVERT else Lanes.view, to=result)
    if own is not f16:
        return (_FLOAT if own and own.is_float else _INTEGER)[opcode]
    # These two touch only the sign bit, even of a NaN.
    if opcode is lir.NEG:
        return lambda v, a: v.binary("xor", a, v.bits(f16, 0x8000))
    if opcode is lir.ABS:
        return lambda v, a: v.binary("and", a, v.bits(f16, 0x7FFF))
    return partial(_through, f64 if opcode is lir.FMA else f32, _FLOAT[opcode])


def emit_alu(
    body: Body,
    opcode: lir.Opcode,
    result_type: LaneType,
    argument_types: Sequence[LaneType],
    lanes: int,
    args: Sequence[str],
) -> str:
    """Emits a lane-by-lane op without starting a block; 0 lanes means plain scalars.

    The arguments and the result are names or literals, without their types.
    """
    emitter = _emitter(opcode, result_type, argument_types[-1])
    return emitter(Lanes(body, lanes), *map(Vector, argument_types, args)).text
