"""Python's own numbers, where only the run decides what they are.

In the builder, a Python number takes the type of the value that it meets. It keeps that right when
a branch or a loop makes it vary, so no result depends on whether a loop was resolved while
building. Its bounds say whether it needs a sign, or 64 bits.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from ir.build.kernel import arithmetic
from ir.build.kernel.builder import KernelBuilder
from ir.build.kernel.draft import misuse
from ir.build.kernel.operands import BaseValue, default_type, number_type, plain, read
from ir.build.kernel.records import Composite
from ir.build.kernel.values import Value, wrap
from ir.types import Type, f32, f64, i32, i64, u32, u64

Binary = Callable[[Any, Any], Any]

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_BITWISE = (operator.and_, operator.or_, operator.xor)
# Their low bits depend only on the low bits of their operands.
_MODULAR = (operator.add, operator.sub, operator.mul, *_BITWISE)
_SHIFTS = (operator.lshift, operator.rshift)


class Bounds(NamedTuple):
    """What is known of a Python number. One that is not `literal` comes from an id or a length."""

    type: Type
    low: float = -math.inf
    high: float = math.inf
    literal: bool = True

    def fits(self, type: Type) -> bool:
        """Whether an integer type holds it. With no upper bound, 31 bits are taken to."""
        high = i32.highest if self.high == math.inf and self.type.size == 4 else self.high
        low, high = max(self.low, self.type.lowest), min(high, self.type.highest)
        return type.lowest <= low and high <= type.highest


class Number(Value):
    """A Python int or float that varies from one invocation or pass to the next."""

    _adapts = True
    _bounds: Bounds
    _numbers: Numbers

    def _as(self, type: Type) -> BaseValue | None:
        if self.type is type:
            return self
        bounds = self._bounds
        if type.is_integer if bounds.type.is_float else type.is_float and not bounds.literal:
            return None
        return self._numbers.convert(self, type)


def is_number(thing: object) -> bool:
    """Whether a thing is one number or truth value, of Python's, numpy's or the kernel's."""
    return isinstance(thing, Value | int | float) or (
        not isinstance(thing, tuple | Composite)
        and getattr(thing, "shape", None) == ()
        and isinstance(plain(thing), int | float)
    )


def is_truth(thing: object) -> bool:
    return thing.type is bool if isinstance(thing, Value) else isinstance(plain(thing), bool)


class Numbers:
    """Python's operators on any mix of Python numbers and kernel values.

    `wide` has `int` and `float` if those with no bounds are held in 64 bits. `widened` lists the
    ones that were not, and then met a 64-bit value.
    """

    def __init__(self, k: KernelBuilder, wide: frozenset[type]) -> None:
        self.k, self.draft, self.wide = k, k._draft, wide
        self.widened: list[type] = []
        self.differences: set[Value] = set()  # u32 values that Python might have below zero
        self.float = Bounds(f64 if float in wide else f32)

    def make(self, value: BaseValue, bounds: Bounds) -> Number:
        number = Number(self.draft, value.type, value._read(), value._scope)
        vars(number).update(_bounds=bounds, _numbers=self)
        return number

    def position(self, value: Value, low: float = 0, high: float = math.inf) -> Number:
        """An id or a length, as the int that it is in Python."""
        return self.make(value, Bounds(u32, low, high, literal=False))

    def integer(self, low: float, high: float, literal: bool = True, size: int = 4) -> Bounds:
        """The bounds of an int, in the narrowest type that suits them."""
        narrow, wide = (i32, i64) if low < 0 else (u32, u64)
        if -math.inf < low < narrow.lowest or narrow.highest < high < math.inf:
            size = 8 if literal else size
        elif math.inf not in (-low, high):
            size = 4
        elif literal and int in self.wide:
            size = 8
        type = wide if size == 8 else narrow
        if low < type.lowest or high > type.highest:
            low, high = -math.inf if low < 0 else min(low, i32.highest), math.inf
        return Bounds(type, low, high, literal)

    def bounds(self, thing: object) -> Bounds | None:
        """The bounds of a Python number, or None for what has a type of its own."""
        if isinstance(thing, Value):
            return thing._bounds if isinstance(thing, Number) else None
        if isinstance(number := plain(thing), float):
            return self.float
        return self.integer(number, number) if isinstance(number, int) else None

    def hull(self, a: Bounds, b: Bounds) -> Bounds:
        """The bounds of a number that is one of two."""
        if a.type.is_float or b.type.is_float:
            return self.float
        low, high, size = min(a.low, b.low), max(a.high, b.high), max(a.type.size, b.type.size)
        if low < 0 and not (a.fits(i32) and b.fits(i32)):
            size = 8
        return self.integer(low, high, a.literal and b.literal, size)

    def convert(self, thing: Any, type: Type) -> Value:
        """A number as a plain value of a type. An int wraps."""
        if not isinstance(thing, Value):
            number = plain(thing)
            if type.is_integer and isinstance(number, int):
                number = type.from_bits(number)
            return self.k.const(number, type)
        if isinstance(thing, Number) and thing._bounds.literal:
            held, low, high, _ = thing._bounds
            if held.size < type.size == 8 and math.inf in (-low, high):
                self.widened.append(float if held.is_float else int)
        return wrap(arithmetic.cast(self.draft, wrap(thing) if thing._adapts else thing, type))

    def cast(self, thing: Any, type: Any) -> Value:
        """What `ir.f32(x)` and `x.cast(ir.f32)` give."""
        if not is_number(thing):
            raise misuse(f"only a number can be converted to {type!r}, not {thing!r}")
        if type is bool:
            return self.typed(self.truth(thing))
        if not isinstance(thing, Value):
            thing = float(thing) if number_type(type).is_float else int(thing)
        return self.convert(thing, number_type(type))

    def typed(self, thing: Any) -> Value:
        """A number as a value of the type that it has on its own."""
        if isinstance(thing, Value):
            return wrap(thing) if thing._adapts else thing
        return self.k.const(thing, default_type([thing]))

    def counted(self, thing: Any) -> Any:
        """A truth value as 1 or 0, and anything else as it is."""
        if not is_truth(thing):
            return thing
        if isinstance(thing, Value):
            return self.make(thing.cast(u32), self.integer(0, 1))
        return int(thing)

    def whole(self, value: Value) -> Value:
        """An integer as what `int` gives, which does not wrap where a narrow type would."""
        type: Any = value.type
        if isinstance(value, Number) or type.size == 8 or type is i32:
            return value
        if value in self.differences:
            return self.signed(value)  # type: ignore[no-any-return]
        return self._held(value, self.integer(type.lowest, type.highest, literal=False))

    def truth(self, thing: Any) -> Value | bool:
        """What `bool` gives."""
        if isinstance(thing, Value):
            return thing if thing.type is bool else self.binary(operator.ne, thing, 0)
        return bool(thing)

    def unary(self, operate: Callable[[Any], Any], a: Any) -> Any:
        """What `-`, `+`, `~` or `abs` gives."""
        if not isinstance(a, Value) or (operate is operator.invert and a.type is bool):
            return operate(a)
        bounds = self.bounds(a := self.counted(a))
        if bounds is None:
            if operate is abs and a in self.differences:
                return abs(a.bitcast(i32)).bitcast(u32)
            return self.mark(operate(a), operate is operator.neg and a.type is u32)
        if bounds.type.is_float:
            return self.make(operate(wrap(a)), bounds)
        if operate is operator.invert:
            return self.binary(operator.sub, -1, a)
        if operate is operator.pos or (operate is abs and bounds.low >= 0):
            return a
        low, high = -bounds.high, -bounds.low
        if operate is abs:
            low, high = 0, max(high, bounds.high)
        result = self.integer(low, high, bounds.literal, bounds.type.size)
        signed = i64 if 8 in (bounds.type.size, result.type.size) else i32
        return self._held(operate(self.convert(a, signed)), result)

    def binary(self, operate: Binary, a: Any, b: Any) -> Any:
        """What an operator, `min` or `max` gives, where a side is a kernel value."""
        if is_truth(a) and is_truth(b) and operate in (*_BITWISE, operator.eq, operator.ne):
            return operate(a, b)
        a, b = self.counted(a), self.counted(b)
        if (signed := self._about_zero(operate, a, b)) is not None:
            return signed
        if operate is operator.pow and type(a) is int and a in (-1, 2) and self._is_count(b):
            if a == 2:
                return self.binary(operator.lshift, 1, b)
            is_odd = self.truth(self.binary(operator.and_, b, 1))
            return self.binary(operator.sub, 1, self.binary(operator.mul, is_odd, 2))
        result = self._binary(operate, a, b)
        if result.type is u32 and not isinstance(result, Number):
            if operate in (operator.floordiv, operator.mod) and isinstance(a, Number):
                return self.position(result)  # as in `y, x = divmod(i, width)`
            keeps_sign = operate in (operator.add, operator.mul)
            is_negative = keeps_sign and any(map(self.may_be_negative, (a, b)))
            self.mark(result, operate is operator.sub or is_negative)
        return result

    def _is_count(self, x: Value) -> bool:
        type: Any = x.type
        return type.is_integer and not type.is_signed and x not in self.differences

    def mark(self, value: Value, is_difference: bool) -> Value:
        """Notes a difference of u32 values."""
        if is_difference:
            self.differences.add(value)
        return value

    def may_be_negative(self, x: Any) -> bool:
        bounds = self.bounds(x)
        return bounds.low < 0 if bounds else x in self.differences

    def signed(self, x: Any) -> Any:
        """A difference of u32 values as the int that it is in Python, and all else as it is."""
        if isinstance(x, Value) and x in self.differences:
            return self.make(x.bitcast(i32), Bounds(i32, literal=False))
        return x

    def _about_zero(self, operate: Binary, a: Any, b: Any) -> Any:
        """What the likes of `d < 0` and `max(d, 0)` give for a difference of u32 values.

        Only the sign that it has in Python gives these a meaning.
        """
        for d, limit, tests in (
            (a, b, (operator.lt, operator.ge, min, max)),
            (b, a, (operator.gt, operator.le, min, max)),
        ):
            if isinstance(d, Value) and d in self.differences and type(limit) is int:
                if limit == 0 and operate is max:
                    return self.k.max(d.bitcast(i32), 0).bitcast(u32)
                if limit <= 0 and operate in (tests if limit == 0 else (*COMPARISONS, min, max)):
                    return self._binary(operate, self.signed(a), self.signed(b))
        return None

    def _binary(self, operate: Binary, a: Any, b: Any) -> Any:
        first, second = self.bounds(a), self.bounds(b)
        if first and second:
            if first.type.is_float or second.type.is_float or operate is operator.truediv:
                return self._of_floats(operate, a, b)
            return self._of_ints(operate, a, b, first, second)
        if bounds := first or second:
            type = (b if first else a).type
            are_whole = type.is_integer and bounds.type.is_integer
            if operate in _SHIFTS and second:
                return operate(a, b)
            if operate in _SHIFTS and are_whole and (type.size < 4 or not bounds.fits(type)):
                return self._of_ints(operate, a, b, bounds, Bounds(u32, 0))
            if are_whole and not bounds.fits(type):
                return self._of_misfit(operate, a, b, bounds, type)
            a, b = (_adapted(x, type) if isinstance(x, Number) else x for x in (a, b))
        return self._apply(operate, a, b)

    def _apply(self, operate: Binary, a: Any, b: Any) -> Any:
        if operate in (min, max):
            return (self.k.min if operate is min else self.k.max)(a, b)
        return operate(a, b)

    def _held(self, value: Value, bounds: Bounds) -> Number:
        return self.make(self.convert(value, bounds.type), bounds)

    def _of_floats(self, operate: Binary, a: Any, b: Any) -> Any:
        type = self.float.type
        a, b = (
            _adapted(x, type) if isinstance(x, Number) else self.k.const(x, type) for x in (a, b)
        )
        result = self._apply(operate, a, b)
        return result if operate in COMPARISONS else self.make(result, self.float)

    def _of_ints(self, operate: Binary, a: Any, b: Any, first: Bounds, second: Bounds) -> Any:
        both = self.hull(first, second)
        if operate in COMPARISONS:
            return operate(self.convert(a, both.type), self.convert(b, both.type))
        size = max(first.type.size, second.type.size)
        is_hash = any(isinstance(x, int) and x > i32.highest for x in (a, b))
        if is_hash and operate in _MODULAR and not both.literal and size == 4:
            return operate(self.convert(a, u32), self.convert(b, u32))
        if operate in _SHIFTS and not isinstance(b, Value) and b >= 32:
            size = 8
        result = self.integer(*_result_range(operate, first, second), both.literal, size)
        if operate in _MODULAR:
            type = result.type
        else:
            type = self.hull(first if operate in _SHIFTS else both, result).type
        if operate in _SHIFTS:
            type = (i64 if type.is_signed else u64) if size == 8 else type
            return self._held(operate(self.convert(a, type), b), result)
        if operate is operator.sub and isinstance(b, int) and b < 0:
            operate, b = operator.add, -b
        return self._held(
            self._apply(operate, self.convert(a, type), self.convert(b, type)), result
        )

    def _of_misfit(self, operate: Binary, a: Any, b: Any, bounds: Bounds, type: Type) -> Any:
        """An operator on a typed integer, and an int that may lie outside its type."""
        is_first = self.bounds(a) is not None
        number, typed = (a, b) if is_first else (b, a)
        is_constant = not isinstance(number, Value)
        if operate in _MODULAR:
            if is_constant and not type.signed.lowest <= number < 0:
                return operate(a, b)  # the builder says that it does not fit
            if is_constant and operate is operator.add:
                return typed - -number
            return operate(self.convert(a, type), self.convert(b, type))
        if is_constant and operate is operator.mod and not is_first and number == type.highest + 1:
            return typed if not type.is_signed else typed.bitcast(type.unsigned) & type.highest
        if is_constant and (bounds.low >= 0 or operate in (operator.eq, operator.ne)):
            return self._apply(operate, a, b)
        if type.size >= bounds.type.size and not type.is_signed and bounds.low < 0:
            if operate in COMPARISONS:
                negative = self.typed(number) < 0
                inside = operate(self.convert(a, type), self.convert(b, type))
                holds = operate(-1, 0) if is_first else operate(0, -1)
                return inside | negative if holds else inside & ~negative
            if operate is max:
                return self.k.max(typed, self.convert(self.k.max(self.typed(number), 0), type))
            if operate in (operator.floordiv, operator.mod) and type is u32:
                quotient, remainder = self._divide(self.typed(a), self.typed(b))
                signed = Bounds(i32, literal=False)
                result = quotient if operate is operator.floordiv else remainder
                return result if result.type is u32 else self.make(result, signed)
            if operate is min:
                least = self.k.min(typed, bounds.type.highest).cast(bounds.type)
                return self.make(self.k.min(least, number), bounds._replace(literal=False))
        wide = i32 if type.size < 4 and bounds.fits(i32) else i64
        if bounds.type is u64 and not type.is_signed:
            wide = u64
        elif type is u64 or i64.highest < bounds.high < math.inf:
            raise misuse(f"this int may not fit {type!r}; convert it, as in {type!r}(n)")
        result = self._apply(operate, self.convert(a, wide), self.convert(b, wide))
        if operate in COMPARISONS:
            return result
        low = -math.inf if bounds.low < 0 or type.is_signed else 0
        return self._held(result, self.integer(low, math.inf, False, bounds.type.size))

    def _divide(self, a: Value, b: Value) -> tuple[Value, Value]:
        """What `divmod` gives for an i32 and a u32, in either order, with no 64-bit arithmetic."""
        if a.type is i32:
            sign = (a >> 31).bitcast(u32)
            whole, rest = divmod(a.bitcast(u32) ^ sign, b)
            return (whole ^ sign).bitcast(i32), (rest ^ sign) + (b & sign)
        whole, rest = (x.bitcast(i32) for x in divmod(a, abs(b).bitcast(u32)))
        inexact = (b < 0) & (rest != 0)
        whole = self.k.select(b < 0, -whole, whole)
        return whole - inexact.cast(i32), self.k.select(inexact, rest + b, rest)

    def adopt(self, thing: Any, type: Any) -> Value:
        """A number or a value as a value of a type that it may stand for."""
        return Value(self.draft, type, read(self.draft, thing, type), self.draft.scope)


def _adapted(number: Number, type: Type) -> Value:
    """A number as a plain value: of a type if it adapts to that, and else of its own."""
    adapted = number._as(type)
    return wrap(number if adapted is None else adapted)


def _result_range(operate: Binary, a: Bounds, b: Bounds) -> tuple[float, float]:
    """The least and the greatest result of an operator on ints."""
    unbounded = (-math.inf if min(a.low, b.low) < 0 else 0), math.inf
    if operate in (operator.add, min, max):
        return operate(a.low, b.low), operate(a.high, b.high)
    if operate is operator.sub:
        return a.low - b.high, a.high - b.low
    if operate is operator.lshift:
        if b.high > 64:
            return (-math.inf if a.low < 0 else a.low), math.inf
        operate, b = operator.mul, b._replace(low=2 ** max(b.low, 0), high=2 ** max(b.high, 0))
    if operate is operator.mul:
        corners = [x * y if x and y else 0 for x in (a.low, a.high) for y in (b.low, b.high)]
        return min(corners), max(corners)
    if operate is operator.rshift or (operate is operator.floordiv and b.low >= 0):
        by = 2 ** min(max(b.low, 0), 64) if operate is operator.rshift else max(b.low, 1)
        return min(a.low, 0), a.high if a.high == math.inf else max(a.high // by, 0)
    if operate is operator.floordiv:
        most = max(-a.low, a.high)
        return -most, most
    if operate is operator.mod:
        return min(b.low + 1, 0), max(b.high - 1, 0)
    if operate is operator.and_ and max(a.low, b.low) >= 0:
        return 0, min(x.high for x in (a, b) if x.low >= 0)
    if operate in _BITWISE and (most := max(a.high, b.high, -a.low, -b.low)) < math.inf:
        top = 1 << int(most).bit_length()
        return (-top if min(a.low, b.low) < 0 else 0), top - 1
    if operate is operator.pow and 0 <= b.low == b.high <= 64:
        most = max(-a.low, a.high) ** b.low
        return (-most if a.low < 0 and b.low % 2 else 0), most
    return unbounded
