"""A sparse matrix in CSR form times a vector, one invocation for each row of 1 to 31 entries."""

from __future__ import annotations

import numpy as np

from benchmarks.workloads.workload import Arguments, Array, Grid, Shader, scaled, unwritten


def inputs(scale: float, rng: np.random.Generator) -> tuple[Arguments, Grid]:
    rows = scaled(1 << 18, scale)
    lengths = rng.integers(1, 32, rows)
    row_of = np.repeat(np.arange(rows), lengths)
    columns = np.sort(row_of * rows + rng.integers(0, rows, len(row_of))) % rows
    args = {
        "starts": np.append(0, lengths.cumsum()).astype(np.uint32),
        "columns": columns.astype(np.uint32),
        "values": rng.standard_normal(len(columns), np.float32),
        "x": rng.standard_normal(rows, np.float32),
        "y": unwritten(rows),
        "rows": np.uint32(rows),
    }
    return args, (rows,)


def reference(
    starts: Array, columns: Array, values: Array, x: Array, **_: object
) -> dict[str, Array]:
    return {"y": np.add.reduceat(values.astype(np.float64) * x[columns], starts[:-1])}


SHADER = Shader("spmv", (128,), inputs, reference, tolerance=2e-6)
