"""Runs a divergent kernel at SIMD8, 16 and 32, and shows what the width costs in idle lanes."""

import sys

import numpy as np
import numpy.typing as npt
from rich.console import Console
from rich.table import Table

import gen9
import ir
import sim

COUNT = 10_000
WORKGROUP_SIZE = 64


def build_collatz() -> ir.Program:
    """steps[i] is how many steps take i + 1 to 1. Neighbours differ widely, so lanes diverge."""
    k = ir.KernelBuilder("collatz", workgroup_size=WORKGROUP_SIZE)
    steps = k.buffer("steps", ir.u32)
    i = k.global_id(0)
    with k.if_(i < steps.length):
        n, count = k.var(i + 1), k.var(0)
        with k.while_(lambda: n != 1):
            with k.if_(n % 2 == 0):
                n //= 2
            with k.else_():
                n.set(3 * n + 1)
            count += 1
        steps[i] = count
    return k.finish()


def collatz_in_numpy() -> npt.NDArray[np.uint32]:
    n, steps = np.arange(1, COUNT + 1), np.zeros(COUNT, np.uint32)
    while (running := n != 1).any():
        n = np.where(running, np.where(n % 2 == 0, n // 2, 3 * n + 1), n)
        steps += running
    return steps


def main() -> int:
    program, expected = build_collatz(), collatz_in_numpy()
    groups = -(-COUNT // WORKGROUP_SIZE)
    table = Table(title=f"Collatz steps of 1 to {COUNT:,}")
    for heading in ("width", "instructions issued", "lane utilization", "against numpy"):
        table.add_column(heading, justify="right")
    all_equal = True
    for width in (8, 16, 32):
        kernel = ir.with_width(program, width)
        gen9.validate(kernel, gen9.HARDWARE)
        steps = np.zeros(COUNT, np.uint32)
        sim.run(kernel, {"steps": steps}, groups=groups)
        profile = sim.profile(kernel, {"steps": np.zeros_like(steps)}, groups=groups)
        equal = np.array_equal(steps, expected)
        all_equal &= equal
        table.add_row(
            f"SIMD{width}",
            f"{profile.instructions:,}",
            f"{profile.lane_utilization:.1%}",
            "[green]equal" if equal else "[red]DIFFERENT",
        )
    Console().print(table)
    return 0 if all_equal else 1


if __name__ == "__main__":
    sys.exit(main())
