"""many_kernels COUNT...: at each count of kernels run, resident MB, cache MB and seconds so far."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

import ir
import sim
from benchmarks.probes.peak_memory import status_bytes


def run_kernel(number: int) -> None:
    """Its constants are its own, so another kernel's code gives a wrong result."""
    k = ir.KernelBuilder(f"kernel_{number}", workgroup_size=64)
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    with k.if_(i < data.length):
        data[i] = (data[i] * (2 * number + 1) >> number % 7) + number
    values = np.arange(100, dtype=np.uint32)
    expected = (values * (2 * number + 1) >> number % 7) + number
    sim.run(k.finish(), {"data": values}, groups=2, engine="native")
    np.testing.assert_array_equal(values, expected, f"kernel {number}")


def measure(counts: list[int]) -> list[list[float]]:
    rows, start = [], time.perf_counter()
    for number in range(1, max(counts) + 1):
        run_kernel(number)
        if number in counts:
            resident, seconds = status_bytes("VmRSS"), time.perf_counter() - start
            files = filter(Path.is_file, Path(os.environ["GEN9SIM_CACHE_DIR"]).rglob("*"))
            cached = sum(file.stat().st_size for file in files)
            rows.append([number, resident / 1e6, cached / 1e6, seconds])
    return rows


if __name__ == "__main__":
    print(json.dumps(measure([int(count) for count in sys.argv[1:]])))
