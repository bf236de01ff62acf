"""Bit fields that read and write themselves."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

Span: TypeAlias = int | tuple[int, int]


class FormatError(Exception):
    """Bits that mean nothing, or a meaning that has no bits. The codec adds the place."""


class Field:
    """A field of a word. Each span is a bit or (high, low), the most significant span first.

    They hold a code from `values`, or else a number in steps of `unit`.
    """

    def __init__(
        self,
        name: str,
        *spans: Span,
        values: Mapping[int, Any] | Iterable[Any] | None = None,
        unit: int = 1,
        signed: bool = False,
    ) -> None:
        self.name = name
        self.unit = unit
        self.mask = self.width = 0
        self._parts: list[tuple[int, int, int]] = []
        for span in reversed(spans):
            high, low = (span, span) if isinstance(span, int) else span
            ones = (1 << high - low + 1) - 1
            if self.mask & ones << low:
                raise ValueError(f"{name} overlaps itself")
            self._parts.append((low, ones, self.width))
            self.mask |= ones << low
            self.width += high - low + 1
        self._sign = 1 << self.width - 1 if signed else 0
        if values is not None and not isinstance(values, Mapping):
            values = dict(enumerate(values))
        # By the bits as they lie in a word, which spares each read and write its shifts.
        self._values = {self.spread(code): value for code, value in (values or {}).items()}
        self._words = {value: word for word, value in self._values.items()}
        if values and (len(self._words) < len(values) or max(values) >> self.width):
            raise ValueError(f"{name} needs one code that fits for each value")

    def code(self, word: int) -> int:
        """The field's bits in a word, as a plain number."""
        code = 0
        for low, ones, shift in self._parts:
            code |= (word >> low & ones) << shift
        return code

    def spread(self, code: int) -> int:
        """A word whose field holds this plain number, and whose other bits are zero."""
        word = 0
        for low, ones, shift in self._parts:
            word |= (code >> shift & ones) << low
        return word

    def read(self, word: int) -> Any:
        """The value that the field of a word stands for."""
        if not self._values:
            return ((self.code(word) ^ self._sign) - self._sign) * self.unit
        try:
            return self._values[word & self.mask]
        except KeyError:
            raise FormatError(f"{self.name} has the reserved value {self.code(word):#x}") from None

    def holding(self, value: Any) -> int:
        """A word whose field stands for this value, and whose other bits are zero."""
        if self._values:
            word = self._words.get(value)
            if word is None:
                known = ", ".join(map(repr, self._words))
                hint = f"; use one of {known}" if len(self._words) <= 16 else ""
                raise FormatError(f"{self.name} cannot be {value!r}{hint}")
            return word
        least, most = -self._sign * self.unit, ((1 << self.width) - self._sign - 1) * self.unit
        if not isinstance(value, int) or not least <= value <= most or value % self.unit:
            steps = f" in steps of {self.unit}" if self.unit > 1 else ""
            raise FormatError(f"{self.name} cannot be {value!r}; it holds {least} to {most}{steps}")
        return self.spread(value // self.unit)


def switch(name: str, bit: int) -> Field:
    """A field of one bit, which stands for False or True."""
    return Field(name, bit, values=(False, True))


class WordWriter:
    """Builds a word, and knows which of its bits carry meaning."""

    def __init__(self) -> None:
        self.word = 0
        self.meaningful = 0

    def put(self, field: Field, value: Any) -> None:
        assert not self.meaningful & field.mask, f"{field.name} overlaps another field"
        self.word |= field.holding(value)
        self.meaningful |= field.mask

    def fill(self, field: Field, value: Any) -> None:
        """Gives don't-care bits the value that Intel's assembler gives them."""
        self.word |= field.holding(value)


Part: TypeAlias = Field | Iterable["Part"] | None


def check_disjoint(*parts: Part) -> None:
    """Raises ValueError if two fields share a bit."""
    for first, second in itertools.combinations(_flattened(parts), 2):
        if first.mask & second.mask:
            raise ValueError(f"{first.name} overlaps {second.name}")


def _flattened(part: Part) -> list[Field]:
    if isinstance(part, Field):
        return [part]
    return [field for inner in part or () for field in _flattened(inner)]
