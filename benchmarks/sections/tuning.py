"""What a sweep of a hundred GEMM variants costs, and whether sampling changes its ranking."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

import numpy as np

import ir
import sim
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings

if TYPE_CHECKING:
    _Matrix = Any
else:
    _Matrix = ir.f32[:, :]

_SIDE, _LARGEST_TILE = 1024, 64
_SECONDS_ALLOWED, _CORES = 60, 2
_ERROR_ALLOWED = 0.01
_VARIANTS = [
    {"tile": tile, "rows": rows, "depth": depth, "pad": pad}
    for tile, counts in ((8, (1, 2)), (16, (1, 2, 4)), (32, (2, 4, 8)), (64, (4, 8)))
    for rows in counts
    for depth in (1, 2, 4, 8, 16)
    for pad in (0, 1)
]


@ir.kernel(workgroup_size=lambda tile, rows: (tile, tile // rows))
def gemm(
    k: Any, a: _Matrix, b: _Matrix, c: _Matrix, *, tile: int, rows: int, depth: int, pad: int
) -> None:
    x, y = k.local_id(0), k.local_id(1)
    left, top = k.workgroup_id(0) * tile, k.workgroup_id(1) * tile
    of_a, of_b = (
        k.shared("of_a", ir.f32, (tile, depth + pad)),
        k.shared("of_b", ir.f32, (depth, tile)),
    )
    sums = k.private("sums", ir.f32, rows)
    for row in range(rows):
        sums[row] = 0.0
    for start in range(0, a.shape[1], depth):
        for n in range(y * tile + x, tile * depth, tile * tile // rows):
            of_a[n // depth, n % depth] = a[top + n // depth, start + n % depth]
            of_b[n // tile, n % tile] = b[start + n // tile, left + n % tile]
        k.barrier()
        for step in range(depth):
            for row in range(rows):
                sums[row] += of_a[y * rows + row, step] * of_b[step, x]
        k.barrier()
    for row in range(rows):
        c[top + y * rows + row, left + x] = sums[row]


def measure(settings: Settings) -> Table:
    side = max(round(_SIDE * settings.scale ** (1 / 3) / _LARGEST_TILE), 1) * _LARGEST_TILE
    variants = _VARIANTS[:: max(round(1 / settings.scale), 1)]
    a, b = np.random.default_rng(0).standard_normal((2, side, side), np.float32)
    args, expected = {"a": a, "b": b, "c": np.zeros_like(a)}, {"c": a.astype(np.float64) @ b}
    rows: list[list[Cell]] = []
    seconds = []

    def sweep(name: str, space: list[dict[str, int]], sample: Any) -> dict[str, float]:
        settings.progress(f"tuning: {name}")
        started, cpu = time.perf_counter(), sum(os.times()[:4])
        report = sim.tune(
            gemm,
            space,
            args,
            lambda tile: (side // tile, side // tile),
            sample=sample,
            expected=expected,
            jobs=_CORES,
            progress=False,
        )
        cycles = {str(row): row.estimated_cycles for row in report.rows if row.estimated_cycles}
        seconds.append(time.perf_counter() - started)
        cpu = sum(os.times()[:4]) - cpu
        rows.append([name, len(space), len(cycles), seconds[-1], cpu, str(report.best)])
        return cycles

    sampled = sweep("sampled", variants, "auto")
    whole = sweep("whole grids", variants[-1::-23], None)
    error = max(abs(sampled[name] / cycles - 1) for name, cycles in whole.items())
    return Table(
        f"Tuning a GEMM of {side} x {side}, on {_CORES} cores",
        ["sweep", "variants", "legal runs", "seconds", "CPU seconds", "best"],
        rows,
        [
            Target("seconds to tune the GEMM variants", seconds[0], "at most", _SECONDS_ALLOWED),
            Target("error of a sampled estimate, the worst", error, "at most", _ERROR_ALLOWED),
        ],
    )
