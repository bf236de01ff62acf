"""Merges neighbouring accesses, so that one message moves several values."""

from __future__ import annotations

import ir
from gen9.compiler.merging.dwords import merge_dwords
from gen9.compiler.merging.invariant import hoist_loads
from gen9.compiler.merging.narrow import merge_narrow


def _merge(program: ir.Program) -> ir.Program:
    return hoist_loads(merge_dwords(merge_narrow(program)))


merge_accesses = ir.Pass("merge-accesses", _merge, needs=ir.Property.RESOURCES)
