"""`k.print` and `k.assert_`."""

from __future__ import annotations

from collections.abc import Sequence

from ir.build.kernel.draft import Draft, Source, misuse
from ir.build.kernel.terms import common_type, read
from ir.formats import FormatError, pieces
from ir.operands import Format
from ir.types import Type


def formatted(draft: Draft, text: object, values: Sequence[object]) -> list[Source]:
    """A format and the values that it shows, as sources."""
    if not isinstance(text, str):
        raise misuse(f'the format is {text!r}; give a string first, as in "x = {{}}", x')
    types = [common_type((value,)) for value in values]
    sources = [read(draft, value, type) for value, type in zip(values, types, strict=True)]
    try:
        pieces(text, [type if isinstance(type, Type) else None for type in types])
    except FormatError as error:
        raise misuse(str(error)) from None
    return [Format(str(text)), *sources]
