"""first_run WIDTH WORKLOAD...: the seconds that each first native run takes beyond a later one."""

import json
import sys

import numpy as np

import ir
import sim
from benchmarks.contestants import OnEngine
from benchmarks.workloads import SMALL, named


def warm_up() -> None:
    k = ir.KernelBuilder("warm_up", workgroup_size=8)
    k.buffer("data", ir.u32)[k.global_id(0)] = 1
    sim.run(k.finish(), {"data": np.zeros(8, np.uint32)}, groups=1, engine="native")


def first_run(name: str, width: int) -> float:
    workload = named(name)
    kernel = OnEngine(workload.build(width), workload.problem(SMALL), "native")
    seconds = kernel.run() - min(kernel.run(), kernel.run())
    kernel.check()
    return seconds


if __name__ == "__main__":
    warm_up()
    print(json.dumps([first_run(name, int(sys.argv[1])) for name in sys.argv[2:]]))
