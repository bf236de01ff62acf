"""A stable radix sort. Each pass counts one digit, scans the counts and scatters the keys."""

import numpy as np
from scan import scan

import ir
import sim

BITS = 8
BLOCK = DIGITS = 1 << BITS  # so that each invocation has one key and one digit


@ir.kernel(workgroup_size=BLOCK)
def count(k, keys: ir.u32[:], counts: ir.u32[DIGITS, :], shift: ir.u32):
    i, local, tally = k.global_id(0), k.local_id(0), k.shared("tally", ir.u32, DIGITS)
    tally[local] = 0
    k.barrier()
    if i < len(keys):
        tally.atomic_add((keys[i] >> shift) % DIGITS, 1)
    k.barrier()
    counts[local, k.workgroup_id(0)] = tally[local]


@ir.kernel(workgroup_size=BLOCK)
def scatter(k, keys: ir.u32[:], ends: ir.u32[DIGITS, :], out: ir.u32[:], shift: ir.u32):
    i, local, digits = k.global_id(0), k.local_id(0), k.shared("digits", ir.u32, BLOCK)
    digits[local] = digit = (keys[i] >> shift) % DIGITS if i < len(keys) else DIGITS
    k.barrier()
    if i < len(keys):
        place = ends[digit, k.workgroup_id(0)]
        for other in range(local, BLOCK):
            if digits[other] == digit:
                place -= 1
        out[place] = keys[i]


COUNT, SCATTER = count(), scatter()


def radix_sort(keys):
    """Returns a sorted copy of a flat array of uint32."""
    blocks = -(-len(keys) // BLOCK)
    for shift in range(0, 32, BITS):
        counts, out = np.empty((DIGITS, blocks), np.uint32), np.empty_like(keys)
        sim.run(COUNT, {"keys": keys, "counts": counts, "shift": shift}, blocks)
        scan(counts.ravel())
        sim.run(SCATTER, {"keys": keys, "ends": counts, "out": out, "shift": shift}, blocks)
        keys = out
    return keys


if __name__ == "__main__":
    keys = np.random.default_rng(0).integers(2**32, size=600, dtype=np.uint32)
    sim.testing.assert_matches(radix_sort, lambda keys: np.sort(keys), {"keys": keys})
    print("The sort equals numpy's at each width and under three schedules, with no findings.")
