"""The operands of a kernel's expressions, values or Python numbers, and how they are checked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ir.build.kernel.draft import Cell, Draft, Scope, Source, Use, ValueType, misuse, spell
from ir.location import Location
from ir.opcodes import Opcode
from ir.operands import FlagImm, Imm
from ir.types import Type, f32, f64, i32, i64, u32, u64


class BaseValue:
    """A typed operand of one draft, which `Value` gives its operators.

    With no scope, it may be used anywhere in the draft.
    """

    type: ValueType
    _draft: Draft
    _source: Source
    _scope: Scope | None
    _offsets: dict[int, BaseValue]  # as an index, its byte offset for each element size
    _changes = False
    _adapts = False  # like a Python number, it takes the type of the other operand

    def __init__(
        self, draft: Draft, type: ValueType, source: Source, scope: Scope | None = None
    ) -> None:
        # Past `Value.__setattr__`, which refuses every name.
        vars(self).update(type=type, _draft=draft, _source=source, _scope=scope, _offsets={})

    def _read(self) -> Source:
        return self._source

    def _as(self, type: Type) -> BaseValue | None:
        """The value in another type, if it adapts to that."""
        return None


class BaseVector(tuple[Any, ...]):
    """Several values, to which `Vector` gives its operators."""


class Signature(NamedTuple):
    """The name of an operation that is no opcode, and the types that it takes."""

    name: str
    types: Sequence[Type]


def fresh(type: ValueType, location: Location | None, name: str = "", *, once: bool = True) -> Use:
    """A new register or flag."""
    return Use(Cell(type, location, name, temporary=once), type)


def is_visible(draft: Draft, term: BaseValue) -> bool:
    scope = term._scope
    return scope is None or (scope.open and scope.routine is draft.routine)


def read(draft: Draft, operand: object, type: ValueType) -> Source:
    """A value of exactly this type, or a number that fits it, as an operand at this point."""
    if not isinstance(operand, BaseValue):
        return immediate(operand, type)
    if operand._draft is not draft:
        raise misuse("this value belongs to another KernelBuilder; make it again with this one")
    if operand._scope and not is_visible(draft, operand):
        raise misuse(_out_of_scope(operand._scope, draft))
    if operand.type is not type:
        if isinstance(type, Type) and (adapted := operand._as(type)) is not None:
            return adapted._read()
        mend = "compare it, as in x != 0" if type is bool else f"write x.cast({spell(type)})"
        raise misuse(
            f"a value of {spell(operand.type)} stands where {spell(type)} is needed; {mend}"
        )
    return operand._read()


def _out_of_scope(scope: Scope, draft: Draft) -> str:
    if scope.routine is not draft.routine:
        mend = "pass it as an argument" if scope.open else "return it as a result"
        return f"a value made in {scope.routine.title} is used in {draft.routine.title}; {mend}"
    return (
        f"a value made inside the {scope.what} at {scope.location} is used outside it; "
        "make v = k.var(...) before that block, and write v.set(x) or v += x inside"
    )


def common_type(operands: Sequence[object]) -> ValueType:
    """The one type of some operands. Numbers take the type of the values among them."""
    types = [o.type for o in operands if isinstance(o, BaseValue) and not o._adapts]
    for other in types[1:]:
        if other is not types[0]:
            a, b = types[0], other
            target = b if a is bool or (isinstance(b, Type) and b.is_float) else a
            raise misuse(
                f"{spell(a)} and {spell(b)} do not mix; "
                f"convert one side, as in x.cast({spell(target)})"
            )
    return types[0] if types else default_type(operands)


def type_for(opcode: Opcode | Signature, operands: Sequence[object]) -> Type:
    """The operands' common type, which the opcode must take."""
    type = common_type(operands)
    if isinstance(type, Type) and type in opcode.types:
        return type
    if opcode.types[0].is_float and all(getattr(o, "_adapts", True) for o in operands):
        return Type.f32
    example = Type.u32 if Type.u32 in opcode.types else Type.f32
    raise misuse(
        f"{opcode.name} does not take {spell(type)}, only {', '.join(map(str, opcode.types))}; "
        f"write x.cast({example!r})"
    )


def constant_of(source: Source) -> int | float | None:
    return source.value if isinstance(source, Imm) else None


def viewed_as(source: Source, type: Type) -> Source:
    """The same bits as another type of the same size."""
    if isinstance(source, Imm):
        return Imm(source.bits, type)
    assert isinstance(source, Use)
    return Use(source.cell, type)


def plain(number: Any) -> Any:
    """A numpy scalar as a Python number; anything else as it is."""
    is_scalar = not isinstance(number, BaseValue) and getattr(number, "ndim", None) == 0
    return number.item() if is_scalar else number


def whole_number(number: object, what: str, least: int = 0) -> int:
    """A Python int that shapes the kernel, such as an array's length."""
    value = plain(number)
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise misuse(f"{what} is {number!r}; give a Python int of at least {least}")
    return value


def number_type(type: object) -> Type:
    if not isinstance(type, Type):
        raise misuse(f"{type!r} is not an element type; write ir.f32, ir.u32 or the like")
    return type


def value_type(type: object) -> ValueType:
    return bool if type is bool else number_type(type)


def default_type(numbers: Sequence[object]) -> ValueType:
    """The type of numbers that meet no typed value."""
    for number in numbers:
        for type in Type if not isinstance(number, BaseValue) and hasattr(number, "dtype") else ():
            if type.dtype == getattr(number, "dtype", None):
                return type
    values = [plain(number) for number in numbers]
    if held := [value.type for value in values if isinstance(value, BaseValue)]:
        held.append(default_type([v for v in values if not isinstance(v, BaseValue)] or [0]))
        return next(type for type in (f64, f32, i64, u64, i32, u32) if type in held)
    if all(isinstance(value, bool) for value in values):
        return bool
    if any(isinstance(value, float) for value in values):
        return f32
    return i32 if any(isinstance(value, int) and value < 0 for value in values) else u32


def immediate(number: object, type: ValueType) -> Imm | FlagImm:
    """A number as a constant of a type that it fits. Floats round to nearest."""
    value = plain(number)
    if not isinstance(value, int | float):
        raise misuse(_not_a_number(number))
    if not isinstance(type, Type):
        if not isinstance(value, bool):
            raise misuse(
                f"{value!r} is not a truth value; write True or False, "
                "or make the truth value a number with c.cast(ir.u32)"
            )
        return FlagImm(value)
    if isinstance(value, bool):
        raise misuse(f"{value} is a truth value where {spell(type)} is needed; write {int(value)}")
    if type.is_float:
        return _float_immediate(value, type)
    if isinstance(value, float):
        whole = f"write {int(value)}, or " if value.is_integer() else ""
        raise misuse(
            f"{value!r} is a float where {spell(type)} is needed; "
            f"{whole}convert the integer value with x.cast(ir.f32)"
        )
    if not type.lowest <= value <= type.highest:
        wraps = type.signed.lowest <= value <= type.all_ones
        same_bits = f"write {type.from_bits(value)} for the same bits, or " if wraps else ""
        raise misuse(
            f"{value} does not fit {spell(type)} ({type.lowest} to {type.highest}); "
            f"{same_bits}use x.cast(...) to work in a type that holds it"
        )
    return Imm.of(value, type)


def _float_immediate(value: float, type: Type) -> Imm:
    constant = Imm.of(value, type)
    rounded = constant.value
    if rounded != value and (math.isinf(rounded) or rounded == 0):
        raise misuse(
            f"{value!r} does not fit {spell(type)}; write float('{rounded}') if that is meant, "
            "or use x.cast(...) to work in a wider type"
        )
    return constant


def _not_a_number(thing: object) -> str:
    kind = type(thing).__name__
    if kind == "ndarray":
        return "a numpy array is not a kernel value; declare a k.buffer and give it to sim.run"
    if isinstance(thing, BaseVector):
        return f"{thing!r} is not one number; take a component, as in v.x, or write a.store(i, v)"
    if hasattr(thing, "atomic_add"):
        return f"{thing!r} is a whole array; take an element, as in a[i]"
    return f"expected a kernel value or a number, not {kind} {thing!r}"
