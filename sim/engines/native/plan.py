"""Divergence analysis: works out where lanes can wait, and from that each variable's shape.

A thread runs the earliest block at which lanes wait. So for each block we track the later blocks
that may have waiting lanes while it runs. A write needs a blend only if the variable is live at one
of those; any other write may clobber the idle lanes, and so keeps its value's shape. Branches on
uniform values leave no lanes behind. The two analyses feed each other, and are solved together.
"""

from __future__ import annotations

from collections.abc import Sequence

from ir.analysis.worklist import Worklist
from ir.bit_sets import lowest
from sim.engines.native.shapes import (
    UNIFORM,
    ZERO,
    Shape,
    blended,
    constant_shape,
    meet,
    result_shape,
)
from sim.lir.code import Const, Exit, Kernel, Op, Value
from sim.lir.flow import liveness_of, split_at_barriers


class ThreadPlan:
    """The waiting lanes and the shapes of a kernel that runs in threads of `lanes` lanes.

    A set of blocks has a bit for each position. Position `len(blocks)` stands for lanes that have
    ended.
    """

    def __init__(self, kernel: Kernel, lanes: int) -> None:
        self.kernel = kernel
        self.lanes = lanes
        self.blocks, self.barriers = split_at_barriers(kernel.blocks)
        self.ended = len(self.blocks)
        self.liveness = liveness_of(self.blocks)
        self.waiting: dict[int, int] = {}  # has only the blocks that can run
        self.polled: set[int] = set()  # blocks reached without knowing if lanes wait there
        self.divergent: set[int] = set()
        self.blended: set[int] = set()
        self.scattered = [0] * len(self.blocks)  # accesses whose addresses have no pattern
        self.shapes = dict.fromkeys(self.liveness.variables(self.liveness.live_in[0]), ZERO)
        self._live_at: dict[int, int] = {0: 0, 1 << self.ended: 0}
        self._queue = Worklist()
        self._reach(0, 0)
        for position in self._queue:
            self._visit(position)

    def held(self, position: int) -> int:
        """The variables whose values lanes that wait elsewhere may still need."""
        waiting, unknown = self.waiting[position], []
        while waiting not in self._live_at:
            unknown.append(waiting)
            waiting &= waiting - 1
        live = self._live_at[waiting]
        for waiting in reversed(unknown):
            live = self._live_at[waiting] = live | self.liveness.live_in[lowest(waiting)]
        return live

    def shape_of(self, number: int) -> Shape:
        """The shape that a variable has between blocks."""
        return self.shapes.get(number, UNIFORM)

    def result_shape(self, op: Op, args: Sequence[Shape]) -> Shape:
        return result_shape(op, args, self.kernel.workgroup_size, self.lanes)

    def _visit(self, position: int) -> None:
        block, liveness = self.blocks[position], self.liveness
        written: dict[int, Shape] = {}

        def shape(value: Value) -> Shape:
            if isinstance(value, Const):
                return constant_shape(value)
            return written.get(value.number) or self.shape_of(value.number)

        self.scattered[position] = 0
        for op in block.ops:
            if op.space is not None and op.args:
                self.scattered[position] += shape(op.args[0]).stride is None
            if op.result is not None:
                written[op.result.number] = self.result_shape(op, [shape(a) for a in op.args])
        if block.condition is not None and not shape(block.condition).is_uniform:
            self.divergent.add(position)
        held = self.held(position)
        for number, new in written.items():
            if liveness.holds(held, number):
                self.blended.add(number)
                self._widen(number, blended(new))
            elif liveness.holds(liveness.live_out[position], number):
                self._widen(number, new)

        waiting = self.waiting[position]
        if position in self.polled:
            self._poll(waiting)
        if block.exit is Exit.END:
            self._send(self.ended, waiting)
        for target in block.targets:
            left_behind = position in self.divergent and target < max(block.targets)
            self._send(target, waiting | left_behind << max(block.targets))

    def _widen(self, number: int, shape: Shape) -> None:
        old = self.shapes.get(number)
        self.shapes[number] = shape if old is None else meet(old, shape)
        if self.shapes[number] != old:
            for reader in self.liveness.readers[number]:
                if reader in self.waiting:
                    self._queue.add(reader)

    def _send(self, target: int, waiting: int) -> None:
        """Follows an edge on which all the running lanes go to `target`."""
        if waiting and lowest(waiting) < target:
            self._poll(waiting | 1 << target)
        else:
            self._reach(target, waiting & ~(1 << target))

    def _poll(self, waiting: int) -> None:
        """Follows the search for the earliest of the `waiting` blocks that does have lanes."""
        if waiting and (first := lowest(waiting)) != self.ended:
            if first not in self.polled:
                self.polled.add(first)
                self._queue.add(first)
            self._reach(first, waiting & waiting - 1)

    def _reach(self, position: int, waiting: int) -> None:
        old = self.waiting.get(position)
        if position != self.ended and (old is None or waiting & ~old):
            self.waiting[position] = waiting | (old or 0)
            self._queue.add(position)
