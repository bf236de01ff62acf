"""Rewrites of lane code that make native code faster. The interpreter runs none of them."""

from __future__ import annotations

import attrs

from sim.lir.code import Kernel
from sim.lir.editing import loop_depths
from sim.lir.passes.merging import merged
from sim.lir.passes.predication import without_short_branches
from sim.lir.passes.propagation import propagated
from sim.lir.passes.tables import with_constant_tables


def simplified(kernel: Kernel, exact_steps: bool) -> Kernel:
    """With `exact_steps`, the step limit is passed at the same place as on the interpreter."""
    kernel = merged(propagated(merged(kernel), unrolls=not exact_steps))
    if not exact_steps:
        kernel = without_short_branches(kernel)
    return with_constant_tables(kernel)


def with_steps_up_front(kernel: Kernel) -> Kernel:
    """Counts the steps of all blocks outside loops as one constant, as if each ran."""
    depths = loop_depths(kernel.blocks)
    once = [position for position, depth in enumerate(depths) if not depth]
    if not once:
        return kernel
    blocks = [
        b if depth else b._replace(steps=0) for b, depth in zip(kernel.blocks, depths, strict=True)
    ]
    blocks[once[0]] = blocks[once[0]]._replace(steps=sum(kernel.blocks[p].steps for p in once))
    return attrs.evolve(kernel, blocks=tuple(blocks))
