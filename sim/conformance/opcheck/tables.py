"""Tables of source values: one column for each source, with all pairs of edge values."""

from __future__ import annotations

import functools

import numpy as np

from ir.types import Type
from sim.conformance.opcheck.sheet import Grid
from sim.reference.numbers import Array
from sim.reference.samples import edge_values, mixed_values, random_values, turning_points

_SIDE = 32  # no type has more edge values
_RANDOM_GROUPS = 12
ROWS = (_SIDE + _RANDOM_GROUPS) * _SIDE

ROW_PER_LANE = Grid.flat(ROWS // _SIDE, _SIDE)
ROW_PER_GROUP = Grid.flat(ROWS, 2)


@functools.lru_cache(maxsize=256)
def source_table(types: tuple[Type, ...], seed: int) -> tuple[Array, ...]:
    """On `ROW_PER_LANE`, the first of two sources has one edge value in each workgroup."""
    rng = np.random.default_rng(seed)
    columns = [random_values(type, ROWS, rng) for type in types]
    if len(types) == 1:
        special = np.concatenate([edge_values(types[0]), turning_points(types[0])])
        columns[0][: len(special)] = special
        return tuple(columns)
    first, second = (np.resize(edge_values(type), _SIDE) for type in types[:2])
    columns[0][: _SIDE**2] = np.repeat(first, _SIDE)
    columns[1][: _SIDE**2] = np.tile(second, _SIDE)
    if len(types) == 3:
        columns[2] = mixed_values(types[2], ROWS, rng)
        if types[2].is_float:
            _add_fused_rows(*columns)
    return tuple(columns)


def _add_fused_rows(a: Array, b: Array, c: Array) -> None:
    """Rows on which a multiply-add that rounds twice goes wrong."""
    with np.errstate(all="ignore"):
        c[-4 * _SIDE :] = -(a * b)[-4 * _SIDE :]
    info = np.finfo(a.dtype)
    # Each product is a tie, which the tiny addend breaks.
    a[-4:] = 48
    b[-4:] = [1 + odd * float(info.eps) for odd in (1, 1, 3, 3)]
    c[-4:] = [sign * float(info.smallest_subnormal) for sign in (1, -1, 1, -1)]
