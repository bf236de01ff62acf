"""Operations on f32 and f64. With no fast-math flag, LLVM keeps each result's bits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sim.engines.llvm.lanes import Lanes, Vector
from sim.lir import opcodes as lir


def _reciprocal(v: Lanes, a: Vector) -> Vector:
    return v.binary("fdiv", v.number(a.type, 1), a)


def _saturate(v: Lanes, a: Vector) -> Vector:
    positive = v.select(v.test("fcmp ogt", a, 0), a, v.number(a.type, 0))
    return v.select(v.test("fcmp olt", positive, 1), positive, v.number(a.type, 1))


def _choose(relation: str, v: Lanes, a: Vector, b: Vector) -> Vector:
    """Not `llvm.minnum`, which may give either zero."""
    chosen = v.select(v.test(f"fcmp {relation}", a, b), a, b)
    return v.select(v.test("fcmp uno", b, b), a, chosen)


def _compare(relation: str, v: Lanes, a: Vector, b: Vector) -> Vector:
    return v.test(f"fcmp {relation}", a, b)


UNARY: dict[lir.Opcode, Callable[..., Vector]] = {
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
}

BINARY: dict[lir.Opcode, Callable[..., Vector]] = {
    lir.ADD: lambda v, a, b: v.binary("fadd", a, b),
    lir.SUB: lambda v, a, b: v.binary("fsub", a, b),
    lir.MUL: lambda v, a, b: v.binary("fmul", a, b),
    lir.DIV: lambda v, a, b: v.binary("fdiv", a, b),
    lir.MIN: partial(_choose, "olt"),
    lir.MAX: partial(_choose, "oge"),
}

TERNARY: dict[lir.Opcode, Callable[..., Vector]] = {
    lir.FMA: lambda v, a, b, c: v.intrinsic("fma", a, b, c)
}

COMPARISONS: dict[lir.Opcode, Callable[..., Vector]] = {
    **{
        lir.COMPARISONS[name]: partial(_compare, f"o{name}")
        for name in ("eq", "gt", "ge", "lt", "le")
    },
    lir.CMP_NE: partial(_compare, "une"),
    lir.CMP_UN: partial(_compare, "uno"),
}
