"""Scheduling: orders each block so that its values fit the registers, and other work fills waits.

A *region* is a run of instructions between barriers and fences. If its source order needs too many
registers or flags, `pressure.py` looks for one that needs fewer. From the order that is kept,
`latency.py` then takes instructions ahead, but never so that any place passes the limit.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import ir
from gen9.compiler.flag_allocation import usable_flags
from gen9.compiler.live_ranges import LiveRanges, demand_of
from gen9.compiler.scheduling.dependences import find_dependences, is_movable
from gen9.compiler.scheduling.latency import hide_latency
from gen9.compiler.scheduling.pressure import Demand, demand_in, lower_pressure
from gen9.machine.instruction import GRF_BYTES
from ir.passes.rewrite import with_blocks, with_code

_SLACK = 8  # registers, for the gaps that runs of them leave, and for results beside their sources


def _regions(instructions: Sequence[ir.Instruction]) -> Iterator[tuple[int, int]]:
    fixed = [n for n, instruction in enumerate(instructions) if not is_movable(instruction.opcode)]
    for before, after in itertools.pairwise([-1, *fixed, len(instructions)]):
        if after - before > 2:
            yield before + 1, after


class _Scheduler:
    def __init__(self, program: ir.Program) -> None:
        self._live = live = LiveRanges(program)
        self._constants = {uniform.surface for uniform in program.uniforms}
        self._register_limit = (len(live.usable) - _SLACK) * GRF_BYTES
        if live.flag_ranges:
            self._flag_limit = len(usable_flags(program, live.steps)[1])
            self._flag_demand = demand_of(live.flag_ranges, lambda _: 1, len(live.steps))

    def block(self, number: int, block: ir.Block) -> ir.Block:
        code, first = list(block.instructions), self._live.starts[number]
        for start, end in _regions(block.instructions):
            region, steps = code[start:end], range(first + start, first + end)
            dependences = find_dependences(
                region, self._live.steps[steps.start : steps.stop], self._constants
            )
            demands = [demand for demand in self._demands(steps) if demand]
            order = lower_pressure(dependences, demands)
            code[start:end] = [region[n] for n in hide_latency(region, order, dependences, demands)]
        return with_code(block, code)

    def _demands(self, steps: range) -> Iterator[Demand | None]:
        live = self._live
        yield demand_in(live, steps, live.demand, self._register_limit, of_flags=False)
        if live.flag_ranges:
            yield demand_in(live, steps, self._flag_demand, self._flag_limit, of_flags=True)


def _schedule(program: ir.Program) -> ir.Program:
    scheduler = _Scheduler(program)
    return with_blocks(program, [scheduler.block(*each) for each in enumerate(program.blocks)])


schedule = ir.Pass(
    "schedule",
    _schedule,
    needs=ir.Property.CALLS | ir.Property.BLOCK_PARAMETERS | ir.Property.MESSAGES,
)
