"""Strongly connected components, with no recursion."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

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
    return len(component) > 1 or component[0] in successors[component[0]]
