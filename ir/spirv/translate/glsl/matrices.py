"""Determinants and inverses, by cofactors."""

from __future__ import annotations

from ir.build.term import Term
from ir.spirv.translate.glsl.signatures import Instruction, Tree, widened
from ir.spirv.translate.scalars import MalformedError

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
    divisors = (determinant, -determinant)
    return tuple(
        tuple(
            minors.of(_without(indices, row), _without(indices, column))
            / divisors[(row + column) % 2]
            for row in indices
        )
        for column in indices
    )


INSTRUCTIONS: dict[str, Instruction] = {
    "Determinant": widened(_determinant),
    "MatrixInverse": widened(_inverse),
}
