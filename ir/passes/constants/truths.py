"""Comparisons, logic on flags, and selects."""

from __future__ import annotations

from typing import Any

from ir.analysis.bounds import SWAPPED
from ir.folding import fold_comparison
from ir.operands import FlagImm, Imm
from ir.passes.constants.folder import Folder, form
from ir.passes.constants.integers import value_range
from ir.passes.rewrite import seen_as

_NEGATED = {"gt": "le", "ge": "lt", "lt": "ge", "le": "gt", "eq": "ne", "ne": "eq"}


def compare(f: Folder, condition: str, a: Any, b: Any) -> Any:
    """The form of a comparison has its condition for a name."""
    if isinstance(a, Imm):
        if isinstance(b, Imm):
            return FlagImm(fold_comparison(condition, a, b))
        return form(SWAPPED.get(condition, condition), b, a)
    if a.type.is_integer and (a == b or condition == "un"):
        return FlagImm(condition in ("eq", "ge", "le"))
    if not isinstance(b, Imm):
        return None
    # A truth value that went through a number; from afar, that is cheaper than a flag.
    choice: Any = f.step(a, "select")
    if choice and f.is_here(a) and all(isinstance(arm, Imm) for arm in choice.sources[1:]):
        flag, *arms = choice.sources
        yes, no = (fold_comparison(condition, seen_as(arm, a.type), b) for arm in arms)
        return FlagImm(yes) if yes == no else flag if yes else form("flag_not", flag)
    if a.type.is_float:
        return None
    lowest, highest = value_range(f, a)
    if condition in ("eq", "ne"):
        return None if lowest <= b.value <= highest else FlagImm(condition == "ne")
    first, last = (fold_comparison(condition, Imm.of(end, a.type), b) for end in (lowest, highest))
    return FlagImm(first) if first == last else None


def _negated(f: Folder, flag: Any) -> Any:
    step = f.step(flag, "flag_not")
    return step and step.sources[0]


def _not(f: Folder, a: Any) -> Any:
    if isinstance(a, FlagImm):
        return FlagImm(not a.value)
    test: Any = f.step(a, "cmp")
    if test and f.is_read_once(a) and f.is_here(a):
        condition = test.modifier.condition.value
        if condition in (_NEGATED if test.sources[0].type.is_integer else ("eq", "ne")):
            return form(_NEGATED[condition], *test.sources)
    return _negated(f, a)


def _logic(f: Folder, name: str, a: Any, b: Any) -> Any:
    if isinstance(a, FlagImm):
        a, b = b, a
    if isinstance(b, FlagImm):
        if name == "xor":
            return form("flag_not", a) if b.value else a
        return a if b.value == (name == "and") else b
    if a == b:
        return FlagImm(False) if name == "xor" else a
    return FlagImm(name != "and") if _negated(f, a) == b or _negated(f, b) == a else None


def select(f: Folder, flag: Any, a: Any, b: Any) -> Any:
    if isinstance(flag, FlagImm):
        return a if flag.value else b
    if a == b:
        return a
    if plain := _negated(f, flag):
        return form("select", plain, b, a)
    if (inner := f.step(a, "select")) and inner.sources[0] == flag:
        return form("select", flag, seen_as(inner.sources[1], a.type), b)
    if (inner := f.step(b, "select")) and inner.sources[0] == flag:
        return form("select", flag, a, seen_as(inner.sources[2], b.type))
    return None


RULES: dict[str, Any] = {
    "flag_not": _not,
    "flag_and": lambda f, a, b: _logic(f, "and", a, b),
    "flag_or": lambda f, a, b: _logic(f, "or", a, b),
    "flag_xor": lambda f, a, b: _logic(f, "xor", a, b),
    "select": select,
}
