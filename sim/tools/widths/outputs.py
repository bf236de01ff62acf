"""Finds the buffers whose contents depend on the width."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

import gen9
from sim.runtime.binding.buffers import Array
from sim.tools.arguments import as_array, buffer_types
from sim.tools.differences import unlike


@attrs.frozen(kw_only=True)
class WidthDifference:
    """A buffer's first `element` that differs, by flat index, and its `values` at two `widths`.

    `count` elements differ in all.
    """

    buffer: str
    element: int
    widths: tuple[int, int]
    values: tuple[Any, Any]
    count: int

    def __str__(self) -> str:
        (one, other), (first, second) = self.widths, self.values
        rest = f"; {self.count:,} elements differ" if self.count > 1 else ""
        return (
            f"the output depends on the width: {self.buffer}[{self.element}] is {first!s} at "
            f"SIMD{one} and {second!s} at SIMD{other}{rest}"
        )


class Outputs:
    """Holds each run's buffers to the first run's, so that only two sets are ever in memory."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[int, Array]] = {}
        self._found: dict[str, WidthDifference] = {}

    @property
    def differences(self) -> tuple[WidthDifference, ...]:
        return tuple(self._found[name] for name in self._first if name in self._found)

    def add(self, binary: gen9.Binary, values: Mapping[str, Any]) -> None:
        for name, array in _buffers(binary, values):
            width, first = self._first.setdefault(name, (binary.width, array))
            if first is array:
                continue
            array = array.view(first.dtype)
            wrong = unlike(first, array)
            if not wrong.any():
                continue
            element = int(wrong.argmax())
            if name not in self._found or element < self._found[name].element:
                self._found[name] = WidthDifference(
                    buffer=name,
                    element=element,
                    widths=(width, binary.width),
                    values=(first[element].copy(), array[element].copy()),
                    count=int(wrong.sum()),
                )


def _buffers(binary: gen9.Binary, values: Mapping[str, Any]) -> Iterator[tuple[str, Array]]:
    """Flat. Raw bytes are seen as the buffer's type, if it has one."""
    for name, type in buffer_types(binary).items():
        if name in values:
            array = np.ravel(as_array(values[name]))
            is_raw = array.dtype == np.uint8
            fits = type is not None and is_raw and array.size % type.size == 0
            yield name, array.view(type.dtype) if type and fits else array
