"""Strings that have kernel values in them, which `print` and `assert` fill in at run time."""

from __future__ import annotations

import string
from collections.abc import Iterable
from typing import Any, NoReturn

import attrs

from ir.build.kernel.draft import misuse
from ir.build.kernel.values import Value
from ir.build.kernel.vectors import Vector
from ir.build.python.effects import Reach, is_of_kernel
from ir.build.python.shapes import Unusable


@attrs.frozen(eq=False)
class Text:
    """A format, as `k.print` takes it, and its values."""

    format: str
    values: tuple[Value, ...] = ()

    def __add__(self, other: object) -> Text:
        return joined([self, other]) if isinstance(other, Text | str) else NotImplemented

    def __radd__(self, other: object) -> Text:
        return joined([other, self]) if isinstance(other, str) else NotImplemented

    def __bool__(self, other: object = None) -> NoReturn:
        raise misuse("a string with a run-time value in it can only be printed, or be a message")

    __eq__ = __ne__ = __str__ = __bool__


def joined(things: Iterable[object], separator: str = "") -> Text:
    texts = [shown(thing) for thing in things]
    values = tuple(value for text in texts for value in text.values)
    return Text(shown(separator).format.join(text.format for text in texts), values)


def shown(thing: Any, spec: str = "", conversion: str | None = None) -> Text:
    """What a field of an f-string gives."""
    if isinstance(thing, Unusable):
        raise thing.error()
    if isinstance(thing, Value) and not (spec and conversion):
        return Text(f"{{:{spec}}}" if spec else "{}", (thing,))
    if isinstance(thing, Text) and not spec and conversion in (None, "s"):
        return thing
    if is_of_kernel(thing) or Reach([thing]).is_of_kernel:
        if type(thing) not in (tuple, list, Vector) or spec:
            raise misuse(f"cannot show {thing!r} at run time; show its numbers one by one")
        inside = joined((shown(item, "", "r") for item in thing), ", ")
        ends = "[]" if isinstance(thing, list) else ("(", ",)" if len(thing) == 1 else ")")
        return joined([ends[0], inside, ends[1]])
    text = format(string.Formatter().convert_field(thing, conversion), spec)
    return Text(text.replace("{", "{{").replace("}", "}}"))


def formatted(template: str, /, *args: object, **kwargs: object) -> Text:
    """What `str.format` gives."""
    formatter, parts = string.Formatter(), list[object]()
    following = iter(range(len(args) + 1))
    for literal, name, spec, conversion in formatter.parse(template):
        parts.append(literal)
        if name is not None:
            thing, _ = formatter.get_field(name or str(next(following)), args, kwargs)
            parts.append(shown(thing, spec or "", conversion))
    return joined(parts)


def simplest(text: Text) -> Text | str:
    """A text as a plain string, if it has no values."""
    return text if text.values else text.format.format()
