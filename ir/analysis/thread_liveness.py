"""What a thread must keep of each virtual register and flag, under divergence and partial writes.

A register is *lane-wise* if each of its bytes is only ever touched by one channel, under the mask.
Then a masked write ends the old value for the lanes that run it, and liveness follows a lane's
edges; but whatever is live where other lanes wait is *held* all the while. Any other register is
seen by the whole thread: only a NoMask write ends its value, and liveness follows the order in
which the thread may run its blocks.

Liveness is by bytes within a block and by whole registers between blocks. The program has no block
parameters. Registers and flags are known by `Footprint.key`.
"""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from ir.analysis.footprints import Footprint, footprints_of, terminator_reads
from ir.analysis.liveness import BlockUse, Liveness
from ir.analysis.waiting import (
    held_for_waiting,
    last_latches,
    successors,
    thread_successors,
    waiting_sets,
)
from ir.program import Program


class Step(NamedTuple):
    """What one instruction or terminator reads and writes."""

    reads: list[Footprint]
    writes: list[Footprint]
    no_mask: bool = False
    is_predicated: bool = False


class _Solution(NamedTuple):
    liveness: Liveness
    held: list[int]


def steps_of(program: Program) -> list[list[Step]]:
    """The steps of each block, of which the last is its terminator's."""
    grf_bytes = program.device.grf_bytes
    return [
        [
            *(
                Step(*footprints_of(i, grf_bytes), i.no_mask, i.predicate is not None)
                for i in block.instructions
            ),
            Step(terminator_reads(block.terminator, program.width), []),
        ]
        for block in program.blocks
    ]


class ThreadLiveness:
    """The liveness of a program's virtual registers and flags, as the whole thread sees it.

    `steps` may stand for the program's own, with other keys or fewer.
    """

    def __init__(self, program: Program, steps: list[list[Step]] | None = None) -> None:
        self.steps = steps or steps_of(program)
        self.read_bytes: dict[int, int] = {}  # all that is ever read of each
        self.thread_wide: set[int] = set()
        self._classify()
        targets, waiting = successors(program), waiting_sets(program)
        uses = [self._exposed_and_ended(steps) for steps in self.steps]
        self.latches = last_latches(targets)
        self.following = thread_successors(targets, waiting)
        by_lane = self._solve(uses, targets, wide=False)
        by_thread = self._solve(uses, self.following, wide=True)
        self._flows = (
            _Solution(by_lane, held_for_waiting(by_lane.live_in, waiting)),
            _Solution(by_thread, [0] * len(targets)),
        )

    def ends_value(self, step: Step, key: int) -> bool:
        """Whether the step's write leaves nothing of those bytes that anyone running it needs."""
        return not step.is_predicated and (step.no_mask or key not in self.thread_wide)

    def live_in(self, block: int) -> list[int]:
        """The keys that are live at a block's start, for the lanes that run it."""
        return [k for flow, _ in self._flows for k in flow.variables(flow.live_in[block])]

    def live_out(self, block: int) -> list[int]:
        """The keys that are live at a block's end, for the lanes that run it."""
        return [k for flow, _ in self._flows for k in flow.variables(flow.live_out[block])]

    def is_live_out(self, block: int, key: int) -> bool:
        liveness, _ = self._flows[key in self.thread_wide]
        return liveness.holds(liveness.live_out[block], key)

    def is_held(self, block: int, key: int) -> bool:
        """Whether lanes that wait elsewhere need a register while a block runs."""
        liveness, held = self._flows[0]
        return liveness.holds(held[block], key)

    def surviving_bytes(self, block: int) -> dict[tuple[int, int], int]:
        """The bytes of each written register whose old contents still matter, by step and key."""
        live: dict[int, int] = {}
        surviving = {}

        def now(key: int) -> int:
            if key not in live:
                live[key] = self.read_bytes[key] if self.is_live_out(block, key) else 0
            return live[key]

        for position, step in reversed(list(enumerate(self.steps[block]))):
            for key, bytes, _ in step.writes:
                live[key] = now(key) & ~bytes if self.ends_value(step, key) else now(key)
                held = self.is_held(block, key)
                surviving[position, key] = self.read_bytes[key] if held else live[key]
            for key, bytes, _ in step.reads:
                live[key] = now(key) | bytes
        return surviving

    def ranges(self, given: Container[int] = ()) -> dict[int, list[list[int]]]:
        """The live ranges of each key, in order: the first and last slot of each stretch.

        Steps are numbered through the layout. Step n reads at slot 2n and writes at 2n + 1.
        `given` are the keys that hold a value when the thread starts.
        """
        found: dict[int, list[list[int]]] = {}
        ends: dict[int, int] = {}  # of the ranges whose starts are yet to be found
        read_bytes, thread_wide = self.read_bytes, self.thread_wide

        def close(key: int, start: int) -> None:
            end = ends.pop(key, start)
            if key not in found:
                found[key] = [[start, end]]
            elif found[key][-1][0] <= end + 1:
                found[key][-1][0] = start
            else:
                found[key].append([start, end])

        slot, below = 2 * sum(map(len, self.steps)), [0, 0]
        for block in reversed(range(len(self.steps))):
            for n, (liveness, held) in enumerate(self._flows):
                at_end = liveness.live_out[block] | held[block]
                for key in liveness.variables(below[n] & ~at_end):
                    close(key, slot)
                ends.update(dict.fromkeys(liveness.variables(at_end & ~below[n]), slot - 1))
                below[n] = liveness.live_in[block] | held[block]
            live: dict[int, int] = {}
            holds_any = self._flows[0].held[block]
            for reads, writes, no_mask, is_predicated in reversed(self.steps[block]):
                slot -= 2
                for key, bytes, _ in writes:
                    if key not in ends:
                        close(key, slot + 1)
                    elif not is_predicated and (no_mask or key not in thread_wide):
                        live[key] = rest = live.get(key, read_bytes[key]) & ~bytes
                        if not (rest or (holds_any and self.is_held(block, key))):
                            close(key, slot + 1)
                for key, bytes, _ in reads:
                    if key not in ends:
                        ends[key], live[key] = slot, bytes
                    elif key in live:
                        live[key] |= bytes
        for key in list(ends):
            close(key, 0)
        for ranges in found.values():
            ranges.reverse()
        self._drop_unwritten(found, given)
        return found

    def _drop_unwritten(self, found: dict[int, list[list[int]]], given: Container[int]) -> None:
        """Takes from the ranges what lies before any write, which a partial write leaves live."""
        early = {key for key, each in found.items() if not each[0][0] % 2 and key not in given}
        slot = top = 0
        last_latch = -1
        for block, steps in enumerate(self.steps):
            top = slot if block > last_latch else top  # of the outermost loop
            last_latch = max(last_latch, self.latches.get(block, -1))
            for step in steps if early else ():
                for position, (key, _, _) in enumerate(step.reads + step.writes):
                    if key in early:
                        early.remove(key)
                        born = top if block <= last_latch else slot + (position >= len(step.reads))
                        found[key] = [[max(a, born), b] for a, b in found[key] if b >= born]
                slot += 2

    def _classify(self) -> None:
        read_bytes, thread_wide = self.read_bytes, self.thread_wide
        layouts: dict[int, tuple[int, int]] = {}
        for steps in self.steps:
            for step in steps:
                for key, bytes, _ in step.reads:
                    read_bytes[key] = read_bytes.get(key, 0) | bytes
                for key, bytes, channels in step.reads + step.writes:
                    known, owners = layouts.get(key, (0, 0))
                    if channels is None or (owners ^ channels) & known & bytes:
                        thread_wide.add(key)
                    else:
                        layouts[key] = known | bytes, owners | channels

    def _exposed_and_ended(self, steps: list[Step]) -> tuple[list[int], list[int]]:
        written: dict[int, int] = {}
        exposed: dict[int, None] = {}
        for step in steps:
            for key, bytes, _ in step.reads:
                if bytes & ~written.get(key, 0):
                    exposed[key] = None
            for key, bytes, _ in step.writes:
                if self.ends_value(step, key):
                    written[key] = written.get(key, 0) | bytes
        ended = [key for key, bytes in written.items() if not self.read_bytes.get(key, 0) & ~bytes]
        return list(exposed), ended

    def _solve(
        self, uses: list[tuple[list[int], list[int]]], edges: list[list[int]], wide: bool
    ) -> Liveness:
        thread_wide = self.thread_wide
        return Liveness(
            [
                BlockUse([([key for key in exposed if (key in thread_wide) is wide], ended)], after)
                for (exposed, ended), after in zip(uses, edges, strict=True)
            ]
        )
