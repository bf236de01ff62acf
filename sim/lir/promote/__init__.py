"""Register promotion, which moves lifted machine code from the register file into variables.

Variables have lane shapes, on which the native engine's speed depends. The stages are:

1. `steps` finds the bytes that each instruction reads and writes.
2. `availability` finds the reads that a variable can serve, and `webs` joins them to their writes.
3. `translation` lowers each instruction again, into `values`, with the help of `forwarding`,
   `idioms` and `accesses`.
4. `assembly` makes a kernel of what is needed, and `spinning` marks it if it may wait in a loop.
"""

from __future__ import annotations

import ir
from ir.passes.inline import inline_calls
from sim.lir.code import Kernel
from sim.lir.lower.storage import Storage
from sim.lir.promote.accesses import NotPrivateError
from sim.lir.promote.assembly import assemble_kernel
from sim.lir.promote.availability import Availability
from sim.lir.promote.spinning import mark_spins_volatile
from sim.lir.promote.steps import Footprints, find_steps
from sim.lir.promote.translation import Translation
from sim.lir.promote.webs import Webs


def promote_registers(program: ir.Program, kernel: Kernel, may_coarsen: bool = True) -> Kernel:
    """Promotes `kernel`, the lane code of a lifted program. Blocks, origins and effects stay."""
    program = inline_calls(program)
    storage = Storage(program, None, is_lifted=True, images=kernel.images)
    steps = find_steps(program, Footprints(storage), kernel.fills_threads(kernel.width))
    assert len(steps) == len(kernel.blocks)
    facts = Availability(program, kernel.blocks, steps)
    webs = Webs(kernel.blocks, steps, facts)
    try:
        translation = Translation(
            kernel, storage, steps, facts, webs, may_coarsen, private=may_coarsen
        )
    except NotPrivateError:
        translation = Translation(kernel, storage, steps, facts, webs, may_coarsen, private=False)
    return mark_spins_volatile(assemble_kernel(kernel, translation, may_coarsen))
