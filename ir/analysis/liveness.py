"""Which variables are live into and out of each block, for one lane. Sets are bits of an int."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ir.analysis.worklist import Worklist
from ir.bit_sets import members


class BlockUse(NamedTuple):
    """What liveness needs to know of a block. Variables and blocks are numbers."""

    steps: Iterable[tuple[Iterable[int], Iterable[int]]]  # what each reads, then what it overwrites
    successors: Iterable[int]


class Liveness:
    """The live variables at the start and end of each block.

    Only a variable that some block reads before writing has a bit.
    """

    def __init__(self, blocks: Sequence[BlockUse]) -> None:
        self.bit: dict[int, int] = {}  # by variable
        self.readers: dict[int, list[int]] = {}  # the blocks that read it before writing it
        written = [self._scan(position, block) for position, block in enumerate(blocks)]
        self.numbers = list(self.bit)
        self.live_in = [0] * len(blocks)
        for number, readers in self.readers.items():
            for position in readers:
                self.live_in[position] |= 1 << self.bit[number]
        killed = [sum(1 << self.bit[n] for n in numbers if n in self.bit) for numbers in written]
        self.live_out = [0] * len(blocks)
        self._solve(blocks, killed)

    def holds(self, live: int, number: int) -> bool:
        return number in self.bit and bool(live >> self.bit[number] & 1)

    def variables(self, live: int) -> list[int]:
        return [self.numbers[bit] for bit in members(live)]

    def _scan(self, position: int, block: BlockUse) -> set[int]:
        written: set[int] = set()
        exposed: dict[int, None] = {}
        for reads, writes in block.steps:
            for number in reads:
                if number not in written:
                    exposed[number] = None
            written.update(writes)
        for number in exposed:
            self.bit.setdefault(number, len(self.bit))
            self.readers.setdefault(number, []).append(position)
        return written

    def _solve(self, blocks: Sequence[BlockUse], killed: list[int]) -> None:
        predecessors: list[list[int]] = [[] for _ in blocks]
        for position, block in enumerate(blocks):
            for target in block.successors:
                predecessors[target].append(position)
        queue = Worklist(range(len(blocks)), descending=True)
        for position in queue:
            self.live_in[position] |= self.live_out[position] & ~killed[position]
            for before in predecessors[position]:
                if self.live_in[position] & ~self.live_out[before]:
                    self.live_out[before] |= self.live_in[position]
                    queue.add(before)
