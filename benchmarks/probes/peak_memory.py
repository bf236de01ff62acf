"""peak_memory WORKLOAD ENGINE SCALE: the run's groups, and its peak MB beyond the buffers."""

import json
import math
import sys
from pathlib import Path
from typing import Any

import sim
from benchmarks.workloads import named


def status_bytes(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def peak_bytes() -> int:
    # Not ru_maxrss, which starts at the parent process's peak.
    return status_bytes("VmHWM")


def peak_memory(name: str, engine: Any, scale: float) -> tuple[int, float]:
    workload = named(name)
    problem = workload.problem(scale)
    sim.run(workload.build(), problem.args, groups=problem.groups, engine=engine)
    beyond = peak_bytes() - sum(buffer.nbytes for buffer in problem.buffers.values())
    workload.problem(scale).check(problem.args)
    return math.prod(problem.groups), beyond / 1e6


if __name__ == "__main__":
    print(json.dumps(peak_memory(sys.argv[1], sys.argv[2], float(sys.argv[3]))))
