"""A prefix sum in one pass, in which each workgroup looks back at those before it."""

import numpy as np

import ir
import sim

BLOCK = 128
EMPTY, OWN_SUM, RUNNING_SUM = 0, 1, 2  # what a block has published so far


@ir.kernel(workgroup_size=BLOCK)
def scan_blocks(k, values: ir.u32[:], ticket: ir.u32[:], states: ir.u32[:], sums: ir.u32[:, 3]):
    def publish(state, value):
        sums[block, state] = value
        k.fence()
        states.atomic_store(block, state)

    local, tile, common = (
        k.local_id(0),
        k.shared("tile", ir.u32, BLOCK),
        k.shared("common", ir.u32, 2),
    )
    if local == 0:  # Blocks go by arrival, so none waits for one that has not started.
        common[0] = ticket.atomic_add(0, 1)
    k.barrier()
    block = common[0]
    i = block * BLOCK + local
    total = values[i] if i < len(values) else 0
    for step in (1 << n for n in range(BLOCK.bit_length() - 1)):
        tile[local] = total
        k.barrier()
        if local >= step:
            total += tile[local - step]
        k.barrier()

    if local == BLOCK - 1:
        publish(OWN_SUM, total)
        before = 0
        for other in reversed(range(block)):
            while (state := states.atomic_load(other)) == EMPTY:
                pass
            k.fence()
            before += sums[other, state]
            if state == RUNNING_SUM:
                break
        publish(RUNNING_SUM, before + total)
        common[1] = before
    k.barrier()
    if i < len(values):
        values[i] = common[1] + total


SCAN = scan_blocks()


def scan(values):
    """Replaces a flat array of uint32 by its running sums."""
    blocks = -(-len(values) // BLOCK)
    ticket, states, sums = (np.zeros(shape, np.uint32) for shape in (1, blocks, (blocks, 3)))
    sim.run(SCAN, {"values": values, "ticket": ticket, "states": states, "sums": sums}, blocks)


if __name__ == "__main__":
    values = np.random.default_rng(0).integers(2**32, size=1000, dtype=np.uint32)
    sim.testing.assert_matches(
        scan, lambda values: values.cumsum(dtype=np.uint32), {"values": values}
    )
    print("The scan equals numpy's at each width and under three schedules, with no findings.")
