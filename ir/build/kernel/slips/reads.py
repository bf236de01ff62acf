"""The places from which the Python that is adding to a kernel took its operands."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ir.build.kernel.slips import places
from ir.build.kernel.slips.bytecode import Expression, Store
from ir.build.kernel.slips.flow import Flow
from ir.build.kernel.slips.places import (
    EVERY,
    MISSING,
    SIZE,
    Activation,
    Place,
    is_container,
    is_ours,
)

_DECLARATIONS = {"buffer", "uniform", "shared", "private"}
_DEEPEST_CALL = 5


class Read(NamedTuple):
    """A load of a place. It is `recent` if it is part of the statement that is running."""

    place: Place
    load: Expression
    run: Activation
    recent: bool
    value: Any
    from_end: bool = False

    @property
    def is_simple(self) -> bool:
        """Whether this reads a name, of something with no Python state inside."""
        is_whole = self.value is MISSING or isinstance(self.value, places.PLAIN)
        return self.load.kind == "name" and (is_whole or is_ours(self.value))


class Reads:
    """Follows expressions back through assignments, Python's tests, arguments and results.

    `frames` are the author's, from the innermost out. `finished` has the last frame of helpers
    that have returned, for the values of their names.
    """

    def __init__(self, frames: Sequence[FrameType], finished: Mapping[Flow, FrameType]) -> None:
        self._runs = [Activation.of(frame) for frame in frames]
        self._finished = finished
        self._waiting: list[tuple[Expression, Activation, bool, bool]] = []
        self._seen: set[tuple[Expression, Activation, bool]] = set()

    def of_statement(self) -> Iterator[Read]:
        """The reads behind the running operation's operands, or the decision that it runs."""
        for run in self._runs:
            assert run.frame
            at = run.flow.position(run.frame)
            self._add_controls(run, at)
            if operation := run.flow.bytecode.operations.get(at):
                if run is self._runs[0]:
                    self._add(operation, run, True, True)
                elif operation.kind == "call":
                    self._add(operation.parts[0], run, True, False)
        return self._follow()

    def of_results(self, run: Activation) -> Iterator[Read]:
        self._add_results(copy.copy(run), True)
        return self._follow()

    def of_test(self, run: Activation, at: int) -> Iterator[Read]:
        self._add(run.flow.bytecode.tests[at], run, False, True)
        return self._follow()

    def of_stores(self, stores: Sequence[Store], run: Activation) -> Iterator[Read]:
        """The reads that some stores take their values from, or that decide that they run."""
        for target, value in stores:
            self._add(value, run, False, True)
            self._add_controls(run, target.at)
        return self._follow()

    def _add(self, e: Expression, run: Activation, recent: bool, whole: bool) -> None:
        """Queues an expression to be followed.

        `whole` is false for the owner of an item or attribute, of which only that is taken.
        """
        if (e.kind != "constant" or isinstance(e.value, CodeType)) and (
            (e, run, whole) not in self._seen
        ):
            self._seen.add((e, run, whole))
            self._waiting.append((e, run, recent, whole))

    def _add_controls(self, run: Activation, at: int) -> None:
        for test in run.flow.controls(at):
            self._add(test, run, False, True)

    def _add_results(self, run: Activation | None, whole: bool) -> bool:
        if run and run.depth <= _DEEPEST_CALL:
            run.frame = self._finished.get(run.flow)
            vars(run).pop("locals", None)
            for result in run.flow.bytecode.results:
                self._add(result, run, False, whole)
        return run is not None

    def _follow(self) -> Iterator[Read]:
        while self._waiting:
            e, run, recent, whole = self._waiting.pop()
            if e.kind in ("name", "attribute", "item"):
                yield from self._load(e, run, recent, whole)
            elif e.kind == "call":
                yield from self._call(e, run, recent, whole)
            elif e.kind == "constant":
                if whole:
                    self._add_results(run.inner(e.value), whole)
            elif e.kind != "text":  # which can only name something
                if e.kind == "chosen":
                    self._add_controls(run, e.at)
                for part in e.parts:
                    self._add(part, run, recent, whole)

    def _load(self, e: Expression, run: Activation, recent: bool, whole: bool) -> Iterator[Read]:
        value = run.value(e)
        if e.kind == "name":
            yield Read(run.place(e.value), e, run, recent, value)
        elif e.kind == "attribute":
            yield from self._attribute(e, run, recent, whole)
        else:
            yield from self._item(e, e.parts[0], e.parts[1], run, recent, whole)
        if whole and not is_ours(value) and not (e.kind == "item" and places.is_array(value)):
            for thing in places.contents([value], objects=False):
                place = Place(places.memory_of(thing), EVERY if is_container(thing) else SIZE)
                yield Read(place, e, run, recent, thing)
        stores, earlier = run.flow.definitions(e)
        for target, stored in stores:
            # An operator that gave a kernel value had its own operands looked at.
            is_same = recent or places.updates_in_place(stored, e.path)
            if not (is_same and is_ours(value) and stored.kind == "binary"):
                self._add(stored, run, False, whole)
                self._add_controls(run, target.at)
        if earlier and e.kind == "name":
            self._add_argument(e.value, run, whole)
        elif earlier:
            self._add_feeds(run.value(e.parts[0]), e.value, e, run)
        if whole and is_container(value):
            self._add_feeds(value, None, e, run)

    def _add_feeds(self, owner: Any, attribute: str | None, e: Expression, run: Activation) -> None:
        """Adds what the live frames have put into an object before a load takes from it."""
        if owner is MISSING or is_ours(owner):
            return
        is_fixed = e.kind == "item" and e.parts[1].kind == "constant"
        for live in self._runs:
            assert live.frame
            now = e.at if live is run else live.flow.position(live.frame)
            for target, value in live.flow.feeds.get(attribute, ()):
                if target.at < now and live.value(target.parts[0]) is owner:
                    key = target.parts[-1]
                    if not (is_fixed and key.kind == "constant" and key.value != e.parts[1].value):
                        self._add(value, live, False, True)

    def _add_argument(self, name: str, run: Activation, whole: bool) -> None:
        if name in run.flow.own and name in places.parameters_of(run.flow.code):
            if not run.caller and run in self._runs[:-1]:
                self._find_arguments(run, self._runs[self._runs.index(run) + 1])
            if run.caller and name in run.arguments:
                self._add(run.arguments[name], run.caller, False, whole)
        elif name in run.flow.code.co_freevars:
            for outer in [run.outer] if run.outer else self._runs:
                if outer.flow is run.flow.outer and outer.frame:
                    at = outer.flow.position(outer.frame)
                    self._add(outer.flow.load_at(at, name), outer, False, whole)

    @staticmethod
    def _find_arguments(run: Activation, caller: Activation) -> None:
        assert caller.frame
        site = caller.flow.bytecode.operations.get(caller.flow.position(caller.frame))
        if site is None:
            return
        run.caller, run.arguments = caller, dict.fromkeys(places.parameters_of(run.flow.code), site)
        if site.kind != "call" and len(site.parts) == 1:  # a `with` or a `for`, over a generator
            site = site.parts[0]
        if site.kind == "call":
            bound = caller.call(caller.value(site.parts[0]), site.parts[1:], site.value)
            if bound and bound.flow is run.flow:
                run.arguments = bound.arguments

    def _attribute(
        self, e: Expression, run: Activation, recent: bool, whole: bool
    ) -> Iterator[Read]:
        owner = run.value(e.parts[0])
        self._add(e.parts[0], run, recent, is_container(owner) and whole)
        if owner is MISSING or (not recent and _varies(e.parts[0], run)):
            yield Read(Place(MISSING, e.value), e, run, False, MISSING)
        if owner is not MISSING and not is_ours(owner):
            self._add_results(run.call(places.special_method(owner, e.value, "fget"), []), whole)
            place = places.holder_of(owner, e.value)
            yield Read(place, e, run, recent, place.read())

    def _item(
        self,
        e: Expression,
        container: Expression,
        key: Expression,
        run: Activation,
        recent: bool,
        whole: bool,
    ) -> Iterator[Read]:
        owner = run.value(container)
        self._add(container, run, recent, owner is MISSING and whole)
        self._add(key, run, recent, True)
        if is_container(owner):
            index = run.value(key) if recent or not _varies(key, run) else MISSING
            place = places.item_place(owner, index)
            from_end = isinstance(index, int) and index < 0
            yield Read(place, e, run, recent, place.read(), from_end)
            if not recent and _varies(container, run):
                self._add(container, run, recent, whole)
        elif owner is not MISSING and not is_ours(owner):
            self._add_results(run.call(places.special_method(owner, "__getitem__"), [key]), whole)

    def _call(self, e: Expression, run: Activation, recent: bool, whole: bool) -> Iterator[Read]:
        function, *arguments = e.parts
        is_method = function.kind == "attribute"
        receiver = run.value(function.parts[0]) if is_method else MISSING
        if isinstance(receiver, dict) and function.value in ("get", "setdefault") and arguments:
            yield from self._item(e, function.parts[0], arguments[0], run, recent, whole)
        elif self._add_results(run.call(run.value(function), arguments, e.value), whole):
            self._add(function, run, recent, False)
            return
        elif function.path == "getattr" and isinstance(name := run.value(e.parts[:3][-1]), str):
            load = Expression("attribute", e.at, (arguments[0],), name)
            yield from self._attribute(load, run, recent, whole)
        else:
            self._add(function.parts[0] if is_method else function, run, recent, True)
        if e.value and "name" in e.value:
            del arguments[e.value.index("name") - len(e.value)]
        elif is_method and function.value in _DECLARATIONS:
            del arguments[:1]
        for argument in arguments:
            self._add(argument, run, recent, True)


def operations(
    run: Activation, positions: Iterable[int], seen: set[Flow]
) -> Iterator[tuple[Activation, int, Expression]]:
    """The operations of some code, and those of the author's helpers that it calls."""
    for at in sorted(positions):
        if e := run.flow.bytecode.operations.get(at):
            yield run, at, e
            inner = e.at == at and e.kind == "call" and _callee(run, e)
            if inner and inner.flow not in seen and inner.depth <= _DEEPEST_CALL:
                seen.add(inner.flow)
                yield from operations(inner, inner.flow.bytecode.operations, seen)


def _callee(run: Activation, call: Expression) -> Activation | None:
    return run.call(run.value(call.parts[0]), call.parts[1:], call.value)


def decides_code(run: Activation, test: int) -> bool:
    """Whether the outcome of a test decides that something is added to the kernel."""
    for each, at, e in operations(run, run.flow.arms(test), set()):
        if store := each.flow.bytecode.stores.get(at):
            taken = store.target.parts[:1]
        elif e.kind == "call":
            taken = e.parts[0].parts if e.parts[0].kind == "attribute" else e.parts[:1]
        else:
            taken = e.parts[: {"item": 1, "binary": 2}.get(e.kind, 0)]
        if any(places.is_of_kernel(each.value(part)) for part in taken):
            return True
    return False


def _varies(e: Expression, run: Activation) -> bool:
    """Whether an expression may have given something else than it would now."""
    names = (load for load in run.flow.inputs(e) if load.kind == "name")
    return any(
        len(stores := run.flow.stores.get(load.path, {})) > 1
        or any(store.value.at in run.flow.bytecode.tests for store in stores.values())
        for load in names
    )
