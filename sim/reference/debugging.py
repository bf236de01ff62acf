"""The text that `print` and `assert` give."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sim.reference.numbers import Array


class _Float(float):
    """A float that, with no format spec, has the digits that numpy shows for its own type."""

    def __init__(self, value: np.generic) -> None:
        self._digits = str(value)

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if spec else repr(float(self._digits))


def lines(format: str, columns: Sequence[Array], rows: Sequence[int] | Array) -> list[str]:
    """Fills the format from each of these rows."""
    return [
        format.format(*(_Float(c[row]) if c.dtype.kind == "f" else c[row].item() for c in columns))
        for row in rows
    ]
