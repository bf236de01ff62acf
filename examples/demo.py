"""Runs a divergent kernel at SIMD8, 16 and 32, and estimates which is fastest, and why."""

import sys

import numpy as np
import numpy.typing as npt

import gen9
import ir
import sim

COUNT = 10_000
WORKGROUP_SIZE = 64


@ir.kernel(workgroup_size=WORKGROUP_SIZE)
def collatz(k, steps: ir.u32[:]):
    """steps[i] is how many steps take i + 1 to 1. Neighbours differ widely, so lanes diverge."""
    i = k.global_id(0)
    if i < len(steps):
        n, count = ir.u32(i + 1), 0
        while n != 1:
            if n % 2 == 0:
                n //= 2
            else:
                n = 3 * n + 1
            count += 1
        steps[i] = count


def collatz_in_numpy() -> npt.NDArray[np.uint32]:
    n, steps = np.arange(1, COUNT + 1), np.zeros(COUNT, np.uint32)
    while (running := n != 1).any():
        n = np.where(running, np.where(n % 2 == 0, n // 2, 3 * n + 1), n)
        steps += running
    return steps


def main() -> int:
    program, expected = collatz(), collatz_in_numpy()
    groups = -(-COUNT // WORKGROUP_SIZE)
    print(f"Collatz steps of 1 to {COUNT:,}, from Gen9 machine code:")
    all_equal = True
    for width in (8, 16, 32):
        steps = np.zeros(COUNT, np.uint32)
        sim.run(gen9.compile(collatz(width=width)), {"steps": steps}, groups=groups)
        equal = np.array_equal(steps, expected)
        all_equal &= equal
        print(f"  SIMD{width} {'equals' if equal else 'DIFFERS from'} numpy")
    print()
    print(sim.compare_widths(program, {"steps": np.zeros(COUNT, np.uint32)}, groups=groups))
    return 0 if all_equal else 1


if __name__ == "__main__":
    sys.exit(main())
