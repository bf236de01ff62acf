"""The formats of `print` and `assert`: Python's, with fields that name a value by position."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from typing import NamedTuple

from ir.phrases import count
from ir.types import Type

_LONG_NUMBER = re.compile(r"\d{4}")  # as a width or a precision


class FormatError(ValueError):
    """A format does not suit its values. The caller adds its place."""


class Field(NamedTuple):
    """A `{}` of a format: which value it shows, and how."""

    position: int
    spec: str


def pieces(text: str, types: Sequence[Type | None]) -> list[str | Field]:
    """The literal text and the fields, in order. A type of None is a flag."""
    try:
        parts = list(string.Formatter().parse(text))
    except ValueError:
        raise FormatError("a brace has no partner; write {{ or }} for the brace itself") from None
    names = [name for _, name, _, _ in parts if name is not None]
    if any(names) and not all(names):
        raise FormatError("some fields name a value and some do not; write all as {} or as {0}")
    found: list[str | Field] = []
    positions: list[int] = []
    for literal, name, spec, conversion in parts:
        found.append(literal)
        if name is None:
            continue
        if conversion or not re.fullmatch("[0-9]{0,9}", name):
            shown = name + (f"!{conversion}" if conversion else "")
            raise FormatError(f"{{{shown}}} is not a field; write {{}}, {{0}} or {{:.3f}}")
        positions.append(int(name) if name else len(positions))
        found.append(Field(positions[-1], spec or ""))
    if (wanted := max(positions, default=-1) + 1) != len(types):
        raise FormatError(
            f"the format takes {count(wanted, 'value')}, not {len(types)}; write one {{}} for each"
        )
    for field in found:
        if isinstance(field, Field):
            _check_spec(field.spec, types[field.position])
    return found


def _check_spec(spec: str, type: Type | None) -> None:
    """Refuses a format spec unless it suits every value of the type, as `c` does not."""
    if _LONG_NUMBER.search(spec):
        raise FormatError(f"{{:{spec}}} is too wide; give a width and a precision below 1000")
    try:
        format(False if type is None else type.from_bits(0), spec)
        suits = not spec.endswith("c")
    except ValueError:
        suits = False
    if not suits:
        example = "{:.3f}" if type and type.is_float else "{:4d}"
        raise FormatError(f"{{:{spec}}} cannot show {type or 'a flag'}; write {{}} or {example}")
