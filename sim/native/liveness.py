"""Which variables carry a value into each block, for a single lane. Sets are bits of an int."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence

from sim.lanecode import Block, Var


def members(bits: int) -> Iterator[int]:
    while bits:
        yield lowest(bits)
        bits &= bits - 1


def lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


class Liveness:
    """Only variables that some block reads before writing have a bit."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.bit: dict[int, int] = {}  # by variable number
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

    def _scan(self, position: int, block: Block) -> set[int]:
        written: set[int] = set()
        read: dict[int, None] = {}
        for op in block.ops:
            for value in (*op.args, op.enable):
                if isinstance(value, Var) and value.number not in written:
                    read[value.number] = None
            if op.result is not None:
                written.add(op.result.number)
        if isinstance(block.condition, Var) and block.condition.number not in written:
            read[block.condition.number] = None
        for number in read:
            self.bit.setdefault(number, len(self.bit))
            self.readers.setdefault(number, []).append(position)
        return written

    def _solve(self, blocks: Sequence[Block], killed: list[int]) -> None:
        predecessors: list[list[int]] = [[] for _ in blocks]
        for position, block in enumerate(blocks):
            for target in block.targets:
                predecessors[target].append(position)
        queue = [-position for position in reversed(range(len(blocks)))]
        queued = set(range(len(blocks)))
        while queue:
            position = -heapq.heappop(queue)
            queued.remove(position)
            self.live_in[position] |= self.live_out[position] & ~killed[position]
            for before in predecessors[position]:
                if self.live_in[position] & ~self.live_out[before]:
                    self.live_out[before] |= self.live_in[position]
                    if before not in queued:
                        queued.add(before)
                        heapq.heappush(queue, -before)
