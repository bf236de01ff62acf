"""The paths through a kernel: where they part and meet, and what Python's variables hold on each.

A variable holds an immutable value. Every assignment is noted on a trail, so a jump can list what
has changed on its path, and the next path can start afresh. Where paths meet, a variable that
differs gets a register, and each path a copy into it.
"""

from __future__ import annotations

import contextlib
import copy
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs

from ir.build.kernel.arithmetic import copy_opcode
from ir.build.kernel.draft import Cell, Node, Scope, Source, Step, Use, misuse
from ir.build.kernel.operands import fresh, read
from ir.build.kernel.values import Value, wrap
from ir.build.python.numbers import Number, Numbers
from ir.build.python.shapes import (
    PARTLY_SET,
    UNSET,
    Shape,
    Unusable,
    allocate,
    identity_of,
    join,
    pair_up,
    shape_of,
)
from ir.location import Location, caller_location


class Names(dict[str, Any]):
    """The variables of one call. Those of a call that has ended matter only to its closures."""

    has_ended = False


class Slot:
    """A variable, or an item of a list or a dict."""

    __slots__ = ("key", "owner")

    def __init__(self, owner: Any, key: Any) -> None:
        self.owner, self.key = owner, key

    def __hash__(self) -> int:
        return hash((id(self.owner), self.key))

    def __eq__(self, other: Any) -> bool:
        return self.owner is other.owner and bool(self.key == other.key)

    @property
    def name(self) -> str:
        return self.key if isinstance(self.key, str) and self.key.isidentifier() else ""

    def get(self) -> Any:
        owner = self.owner
        return owner.get(self.key, UNSET) if isinstance(owner, dict) else owner[self.key]

    def put(self, value: object) -> None:
        if value is UNSET:
            self.owner.pop(self.key, None)
        else:
            self.owner[self.key] = value


Entry: TypeAlias = tuple[Slot, Any]  # of the trail: a variable, and what it held before


@attrs.define(eq=False)
class Arrival:
    """One path to a label: its last block, what it has changed, and the scopes that it opened."""

    node: Node
    changes: dict[Slot, Any]
    scopes: list[Scope]

    def items(self, sequence: Sequence[Any]) -> list[Any]:
        return [self.changes.get(Slot(sequence, n), item) for n, item in enumerate(sequence)]


@attrs.define(eq=False)
class Label:
    """A place further on where paths meet, and how things stood where they parted."""

    node: Node
    origin: Node | None
    trail: int
    depth: int
    control: object
    waiting: int
    undos: int
    arrivals: list[Arrival] = attrs.Factory(list)
    entrance: Node | None = None  # the block that `break` leads to, if that is an earlier one
    is_next: bool = False  # the only path has reached it while building, so it needs no block
    partly_set: set[Slot] = attrs.Factory(set)
    _followed: list[Entry] = attrs.Factory(list)
    _changed: dict[Slot, int] = attrs.Factory(dict)  # with its first place in `_followed`

    def follow(self, trail: list[Entry]) -> Iterable[Slot]:
        """The variables that the current path has changed, and that may have a value here.

        It reads only the new part of the trail, so that many jumps take linear time.
        """
        followed, changed, start = self._followed, self._changed, self.trail
        if not self.arrivals:
            self.partly_set.clear()
        while followed and not (
            self.arrivals
            and start + len(followed) <= len(trail)
            and trail[start + len(followed) - 1] is followed[-1]
        ):
            slot, _ = followed.pop()
            if changed.get(slot) == len(followed):
                del changed[slot]
        for entry in trail[start + len(followed) :]:
            slot, old = entry
            if slot in changed or slot in self.partly_set or _has_ended(slot):
                pass
            elif self.arrivals and old is UNSET and slot not in self.arrivals[0].changes:
                self.partly_set.add(slot)
            else:
                changed[slot] = len(followed)
            followed.append(entry)
        return changed


Undo: TypeAlias = Callable[[], object]


class Paths:
    """The blocks of a kernel, and the state of its Python along the path that is being built.

    `control` stands for the run-time conditions on the path: two pieces of code that have the same
    one run equally often.
    """

    def __init__(self, numbers: Numbers) -> None:
        self.numbers, self.draft, self.routine = numbers, numbers.draft, numbers.draft.routine
        self.control = self.always = object()
        self.trail: list[Entry] = []
        self.undos: list[Undo] = []  # for the changes that no path needs to take back
        self.assigned_at: dict[Slot, Location | None] = {}
        self._waiting = 0  # the paths that have jumped to a label which is not yet placed
        self._births: dict[int, tuple[object, object, int]] = {}
        self._copied: dict[int, object] = {}
        self._copies: set[Step] = set()

    # Python's state.

    def adopt(self, thing: Any) -> Any:
        """Notes that an object was made on this path."""
        if id(thing) not in self._births:
            self._births[id(thing)] = thing, self.control, len(self.undos)
            self.undos.append(functools.partial(self._births.pop, id(thing)))
        return thing

    def is_own(self, thing: object) -> bool:
        """Whether the kernel's code made an object."""
        return id(thing) in self._births

    def is_newer(self, thing: object, label: Label) -> bool:
        """Whether an object was made after the paths to a label parted."""
        return self.is_own(thing) and self._births[id(thing)][2] >= label.undos

    def note_copy(self, items: object) -> None:
        """Notes that a list has a copy which Python would not make, so that neither may change."""
        if id(items) not in self._copied:
            self._copied[id(items)] = items
            self.undos.append(functools.partial(self._copied.pop, id(items)))

    def is_settled(self, thing: object) -> bool:
        """Whether a change to an object happens just once in its life, whatever the run does."""
        if id(thing) in self._copied:
            raise misuse(
                "this list is one of several that a name may hold at run time, so it cannot "
                "change; assign to the items of one list throughout, or make a new list"
            )
        return self._births.get(id(thing), (None, self.always))[1] is self.control

    def assign(self, slot: Slot, value: object) -> None:
        if isinstance(slot.owner, Names) or not self.is_settled(slot.owner):
            self.trail.append((slot, slot.get()))
        else:
            self.undos.append(functools.partial(slot.put, slot.get()))
        slot.put(value)

    def changes_since(self, mark: int) -> dict[Slot, Any]:
        return {slot: slot.get() for slot, _ in self.trail[mark:] if not _has_ended(slot)}

    def take_back(self, mark: int) -> None:
        while len(self.trail) > mark:
            slot, old = self.trail.pop()
            slot.put(old)

    def undo(self, trail: int = 0, undos: int = 0) -> None:
        """Puts Python's objects back as they were at some point, by default before the kernel."""
        self.take_back(trail)
        while len(self.undos) > undos:
            self.undos.pop()()

    def blame(self, shape: Unusable, slot: Slot) -> Unusable:
        """Gives an error the name of its variable, and for a clash of types, its assignment."""
        if shape is UNSET or shape.name != UNSET.name:
            return shape
        name = repr(slot.name) if slot.name else "this value"
        is_clash = not shape.reason.startswith("is set")
        return Unusable(shape.reason, name, self.assigned_at.get(slot) if is_clash else None)

    def checkpoint(self) -> Undo:
        """Gives a function that takes back all that is built, declared or assigned from now on."""
        routine, k, numbers = self.routine, self.numbers.k, self.numbers
        node, entry = routine.current(), routine.nodes[0]
        lists: list[list[Any]] = [routine.nodes, routine.loops, numbers.widened]
        lengths = [len(items) for items in lists]
        steps = {block: len(block.steps) for block in (node, entry)}
        trail, undos, depth = len(self.trail), len(self.undos), len(routine.scopes)
        state = self.control, self._waiting, node.merges, dict(routine.uniforms)
        tables: list[dict[Any, Any]] = [vars(k._declared), k._names, k._bindings]
        declared = [{key: _shallow(item) for key, item in table.items()} for table in tables]
        # The builder must not reuse an offset that was computed in code that is taken back.
        routine.open_scope("loop", caller_location())

        def restore() -> None:
            self.undo(trail, undos)
            for block in {node, entry, *routine.nodes[lengths[0] :]}:
                for step in block.steps[steps.get(block, 0) :]:
                    _forget_reads(step.sources)
                del block.steps[steps.get(block, 0) :]
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            self.close_scopes(depth)
            self.control, self._waiting, node.merges, routine.uniforms = state
            node.exit = routine.undecided = None
            for table, saved in zip(tables, declared, strict=True):
                table.clear()
                table.update(saved)

        return restore

    # Blocks.

    def close_scopes(self, depth: int) -> None:
        while len(self.routine.scopes) > depth:
            self.routine.close_scope()

    def start(self, node: Node, what: str) -> None:
        """Goes on in a block that only some invocations reach, or reach many times."""
        self.routine.nodes.append(node)
        self.routine.open_scope(what, node.location)
        self.control = object()

    def label(self, name: str) -> Label:
        origin, depth = self.routine.current(), len(self.routine.scopes)
        node = Node(name, caller_location())
        return Label(
            node, origin, len(self.trail), depth, self.control, self._waiting, len(self.undos)
        )

    def arrive(self, label: Label) -> None:
        """Notes that the current block leads to a label. The caller ends the block."""
        scopes = self.routine.scopes[label.depth :]
        changes = {slot: slot.get() for slot in label.follow(self.trail)}
        label.arrivals.append(Arrival(self.routine.current(), changes, scopes))
        self._waiting += 1
        self.undos.append(label.arrivals.pop)

    def jump(self, label: Label, through: Node | None = None) -> None:
        """Ends the path at a label, or at a block that falls through to it."""
        if not label.arrivals and self.control is label.control:
            label.is_next = True
            return
        self.arrive(label)
        self.routine.go([through or label.node], (), caller_location())

    def branch(self, condition: Value | bool, otherwise: Node, merge: Node) -> Node:
        """Ends the block with a selection, and gives the block for where the condition holds."""
        routine, location = self.routine, caller_location()
        flag = read(self.draft, condition, bool)
        if routine.current().merges:  # a loop's head cannot also head a selection
            routine.enter(Node("body", location))
        routine.current().merges = (merge,)
        then = Node("then", location)
        routine.go([then, otherwise], (flag,), location)
        return then

    def jump_if(self, condition: Value, label: Label) -> None:
        """Ends the path at a label where a condition holds."""
        skip = self.label("endif")
        self.arrive(skip)
        self.start(self.branch(condition, skip.node, skip.node), "if")
        self.jump(label)
        self.place(skip)

    def place(self, label: Label, inner: Sequence[Node] = (), *, always: bool = False) -> bool:
        """Goes on at a label, once every path has ended, and gives whether any comes to it.

        The `inner` merge blocks come first, and fall through to it.
        """
        if label.is_next or not (label.arrivals or always):
            return label.is_next
        routine, arrivals = self.routine, label.arrivals
        self.take_back(label.trail)
        self.close_scopes(label.depth)
        first, *others = *inner, label.node
        routine.nodes.append(first)
        for node in others:
            routine.enter(node)
        self._waiting -= len(arrivals)
        self.control = label.control
        for scopes in zip(*(arrival.scopes for arrival in arrivals), strict=False):
            if len(set(scopes)) > 1:
                break
            scopes[0].open = True  # every path comes through it, so its values are still there
            routine.scopes.append(scopes[0])
        if self._waiting > label.waiting:  # some invocations are skipping what comes next
            routine.open_scope("branch", label.node.location)
            self.control = object()
        changed: dict[Slot, list[Arrival]] = {}
        for arrival in arrivals:
            for slot in arrival.changes:
                if not _has_ended(slot):
                    changed.setdefault(slot, []).append(arrival)
        merged = {slot: self._merge(label, slot, by) for slot, by in changed.items()}
        merged |= {s: self.blame(PARTLY_SET, s) for s in label.partly_set if not _has_ended(s)}
        for slot, value in merged.items():
            if id(slot.owner) in self._copied:  # it cannot change now, but it did before the copy
                self.trail.append((slot, slot.get()))
                slot.put(value)
            else:
                self.assign(slot, value)
        return bool(arrivals)

    def _merge(self, label: Label, slot: Slot, changers: list[Arrival]) -> Any:
        """What a variable holds at a label."""
        ways = [(arrival, arrival.changes[slot]) for arrival in changers]
        if len(changers) < len(label.arrivals):
            old = slot.get()
            if label.origin and isinstance(slot.owner, Names) and not isinstance(old, tuple | list):
                ways.insert(0, (Arrival(label.origin, {}, []), old))
            else:
                ways = [(arrival, arrival.changes.get(slot, old)) for arrival in label.arrivals]
        if len({identity_of(value) for _, value in ways}) == 1:
            return ways[0][1]
        shapes = (shape_of(self.numbers, value, arrival.items) for arrival, value in ways)
        shape = functools.reduce(functools.partial(join, self.numbers), shapes)
        if isinstance(shape, Unusable):
            return self.blame(shape, slot)
        merged = allocate(self.numbers, shape, slot.name)
        for arrival, value in ways:
            with self._appending_to(arrival.node):
                self.copy([(shape, merged, value)], arrival.items)
        return merged

    @contextlib.contextmanager
    def _appending_to(self, node: Node) -> Iterator[None]:
        self.routine.nodes.append(Node(node.name, node.location, steps=node.steps))
        try:
            yield
        finally:
            self.routine.nodes.pop()

    def copy(
        self, moves: Iterable[tuple[Shape, Any, Any]], items: Callable[[Any], Any] = list
    ) -> None:
        """Copies things into the registers that were allocated for their shapes, all at once."""
        lists: list[Any] = []
        pairs = [
            (target, self._source(thing, target))
            for move in moves
            for target, thing in pair_up(*move, items, lists)
        ]
        for copied in lists:
            self.note_copy(copied)
        pairs = [(to, source) for to, source in pairs if _cell(source) is not to.cell]
        targets = {target.cell for target, _ in pairs}
        for n, (target, source) in enumerate(pairs):
            if _cell(source) in targets:
                pairs[n] = target, self._emit_copy(fresh(target.type, caller_location()), source)
        for target, source in pairs:
            self._emit_copy(target, source)

    def _source(self, thing: Any, target: Use) -> Source:
        if isinstance(thing, Value) and thing._scope:
            thing = _unscoped(thing)
        return read(self.draft, thing, target.type)

    def _emit_copy(self, target: Use, source: Source) -> Use:
        steps = self.routine.current().steps
        location = steps[-1].location if steps else caller_location()
        self.draft.emit(copy_opcode(target.type), (target,), (source,), location)
        self._copies.add(steps[-1])
        return target

    def remove_unread_copies(self) -> None:
        """Removes the copies for variables that nothing reads after the paths have met."""
        nodes = self.routine.nodes
        copies = [step for node in nodes for step in node.steps if step in self._copies]
        reads = Counter(_cell(step.sources[0]) for step in copies)
        unread: dict[Cell | None, list[Step]] = {}
        for step in copies:
            unread.setdefault(step.results[0].cell, []).append(step)
        needed = [cell for cell in unread if cell and cell.reads > reads[cell]]
        while needed:
            needed += filter(None, (_cell(s.sources[0]) for s in unread.pop(needed.pop(), ())))
        dead = {step for steps in unread.values() for step in steps}
        for step in dead:
            _forget_reads(step.sources)
        for node in nodes:
            node.steps = [step for step in node.steps if step not in dead]


def _has_ended(slot: Slot) -> bool:
    return isinstance(slot.owner, Names) and slot.owner.has_ended


def _unscoped(value: Value) -> Value:
    moved = wrap(value)
    if isinstance(value, Number):
        moved = value._numbers.make(moved, value._bounds)
    vars(moved).update(_scope=None)
    return moved


def _shallow(thing: object) -> object:
    return copy.copy(thing) if isinstance(thing, list | dict | set) else thing


def _cell(source: Source) -> Cell | None:
    return source.cell if isinstance(source, Use) else None


def _forget_reads(sources: Iterable[Source]) -> None:
    for cell in filter(None, map(_cell, sources)):
        cell.reads -= 1
