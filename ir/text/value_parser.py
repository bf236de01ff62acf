"""Reads the fields of the IR's classes, each as its type hint says."""

from __future__ import annotations

import enum
import functools
import operator
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ir.declarations import Member, PayloadValue
from ir.text.schema import REQUIRED, Field, fields_of, record_name
from ir.text.tokens import Line, is_name, read_integer, read_name, shorten, suggest
from ir.types import Type

_T = TypeVar("_T")

OperandReader = Callable[[Line], object]
_BOOLEANS = {"true": True, "false": False}
_RECORD_EXAMPLES = {
    PayloadValue: "payload_value(r1:u32, buffer_size, name=x)",
    Member: 'member("B.x[]", f32, 0, shape=4, strides=16)',
}


def read_choice(line: Line, what: str, choices: Mapping[str, _T]) -> _T:
    word = line.peek()
    if word in choices:
        return choices[line.take()]
    if not is_name(word):
        raise line.unexpected(f"{what}: one of {', '.join(choices)}")
    raise line.error(f"`{shorten(word)}` is not {what}; {suggest(word, choices)}")


def read_type(line: Line) -> Type:
    return read_choice(line, "a type", Type.__members__)


def read_value(line: Line, hint: Any, operand: OperandReader | None = None) -> Any:
    if hint is int:
        return line.read("an integer", read_integer)
    if hint is str:
        return line.read("a name", read_name)
    if hint is bool:
        return read_choice(line, "a truth value", _BOOLEANS)
    arguments = typing.get_args(hint)
    if typing.get_origin(hint) is tuple:
        return _read_tuple(line, arguments, operand)
    if types.NoneType in arguments:
        if line.accept("none"):
            return None
        present = [argument for argument in arguments if argument is not types.NoneType]
        return read_value(line, functools.reduce(operator.or_, present), operand)
    if isinstance(hint, type) and issubclass(hint, enum.Flag):
        members = {name.lower(): member for name, member in hint.__members__.items()}
        chosen = _one_or_more(line, lambda: read_choice(line, _a(hint), members))
        return functools.reduce(operator.or_, chosen, hint(0))
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return read_choice(line, _a(hint), hint.__members__)
    if hint in _RECORD_EXAMPLES:
        line.expect(record_name(hint), _RECORD_EXAMPLES[hint])
        return read_record(line, hint, operand)
    assert operand is not None, f"the text form cannot read a {hint}"
    return operand(line)


def _a(cls: type) -> str:
    return "a " + record_name(cls).replace("_", " ")


def _one_or_more(line: Line, item: Callable[[], _T]) -> list[_T]:
    return line.parenthesized(item) if line.peek() == "(" else [item()]


def _read_tuple(
    line: Line, hints: tuple[Any, ...], operand: OperandReader | None
) -> tuple[Any, ...]:
    """Reads a tuple. One of fixed length is a size, and the dimensions left out are 1."""
    start = line.position
    items = _one_or_more(line, lambda: read_value(line, hints[0], operand))
    if hints[-1] is ...:
        return tuple(items)
    if not 1 <= len(items) <= len(hints):
        raise line.error(f"found {len(items)} sizes; give 1 to {len(hints)}", start)
    return (*items, *[1] * (len(hints) - len(items)))


def read_settings(
    line: Line, fields: Mapping[str, Field], operand: OperandReader | None = None
) -> dict[str, Any]:
    """Reads `field=value` pairs, up to the end of the line."""
    values: dict[str, Any] = {}
    while line.peek():
        if not fields or not is_name(line.peek()):
            wanted = f"a setting such as `{next(iter(fields))}=`, or " if fields else ""
            raise line.unexpected(wanted + "the end of the line")
        _read_setting(line, fields, values, operand)
    return values


def _read_setting(
    line: Line, fields: Mapping[str, Field], values: dict[str, Any], operand: OperandReader | None
) -> None:
    if line.peek() in values:
        raise line.error(f"`{line.peek()}` is given twice; remove one")
    field = read_choice(line, "a setting here", fields)
    line.expect("=", f"{field.name}=...")
    values[field.name] = read_value(line, field.hint, operand)


def read_record(line: Line, cls: type, operand: OperandReader | None = None) -> Any:
    """Reads `(required, ..., optional=value, ...)`, which follows the name of a class."""
    fields, start = fields_of(cls), line.position - 1
    required = [field for field in fields.values() if field.default is REQUIRED]
    usage = f"{record_name(cls)}({', '.join(field.name for field in required)})"
    values: dict[str, Any] = {}

    def read_argument() -> None:
        unfilled = next((field for field in required if field.name not in values), None)
        if line.peek_second() == "=":
            _read_setting(line, fields, values, operand)
        elif unfilled:
            values[unfilled.name] = read_value(line, unfilled.hint, operand)
        else:
            raise line.unexpected(f"`name=value`; only those of `{usage}` go without a name")

    if line.peek() != "(":
        raise line.unexpected(f"`(`, as in `{usage}`")
    line.parenthesized(read_argument)
    for field in required:
        if field.name not in values:
            raise line.error(f"`{field.name}` is missing; write `{usage}`", start)
    return cls(**values)
