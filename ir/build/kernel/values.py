"""The values and variables that a kernel's author holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from ir import opcodes
from ir.build.kernel import arithmetic
from ir.build.kernel.arithmetic import Operator
from ir.build.kernel.draft import Draft, Source, Step, Use, ValueType, misuse, spell
from ir.build.kernel.operands import BaseValue, BaseVector, fresh, read, value_type
from ir.errors import BuildError
from ir.instruction import Condition
from ir.location import WALKED_LINE, Location, caller_location
from ir.operands import Symbol
from ir.phrases import did_you_mean
from ir.types import Type

# Names that numpy and others have, and the builder does not.
RECIPES = {
    "where": "write k.select(c, a, b)",
    "clip": "write k.clamp(x, low, high)",
    "cast": "write x.cast(type)",
    "for_": "write `with k.range(n) as i:`",
}


class NoAttributeError(BuildError, AttributeError):
    """A `BuildError` that is also an AttributeError, which `hasattr`, `copy` and numpy rely on."""


def no_attribute(
    owner: object, what: str, name: str, hints: Mapping[str, str], otherwise: str
) -> AttributeError:
    """The error for a kernel's author who reads an attribute that is not there."""
    if name.startswith("_"):
        return AttributeError(name)
    public = (known for known in dir(owner) if not known.startswith("_"))
    hint = hints.get(name) or did_you_mean(name, public) or otherwise
    return NoAttributeError(*misuse(f"{what} has no attribute {name!r}; {hint}").args)


def cannot_set(what: str, name: str, hint: str) -> AttributeError:
    """The error for a kernel's author who sets an attribute."""
    return NoAttributeError(*misuse(f"cannot set attribute {name!r} of {what}; {hint}").args)


Operand: TypeAlias = "Value | float"

_HINTS = {"astype": "write x.cast(type)", "view": "write x.bitcast(type)", "dtype": "write x.type"}
_HINTS["atomic_add"] = "write a.atomic_add(i, x), or for a field, p['count'].atomic_add(i, x)"


def wrap(term: BaseValue) -> Value:
    return Value(term._draft, term.type, term._source, term._scope)


def _refuse_library_call() -> None:
    """In an `@ir.kernel`, only a library can ask a kernel value for a Python number."""
    if WALKED_LINE.get():
        raise misuse(
            "this library call needs to know a run-time value while the kernel is built; "
            "write what it does with if and for, and keep an array's values in k.private(...)"
        )


def _forward(operator: Operator) -> Callable[[Value, Operand], Value]:
    def operate(self: Value, other: Operand) -> Any:
        if isinstance(other, BaseVector):
            return NotImplemented
        return wrap(operator(self._draft, self, other))

    return operate


def _reflected(operator: Operator) -> Callable[[Value, Operand], Value]:
    return lambda self, other: wrap(operator(self._draft, other, self))


def _comparison(condition: Condition) -> Callable[[Value, Operand], Value]:
    return _forward(lambda draft, a, b: arithmetic.compare(draft, condition, a, b))


_add = arithmetic.plain_operator(opcodes.ADD)
_sub = arithmetic.plain_operator(opcodes.SUB)
_mul = arithmetic.plain_operator(opcodes.MUL)


class Value(BaseValue):
    """One number or truth value for each invocation. `type` is an `ir.Type`, or `bool`."""

    # numpy then leaves `np.float32(2) * x` to `__rmul__`, and `np.sqrt(x)` reaches `__array__`.
    __array_priority__ = 1000
    _what = "a kernel value"
    _how_to_read = "its functions are the builder's, as in k.sqrt(x)"
    _how_to_write = "it never changes, so make v = k.var(x), and write v.set(x) or v += x"

    def cast(self, type: ValueType) -> Value:
        """The value converted to another type. A truth value gives 1 or 0."""
        return wrap(arithmetic.cast(self._draft, self, value_type(type)))

    def bitcast(self, type: Type) -> Value:
        """The same bits, as another type of the same size."""
        return wrap(arithmetic.bitcast(self._draft, self, value_type(type)))

    def set(self, value: Operand) -> None:
        """Raises an error, since only a variable can be set."""
        raise misuse("only a variable can be set; make one with v = k.var(x)")

    __add__ = _forward(_add)
    __radd__ = _reflected(_add)
    __sub__ = _forward(_sub)
    __rsub__ = _reflected(_sub)
    __mul__ = _forward(_mul)
    __rmul__ = _reflected(_mul)
    __truediv__ = _forward(arithmetic.divide)
    __rtruediv__ = _reflected(arithmetic.divide)
    __floordiv__ = _forward(arithmetic.floor_divide)
    __rfloordiv__ = _reflected(arithmetic.floor_divide)
    __mod__ = _forward(arithmetic.modulo)
    __rmod__ = _reflected(arithmetic.modulo)
    __pow__ = _forward(arithmetic.power)
    __rpow__ = _reflected(arithmetic.power)
    __lshift__ = _forward(arithmetic.shift_left)
    __rlshift__ = _reflected(arithmetic.shift_left)
    __rshift__ = _forward(arithmetic.shift_right)
    __rrshift__ = _reflected(arithmetic.shift_right)
    __and__ = _forward(arithmetic.and_)
    __rand__ = _reflected(arithmetic.and_)
    __or__ = _forward(arithmetic.or_)
    __ror__ = _reflected(arithmetic.or_)
    __xor__ = _forward(arithmetic.xor)
    __rxor__ = _reflected(arithmetic.xor)
    __lt__ = _comparison(Condition.lt)
    __le__ = _comparison(Condition.le)
    __gt__ = _comparison(Condition.gt)
    __ge__ = _comparison(Condition.ge)
    __eq__ = _comparison(Condition.eq)  # type: ignore[assignment]
    __ne__ = _comparison(Condition.ne)  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __divmod__(self, other: Operand) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand) -> tuple[Value, Value]:
        return other // self, other % self

    def __neg__(self) -> Value:
        return wrap(arithmetic.change_sign(self._draft, self, absolute=False))

    def __abs__(self) -> Value:
        return wrap(arithmetic.change_sign(self._draft, self, absolute=True))

    def __pos__(self) -> Value:
        return wrap(arithmetic.snapshot(self._draft, self, self.type))

    def __invert__(self) -> Value:
        return wrap(arithmetic.invert(self._draft, self))

    def __bool__(self) -> NoReturn:
        _refuse_library_call()
        raise misuse(
            "a kernel value is not a Python bool: it is known only when the kernel runs. Write\n"
            "  with k.if_(c):                for  if c:\n"
            "  with k.while_(lambda: c):     for  while c:\n"
            "  (a) & (b), (a) | (b), ~(a)    for  and, or, not\n"
            "  (a < x) & (x < b)             for  a < x < b\n"
            "  k.select(c, a, b)             for  a if c else b\n"
            "  k.min(a, b), k.max(a, b)      for  min and max"
        )

    def __index__(self) -> NoReturn:
        _refuse_library_call()
        raise misuse(
            "a kernel value is not a Python int: it is known only when the kernel runs. Write "
            "`with k.range(n) as i:` for a loop, x.cast(ir.i32) to convert, "
            "or k.private(...) for a table to index"
        )

    def __float__(self) -> NoReturn:
        _refuse_library_call()
        raise misuse(
            "a kernel value is not a Python float: it is known only when the kernel runs. Write "
            "x.cast(ir.f32) to convert, and k.sqrt(x), k.floor(x) and so on for math functions"
        )

    def __round__(self, digits: object = None) -> NoReturn:
        raise misuse("a kernel value is not a Python number; write k.round_even(x) or k.trunc(x)")

    __trunc__ = __round__

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise misuse(
            "numpy cannot take a kernel value: it is known only when the kernel runs. Write "
            "k.sqrt(x), k.select(c, a, b) and so on for its functions, "
            "and use k.private(...) or a Python list for an array"
        )

    if not TYPE_CHECKING:  # which would take any attribute as declared

        def __getattr__(self, name):
            raise no_attribute(self, self._what, name, _HINTS, self._how_to_read)

        def __setattr__(self, name, value):
            raise cannot_set(self._what, name, self._how_to_write)

    def __repr__(self) -> str:
        return f"<kernel value of {spell(self.type)}>"


def _in_place(operator: Operator) -> Callable[[Variable, Operand], Variable]:
    def update(self: Variable, other: Operand) -> Variable:
        self.set(wrap(operator(self._draft, self, other)))
        return self

    return update


class Variable(Value):
    """A value that can be set. An expression reads what it holds at that point."""

    _changes = True
    _what = "a kernel variable"
    _how_to_write = "change it with v.set(x) or v += x"
    _how_to_read = f"read it as plain v, and {_how_to_write}"

    def get(self) -> Value:
        """What the variable holds now; later changes leave the result alone."""
        return +self

    def set(self, value: Operand) -> None:
        """Gives the variable a new value, in the invocations that run this line."""
        target, source = read(self._draft, self, self.type), read(self._draft, value, self.type)
        assert isinstance(target, Use)
        self._draft.emit(arithmetic.copy_opcode(self.type), (target,), (source,), caller_location())

    __iadd__ = _in_place(_add)
    __isub__ = _in_place(_sub)
    __imul__ = _in_place(_mul)
    __itruediv__ = _in_place(arithmetic.divide)
    __ifloordiv__ = _in_place(arithmetic.floor_divide)
    __imod__ = _in_place(arithmetic.modulo)
    __ipow__ = _in_place(arithmetic.power)
    __ilshift__ = _in_place(arithmetic.shift_left)
    __irshift__ = _in_place(arithmetic.shift_right)
    __iand__ = _in_place(arithmetic.and_)
    __ior__ = _in_place(arithmetic.or_)
    __ixor__ = _in_place(arithmetic.xor)

    def __repr__(self) -> str:
        return f"<kernel variable of {spell(self.type)}>"


def new_variable(draft: Draft, initial: object, type: ValueType, name: str = "") -> Variable:
    location = caller_location()
    source, storage = read(draft, initial, type), fresh(type, location, name, once=False)
    draft.emit(arithmetic.copy_opcode(type), (storage,), (source,), location)
    return Variable(draft, type, storage, draft.scope)


class UniformValue(Value):
    """The value of a uniform. Each routine that uses it loads it once, in its entry block."""

    _symbol: Symbol
    _location: Location | None

    def __init__(self, draft: Draft, type: Type, symbol: Symbol) -> None:
        super().__init__(draft, type, symbol)
        vars(self).update(_symbol=symbol, _location=caller_location())

    def _read(self) -> Source:
        routine, symbol = self._draft.routine, self._symbol
        if symbol not in routine.uniforms:
            storage = fresh(self.type, self._location, symbol.name)
            routine.nodes[0].steps.append(
                Step(opcodes.UNIFORM, (storage,), (symbol,), self._location)
            )
            routine.uniforms[symbol] = storage.cell
        return Use(routine.uniforms[symbol], self.type)
