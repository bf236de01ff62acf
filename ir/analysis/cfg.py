"""Control-flow graphs: dominators, natural loops and strongly connected components.

A block is known by its place in the layout. Nothing here recurses, so no graph is too deep.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from ir.blocks import Block


class FlowGraph:
    """The paths that lanes can take from block 0, with their dominator tree.

    It is shared, so do not change its lists.
    """

    def __init__(self, successors: Sequence[Sequence[int]]) -> None:
        self.successors = successors
        self.immediate = Dominators(successors).immediate  # of each reachable block but the entry
        children: list[list[int]] = [[] for _ in successors]
        for block in _postorder(successors)[:-1]:
            children[self.immediate[block]].append(block)
        # The reachable blocks. Each is followed by those that it dominates, and follows its
        # predecessors, but for those that close a cycle.
        self.order: list[int] = []
        self.rank = [-1] * len(successors)  # the place in that order
        stack = [0]
        while stack:
            block = stack.pop()
            self.rank[block] = len(self.order)
            self.order.append(block)
            stack += children[block]
        self._last = list(self.rank)
        for block in reversed(self.order):
            if children[block]:
                self._last[block] = self._last[children[block][0]]
        self.unreachable = [block for block, rank in enumerate(self.rank) if rank < 0]
        self.predecessors: list[list[int]] = [[] for _ in successors]  # reachable, one per edge
        for block in self.order:
            for target in successors[block]:
                self.predecessors[target].append(block)

    def dominates(self, above: int, below: int) -> bool:
        """Whether `below` is reachable, and only through `above`. A block dominates itself."""
        return 0 <= self.rank[above] <= self.rank[below] <= self._last[above]

    @functools.cached_property
    def frontiers(self) -> list[list[int]]:
        """Each block's dominance frontier: where paths from it first meet paths that avoid it."""
        frontiers: list[list[int]] = [[] for _ in self.successors]
        for block in self.order:
            for above in self.predecessors[block]:
                while above != self.immediate.get(block, -1) and frontiers[above][-1:] != [block]:
                    frontiers[above].append(block)
                    above = self.immediate.get(above, -1)
        return frontiers


def flow_graph(blocks: Sequence[Block]) -> FlowGraph:
    """The control-flow graph of some blocks, which is cached."""
    place = {block.name: number for number, block in enumerate(blocks)}
    return _graph_of(tuple([tuple([place[e.target] for e in block.edges]) for block in blocks]))


# Most passes leave the graph as it is.
_graph_of = functools.lru_cache(maxsize=8)(FlowGraph)


def _postorder(successors: Sequence[Sequence[int]]) -> list[int]:
    order, seen = [], {0}
    path = [(0, reversed(successors[0]))]
    while path:
        for target in path[-1][1]:
            if target not in seen:
                seen.add(target)
                path.append((target, reversed(successors[target])))
                break
        else:
            order.append(path.pop()[0])
    return order


class Loops:
    """The natural loops of a graph and their nesting.

    A loop is known by its head block, and a cycle with several ways in is not a loop.
    """

    def __init__(self, graph: FlowGraph) -> None:
        self.heads: list[int] = []  # inner loops first
        self.innermost: list[int | None] = [None] * len(graph.successors)  # by block
        self.parent: dict[int, int | None] = {}
        self._outermost = list(range(len(graph.successors)))  # found so far, as a union-find
        for head in reversed(graph.order):
            pending = [block for block in graph.predecessors[head] if graph.dominates(head, block)]
            if not pending:
                continue
            self.heads.append(head)
            self.innermost[head], self.parent[head] = head, None
            while pending:
                block = self._find(pending.pop())
                if block == head:
                    continue
                self._outermost[block] = head
                if block in self.parent:
                    self.parent[block] = head
                else:
                    self.innermost[block] = head
                pending += graph.predecessors[block]

    def _find(self, block: int) -> int:
        above = self._outermost
        while above[block] != block:
            above[block] = above[above[block]]
            block = above[block]
        return block


loops_of = functools.lru_cache(maxsize=8)(Loops)


class Dominators:
    """The dominators of a graph whose root is node 0, by Lengauer and Tarjan's algorithm."""

    def __init__(self, successors: Sequence[Sequence[int]]) -> None:
        order, parents = _depth_first(successors)
        rank = {node: at for at, node in enumerate(order)}
        predecessors: list[list[int]] = [[] for _ in order]
        for at, node in enumerate(order):
            for successor in successors[node]:
                predecessors[rank[successor]].append(at)
        immediate = _immediate_dominators(parents, predecessors)
        self.immediate = {order[at]: order[immediate[at]] for at in range(1, len(order))}

        # Numbers the tree so that the nodes that one dominates are a range.
        sizes = [1] * len(order)
        for at in range(len(order) - 1, 0, -1):
            sizes[immediate[at]] += sizes[at]
        free = [1] * len(order)
        self._ranges = {0: range(len(order))}
        for at in range(1, len(order)):
            start = free[immediate[at]]
            free[immediate[at]] += sizes[at]
            free[at] = start + 1
            self._ranges[order[at]] = range(start, start + sizes[at])

    def dominates(self, above: int, below: int) -> bool:
        """Whether every path to `below` passes `above`, which holds if there is no path."""
        ranges = self._ranges
        return below not in ranges or ranges[below].start in ranges.get(above, ())


def _depth_first(successors: Sequence[Sequence[int]]) -> tuple[list[int], list[int]]:
    """The nodes in preorder, and the place in that order of each one's parent."""
    order: list[int] = []
    parents: list[int] = []
    seen: set[int] = set()
    stack = [(0, 0)]
    while stack:
        node, parent = stack.pop()
        if node not in seen:
            seen.add(node)
            stack += ((successor, len(order)) for successor in successors[node])
            order.append(node)
            parents.append(parent)
    return order, parents


def _immediate_dominators(parents: list[int], predecessors: list[list[int]]) -> list[int]:
    count = len(parents)
    semi, best = list(range(count)), list(range(count))
    ancestor, immediate = [-1] * count, [0] * count
    waiting: list[list[int]] = [[] for _ in parents]

    def lowest_above(start: int) -> int:
        path, node = [], start
        while ancestor[node] >= 0 and ancestor[ancestor[node]] >= 0:
            path.append(node)
            node = ancestor[node]
        for node in reversed(path):
            above = ancestor[node]
            if semi[best[above]] < semi[best[node]]:
                best[node] = best[above]
            ancestor[node] = ancestor[above]
        return best[start]

    for node in range(count - 1, 0, -1):
        semi[node] = min(semi[lowest_above(before)] for before in predecessors[node])
        waiting[semi[node]].append(node)
        parent = ancestor[node] = parents[node]
        for other in waiting[parent]:
            lowest = lowest_above(other)
            immediate[other] = lowest if semi[lowest] < semi[other] else parent
        waiting[parent].clear()
    for node in range(1, count):
        if immediate[node] != semi[node]:
            immediate[node] = immediate[immediate[node]]
    return immediate


_DONE = -1


def components(successors: Sequence[Sequence[int]], roots: Iterable[int]) -> list[list[int]]:
    """The components that `roots` reach, each before those that it has an edge to (Tarjan)."""
    found: list[list[int]] = []
    stack: list[int] = []
    low: dict[int, int] = {}  # the deepest place on the stack that a node is known to reach
    for root in roots:
        if root in low:
            continue
        low[root] = 0
        stack.append(root)
        path = [(root, 0, iter(successors[root]))]
        while path:
            node, depth, pending = path[-1]
            for successor in pending:
                if successor not in low:
                    low[successor] = len(stack)
                    path.append((successor, len(stack), iter(successors[successor])))
                    stack.append(successor)
                    break
                if low[successor] != _DONE:
                    low[node] = min(low[node], low[successor])
            else:
                path.pop()
                if low[node] == depth:
                    found.append(sorted(stack[depth:]))
                    del stack[depth:]
                    low.update(dict.fromkeys(found[-1], _DONE))
                else:
                    parent = path[-1][0]
                    low[parent] = min(low[parent], low[node])
    return found[::-1]


def is_cycle(component: Sequence[int], successors: Sequence[Sequence[int]]) -> bool:
    """Whether a strongly connected component has a path from a node to itself."""
    return len(component) > 1 or component[0] in successors[component[0]]
