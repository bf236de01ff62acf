"""The passes that make native code faster, in order. The interpreter runs none of them."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import NamedTuple

from sim.lir.code import Kernel
from sim.lir.passes.barrier_elimination import eliminate_barriers
from sim.lir.passes.constant_tables import pool_constant_tables
from sim.lir.passes.control_flow import (
    convert_ifs,
    hoist_step_counts,
    merge_blocks,
    straighten_fixed_branches,
)
from sim.lir.passes.propagation import propagate_constants, unroll_loops
from sim.lir.passes.shared_memory import promote_shared_memory


class Stage(enum.Flag):
    """A run through the list, which takes the passes that are marked for it."""

    EXACT = enum.auto()  # the step limit is still passed at the same place as on the interpreter
    FAST = enum.auto()  # in place of `EXACT`, where that need not be so
    BARRIERS = enum.auto()  # after `FAST` and `widen_threads`, for a kernel with barriers


class Pass(NamedTuple):
    run: Callable[[Kernel], Kernel | None]  # it gives None to abandon its whole stage
    stages: Stage


PASSES = (
    Pass(merge_blocks, Stage.EXACT | Stage.FAST),
    Pass(propagate_constants, Stage.EXACT),
    Pass(unroll_loops, Stage.FAST),
    Pass(merge_blocks, Stage.EXACT | Stage.FAST),
    Pass(convert_ifs, Stage.FAST),
    Pass(pool_constant_tables, Stage.EXACT | Stage.FAST),
    # A small workgroup becomes one thread, whose branches and addresses are then mostly constant.
    Pass(eliminate_barriers, Stage.BARRIERS),
    Pass(straighten_fixed_branches, Stage.BARRIERS),
    Pass(merge_blocks, Stage.BARRIERS),
    Pass(unroll_loops, Stage.BARRIERS),
    Pass(merge_blocks, Stage.BARRIERS),
    Pass(promote_shared_memory, Stage.BARRIERS),
    Pass(hoist_step_counts, Stage.FAST | Stage.BARRIERS),
)


def run_passes(kernel: Kernel, stage: Stage) -> Kernel:
    """Runs one stage. If a pass abandons it, the result is the very kernel that was given."""
    result = kernel
    for run, stages in PASSES:
        if stage in stages:
            if (changed := run(result)) is None:
                return kernel
            result = changed
    return result
