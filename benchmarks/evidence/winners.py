"""Three kernels, each made to suit one width. They work on integers, so results are exact."""

from __future__ import annotations

from typing import Any

import numpy as np

import ir
from benchmarks.workloads.workload import Arguments, Array, Grid, Workload, scaled

_PATHS = 4
_TAPS = 36


def _paths(k: ir.KernelBuilder) -> None:
    """Each run of eight invocations takes one of four paths."""
    data, out, trips = _interface(k)
    i = k.global_id(0)
    value = k.var(data[i], ir.u32)
    for path in range(_PATHS):
        with k.if_((i >> 3) % _PATHS == path), k.range(0, trips):
            for shift in range(path + 1, path + 9):
                value += value >> shift
    out[i] = value


def _paths_reference(data: Array, out: Array, trips: np.uint32) -> dict[str, Array]:
    value, path = data.copy(), (np.arange(data.size, dtype=np.uint32) >> 3) % _PATHS
    for _ in range(trips):
        for shift in range(1, 9):
            value += value >> (path + shift)
    return {"out": value}


def _cascade(k: ir.KernelBuilder) -> None:
    """Running sums of running sums: 36 values stay live, in 72 GRFs at SIMD16."""
    data, out, trips = _interface(k)
    i = k.global_id(0)
    sums = [k.var(data[i], ir.u32) for _ in range(_TAPS)]
    with k.range(0, trips) as j:
        carried = data[j]
        for tap in range(_TAPS):
            sums[tap] += carried
            carried = sums[tap]
    out[i] = sums[-1]


def _cascade_reference(data: Array, out: Array, trips: np.uint32) -> dict[str, Array]:
    sums = np.tile(data, (_TAPS, 1))
    for j in range(trips):
        sums = sums.cumsum(axis=0, dtype=np.uint32) + data[j]
    return {"out": sums[-1]}


def _linked_rows(k: ir.KernelBuilder) -> None:
    """Each load gives the row of the next, so a thread does little but wait."""
    data, out, trips = _interface(k)
    i = k.global_id(0)
    at = k.var(i, ir.u32)
    with k.range(0, trips):
        at.set(data[at])
    out[i] = at


def _linked_rows_reference(data: Array, out: Array, trips: np.uint32) -> dict[str, Array]:
    at = np.arange(data.size, dtype=np.uint32)
    for _ in range(trips):
        at = data[at]
    return {"out": at}


def _interface(k: ir.KernelBuilder) -> tuple[Any, Any, Any]:
    return k.buffer("data", ir.u32), k.buffer("out", ir.u32), k.uniform("trips", ir.u32)


_GROUP = 64


def _inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    """A shuffle of the rows of a table, as the index of each element's successor."""
    rows = scaled(1024, scale)
    table = np.arange(rows * _GROUP, dtype=np.uint32).reshape(rows, _GROUP)
    data = rng.permutation(table).ravel()
    return {"data": data, "out": np.zeros_like(data), "trips": np.uint32(32)}, (data.size,)


WINNERS = {
    8: Workload("paths", (_GROUP,), _inputs, _paths_reference, kernel=_paths),
    16: Workload("cascade", (_GROUP,), _inputs, _cascade_reference, kernel=_cascade),
    32: Workload("linked_rows", (_GROUP,), _inputs, _linked_rows_reference, kernel=_linked_rows),
}
