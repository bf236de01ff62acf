"""Grids that depend on a variant's parameters, as in `1024/TILE,1024/TILE`.

A formula is parsed, and never run as Python.
"""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from typing import Any

import attrs
import click

from ir.phrases import did_you_mean
from sim.errors import ArgumentError

_OPERATORS: dict[type[ast.operator], Callable[[Fraction, Fraction], Fraction | int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}
_AXES = ("x", "y", "z")
_LONGEST = 200  # characters, which also bounds the depth


@attrs.frozen
class GridFormula:
    """A formula for each axis of a grid. Each is worked out exactly, and then rounded up."""

    text: str
    axes: list[ast.expr]

    def require(self, known: Collection[Any]) -> None:
        """Refuses a name that is not `known`."""
        names = [name for name in known if isinstance(name, str)]
        for node in (node for axis in self.axes for node in ast.walk(axis)):
            if isinstance(node, ast.Name) and node.id not in names:
                hint = did_you_mean(node.id, names) or f"it may use {', '.join(names)}"
                raise click.UsageError(f"the grid uses {node.id!r}, which is not varied; {hint}")

    def evaluate(self, parameters: Mapping[str, Any]) -> list[int]:
        try:
            return [math.ceil(_evaluate(axis, parameters)) for axis in self.axes]
        except ZeroDivisionError:
            raise ArgumentError(f"the grid {self.text} divides by zero") from None


def read_formula(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> GridFormula | None:
    if text is None:
        return None
    try:
        tree = ast.parse(re.sub(r"(?<=\d)x(?=\d)", ",", text[:_LONGEST].strip()), mode="eval").body
        axes = tree.elts if isinstance(tree, ast.Tuple) else [tree]
    except (SyntaxError, ValueError):
        axes = []
    if not axes or len(text) > _LONGEST or not all(map(_is_formula, axes)):
        raise click.BadParameter(
            f"{text!r} is not a grid; write whole numbers and varied names, with + - * / // and "
            "brackets, as in 1024/TILE,1024/TILE"
        )
    return GridFormula(text, axes)


def _is_formula(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, op, right):
            return type(op) in _OPERATORS and _is_formula(left) and _is_formula(right)
        case ast.Attribute(ast.Name(), axis):
            return axis in _AXES
    return isinstance(node, ast.Name) or (
        isinstance(node, ast.Constant) and type(node.value) is int
    )


def _evaluate(node: ast.expr, parameters: Mapping[str, Any]) -> Fraction:
    match node:
        case ast.BinOp(left, op, right):
            one, other = _evaluate(left, parameters), _evaluate(right, parameters)
            return Fraction(_OPERATORS[type(op)](one, other))
        case ast.Attribute(ast.Name(name), axis):
            value = (*_as_size(parameters[name]), 1, 1)[_AXES.index(axis)]
        case ast.Name(name):
            value, *rest = _as_size(parameters[name])
            if math.prod(rest) > 1:
                raise ArgumentError(f"{name} has several axes; write {name}.x and {name}.y")
        case ast.Constant(value):
            pass
    if not isinstance(value, int):
        raise ArgumentError(f"the grid uses {ast.unparse(node)}, which is {value!r} and no integer")
    return Fraction(value)


def _as_size(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]
