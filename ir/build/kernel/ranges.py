"""Counted loops. They test at the latch, behind one guard, and never wrap round."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ir.build.kernel import arithmetic, control
from ir.build.kernel.draft import Draft, Source, ValueType, misuse, spell
from ir.build.kernel.literals import plain
from ir.build.kernel.terms import Term, common_type, constant_of
from ir.build.kernel.values import Value, Variable, new_variable, wrap
from ir.types import Type


def _constant(value: Value) -> int | None:
    constant = constant_of(value._source)
    return None if constant is None else int(constant)


def _counter_type(start: object, stop: object, step: object, type: ValueType | None) -> Type:
    # A negative constant step does not make the counter signed.
    typed = (start, stop, step) if isinstance(step, Term) else (start, stop)
    type = type or common_type(typed)
    if not isinstance(type, Type) or type.is_float:
        raise misuse(f"k.range counts in integers, not {spell(type)}; write x.cast(ir.i32)")
    for bound in (start, stop):
        if isinstance(number := plain(bound), int) and number < 0 and not type.is_signed:
            raise misuse(
                f"{number} does not fit {spell(type)}, in which this k.range counts; "
                f"count in {spell(type.signed)}, as in n.cast({spell(type.signed)})"
            )
    return type


class _Range:
    """Bounds, read once before the loop. `rising` is a bool if the direction is known."""

    def __init__(self, draft: Draft, start: object, stop: object, step: object, type: Type) -> None:
        def fix(operand: object, type: Type) -> Value:
            return wrap(arithmetic.snapshot(draft, operand, type))

        self.draft, self.type = draft, type
        self.stop = fix(stop, type)
        self.first = None if isinstance(start, Variable) else _constant(fix(start, type))
        self.rising: Value | bool
        if isinstance(step, Term):
            self.step = fix(step, type)
            step = self.step if _constant(self.step) is None else _constant(self.step)
        if isinstance(step, Term):
            self.rising = self.step > 0 if type.is_signed else True
            self.stride = (abs(self.step) if type.is_signed else self.step).bitcast(type.unsigned)
        else:
            number = plain(step)
            if not isinstance(number, int) or number == 0:
                raise misuse(f"k.range's step is {step!r}; give an integer that is not zero")
            self.rising = number > 0
            self.stride = fix(abs(number), type.unsigned)
            self.step = fix(type.from_bits(number), type)
        self.counter = new_variable(draft, start, type, "i")

    def guard(self) -> Value | bool:
        """Whether there is a first iteration."""
        counter, stop = self.counter, self.stop
        if isinstance(self.rising, Value):
            return self.rising & (counter < stop) | (self.step < 0) & (counter > stop)
        if _constant(self.stride) is None:
            return (counter < stop) & (self.step != 0)
        last = _constant(stop)
        if self.first is not None and last is not None:
            return self.first < last if self.rising else self.first > last
        return counter < stop if self.rising else counter > stop

    def advance(self) -> Source:
        """Steps the counter, and gives whether there is another iteration."""
        counter, stop = self.counter, self.stop
        if self._cannot_wrap():
            self._step()
            return (counter < stop if self.rising else counter > stop)._source
        # The distance to the end is exact as an unsigned number, wherever the bounds lie.
        if isinstance(self.rising, Value):
            left = wrap(arithmetic.select(self.draft, self.rising, stop - counter, counter - stop))
        else:
            left = stop - counter if self.rising else counter - stop
        again = left.bitcast(self.type.unsigned) > self.stride
        self._step()
        return again._source

    def _step(self) -> None:
        if self.rising is False:
            self.counter -= self.stride.bitcast(self.type)
        else:
            self.counter += self.step

    def _cannot_wrap(self) -> bool:
        stride, stop = _constant(self.stride), _constant(self.stop)
        if stride is None or stop is None:
            return stride == 1
        furthest = stop - 1 + stride if self.rising else stop + 1 - stride
        return self.type.lowest <= furthest <= self.type.highest


@contextlib.contextmanager
def counted_loop(
    draft: Draft, start: object, stop: object, step: object, type: ValueType | None
) -> Iterator[Value]:
    bounds = _Range(draft, start, stop, step, _counter_type(start, stop, step, type))
    guard = bounds.guard()
    try:
        with (
            contextlib.nullcontext() if guard is True else control.if_(draft, guard),
            control.loop(draft, "k.range", bounds.advance),
        ):
            # The counter changes only in the latch, so the body needs no copy of it.
            yield Value(draft, bounds.type, bounds.counter._source, draft.scope)
    finally:
        draft.routine.current()  # the guard takes no `else_`
