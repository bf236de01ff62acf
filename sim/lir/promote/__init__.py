"""Moves lifted machine code out of the register file, into variables that have lane shapes."""

from __future__ import annotations

import ir
from ir.passes.inline import inline_calls
from sim.lir.code import Kernel
from sim.lir.lower.storage import Storage
from sim.lir.promote.assembly import assembled
from sim.lir.promote.availability import Availability
from sim.lir.promote.places import Places
from sim.lir.promote.scratch import NotPrivateError
from sim.lir.promote.spinning import with_volatile_spins
from sim.lir.promote.steps import bodies
from sim.lir.promote.translation import Translation
from sim.lir.promote.webs import Webs

__all__ = ["promoted"]


def promoted(program: ir.Program, kernel: Kernel, may_fuse: bool = True) -> Kernel:
    """`kernel`, the lane code of a lifted program, with the same blocks, origins and effects."""
    program = inline_calls(program)
    storage = Storage(program, None, is_lifted=True)
    steps = bodies(program, Places(storage))
    assert len(steps) == len(kernel.blocks)
    facts = Availability(program, kernel.blocks, steps)
    webs = Webs(kernel.blocks, steps, facts)
    try:
        translation = Translation(kernel, storage, steps, facts, webs, may_fuse, private=may_fuse)
    except NotPrivateError:
        translation = Translation(kernel, storage, steps, facts, webs, may_fuse, private=False)
    return with_volatile_spins(assembled(kernel, translation, may_fuse))
