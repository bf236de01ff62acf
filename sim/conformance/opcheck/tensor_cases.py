"""The cases of the tensor operators: each is a graph of one node, on an odd shape."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs
import numpy as np

from ir.graph.operators import NAN_MODES, OPERATORS, Row
from ir.types import Type
from sim.reference.numbers import Array

PREFIX = "tensor."  # which sets `add` the operator apart from `add` the opcode

Shape: TypeAlias = tuple[int, ...]
Form: TypeAlias = tuple[list[Shape], dict[str, Any]]

_SHAPES: list[Shape] = [(129,), (7, 129), (129, 1, 7), (7, 1, 7, 129)]
_PAIRS: list[list[Shape]] = [
    [(129,), (129,)],
    [(7, 1), (1, 129)],
    [(1, 1, 1), (129, 1, 7)],
    [(7, 1, 7, 129), (1, 7, 7, 1)],
]
_REDUCTIONS: list[Form] = [
    ([shape], {"axis": axis})
    for shape, axis in [((129,), 0), ((7, 129), 1), ((129, 1, 7), 0), ((7, 1, 7, 129), 2)]
]
_WINDOWS = {"pad": (0, 0, 0, 0), "stride": (1, 1)}
_FORMS: dict[str, list[Form]] = {
    "reduce_sum": [*_REDUCTIONS, ([(7, 1)], {"axis": 1})],
    "reduce_max": _REDUCTIONS,
    "reduce_min": _REDUCTIONS,
    "matmul": [
        ([(n, h, c), (n, c, w)], {})
        for n, h, c, w in [(1, 7, 129, 7), (7, 129, 1, 7), (1, 1, 7, 129)]
    ],
    "conv2d": [
        ([(1, 7, 7, 129), (7, 1, 1, 129), (7,)], {**_WINDOWS, "dilation": (1, 1)}),
        (
            [(7, 7, 129, 1), (7, 3, 2, 1), (1,)],
            {"pad": (1, 1, 0, 1), "stride": (2, 1), "dilation": (1, 1)},
        ),
        (
            [(1, 129, 7, 7), (1, 2, 3, 7), (1,)],
            {"pad": (2, 0, 1, 3), "stride": (1, 2), "dilation": (3, 2)},
        ),
    ],
    "max_pool2d": [
        ([(1, 7, 129, 7)], {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 1, 0, 1)}),
        ([(7, 129, 7, 1)], {"kernel": (2, 3), "stride": (1, 2), "pad": (1, 0, 2, 0)}),
        ([(1, 7, 7, 129)], {**_WINDOWS, "kernel": (7, 7)}),
        ([(7, 1, 1, 7)], {**_WINDOWS, "kernel": (1, 1)}),
    ],
    "reshape": [
        ([shape], {"shape": new})
        for shape, new in zip(_SHAPES, [(1, 129, 1, 1), (129, 7), (903,), (129, 7, 7)], strict=True)
    ],
    "transpose": [
        ([shape], {"perms": perms})
        for shape, perms in zip(_SHAPES, [(0,), (1, 0), (2, 0, 1), (3, 0, 1, 2)], strict=True)
    ],
}
_BOUNDS = [(-1.5, 2.25), (0.0, 6.0), (-np.inf, 0.5), (1.0, 1.0)]
_SHIFTS = [0, 1, 7, 31]
_EDGES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 1e-4, -1e-20, 80.0, -80.0, 1e30, -1e30]
SUMS = ("reduce_sum", "matmul", "conv2d")


@attrs.frozen
class OperatorName:
    """The name of a tensor operator, which takes the place of an opcode in the report."""

    name: str


@attrs.frozen
class TensorCase:
    """One use of a tensor operator: a type, the shapes of its operands, and its attributes."""

    operator: str
    type: Type
    shapes: tuple[Shape, ...]
    attributes: tuple[tuple[str, Any], ...]

    @property
    def opcode(self) -> OperatorName:
        return OperatorName(PREFIX + self.operator)

    @property
    def form(self) -> str:
        words = [*map(str, self.shapes), *(f"{name}={value}" for name, value in self.attributes)]
        return " ".join(words)

    def __str__(self) -> str:
        return f"{self.opcode.name} {self.type} ({self.form})"

    def operands(self, seed: int) -> list[Array]:
        random = np.random.default_rng([seed, zlib.crc32(str(self).encode())])
        return [self._values(random, shape) for shape in self.shapes]

    def _values(self, random: np.random.Generator, shape: Shape) -> Array:
        if not self.type.is_float:
            return random.integers(-self._limit(), self._limit(), shape).astype(self.type.dtype)
        values = 3 * random.standard_normal(shape)
        if self.operator in ("log", "rsqrt"):
            values = np.exp(values)
        if self.operator not in SUMS and values.size > 1:  # where one edge would hide the rest
            count = min(2 * len(_EDGES), values.size // 3)
            values.flat[random.permutation(values.size)[:count]] = np.resize(_EDGES, count)
        if "nan_mode" in dict(self.attributes) and shape[0] == 7:
            values[0] = np.nan  # so that some results have nothing else to choose
        return values.astype(self.type.dtype)

    def _limit(self) -> int:
        """The largest integer operand with no result out of range, which TOSA leaves open."""
        if self.operator == "mul":
            shift: int = dict(self.attributes)["shift"]
            return 1 << (15 + shift // 2 if shift else 30)  # with no shift, it wraps
        return 1 << (23 if self.operator in SUMS else 30)


def _forms(row: Row) -> list[Form]:
    if not row.is_elementwise:
        return _FORMS.get(row.name, [])
    return [(shapes, {}) for shapes in (_PAIRS if row.arity == 2 else [[s] for s in _SHAPES])]


def cases() -> Iterator[TensorCase]:
    for row in OPERATORS.values():
        for type in row.types:
            for n, (shapes, own) in enumerate(_forms(row)):
                low, high = _BOUNDS[n % len(_BOUNDS)]
                shift = 0 if type.is_float else _SHIFTS[n % len(_SHIFTS)]
                has_nans = type.is_float and "nan_mode" in row.attributes
                for mode in NAN_MODES if has_nans else NAN_MODES[:1]:
                    values = {"low": low, "high": high, "shift": shift, "nan_mode": mode, **own}
                    attributes = tuple((name, values[name]) for name in row.attributes)
                    yield TensorCase(row.name, type, tuple(shapes), attributes)
