"""Lengths, directions and reflections. A scalar counts as a vector of one component."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from ir.build.term import Term
from ir.spirv.translate.glsl.signatures import (
    Instruction,
    Tree,
    common_type,
    leaves,
    map_leaves,
    widened,
)
from ir.spirv.translate.scalars import MalformedError
from ir.types import FLOAT_TYPES, Type, f16, f32


def _dot(a: Tree, b: Tree) -> Term:
    total: Term = functools.reduce(operator.add, leaves(map_leaves(operator.mul, a, b)))
    return total


def _length(x: Tree) -> Term:
    return abs(x) if isinstance(x, Term) else _dot(x, x).op("sqrt")


def _normalize(x: Tree) -> Tree:
    """Dividing, where a reciprocal would round twice, leaves exactly 1 along an axis."""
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
    along, reflected = eta.fma(cosine, k.op("sqrt")), k < 0
    return map_leaves(lambda i, n: reflected.choose(0, i * eta - n * along), incident, normal)


def _refract(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
    """The ratio may be a float of another width than the vectors."""
    incident, normal, eta = operands
    common_type(eta, FLOAT_TYPES)
    if isinstance(eta, tuple):
        raise MalformedError("its ratio of indices must be a scalar")
    type = common_type(incident, FLOAT_TYPES)
    ratio = eta.convert(f32 if type is f16 else type)
    return widened(lambda i, n: _refracted(i, n, ratio))((incident, normal), result_types)


INSTRUCTIONS: dict[str, Instruction] = {
    "Length": widened(_length),
    "Distance": widened(lambda a, b: _length(map_leaves(operator.sub, a, b))),
    "Cross": widened(_cross),
    "Normalize": widened(_normalize),
    "FaceForward": widened(_face_forward),
    "Reflect": widened(_reflect),
    "Refract": _refract,
}
