"""The algebraic rules of constant folding, for integers, floats and flags.

These look at how an operand was made, and at its range. The identities that need neither are in
`ir.identities`.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import TypeAlias, cast

from ir.analysis.bounds import Bound, Bounds
from ir.analysis.cfg import loops_of
from ir.analysis.lanes import key_of
from ir.folding import fold_comparison, shift_count
from ir.identities import (
    NEGATED,
    SWAPPED,
    Form,
    Number,
    Truth,
    form,
    simplify_logic,
    simplify_not,
    simplify_select,
)
from ir.instruction import Instruction
from ir.opcodes import INDEX, OPCODES
from ir.operands import FlagImm, Imm, Operand, VReg, typed
from ir.passes.editor import Walk
from ir.passes.rewrite import seen_as
from ir.program import Program
from ir.types import Type

_MOST_NESTED = 3  # steps of logic in which comparisons are looked for

# What a rule gives: an operand that has the result already, a simpler operation, or nothing.
Answer: TypeAlias = Operand | Form | None
# A rule takes the folder, the result's type unless it is a flag, and the sources.
_Rule: TypeAlias = Callable[..., Answer]


class Folder(Walk):
    """What the rules know of the program: how each value was made, where, and its range."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.steps: dict[int, Instruction] = {}  # what now gives each value from stable sources
        self.def_blocks = dict(self.values.def_blocks)
        self.reads = dict(self.values.reads)  # it guides choices, and need not be exact
        self.scalings: dict[tuple[int, int, int], int] = {}  # the block that has each product

    def step(self, operand: Operand, *names: str) -> Instruction | None:
        """The bare instruction that gives a value, if it is one of these and of a like type."""
        step = self.steps.get(key_of(operand))
        if step is None or step.opcode.name not in names:
            return None
        (result,) = typed(step.results)
        if isinstance(operand, VReg) and operand.type.is_float != result.type.is_float:
            return None
        return step

    def with_constant(self, operand: Number, *names: str) -> tuple[str, Number, Imm] | None:
        """The opcode, first source and constant that give an integer value."""
        step = self.step(operand, *names)
        if step is None or not isinstance(step.sources[1], Imm):
            return None
        return step.opcode.name, seen_as(step.sources[0], operand.type), step.sources[1]

    def is_read_once(self, operand: Operand) -> bool:
        return self.reads.get(key_of(operand), 1) <= 1

    def is_here(self, operand: Operand) -> bool:
        return self.def_blocks.get(key_of(operand)) == self.block

    def is_in_this_loop(self, operand: Operand) -> bool:
        head = self._loop_heads[self.block]
        return head is None or self.graph.dominates(head, self.def_blocks.get(key_of(operand), 0))

    @functools.cached_property
    def _loop_heads(self) -> list[int | None]:
        return loops_of(self.graph).innermost

    @functools.cached_property
    def has_indices(self) -> bool:
        return any(step.opcode is INDEX for step in self.program.instructions())

    def bound(self, operand: Operand) -> Bound:
        return Bounds(self.program).of(operand, self.block)

    def only_value(self, result: VReg) -> Imm | None:
        """The constant that an integer is, if its range has no other."""
        low, high, _ = Bounds(self.program).range(result)
        return Imm(high, result.type) if low == high else None

    def compute(self, name: str, type: Type, *sources: Number | int) -> Number:
        """A new value, folded in its turn. Registers are seen as `type`, as are Python numbers."""
        result = self.register(type, self.width)
        operands = [Imm.of(s, type) if isinstance(s, int) else seen_as(s, type) for s in sources]
        self.def_blocks[result.index] = self.block
        self.visit(
            Instruction(OPCODES[name], [result], operands, self.width, location=self.location)
        )
        return cast("Number", self.current(result))


# Integers. Constants move out of sums and products, so that addresses share a base.


def _add(f: Folder, type: Type, a: Number, b: Number) -> Answer:
    if isinstance(b, Imm):
        inner = f.with_constant(a, "add")
        return inner and form("add", inner[1], Imm.of(inner[2].bits + b.bits, type))
    for total, other in ((a, b), (b, a)):
        if loose := _loose_sum(f, total, other):
            return form("add", f.compute("add", type, loose[0], other), loose[1])
    return None


def _sub(f: Folder, type: Type, a: Number, b: Number) -> Answer:
    if isinstance(b, Imm):
        return form("add", a, Imm.of(-b.bits, type))
    if a == b:
        return Imm(0, type)
    if isinstance(a, Imm):
        return None if a.bits else form("mov", -b)
    if inner := _loose_sum(f, a, b):
        return form("add", f.compute("sub", type, inner[0], b), inner[1])
    return None


def _loose_sum(f: Folder, total: Number, other: Number) -> tuple[Number, Imm] | None:
    """Splits `total` into x and a constant, if to add the constant last costs no more."""
    inner = f.with_constant(total, "add")
    if not (inner and f.is_read_once(total) and f.is_here(total)):
        return None
    if f.is_in_this_loop(other) and not f.is_in_this_loop(inner[1]):
        return None  # as it is, it can leave the loop
    return inner[1], Imm(inner[2].bits, total.type)


def _factor(name: str, constant: Imm, type: Type) -> int:
    return (1 << shift_count(constant, type) if name == "shl" else constant.bits) & type.all_ones


def _scale(f: Folder, name: str, type: Type, a: Number, constant: Imm) -> Answer:
    """The rule for a product with a constant, or a left shift by one."""
    factor = _factor(name, constant, type)
    if not factor:
        return Imm(0, type)
    if factor == type.all_ones and isinstance(a, VReg):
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
    f.scalings[_product(a, factor)] = f.block
    return None


def _product(x: Number, factor: int) -> tuple[int, int, int]:
    """The key of x * factor in `Folder.scalings`."""
    return key_of(x), x.offset if isinstance(x, VReg) else 0, factor


def _is_at_hand(f: Folder, type: Type, x: Number, factor: int) -> bool:
    """Whether x * factor has been computed on the way here."""
    products = [_product(x, factor)]
    if inner := f.with_constant(x, "mul", "shl"):
        whole = factor * _factor(inner[0], inner[2], type) & type.all_ones
        products.append(_product(inner[1], whole))
    return any(p in f.scalings and f.graph.dominates(f.scalings[p], f.block) for p in products)


def _mul(f: Folder, type: Type, a: Number, b: Number) -> Answer:
    return _scale(f, "mul", type, a, b) if isinstance(b, Imm) else None


def _shl(f: Folder, type: Type, a: Number, b: Number) -> Answer:
    return (
        _scale(f, "shl", type, a, b)
        if isinstance(b, Imm)
        else _shift_by_variable(f, "shl", type, a, b)
    )


def _shift_by_variable(f: Folder, name: str, type: Type, a: Number, count: Number) -> Answer:
    """Drops a mask on a shift's count, since a shift masks its count anyway."""
    inner, mask = f.with_constant(count, "and"), 63 if type.size == 8 else 31
    return form(name, a, inner[1]) if inner and inner[2].bits & mask == mask else None


def _shift_right(f: Folder, name: str, type: Type, a: Number, b: Number) -> Answer:
    if not isinstance(b, Imm):
        return _shift_by_variable(f, name, type, a, b)
    count = shift_count(b, type)
    if name == "shr" and count >= type.bits:
        return Imm(0, type)
    if inner := f.with_constant(a, name):
        count += shift_count(inner[2], type)
        if name == "shr" and count >= type.bits:
            return Imm(0, type)
        return form(name, inner[1], Imm.of(min(count, type.bits - 1), type))
    return None


def _logic(f: Folder, name: str, type: Type, a: Number, b: Number) -> Answer:
    if not isinstance(b, Imm):
        return (Imm(0, type) if name == "xor" else a) if a == b else None
    if not b.bits:
        return b  # of `and`; for the others zero is neutral
    if b.bits == type.all_ones:
        return form("not", a) if name == "xor" else a if name == "and" else b
    if inner := f.with_constant(a, name):
        combine = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}[name]
        return form(name, inner[1], Imm(combine(inner[2].bits, b.bits), type))
    greatest, zeros = f.bound(a)
    possible = (1 << greatest.bit_length()) - 1 >> zeros << zeros
    if name == "and":
        return a if not possible & ~b.bits else None if possible & b.bits else Imm(0, type)
    return None if b.bits >> zeros else form("add", a, b)


def _not(f: Folder, type: Type, a: Number) -> Answer:
    inner = f.step(a, "not")
    return inner.sources[0] if inner else None


def _extreme(f: Folder, name: str, type: Type, a: Number, b: Number) -> Answer:
    if a == b:
        return a
    if isinstance(a, Imm):
        return form(name, b, a)
    if isinstance(b, Imm):
        lowest, highest = _value_range(f, a)
        if highest <= b.value:
            return a if name == "min" else b
        if lowest >= b.value:
            return b if name == "min" else a
    return None


def _value_range(f: Folder, operand: Number) -> tuple[int, int]:
    return Bounds(f.program).ends(operand, f.block)


def _convert(f: Folder, type: Type, a: Number) -> Answer:
    if a.type.is_float:
        return None
    if a.type.size == type.size:
        return a
    inner = f.step(a, "convert")
    if (
        inner
        and (x := typed(inner.sources)[0]).type.is_integer
        and x.type.size == type.size < a.type.size
    ):
        return x  # it was widened, and is cut again
    return None


INTEGER_RULES: dict[str, _Rule] = {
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


# Integer division by a constant, as shifts and a product with its scaled reciprocal.


def _reciprocal(divisor: int, greatest: int, bits: int) -> tuple[int, int]:
    """The least m and s with n * m >> bits + s == n // divisor for every n up to `greatest`.

    m is rounded up by e / divisor, which changes no quotient while n * e < 2**(bits + s).
    """
    shift = 0
    while greatest * (-(1 << bits + shift) % divisor) >= 1 << bits + shift:
        shift += 1
    return -(-(1 << bits + shift) // divisor), shift


def _divide_unsigned(f: Folder, type: Type, n: Number, divisor: int, greatest: int) -> Number:
    """Emits the quotient of an unsigned number that is at most `greatest`."""
    if divisor.bit_count() == 1:
        return f.compute("shr", type, n, divisor.bit_length() - 1)
    factor, shift = _reciprocal(divisor, greatest, 0)
    if greatest * factor <= type.all_ones and shift < type.bits:  # the product has no high half
        return f.compute("shr", type, f.compute("mul", type, n, factor), shift)
    factor, shift = _reciprocal(divisor, greatest, type.bits)
    if factor <= type.all_ones:
        return f.compute("shr", type, f.compute("mul_high", type, n, factor), shift)
    if not divisor & 1:
        return _divide_unsigned(f, type, f.compute("shr", type, n, 1), divisor >> 1, greatest >> 1)
    # The factor has a bit too many, so n is added back, halved first so that nothing wraps.
    high = f.compute("mul_high", type, n, factor)
    half = f.compute("shr", type, f.compute("sub", type, n, high), 1)
    return f.compute("shr", type, f.compute("add", type, half, high), shift - 1)


def _divide_signed(f: Folder, type: Type, n: Number, divisor: int) -> Number:
    """Emits the quotient of a signed number and a positive divisor."""
    top = type.bits - 1
    if divisor == 1:
        return n
    if divisor.bit_count() == 1:
        shift = divisor.bit_length() - 1
        signs = n if shift == 1 else f.compute("asr", type, n, top)
        bias = f.compute("shr", type.unsigned, signs, type.bits - shift)
        return f.compute("asr", type, f.compute("add", type, n, bias), shift)
    factor, shift = _reciprocal(divisor, 1 << top, type.bits)
    high = f.compute("mul_high", type, n, factor)
    if factor > type.highest:
        high = f.compute("add", type, high, n)
    is_negative = f.compute("shr", type.unsigned, n, top)
    return f.compute("add", type, f.compute("asr", type, high, shift), is_negative)


def divide(
    f: Folder, name: str, type: Type, n: Number, by: Number, *, may_multiply: bool
) -> Answer:
    """The rule for `quotient` or `remainder`, as `name` says, where the divisor is a constant."""
    if not isinstance(by, Imm) or not by.bits:
        return None
    divisor, greatest = abs(int(by.value)), f.bound(n).greatest
    is_natural = greatest <= type.highest
    if is_natural and greatest < divisor:
        return Imm(0, type) if name == "quotient" else n
    if divisor.bit_count() != 1 and not may_multiply:
        return None
    if f.has_indices and not (divisor.bit_count() == 1 and is_natural):
        return None  # its range may yet save a guard, and would not show in the expansion
    if name == "remainder" and divisor.bit_count() == 1 and (is_natural or divisor == 1):
        return form("and", n, Imm.of(divisor - 1, type))
    if is_natural:
        quotient = seen_as(_divide_unsigned(f, type.unsigned, n, divisor, greatest), type)
    else:
        quotient = _divide_signed(f, type, n, divisor)
    if name == "remainder":
        return form("sub", n, f.compute("mul", type, quotient, divisor))
    return quotient if by.value > 0 else form("sub", Imm(0, type), quotient)


# Floats. Each rule holds for every input, signed zeros and infinities too.


def _float_add(f: Folder, type: Type, a: Number, b: Number) -> Answer:
    return a if b == Imm.of(-0.0, type) else None


def _float_sub(f: Folder, type: Type, a: Number, b: Number) -> Answer:
    return a if b == Imm(0, type) else None


def _float_mul(f: Folder, type: Type, a: Number, b: Number) -> Answer:
    if isinstance(a, VReg) and isinstance(b, Imm) and abs(b.value) == 1:
        return a if b.value > 0 else form("mov", -a)
    return None


def _float_div(f: Folder, type: Type, a: Number, b: Number) -> Answer:
    if isinstance(b, Imm) and abs(math.frexp(b.value)[0]) == 0.5:
        inverse = Imm.of(1 / b.value, type)
        if inverse.value * b.value == 1:
            return form("mul", a, inverse)
    return form("rcp", b) if a == Imm.of(1, type) else None


def _float_fma(f: Folder, type: Type, a: Number, b: Number, c: Number) -> Answer:
    if isinstance(a, Imm) and not isinstance(b, Imm):
        return form("fma", b, a, c)
    if b == Imm.of(1, type):
        return form("add", a, c)
    return form("mul", a, b) if c == Imm.of(-0.0, type) else None


def _float_extreme(name: str) -> _Rule:
    def rule(f: Folder, type: Type, a: Number, b: Number) -> Answer:
        # Between zeros of both signs, the order of the sources decides.
        if isinstance(a, Imm) and a.value != 0:
            return form(name, b, a)
        return a if a == b else None

    return rule


FLOAT_RULES: dict[str, _Rule] = {
    "add": _float_add,
    "sub": _float_sub,
    "mul": _float_mul,
    "div": _float_div,
    "fma": _float_fma,
    "min": _float_extreme("min"),
    "max": _float_extreme("max"),
    "convert": lambda f, type, a: a if a.type is type else None,
}


# Comparisons, logic on flags, and selects.


def compare(f: Folder, condition: str, a: Number, b: Number) -> Answer:
    """The rule for a comparison. The form that it gives has a condition for its name."""
    if isinstance(a, Imm):
        if isinstance(b, Imm):
            return FlagImm(fold_comparison(condition, a, b, f.float_mode))
        return form(SWAPPED.get(condition, condition), b, a)
    if a.type.is_integer and (a == b or condition == "un"):
        return FlagImm(condition in ("eq", "ge", "le"))
    if not isinstance(b, Imm):
        return None
    # A truth value that went through a number; from afar, that is cheaper than a flag.
    choice = f.step(a, "select")
    if choice and f.is_here(a) and all(isinstance(arm, Imm) for arm in choice.sources[1:]):
        flag, *arms = choice.sources
        constants = (Imm(arm.bits, a.type) for arm in arms if isinstance(arm, Imm))
        yes, no = (fold_comparison(condition, constant, b, f.float_mode) for constant in constants)
        return FlagImm(yes) if yes == no else flag if yes else form("flag_not", flag)
    if a.type.is_float:
        return None
    lowest, highest = _value_range(f, a)
    if condition in ("eq", "ne"):
        return None if lowest <= b.value <= highest else FlagImm(condition == "ne")
    first, last = (fold_comparison(condition, Imm.of(end, a.type), b) for end in (lowest, highest))
    return FlagImm(first) if first == last else None


def _negated(f: Folder, flag: Operand) -> Operand | None:
    step = f.step(flag, "flag_not")
    return step.sources[0] if step else None


def _flag_not(f: Folder, a: Truth) -> Answer:
    test = f.step(a, "cmp")
    if test and test.modifier and f.is_read_once(a) and f.is_here(a):
        condition = test.modifier.condition.value
        if condition in (NEGATED if typed(test.sources)[0].type.is_integer else ("eq", "ne")):
            return form(NEGATED[condition], *test.sources)
    return simplify_not(a) or _negated(f, a)


def _flag_logic(f: Folder, name: str, a: Truth, b: Truth) -> Answer:
    if simpler := simplify_logic(name, a, b):
        return simpler
    if a == b:
        return FlagImm(False) if name == "xor" else a
    if _negated(f, a) == b or _negated(f, b) == a:
        return FlagImm(name != "and")
    return None if name == "xor" else _test_both_ends(f, name, a, b)


def _test_both_ends(f: Folder, name: str, a: Truth, b: Truth) -> Answer:
    """Turns 0 <= x and x < n among the terms of a conjunction into one unsigned comparison.

    It does the same for their opposites in a disjunction.
    """
    terms = [*_terms_of(f, name, a, _MOST_NESTED), *_terms_of(f, name, b, _MOST_NESTED)]
    above, below = ("ge", "lt") if name == "and" else ("lt", "ge")
    tests = {
        at: (step.modifier.condition.value, typed(step.sources))
        for at, term in enumerate(terms)
        if (step := f.step(term, "cmp"))
        and step.modifier
        and f.is_read_once(term)
        and f.is_here(term)
    }
    for (first, lower), (second, upper) in itertools.permutations(tests.items(), 2):
        (from_below, (x, zero)), (from_above, (y, end)) = lower, upper
        if end == x:
            from_above, y, end = SWAPPED.get(from_above, from_above), end, y
        if (from_below, from_above, y) != (above, below, x) or zero != Imm(0, x.type):
            continue
        if x.type.is_integer and x.type.is_signed and isinstance(x, VReg):
            type = x.type.unsigned
            length = f.compute("max", x.type, cast("Number", end), 0)
            rest = [term for at, term in enumerate(terms) if at not in (first, second)]
            if not rest:
                return form(below, seen_as(x, type), seen_as(length, type))
            others = functools.reduce(functools.partial(f.logic, name), rest)
            return form(
                f"flag_{name}", others, f.compare(below, seen_as(x, type), seen_as(length, type))
            )
    return None


def _terms_of(f: Folder, name: str, flag: Operand, depth: int) -> list[Operand]:
    step = f.step(flag, f"flag_{name}")
    if not (step and depth and f.is_read_once(flag) and f.is_here(flag)):
        return [flag]
    return [term for source in step.sources for term in _terms_of(f, name, source, depth - 1)]


def select(f: Folder, flag: Truth, a: Number, b: Number) -> Answer:
    if picked := simplify_select(flag, a, b):
        return picked
    if a == b:
        return a
    if plain := _negated(f, flag):
        return form("select", plain, b, a)
    if (inner := f.step(a, "select")) and inner.sources[0] == flag:
        return form("select", flag, seen_as(inner.sources[1], a.type), b)
    if (inner := f.step(b, "select")) and inner.sources[0] == flag:
        return form("select", flag, a, seen_as(inner.sources[2], b.type))
    return _as_extreme(f, flag, a, b)


def _as_extreme(f: Folder, flag: Truth, a: Number, b: Number) -> Answer:
    """The `min` or `max` that a choice between the two sides of its own comparison is."""
    if not ((test := f.step(flag, "cmp")) and test.modifier):
        return None
    condition, (x, y) = test.modifier.condition.value, typed(test.sources)
    if condition not in ("lt", "le", "gt", "ge") or x.type.is_float != a.type.is_float:
        return None
    is_less = condition in ("lt", "le")
    if x.type.is_float:
        # Only for a constant y does a NaN choose as it does there, and only if it is not zero.
        is_same = isinstance(y, Imm) and abs(y.value) > 0 and (a, b) == (x, y) and not f.float_mode
        return form("min" if is_less else "max", x, y) if is_same else None
    if x.type is not a.type or (a, b) not in ((x, y), (y, x)):
        return None
    return form("min" if is_less == (a == x) else "max", x, y)


FLAG_RULES: dict[str, _Rule] = {
    "flag_not": _flag_not,
    "flag_and": lambda f, a, b: _flag_logic(f, "and", a, b),
    "flag_or": lambda f, a, b: _flag_logic(f, "or", a, b),
    "flag_xor": lambda f, a, b: _flag_logic(f, "xor", a, b),
    "select": select,
}
