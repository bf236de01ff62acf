"""Rewrites of lane code that make native code faster. The interpreter runs none of them."""

from __future__ import annotations

from sim.lanecode import Kernel
from sim.native.passes.merging import merged
from sim.native.passes.predication import without_short_branches
from sim.native.passes.propagation import propagated
from sim.native.passes.tables import with_constant_tables


def simplified(kernel: Kernel, exact_steps: bool) -> Kernel:
    kernel = merged(propagated(merged(kernel)))
    if not exact_steps:
        kernel = without_short_branches(kernel)
    return with_constant_tables(kernel)
