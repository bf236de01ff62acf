"""Which blocks a thread can run while a lane waits, by the rule that the earliest block runs."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import ir
from ir.instruction import PredicateMode


def members(bits: int) -> Iterator[int]:
    while bits:
        number = bits.bit_length() - 1
        bits ^= 1 << number
        yield number


def first_member(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def _may_diverge(block: ir.Block, width: int) -> bool:
    if not isinstance(block.terminator, ir.Branch):
        return False
    predicate = block.terminator.predicate
    if isinstance(predicate.flag, ir.FlagImm) or predicate.mode is PredicateMode.first:
        return False
    return predicate.mode is PredicateMode.lane or predicate.group < width


class Divergence:
    """Where lanes may wait in a program. Blocks go by number, and sets of them are bitsets."""

    def __init__(self, program: ir.Program) -> None:
        blocks = program.blocks
        number = {block.name: n for n, block in enumerate(blocks)}
        self._targets = [[number[edge.target] for edge in block.edges] for block in blocks]
        self._diverges = [_may_diverge(block, program.width) for block in blocks]
        self.waiting = [0] * len(blocks)  # where lanes may wait while each block runs
        self.reachable = self._find_waiting_lanes()
        self.predecessors: list[list[int]] = [[] for _ in blocks]  # those of a lane
        for block in self.reachable:
            for target in self._targets[block]:
                self.predecessors[target].append(block)

    def _find_waiting_lanes(self) -> list[int]:
        """Fills in `waiting`, and returns the blocks that can be reached.

        Each block tells only the first that may run next, which passes the rest on.
        """
        waiting, reached, pending = self.waiting, {0}, 1
        while pending:
            this_round, pending = pending, 0
            while this_round:
                block = first_member(this_round)
                this_round ^= 1 << block
                sent = [1 << target for target in self._targets[block]]
                if self._diverges[block]:
                    sent.append(sent[0] | sent[1])
                for newcomers in (*sent, 0):
                    if not (occupied := waiting[block] | newcomers):
                        continue
                    first = first_member(occupied)
                    others = waiting[first] | occupied ^ 1 << first
                    if others != waiting[first] or first not in reached:
                        waiting[first] = others
                        reached.add(first)
                        if first > block:
                            this_round |= 1 << first
                        else:
                            pending |= 1 << first
        return sorted(reached)

    @functools.cached_property
    def runs_after(self) -> list[list[int]]:
        """The blocks that the thread may have run just before each block."""
        earlier: list[list[int]] = [[] for _ in self.waiting]
        for block in self.reachable:
            targets, following = self._targets[block], self.waiting[block]
            if targets:  # some lane waits at one of them, so the thread goes no further
                following &= (1 << max(targets)) - 1
            for later in {*members(following), *targets}:
                earlier[later].append(block)
        return earlier

    def leaves_waiting(self, block: int, target: int, following: int) -> bool:
        """Whether a lane can go from `block` to `target`, and `following` be the next to run."""
        targets = self._targets[block]
        others_go_there = self._diverges[block] and following in targets
        return target in targets and (others_go_there or bool(self.waiting[block] >> following & 1))
