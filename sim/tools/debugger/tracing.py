"""`sim.trace`. Importing this does not load the interpreter."""

from __future__ import annotations

import gen9
import ir
from sim.runtime.binaries import Grid
from sim.runtime.binding.names import Arguments
from sim.runtime.launch import Launch
from sim.tools.debugger.stops import Trace

DEFAULT_LIMIT = 10_000


def trace(
    kernel: ir.Program | gen9.Binary,
    args: Arguments | None = None,
    groups: Grid = 1,
    *,
    invocation: Grid = 0,
    workgroup: Grid | None = None,
    limit: int = DEFAULT_LIMIT,
    max_steps: int | None = None,
    push_constants: bytes | None = None,
    workgroup_size: Grid | None = None,
) -> Trace:
    """The first `limit` instructions of one invocation, with their values.

    `invocation` is a global id or, beside a `workgroup`, a local one, as in a finding.
    The kernel runs until that invocation ends. The arrays in `args` are then put back as they were.
    """
    from sim.tools.debugger.recording import record

    launch = Launch(kernel, args, groups, 1, max_steps, push_constants, workgroup_size)
    return record(launch, invocation, workgroup, limit)
