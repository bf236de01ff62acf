"""The GLSL.std.450 instructions on whole vectors and matrices: geometry, inverses and packing.

In geometry, a scalar counts as a vector of one component. Packing puts the first component lowest.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

from ir.build.glsl.signatures import (
    Instruction,
    Tree,
    common_type,
    map_leaves,
    widened,
    within,
)
from ir.build.scalars import MalformedError, flat
from ir.build.term import Term
from ir.types import FLOAT_TYPES, Type, f16, f32, f64, i8, i16, i32, u8, u16, u32

# Lengths, directions and reflections


def _dot(a: Tree, b: Tree) -> Term:
    total: Term = functools.reduce(operator.add, flat(map_leaves(operator.mul, a, b)))
    return total


def _length(x: Tree) -> Term:
    return abs(x) if isinstance(x, Term) else _dot(x, x).op("sqrt")


def _normalize(x: Tree) -> Tree:
    """Scales a vector to length 1.

    Dividing, where a reciprocal would round twice, leaves exactly 1 along an axis.
    """
    length = _length(x)
    return map_leaves(lambda component: component / length, x)


def _cross(a: Tree, b: Tree) -> Tree:
    if not all(isinstance(vector, tuple) and len(vector) == 3 for vector in (a, b)):
        raise MalformedError("its operands must be vectors of 3 components")
    return tuple(a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1)))


def _face_forward(normal: Tree, incident: Tree, reference: Tree) -> Tree:
    facing = _dot(reference, incident) < 0
    return map_leaves(lambda n: facing.choose(n, -n), normal)


def _reflect(incident: Tree, normal: Tree) -> Tree:
    along = _dot(normal, incident) * -2
    return map_leaves(lambda i, n: n.fma(along, i), incident, normal)


def _refracted(incident: Tree, normal: Tree, eta: Term) -> Tree:
    cosine = _dot(normal, incident)
    k = (eta * eta).fma(cosine.fma(cosine, -1), 1)
    along, reflected = eta.fma(cosine, abs(k).op("sqrt")), k < 0
    return map_leaves(lambda i, n: reflected.choose(0, i * eta - n * along), incident, normal)


def _refract(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
    """Refracts a vector. The ratio may be a float of another width than the vectors."""
    incident, normal, eta = operands
    common_type(eta, FLOAT_TYPES)
    if isinstance(eta, tuple):
        raise MalformedError("its ratio of indices must be a scalar")
    type = common_type(incident, FLOAT_TYPES)
    ratio = eta.convert(f32 if type is f16 else type)
    return widened(lambda i, n: _refracted(i, n, ratio))((incident, normal), result_types)


_GEOMETRY: dict[str, Instruction] = {
    "Length": widened(_length),
    "Distance": widened(lambda a, b: _length(map_leaves(operator.sub, a, b))),
    "Cross": widened(_cross),
    "Normalize": widened(_normalize),
    "FaceForward": widened(_face_forward),
    "Reflect": widened(_reflect),
    "Refract": _refract,
}


# Determinants and inverses, by cofactors

_Indices = tuple[int, ...]


class _Minors:
    """The determinants of a square matrix's submatrices, each emitted once."""

    def __init__(self, matrix: Tree) -> None:
        size = len(matrix) if isinstance(matrix, tuple) else 0
        if size not in (2, 3, 4) or any(not isinstance(c, tuple) or len(c) != size for c in matrix):
            raise MalformedError("its operand must be a square matrix of 2 to 4 columns")
        self.all = tuple(range(size))
        self._known: dict[tuple[_Indices, _Indices], Term] = {
            ((column,), (row,)): matrix[column][row] for column in self.all for row in self.all
        }

    def of(self, columns: _Indices, rows: _Indices) -> Term:
        if (columns, rows) not in self._known:
            total, *products = (
                self.of(columns[:1], (row,)) * self.of(columns[1:], _without(rows, row))
                for row in rows
            )
            for n, product in enumerate(products):
                total = total + product if n % 2 else total - product
            self._known[columns, rows] = total
        return self._known[columns, rows]


def _without(indices: _Indices, unwanted: int) -> _Indices:
    return tuple(index for index in indices if index != unwanted)


def _determinant(matrix: Tree) -> Term:
    minors = _Minors(matrix)
    return minors.of(minors.all, minors.all)


def _inverse(matrix: Tree) -> Tree:
    minors = _Minors(matrix)
    indices = minors.all
    determinant = minors.of(indices, indices)
    determinant = within("inverse", determinant, determinant)
    divisors = (determinant, -determinant)
    return tuple(
        tuple(
            minors.of(_without(indices, row), _without(indices, column))
            / divisors[(row + column) % 2]
            for row in indices
        )
        for column in indices
    )


_MATRICES: dict[str, Instruction] = {
    "Determinant": widened(_determinant),
    "MatrixInverse": widened(_inverse),
}


# Packing a vector into the bits of one scalar

# Between a component and the field that holds it; the type is the field's.
_Coding = Callable[[Term, Type], Term]


def _require(tree: Tree, type: Type) -> None:
    common_type(tree, (type,) if type.is_float else (type.unsigned, type.signed))


def _pack(component: Type, field: Type, whole: Type, encode: _Coding) -> Instruction:
    count = whole.size // field.size

    def instruction(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
        (vector,) = operands
        _require(vector, component)
        if not isinstance(vector, tuple) or len(vector) != count:
            raise MalformedError(f"its operand must be a vector of {count} components")
        fields = (encode(x, field).bits().convert(whole.unsigned) for x in vector)
        placed = (bits << n * field.bits for n, bits in enumerate(fields))
        return functools.reduce(operator.or_, placed).view(whole)

    return instruction


def _unpack(whole: Type, field: Type, decode: _Coding) -> Instruction:
    def instruction(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
        (packed,) = operands
        _require(packed, whole)
        if isinstance(packed, tuple):
            raise MalformedError("its operand must be a scalar")
        fields = (packed.bits() >> start for start in range(0, whole.bits, field.bits))
        return tuple(decode(bits.convert(field.unsigned).view(field), field) for bits in fields)

    return instruction


def _to_normalized(x: Term, field: Type) -> Term:
    """Encodes a float as a normalized integer.

    Clamping the integer, not the float, makes 0 of a NaN.
    """
    steps = (x * field.highest).op("round_even")
    if not field.is_signed:
        return steps.convert(field)  # which clamps
    return steps.convert(i32).clamp(-field.highest, field.highest).convert(field)


def _from_normalized(steps: Term, field: Type) -> Term:
    x = steps.convert(f32) / field.highest
    return x.op("max", -1) if field.is_signed else x


_PACKING: dict[str, Instruction] = {
    "PackSnorm4x8": _pack(f32, i8, u32, _to_normalized),
    "PackUnorm4x8": _pack(f32, u8, u32, _to_normalized),
    "PackSnorm2x16": _pack(f32, i16, u32, _to_normalized),
    "PackUnorm2x16": _pack(f32, u16, u32, _to_normalized),
    "PackHalf2x16": _pack(f32, f16, u32, Term.convert),
    "PackDouble2x32": _pack(u32, u32, f64, Term.view),
    "UnpackSnorm4x8": _unpack(u32, i8, _from_normalized),
    "UnpackUnorm4x8": _unpack(u32, u8, _from_normalized),
    "UnpackSnorm2x16": _unpack(u32, i16, _from_normalized),
    "UnpackUnorm2x16": _unpack(u32, u16, _from_normalized),
    "UnpackHalf2x16": _unpack(u32, f16, lambda half, field: half.convert(f32)),
    "UnpackDouble2x32": _unpack(f64, u32, Term.view),
}

INSTRUCTIONS = _GEOMETRY | _MATRICES | _PACKING
