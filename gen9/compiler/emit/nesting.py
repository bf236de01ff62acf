"""Finds the stretches of the layout that can be an `if` or a `while` loop.

Such a stretch is entered only at its start, and left only for its merge, or by `break` and `cont`.
Sets of edges are the bits of an int: edge 2n + k goes to target k of node n.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator

import attrs

from gen9.compiler.emit.graph import Node
from ir.bit_sets import lowest


@attrs.define(eq=False)
class Scope:
    """The kernel, an arm of an `if`, or a loop: the nodes from `start` up to `end`."""

    kind: str  # "kernel", "then", "else" or "loop"
    start: int
    end: int
    merge: int  # the node for which lanes leave it
    parent: Scope | None = None
    loop: Scope | None = None  # the innermost, which may be itself
    other_arm: Scope | None = None  # of a "then"
    joins: int = 0  # a bit for each node of its own that has a `join`; bit `end` for one at its end
    is_left_early: bool = False  # a `break` or `cont` crosses its end

    def inner(self, kind: str, start: int, end: int, merge: int) -> Scope:
        scope = Scope(kind, start, end, merge, self, self.loop)
        if kind == "loop":
            scope.loop = scope
        return scope


def skips_waiting_lanes(node: Node, target: int) -> bool:
    return bool(node.waiting & (1 << target) - 1)


class Nesting:
    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        self._into = [0] * len(nodes)
        self._forks = 0  # the later edge of each divergent branch
        self._parking = 0  # forward edges whose lanes may have to wait
        self._latches: dict[int, list[Node]] = {}
        for node in reversed(nodes):
            for side, target in enumerate(node.targets):
                edge = 1 << 2 * node.index + side
                self._into[target.index] |= edge
                if target.index <= node.index:
                    self._latches.setdefault(target.index, []).append(node)
                elif node.diverges and target.index > node.targets[1 - side].index:
                    self._forks |= edge
                elif skips_waiting_lanes(node, target.index):
                    self._parking |= edge
        self._parking |= self._forks
        self._into_before = [0, *itertools.accumulate(self._into, operator.or_)]

    def loops_at(self, head: int, scope: Scope, refused: set[int]) -> Iterator[Scope]:
        """Outermost first. `refused` has the ends of loops that are to use `goto`."""
        for latch in self._latches.get(head, ()):
            end = latch.index + 1
            if end in refused or (latch.predicate and not latch.diverges):
                continue
            entries, exits = self._crossing(head, end)
            if entries & ~self._into[head] or exits & ~self._into[end]:
                continue
            loop = scope.inner("loop", head, end, end)
            if self._early_exits(loop) & self._from(head, end) & self._parking:  # else `jmpi` does
                yield (scope := loop)

    def then_arm(self, head: Node, scope: Scope) -> Scope | None:
        """The first arm of the `if` that `head` can end with."""
        start, target = sorted(target.index for target in head.targets)
        early = self._early_exits(scope.loop)
        if start != head.index + 1 or self._into[target] & early:
            return None
        exits = self._arm_exits(head, start, target, scope)
        if exits is None:
            return None
        if not exits & ~early & ~self._into[target]:
            sharing = self._into[target] & self._forks & self._from(scope.start, scope.end)
            if scope.loop is None and sharing.bit_count() > 1:
                return None  # one `join` does the work of several `endif`s
            return scope.inner("then", start, min(target, scope.end), target)
        source, side = divmod(lowest(exits & ~early), 2)
        merge = self._nodes[source].targets[side].index
        others = self._arm_exits(head, target, merge, scope) if target < merge else None
        if others is None or target >= scope.end or (exits | others) & ~early & ~self._into[merge]:
            return None
        arm = scope.inner("then", start, target, merge)
        arm.other_arm = scope.inner("else", target, min(merge, scope.end), merge)
        return arm

    def continues(self, loop: Scope, target: int) -> bool:
        """Whether `target` is no more than the loop's `while`."""
        return target == loop.end - 1 > loop.start and not self._nodes[target].instructions

    def _early_exits(self, loop: Scope | None) -> int:
        if loop is None:
            return 0
        last = loop.end - 1
        return self._into[loop.end] | (self._into[last] if self.continues(loop, last) else 0)

    def _arm_exits(self, head: Node, start: int, stop: int, scope: Scope) -> int | None:
        """None if the arm would not lie inside `scope`, or has another way in."""
        end = min(stop, scope.end)
        if start >= end or (stop >= scope.end and stop != scope.merge):
            return None
        entries, exits = self._crossing(start, end)
        own = self._from(head.index, head.index + 1) & self._into[start]
        return exits if entries == own else None

    def _from(self, start: int, end: int) -> int:
        return ((1 << 2 * end) - (1 << 2 * start)) & self._into_before[-1]

    def _crossing(self, start: int, end: int) -> tuple[int, int]:
        """The edges that enter a stretch, and those that leave it."""
        into, out_of = self._into_before[end] ^ self._into_before[start], self._from(start, end)
        return into & ~out_of, out_of & ~into
