"""Selections, loops and counted loops, laid out with each merge block after its body."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Generic, NoReturn, TypeVar

from ir.build.kernel import arithmetic
from ir.build.kernel.draft import Draft, Node, Routine, Selection, Source, ValueType, misuse, spell
from ir.build.kernel.operands import BaseValue, common_type, constant_of, plain, read
from ir.build.kernel.shapes import is_length
from ir.build.kernel.values import Value, Variable, new_variable, wrap
from ir.declarations import LONGEST_DIMENSION
from ir.errors import BuildError
from ir.location import Location, caller_location
from ir.types import Type

T = TypeVar("T")

_LOOPS = {"loop", "while_", "range"}


class Construct(Generic[T]):
    """A selection's arm or a loop, as `k.if_(...)` and its like return. It must head a `with`."""

    def __init__(self, draft: Draft, name: str, body: contextlib.AbstractContextManager[T]) -> None:
        self._draft = draft
        self._name = name
        self._body = body
        self._location = caller_location()
        draft.unentered[self] = name, self._location

    def __enter__(self) -> T:
        draft, guard, name = self._draft, self._draft.guard, self._name
        if draft.unentered.pop(self, None) is None:
            raise misuse(f"this k.{name}(...) has had its body; call k.{name} again")
        guard.check_operands()
        if name != "while_":
            entered = self._body.__enter__()
        self._block = guard.enter(f"k.{name}", self._location, repeats=name in _LOOPS)
        if name == "while_":  # its condition is a part of each pass
            try:
                guard.check_operands()
                entered = self._body.__enter__()
            except BaseException:
                guard.drop(self._block)
                raise
        self._latch = draft.routine.loops[-1].merges[1] if name in _LOOPS else None
        return entered

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        guard, routine = self._draft.guard, self._draft.routine
        guard.alert = False  # what ends a block takes nothing from Python
        self._body.__exit__(kind, error, traceback)
        if kind is not None:
            guard.drop(self._block)
            routine.fault = routine.fault or misuse(
                f"{kind.__name__} left this k.{self._name} half built; catch it inside the block, "
                "leave with k.break_(), k.continue_() or k.return_(...), "
                "or start again with a new KernelBuilder",
                self._location,
            )
            return
        try:
            slip = guard.leave(self._block, repeated=bool(self._latch and self._latch.reachable))
        except BuildError as raised:
            routine.fault = routine.fault or raised
            raise
        routine.fault = routine.fault or slip

    def __iter__(self) -> NoReturn:
        self._draft.unentered.pop(self, None)
        target = " as i" if self._name == "range" else ""
        raise misuse(
            f"k.{self._name} heads a with block; write `with k.{self._name}(...){target}:`"
        )

    __bool__ = __iter__


@contextlib.contextmanager
def _scope(routine: Routine, what: str, location: Location | None) -> Iterator[None]:
    routine.open_scope(what, location)
    try:
        yield
    finally:
        routine.close_scope()


@contextlib.contextmanager
def _arm(routine: Routine, flag: Source, merges: list[Node], what: str) -> Iterator[None]:
    """Emits a branch and the code that it guards.

    What comes next decides where the other lanes go.
    """
    location = caller_location()
    if routine.current().merges:  # a loop's head cannot also head a selection
        routine.enter(Node("body", location))
    head = routine.current()
    then, merge = Node("then", location, head.reachable), Node("endif", location)
    head.merges = (merge,)
    routine.end([then, merge], (flag,), location)
    routine.nodes.append(then)
    merges.append(merge)
    try:
        with _scope(routine, what, location):
            yield
    finally:
        routine.go([merge], (), location)
        routine.undecided = Selection(head, merges)


def _start_else(routine: Routine, name: str) -> Selection:
    selection, routine.undecided = routine.undecided, None
    if selection is None:
        hint = "; give its condition as `lambda: ...`" if name == "elif_" else ""
        raise misuse(
            f"k.{name} must come right after a `with k.if_(...):` or `with k.elif_(...):` block, "
            f"with no kernel code between them{hint}"
        )
    head = selection.head
    assert head.exit
    head.exit.targets[1] = Node("else", caller_location(), head.reachable)
    routine.nodes.append(head.exit.targets[1])
    return selection


@contextlib.contextmanager
def if_(draft: Draft, condition: object, what: str = "k.if_") -> Iterator[None]:
    with _arm(draft.routine, read(draft, condition, bool), [], what):
        yield


@contextlib.contextmanager
def elif_(draft: Draft, condition: object) -> Iterator[None]:
    routine, location = draft.routine, caller_location()
    selection = _start_else(routine, "elif_")
    with _scope(routine, "k.elif_", location):
        try:
            flag = read(draft, condition() if callable(condition) else condition, bool)
        except BaseException:
            _end_else(routine, selection, location)
            raise
        with _arm(routine, flag, selection.merges, "k.elif_"):
            yield


@contextlib.contextmanager
def else_(draft: Draft) -> Iterator[None]:
    routine, location = draft.routine, caller_location()
    selection = _start_else(routine, "else_")
    try:
        with _scope(routine, "k.else_", location):
            yield
    finally:
        _end_else(routine, selection, location)


def _end_else(routine: Routine, selection: Selection, location: Location | None) -> None:
    routine.go([selection.merges[-1]], (), location)
    routine.join(selection)


def copies_asked(unroll: object) -> int | None:
    """A loop's `unroll=` option, as its merge annotation holds it."""
    if unroll is None:
        return None
    count = plain(unroll)
    if isinstance(count, bool):
        return 0 if count else 1
    if not isinstance(count, int) or not 0 < count < 1 << 32:
        raise misuse("unroll= takes True, False or a number of copies from 1 to 2**32 - 1")
    return count


@contextlib.contextmanager
def loop(
    draft: Draft, what: str, unroll: int | None, advance: Callable[[], Source] | None = None
) -> Iterator[None]:
    """Emits a loop.

    `advance` fills the latch, and gives the flag of the lanes that go round again.
    """
    routine, location = draft.routine, caller_location()
    head, latch, merge = (Node(name, location) for name in ("loop", "latch", "endloop"))
    head.merges, head.unroll = (merge, latch), unroll
    routine.enter(head)
    routine.loops.append(head)
    try:
        with _scope(routine, what, location):
            yield
    finally:
        routine.loops.pop()
        routine.enter(latch)
        if advance:
            routine.go([head, merge], (advance(),), location)
            for step in latch.steps:
                step.location = location
        else:
            routine.go([head], (), location)
        routine.nodes.append(merge)


@contextlib.contextmanager
def while_(draft: Draft, condition: Callable[[], object], unroll: int | None) -> Iterator[None]:
    routine, location = draft.routine, caller_location()
    with loop(draft, "k.while_", unroll):
        body = Node("body", location)
        flag = read(draft, condition(), bool)
        routine.go([body, routine.loops[-1].merges[0]], (flag,), location)
        routine.nodes.append(body)
        yield


def leave_iteration(draft: Draft, *, again: bool) -> None:
    """Emits a `break_` or, with `again`, a `continue_`."""
    routine = draft.routine
    if not routine.loops:
        raise misuse(
            f"k.{'continue_' if again else 'break_'}() is outside any loop of {routine.title}; "
            "put it inside k.loop, k.while_ or k.range, or leave with k.return_()"
        )
    draft.guard.check_operands()
    merge, latch = routine.loops[-1].merges
    routine.go([latch if again else merge], (), caller_location())


def _constant(value: Value) -> int | None:
    constant = constant_of(value._source)
    return None if constant is None else int(constant)


def _counter_type(start: object, stop: object, step: object, type: ValueType | None) -> Type:
    # A negative constant step does not make the counter signed.
    typed = (start, stop, step) if isinstance(step, BaseValue) else (start, stop)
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


class Range:
    """The bounds of a counted loop, read once before it.

    `rising` is a bool if the direction is known.
    """

    def __init__(self, draft: Draft, start: object, stop: object, step: object, type: Type) -> None:
        def fix(operand: object, type: Type) -> Value:
            return wrap(arithmetic.snapshot(draft, operand, type))

        self.draft, self.type = draft, type
        self.stop = fix(stop, type)
        self.first = None if isinstance(start, Variable) else _constant(fix(start, type))
        self.rising: Value | bool
        if isinstance(step, BaseValue):
            self.step = fix(step, type)
            step = self.step if _constant(self.step) is None else _constant(self.step)
        if isinstance(step, BaseValue):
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
        if self.rising is True and is_length(self.draft, self.stop):
            stop = LONGEST_DIMENSION
        if stride is None or stop is None:
            return stride == 1
        furthest = stop - 1 + stride if self.rising else stop + 1 - stride
        return self.type.lowest <= furthest <= self.type.highest


@contextlib.contextmanager
def counted_loop(
    draft: Draft,
    start: object,
    stop: object,
    step: object,
    type: ValueType | None,
    unroll: int | None,
) -> Iterator[Value]:
    """Emits a counted loop. It tests at the latch, behind one guard, and never wraps round."""
    bounds = Range(draft, start, stop, step, _counter_type(start, stop, step, type))
    guard = bounds.guard()
    try:
        with (
            contextlib.nullcontext() if guard is True else if_(draft, guard),
            loop(draft, "k.range", unroll, bounds.advance),
        ):
            # The counter changes only in the latch, so the body needs no copy of it.
            yield Value(draft, bounds.type, bounds.counter._source, draft.scope)
    finally:
        draft.routine.current()  # the guard takes no `else_`
