"""Operations on f32 and f64. With no fast-math flag, LLVM keeps each result's bits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sim.engines.llvm.lanes import Lanes, Vector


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


UNARY: dict[str, Callable[..., Vector]] = {
    "neg": lambda v, a: Vector(a.type, v.body.emit(f"fneg {v.typed(a)}")),
    "abs": lambda v, a: v.intrinsic("fabs", a),
    "saturate": _saturate,
    "rcp": _reciprocal,
    "sqrt": lambda v, a: v.intrinsic("sqrt", a),
    "rsqrt": lambda v, a: _reciprocal(v, v.intrinsic("sqrt", a)),
    "floor": lambda v, a: v.intrinsic("floor", a),
    "ceil": lambda v, a: v.intrinsic("ceil", a),
    "trunc": lambda v, a: v.intrinsic("trunc", a),
    "round_even": lambda v, a: v.intrinsic("rint", a),  # every C library has rint, not roundeven
    "fract": lambda v, a: v.binary("fsub", a, v.intrinsic("floor", a)),
}

BINARY: dict[str, Callable[..., Vector]] = {
    "add": lambda v, a, b: v.binary("fadd", a, b),
    "sub": lambda v, a, b: v.binary("fsub", a, b),
    "mul": lambda v, a, b: v.binary("fmul", a, b),
    "div": lambda v, a, b: v.binary("fdiv", a, b),
    "min": partial(_choose, "olt"),
    "max": partial(_choose, "oge"),
}

TERNARY: dict[str, Callable[..., Vector]] = {"fma": lambda v, a, b, c: v.intrinsic("fma", a, b, c)}

COMPARISONS: dict[str, Callable[..., Vector]] = {
    **{f"cmp_{name}": partial(_compare, f"o{name}") for name in ("eq", "gt", "ge", "lt", "le")},
    "cmp_ne": partial(_compare, "une"),
    "cmp_un": partial(_compare, "uno"),
}
