"""Chooses the EU's branches for each edge.

`jmpi` moves the thread, so it serves where all lanes go one way and none waits in between. Every
other branch leaves lanes waiting. When it leaves none running, the thread goes to its JIP, which is
the next instruction that may wake some: so no block runs without a lane.

As in Intel's code, a `goto` stays inside its arm or loop, and shares none with a `break` or `cont`.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import attrs

import ir
from gen9.compiler.emit.assembler import Branch, Label, Step
from gen9.compiler.emit.graph import Node
from ir.bit_sets import lowest

_ANY_FLAG = ir.Predicate(ir.PhysicalFlag(0))


@attrs.define(eq=False)
class _Scope:
    """A region of the layout, from node `start` up to `end`: the kernel, an `if` arm, or a loop."""

    kind: str  # "kernel", "then", "else" or "loop"
    start: int
    end: int
    merge: int  # the node for which lanes leave it
    parent: _Scope | None = None
    loop: _Scope | None = None  # the innermost, which may be itself
    other_arm: _Scope | None = None  # of a "then"
    joins: int = 0  # a bit for each node of its own that has a `join`; bit `end` for one at its end
    is_left_early: bool = False  # a `break` or `cont` crosses its end

    def inner(self, kind: str, start: int, end: int, merge: int) -> _Scope:
        scope = _Scope(kind, start, end, merge, self, self.loop)
        if kind == "loop":
            scope.loop = scope
        return scope


def _skips_waiting_lanes(node: Node, target: int) -> bool:
    return bool(node.waiting & (1 << target) - 1)


class _Nesting:
    """Finds the regions of the layout that can be an `if` or a `while` loop.

    Such a region is entered only at its start, and left only for its merge, or by `break` and
    `cont`. Sets of edges are the bits of an int: edge 2n + k goes to target k of node n.
    """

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
                elif _skips_waiting_lanes(node, target.index):
                    self._parking |= edge
        self._parking |= self._forks
        self._into_before = [0, *itertools.accumulate(self._into, operator.or_)]

    def loops_at(self, head: int, scope: _Scope, refused: set[int]) -> Iterator[_Scope]:
        """The loops that start at a node, outermost first. `refused` has ends that use `goto`."""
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

    def then_arm(self, head: Node, scope: _Scope) -> _Scope | None:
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

    def continues(self, loop: _Scope, target: int) -> bool:
        """Whether `target` is no more than the loop's `while`."""
        return target == loop.end - 1 > loop.start and not self._nodes[target].instructions

    def _early_exits(self, loop: _Scope | None) -> int:
        if loop is None:
            return 0
        last = loop.end - 1
        return self._into[loop.end] | (self._into[last] if self.continues(loop, last) else 0)

    def _arm_exits(self, head: Node, start: int, stop: int, scope: _Scope) -> int | None:
        """The edges that leave an arm. None if it would leave `scope`, or has another way in."""
        end = min(stop, scope.end)
        if start >= end or (stop >= scope.end and stop != scope.merge):
            return None
        entries, exits = self._crossing(start, end)
        own = self._from(head.index, head.index + 1) & self._into[start]
        return exits if entries == own else None

    def _from(self, start: int, end: int) -> int:
        return ((1 << 2 * end) - (1 << 2 * start)) & self._into_before[-1]

    def _crossing(self, start: int, end: int) -> tuple[int, int]:
        """The edges that enter a region, and those that leave it."""
        into, out_of = self._into_before[end] ^ self._into_before[start], self._from(start, end)
        return into & ~out_of, out_of & ~into


class _Route(NamedTuple):
    """How all of a node's lanes would get to a target."""

    opcode: str  # "" if they fall into it
    label: Label
    position: int


class _Skip(NamedTuple):
    """A JIP that is not known until every `join` is."""

    scope: _Scope
    waiting: int


def plan_branches(nodes: list[Node]) -> list[tuple[list[Step], list[Step]]]:
    """The labels and branches that stand before each node's instructions, and after them."""
    nesting, refused = _Nesting(nodes), set[int]()
    while True:
        planner = _Planner(nodes, nesting, refused)
        mixed = {s.loop.end for s in planner.scopes if s.loop and s.joins and s.is_left_early}
        if not mixed:
            return planner.steps()
        refused |= mixed


def _inverted(predicate: ir.Predicate) -> ir.Predicate:
    return ir.Predicate(predicate.flag, not predicate.invert, predicate.mode, predicate.group)


def _arrival(scope: _Scope, position: int) -> Label:
    """The label at which waiting lanes wake: before the `join`, if there is one."""
    return Label(("end", scope) if position == scope.end else ("arrival", position))


def _closing(scope: _Scope) -> Label:
    """The label of a region's `else`, `endif` or `while`."""
    return Label(("closing", scope))


def _code(position: int) -> Label:
    return Label(("code", position))


@attrs.define
class _Planner:
    """One attempt at choosing the branches, with some loops `refused` their `while`."""

    nodes: list[Node]
    nesting: _Nesting
    refused: set[int]
    scopes: list[_Scope] = attrs.field(init=False, factory=list)
    _owners: list[_Scope] = attrs.field(init=False, factory=list)  # of each node's `join`
    _closed: list[list[_Scope]] = attrs.field(init=False, factory=list)  # before each node
    _endings: list[list[Step]] = attrs.field(init=False, factory=list)

    def __attrs_post_init__(self) -> None:
        scope = _Scope("kernel", 0, len(self.nodes), len(self.nodes))
        for node in self.nodes:
            self._closed.append([])
            while scope.end == node.index and scope.parent:
                self.scopes.append(scope)
                self._closed[-1].append(scope)
                scope = scope.other_arm or scope.parent
            self._owners.append(scope)
            *_, scope = scope, *self.nesting.loops_at(node.index, scope, self.refused)
            if scope.kind == "loop" and scope.end == node.index + 1:
                self._endings.append(list(self._while(node, scope)))
            elif node.diverges and (arm := self.nesting.then_arm(node, scope)):
                self._endings.append([self._if(node, arm)])
                scope = arm
            else:
                self._endings.append(list(self._ending(node, scope)))

    def steps(self) -> list[tuple[list[Step], list[Step]]]:
        return [
            (list(map(_resolved, self._opening(node))), list(map(_resolved, ending)))
            for node, ending in zip(self.nodes, self._endings, strict=True)
        ]

    def _opening(self, node: Node) -> Iterator[Step]:
        for scope in self._closed[node.index]:
            if scope.kind != "loop":
                yield from self._end_of_arm(scope)
        owner = self._owners[node.index]
        yield _arrival(owner, node.index)
        if owner.joins >> node.index & 1:
            yield Branch("join", None, _Skip(owner, node.waiting))
        yield _code(node.index)

    def _end_of_arm(self, arm: _Scope) -> Iterator[Step]:
        yield _arrival(arm, arm.end)
        if arm.joins >> arm.end & 1:
            yield Branch("join", None, _closing(arm))
        yield _closing(arm)
        if arm.other_arm:
            yield Branch("else", None, _closing(arm.other_arm), _closing(arm.other_arm))
            yield Label(("start", arm.other_arm))
        elif arm.parent:
            later = self.nodes[arm.start].waiting >> arm.end << arm.end
            yield Branch("endif", None, _Skip(arm.parent, later))

    def _if(self, head: Node, arm: _Scope) -> Branch:
        skip = Label(("start", arm.other_arm)) if arm.other_arm else _closing(arm)
        chosen = _choosing(head, head.targets[1].index == arm.start)
        return Branch("if", chosen, skip, _closing(arm.other_arm or arm))

    def _while(self, latch: Node, loop: _Scope) -> Iterator[Step]:
        yield _closing(loop)
        again = _choosing(latch, latch.targets[0].index == loop.end) if latch.predicate else None
        yield Branch("while", again, _code(loop.start))

    def _ending(self, node: Node, scope: _Scope) -> Iterator[Step]:
        routes = [self._route(node, target.index, scope) for target in node.targets]
        if len(routes) == 1:
            yield from self._take(node, scope, routes[0])
        elif routes and not node.diverges:
            yield from self._uniform(node, scope, routes)
        elif routes and node.repeats:
            back = routes[1].position <= node.index
            scope.joins |= 1 << node.index + 1
            after = _arrival(scope, node.index + 1)
            yield Branch("goto.b", _choosing(node, back), after, routes[back].label)
        elif routes:
            far = routes[1].position > routes[0].position
            parked = self._route(node, node.targets[far].index, scope, parks=True)
            yield self._park(node, scope, parked, _choosing(node, far))
            near = routes[not far]
            if near.opcode == "goto":
                yield self._park(node, scope, near, _choosing(node, not far))
            else:
                yield from self._take(node, scope, near)

    def _uniform(self, node: Node, scope: _Scope, routes: list[_Route]) -> Iterator[Step]:
        # The predicated `jmpi` takes the side that it can finish; if both, the one that repeats.
        side = min((0, 1), key=lambda k: (routes[k].opcode != "jmpi", routes[k].position))
        jumped, other = routes[side], routes[1 - side]
        if jumped.opcode == "jmpi":
            yield Branch("jmpi", _choosing(node, side), jumped.label)
            yield from self._take(node, scope, other)
            return
        over = Label(("over", node.index))
        yield Branch("jmpi", _choosing(node, side), over)
        yield from self._take(node, scope, other, falls=False)
        yield over
        yield from self._take(node, scope, jumped)

    def _route(self, node: Node, target: int, scope: _Scope, *, parks: bool = False) -> _Route:
        loop = scope.loop
        if target <= node.index:
            return _Route("jmpi", _code(target), target)
        if loop and target == loop.end:
            return _Route("break", _closing(loop), target + len(self.nodes))
        position = min(target, scope.end)
        parks = parks or _skips_waiting_lanes(node, position)
        if loop and self.nesting.continues(loop, target) and (parks or scope is not loop):
            return _Route("cont", _closing(loop), target + len(self.nodes))
        if parks:
            return _Route("goto", _arrival(scope, position), position)
        wakes = position == scope.end or node.waiting >> position & 1
        label = _arrival(scope, position) if wakes else _code(position)
        return _Route("jmpi" if position > node.index + 1 else "", label, position)

    def _take(
        self, node: Node, scope: _Scope, route: _Route, *, falls: bool = True
    ) -> Iterator[Branch]:
        if route.opcode == "goto":  # a forward one must have a predicate, and no flag is free
            yield self._park(node, scope, route, _ANY_FLAG)
            yield self._park(node, scope, route, _inverted(_ANY_FLAG))
        elif route.opcode in ("break", "cont"):
            yield self._park(node, scope, route, None)
        elif route.opcode or not falls:
            yield Branch("jmpi", None, route.label)

    def _park(self, node: Node, scope: _Scope, route: _Route, lanes: ir.Predicate | None) -> Branch:
        if route.opcode == "goto" and lanes:
            scope.joins |= 1 << route.position
            skip = _Skip(scope, node.waiting | 1 << route.position)
            return Branch("goto", _inverted(lanes), skip, route.label)  # the false lanes leave
        crossed: _Scope | None = scope
        while crossed and not crossed.is_left_early:
            crossed.is_left_early = True
            crossed = None if crossed.kind == "loop" else crossed.parent
        return Branch(route.opcode, lanes, _closing(scope), route.label)


def _choosing(node: Node, side: int) -> ir.Predicate:
    """The predicate of the lanes that go to one of a node's two targets."""
    assert node.predicate
    return _inverted(node.predicate) if side else node.predicate


def _resolved(step: Step) -> Step:
    if isinstance(step, Label) or not isinstance(step.jip, _Skip):
        return step
    scope, waiting = step.jip
    jip: Hashable = None  # with nothing to wake, some lane is always left to go on
    if joins := waiting & scope.joins:
        jip = _arrival(scope, lowest(joins))
    elif scope.parent:
        jip = _closing(scope) if scope.kind == "loop" else _arrival(scope, scope.end)
    return step._replace(jip=jip)
