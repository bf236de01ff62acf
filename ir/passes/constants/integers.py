"""Integer identities. Constants move out of sums and products, so addresses share a base."""

from __future__ import annotations

import operator
from typing import Any

from ir.analysis.lanes import key_of
from ir.folding import shift_count
from ir.operands import Imm
from ir.passes.constants.folder import Folder, form
from ir.passes.rewrite import seen_as
from ir.types import Type


def _add(f: Folder, type: Type, a: Any, b: Any) -> Any:
    if isinstance(b, Imm):
        if inner := f.with_constant(a, "add"):
            return form("add", inner[1], Imm.of(inner[2].bits + b.bits, type))
        return None if b.bits else a
    for total, other in ((a, b), (b, a)):
        if loose := _loose_sum(f, total, other):
            return form("add", f.compute("add", type, loose[0], other), loose[1])
    return None


def _sub(f: Folder, type: Type, a: Any, b: Any) -> Any:
    if isinstance(b, Imm):
        return form("add", a, Imm.of(-b.bits, type))
    if a == b:
        return Imm(0, type)
    if isinstance(a, Imm):
        return None if a.bits else form("mov", -b)
    if inner := _loose_sum(f, a, b):
        return form("add", f.compute("sub", type, inner[0], b), inner[1])
    return None


def _loose_sum(f: Folder, total: Any, other: Any) -> tuple[Any, Imm] | None:
    """`total` as x + constant, if to add the constant last costs no more."""
    inner = f.with_constant(total, "add")
    if not (inner and f.is_read_once(total) and f.is_here(total)):
        return None
    if f.is_in_this_loop(other) and not f.is_in_this_loop(inner[1]):
        return None  # as it is, it can leave the loop
    return inner[1], seen_as(inner[2], total.type)


def _factor(name: str, constant: Imm, type: Type) -> int:
    return (1 << shift_count(constant, type) if name == "shl" else constant.bits) & type.all_ones


def _scaled(f: Folder, name: str, type: Type, a: Any, constant: Imm) -> Any:
    factor = _factor(name, constant, type)
    if factor in (0, 1):
        return a if factor else Imm(0, type)
    if name == "mul" and factor.bit_count() == 1:
        return form("shl", a, Imm.of(factor.bit_length() - 1, type))
    if factor == type.all_ones:
        return form("mov", -a)
    # A shift of a product that stays is cheaper than a second product.
    inner = f.with_constant(a, "mul", "shl")
    if inner and (inner[0] == "shl" or name == "mul" or f.is_read_once(a)):
        return form("mul", inner[1], Imm.of(factor * _factor(inner[0], inner[2], type), type))
    if inner := f.with_constant(a, "add"):
        _, x, offset = inner
        if (f.is_read_once(a) and f.is_here(a)) or _is_at_hand(f, type, x, factor):
            return form(
                "add", f.compute("mul", type, x, factor), Imm.of(offset.bits * factor, type)
            )
    f.scalings[key_of(a), a.offset, factor] = f.block
    return None


def _is_at_hand(f: Folder, type: Type, x: Any, factor: int) -> bool:
    """Whether x * factor has been computed on the way here."""
    products = [(key_of(x), x.offset, factor)]
    if inner := f.with_constant(x, "mul", "shl"):
        whole = factor * _factor(inner[0], inner[2], type) & type.all_ones
        products.append((key_of(inner[1]), inner[1].offset, whole))
    return any(p in f.scalings and f.graph.dominates(f.scalings[p], f.block) for p in products)


def _mul(f: Folder, type: Type, a: Any, b: Any) -> Any:
    return _scaled(f, "mul", type, a, b) if isinstance(b, Imm) else None


def _shl(f: Folder, type: Type, a: Any, b: Any) -> Any:
    return (
        _scaled(f, "shl", type, a, b) if isinstance(b, Imm) else _by_variable(f, "shl", type, a, b)
    )


def _by_variable(f: Folder, name: str, type: Type, a: Any, count: Any) -> Any:
    """A shift masks its count anyway."""
    inner, mask = f.with_constant(count, "and"), 63 if type.size == 8 else 31
    return form(name, a, inner[1]) if inner and inner[2].bits & mask == mask else None


def _shift_right(f: Folder, name: str, type: Type, a: Any, b: Any) -> Any:
    if not isinstance(b, Imm):
        return _by_variable(f, name, type, a, b)
    count = shift_count(b, type)
    if not count:
        return a
    if name == "shr" and count >= type.bits:
        return Imm(0, type)
    if inner := f.with_constant(a, name):
        count += shift_count(inner[2], type)
        if name == "shr" and count >= type.bits:
            return Imm(0, type)
        return form(name, inner[1], Imm.of(min(count, type.bits - 1), type))
    return None


def _logic(f: Folder, name: str, type: Type, a: Any, b: Any) -> Any:
    if not isinstance(b, Imm):
        return (Imm(0, type) if name == "xor" else a) if a == b else None
    if not b.bits:
        return b if name == "and" else a
    if b.bits == type.all_ones:
        return {"and": a, "or": b, "xor": form("not", a)}[name]
    if inner := f.with_constant(a, name):
        combine = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}[name]
        return form(name, inner[1], Imm(combine(inner[2].bits, b.bits), type))
    greatest, zeros = f.bound(a)
    possible = (1 << greatest.bit_length()) - 1 >> zeros << zeros
    if name == "and":
        return a if not possible & ~b.bits else None if possible & b.bits else Imm(0, type)
    return None if b.bits >> zeros else form("add", a, b)


def _not(f: Folder, type: Type, a: Any) -> Any:
    inner = f.step(a, "not")
    return inner and inner.sources[0]


def _extreme(f: Folder, name: str, type: Type, a: Any, b: Any) -> Any:
    if a == b:
        return a
    if isinstance(a, Imm):
        return form(name, b, a)
    if isinstance(b, Imm):
        lowest, highest = value_range(f, a)
        if highest <= b.value:
            return a if name == "min" else b
        if lowest >= b.value:
            return b if name == "min" else a
    return None


def value_range(f: Folder, operand: Any) -> tuple[int, int]:
    type, greatest = operand.type, f.bound(operand).greatest
    return (0, greatest) if greatest <= type.highest else (type.lowest, type.highest)


def _convert(f: Folder, type: Type, a: Any) -> Any:
    if a.type.is_float:
        return None
    if a.type.size == type.size:
        return a
    inner: Any = f.step(a, "convert")
    if inner and (x := inner.sources[0]).type.is_integer and x.type.size == type.size < a.type.size:
        return x  # it was widened, and is cut again
    return None


RULES: dict[str, Any] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "shl": _shl,
    "shr": lambda f, *rest: _shift_right(f, "shr", *rest),
    "asr": lambda f, *rest: _shift_right(f, "asr", *rest),
    "and": lambda f, *rest: _logic(f, "and", *rest),
    "or": lambda f, *rest: _logic(f, "or", *rest),
    "xor": lambda f, *rest: _logic(f, "xor", *rest),
    "not": _not,
    "min": lambda f, *rest: _extreme(f, "min", *rest),
    "max": lambda f, *rest: _extreme(f, "max", *rest),
    "convert": _convert,
}
