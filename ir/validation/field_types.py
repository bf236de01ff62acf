"""Checks that each field holds what its class declares. The annotations are the rule."""

from __future__ import annotations

import functools
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs

from ir.errors import Diagnostic
from ir.instruction import ConditionalModifier, Predicate
from ir.location import Location
from ir.opcodes import Opcode
from ir.operands import Operand
from ir.program import Program
from ir.validation.codes import Code

_MOST_BITS = 128  # past any meaning, and short enough to print

# A register used as a flag is an everyday slip. The operand rules explain it better.
_WIDENED = {(Predicate, "flag"): Operand, (ConditionalModifier, "flag"): Operand}


class _Field(NamedTuple):
    name: str
    classes: tuple[type, ...]  # of the value or, in a tuple, of each item
    plain: frozenset[type]  # those of the classes that need no closer look
    is_tuple: bool
    length: int | None


def _hints(owner: type) -> dict[str, Any]:
    """The type hints of a class.

    `typing.get_type_hints` would take most of a process's first validation.
    """
    return {
        name: _evaluated(text, base.__module__)
        for base in reversed(owner.__mro__)
        for name, text in vars(base).get("__annotations__", {}).items()
    }


@functools.cache
def _evaluated(annotation: str, module: str) -> Any:
    return eval(annotation, vars(sys.modules[module]))


@functools.cache
def _fields(owner: type) -> tuple[_Field, ...]:
    fields = []
    for name, declared in _hints(owner).items():
        hint: Any = _WIDENED.get((owner, name), declared)
        is_tuple, length = typing.get_origin(hint) is tuple, None
        if is_tuple:
            items = typing.get_args(hint)
            hint, length = items[0], None if items[-1] is ... else len(items)
        classes = typing.get_args(hint) or (hint,)
        plain = frozenset(c for c in classes if c is Opcode or not (c is int or attrs.has(c)))
        fields.append(_Field(name, classes, plain, is_tuple, length))
    return tuple(fields)


class _Walk:
    """A search for malformed fields.

    It recurses only as deep as the IR's classes nest, whatever the program.
    """

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self._seen: set[int] = set()
        self._path: list[object] = []

    def visit(self, node: object) -> None:
        seen = self._seen
        seen.add(id(node))
        self._path.append(node)
        owner: type = type(node)
        for field in _fields(owner):
            name, classes, plain, is_tuple, length = field
            value = getattr(node, name)
            if not is_tuple:
                if type(value) in plain:
                    continue
                value = (value,)
            elif not isinstance(value, tuple) or length not in (None, len(value)):
                self._fault(f"{name} must be a tuple of {length or 'any number of'} items")
                continue
            for item in value:
                kind = type(item)
                if kind is int and int in classes:
                    if item.bit_length() > _MOST_BITS:
                        self._fault(f"{name} holds a number of more than {_MOST_BITS} bits")
                elif kind in plain or (str in plain and isinstance(item, str)):
                    pass
                elif kind not in classes:
                    self._wrong_class(field, item)
                elif id(item) not in seen:
                    self.visit(item)
        self._path.pop()

    def _wrong_class(self, field: _Field, item: object) -> None:
        names = ["None" if c is types.NoneType else c.__name__ for c in field.classes]
        found = f"a value of type {type(item).__name__}"
        if isinstance(item, str | float | None):
            found = f"{item!r:.60}"
        self._fault(f"{field.name} holds {found}; it takes {' or '.join(names)}")

    def _fault(self, text: str) -> None:
        owner = self._path[-1]
        # A faulty location is no place to point at.
        path = self._path[:-2] if isinstance(owner, Location) else self._path
        locations = (getattr(node, "location", None) for node in reversed(path))
        location = next((place for place in locations if isinstance(place, Location)), None)
        message = f"{type(owner).__name__}.{text}"
        self.diagnostics.append(Diagnostic(Code.MalformedProgram.name, message, location))


@functools.cache
def quick_test(owner: type, without: frozenset[str] = frozenset()) -> Callable[[Any], bool]:
    """A function that is true only of an `owner` in whose other fields a walk would find no fault.

    It is generated, as attrs' own methods are: a loop over the fields is several times slower.
    """
    names: dict[str, Any] = {"owner": owner}
    lines = ["def test(node):", " if type(node) is not owner: return False"]
    for field in _fields(owner):
        if field.name in without:
            continue
        refusal = f"if not ({_expression(field, names)}): return False"
        if field.is_tuple:
            length = f" or len(items) != {field.length}" if field.length else ""
            lines.append(f" if type(items := node.{field.name}) is not tuple{length}: return False")
            lines += [" for value in items:", f"  {refusal}"]
        else:
            lines += [f" value = node.{field.name}", f" {refusal}"]
    exec("\n".join([*lines, " return True"]), names)
    test: Callable[[Any], bool] = names["test"]
    return test


class _Tests(dict[type, Callable[[Any], bool] | None]):
    """The quick test of each of some classes, made when it is first needed; None for any other."""

    def __init__(self, classes: list[type]) -> None:
        self._classes = classes

    def __missing__(self, cls: type) -> Callable[[Any], bool] | None:
        return self.setdefault(cls, quick_test(cls)) if cls in self._classes else None


def _expression(field: _Field, names: dict[str, Any]) -> str:
    """Python source that is true if `value` suits the field.

    It adds to `names` what it refers to.
    """
    terms, nested = [], []
    for cls in field.classes:
        if cls is int:
            terms.append(f"type(value) is int and value.bit_length() <= {_MOST_BITS}")
        elif cls is types.NoneType:
            terms.insert(0, "value is None")
        elif cls in field.plain:
            names[cls.__name__] = cls
            terms.append(f"type(value) is {cls.__name__}")
        else:
            nested.append(cls)
    if nested:
        names[f"{field.name}_tests"] = _Tests(nested)
        terms.append(f"(test := {field.name}_tests[type(value)]) and test(value)")
    return " or ".join(terms)


def malformed_fields(program: Program) -> list[Diagnostic]:
    if quick_test(Program)(program):
        return []
    walk = _Walk()
    walk.visit(program)
    return walk.diagnostics
