"""cudasim SCALE REPEATS WORKLOAD...: each one's best seconds on numba's CUDA simulator.

NUMBA_ENABLE_CUDASIM must be 1. The kernels are twins of the workloads of the same names.
"""

import json
import sys
from typing import Any

import numpy as np
from numba import cuda

from benchmarks.contestants import InProcess, race
from benchmarks.workloads import named
from benchmarks.workloads.reduction import GROUP
from benchmarks.workloads.workload import Array


def saxpy(x: Array, y: Array, a: np.float32, n: int) -> None:
    i = cuda.grid(1)
    if i < n:
        y[i] = a * x[i] + y[i]


def matmul(a: Array, b: Array, c: Array, n: int) -> None:
    column, row = cuda.grid(2)
    if column < n and row < n:
        total = np.float32(0)
        for i in range(n):
            total += a[row, i] * b[i, column]
        c[row, column] = total


def reduction(values: Array, sums: Array, n: int) -> None:
    partial = cuda.shared.array(GROUP, np.float32)
    i, local = cuda.grid(1), cuda.threadIdx.x
    partial[local] = values[i] if i < n else 0
    cuda.syncthreads()
    stride = GROUP // 2
    while stride > 0:
        if local < stride:
            partial[local] += partial[local + stride]
        cuda.syncthreads()
        stride >>= 1
    if local == 0:
        sums[cuda.blockIdx.x] = partial[0]


KERNELS: dict[str, Any] = {kernel.__name__: kernel for kernel in (saxpy, matmul, reduction)}


class OnSimulator(InProcess):
    def dispatch(self) -> None:
        name, groups = self.problem.name, self.problem.groups
        cuda.jit(KERNELS[name])[groups, named(name).workgroup_size](*self.args.values())


def best_seconds(name: str, scale: float, repeats: int) -> float:
    return race({"cudasim": OnSimulator(named(name).problem(scale))}, repeats)["cudasim"]


if __name__ == "__main__":
    scale, repeats, *names = sys.argv[1:]
    print(json.dumps([best_seconds(name, float(scale), int(repeats)) for name in names]))
