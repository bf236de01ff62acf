"""first_result ENGINE: a user's short script. It is timed from outside, and prints nothing."""

import sys
from typing import Any

import numpy as np

import gen9
import ir
import sim


def first_result(engine: Any) -> None:
    k = ir.KernelBuilder("squares", workgroup_size=64)
    squares, i = k.buffer("squares", ir.u32), k.global_id(0)
    with k.if_(i < squares.length):
        squares[i] = i * i
    program = k.finish()
    gen9.validate(program)
    result = np.zeros(1000, np.uint32)
    sim.run(program, {"squares": result}, groups=16, engine=engine)
    if result.tolist() != [n * n for n in range(1000)]:
        sys.exit("wrong result")


if __name__ == "__main__":
    first_result(sys.argv[1])
