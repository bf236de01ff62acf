"""The places that a block's Python may change, found before it runs, and how they then differ.

Only these are watched, so a block costs nothing for the state that it leaves alone.
"""

from __future__ import annotations

import builtins
import collections
import copy
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any, TypeAlias

import attrs

from ir.build.kernel.slips import places
from ir.build.kernel.slips.bytecode import Expression, Store
from ir.build.kernel.slips.places import (
    EVERY,
    MISSING,
    SIZE,
    Activation,
    Place,
    is_container,
    is_ours,
)
from ir.location import Location

Change: TypeAlias = tuple[Any, Any, Any]  # a key, its old value and its new one

_GROWING = {"append", "extend", "add"}
_CHANGING = _GROWING | {"pop", "insert", "remove", "clear", "sort", "reverse", "fill", "put"}
_CHANGING |= {"update", "popitem", "discard", "appendleft", "extendleft", "popleft", "rotate"}
_CHANGING |= {"subtract", "__setitem__", "__delitem__", "__iadd__"}
_DEEPEST_CALL = 8
_MOST_CALLS = 200
_SMALL = 256  # items, in a container that is always copied
_TAIL = 8


@attrs.define(eq=False)
class Watch:
    """A place, what it held when a block began, and the first code in the block that writes it."""

    place: Place
    label: str
    run: Activation
    store: Store
    origin: tuple[Activation, int]  # the block's own statement that leads to the store
    is_name: bool = False
    is_assigned: bool = False  # the store is an assignment, and surely to this owner
    old: Any = MISSING
    default: Any = MISSING  # what the class gives for an attribute that the object lacks
    stores: list[Store] = attrs.field(init=False)  # with the later ones in the same code

    def __attrs_post_init__(self) -> None:
        self.stores = [self.store]

    def read(self) -> Any:
        value = self.run.read(self.place.key) if self.is_name else self.place.read()
        return self.default if value is MISSING else value

    @property
    def location(self) -> Location:
        flow = self.run.flow
        return Location(flow.code.co_filename, flow.line(self.store.target.at))

    @property
    def is_call(self) -> bool:
        """Whether the write is a call, such as `append`, and no assignment."""
        return self.store.value.at == self.store.target.at

    @property
    def accumulates(self) -> bool:
        """Whether the store makes its value from what was there."""
        target, value = self.store
        path = target.path or (target.parts[0].path if target.parts else None)
        return any(load.path == path for load in self.run.flow.inputs(value))

    def changes(self) -> Iterator[Change]:
        """The items of the place that differ from what they were when the block began."""
        (owner, key), old = self.place, self.old
        if key is not EVERY:
            if not is_same(old, new := self.read()):
                yield key, old, new
            return
        if old is MISSING:  # it was too large to copy
            yield EVERY, old, owner
        elif isinstance(owner, dict):
            pairs = (
                (k, old.get(k, MISSING), dict.get(owner, k, MISSING)) for k in {**old, **owner}
            )
            yield from (pair for pair in pairs if not is_same(*pair[1:]))
        elif isinstance(owner, set) or places.is_array(owner):
            if old != (owner if isinstance(owner, set) else owner.tobytes()):
                yield EVERY, old, owner
        else:
            for index, (was, now) in enumerate(zip(old, owner, strict=False)):
                if was is not now and not is_same(was, now):
                    yield index, was, now


def is_same(old: Any, new: Any) -> bool:
    """Whether a kernel would be built alike from either of two Python values."""
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(is_same, old, new))
    if isinstance(old, places.PLAIN) or places.is_number(old):
        return bool(old == new or (old != old and new != new))
    return is_ours(old) and hasattr(old, "_source") and old._source == new._source


def is_variable(thing: object) -> bool:
    return is_ours(thing) and getattr(thing, "_changes", False)


class Copier:
    """Copies containers, in time that stays linear in the number of blocks."""

    def __init__(self) -> None:
        self._credit = 4_000_000

    def copy(self, container: Any) -> Any:
        """The items as they are now, or `MISSING` if that would cost too much."""
        size = container.size if places.is_array(container) else len(container)
        if size > _SMALL:
            if size > self._credit:
                return MISSING
            self._credit -= size
        if places.is_array(container):
            return container.tobytes()
        return dict(container) if isinstance(container, dict) else copy.copy(container)


class Writes:
    """Collects the watches of one block."""

    _origin: tuple[Activation, int]

    def __init__(self, copier: Copier) -> None:
        self.watches: dict[tuple[int, Any], Watch] = {}
        self._copier = copier
        self._followed: set[object] = set()

    def add_body(self, run: Activation, entry: int) -> None:
        """Adds what follows an entry in a live frame, or with -1, a whole function."""
        run.pending = run.flow.body(entry)
        for effect in run.flow.effects(entry):
            self._origin = run, effect.target.at if isinstance(effect, Store) else effect.at
            self._add_effect(run, effect)
        run.pending = ()

    def add_calls(self, run: Activation, since: int) -> None:
        """Adds the calls that stand between a position and where a live frame is now."""
        assert run.frame
        for at in range(since + 1, run.flow.position(run.frame)):
            call = run.flow.bytecode.operations.get(at)
            if call and call.kind == "call" and not run.flow.controls(at):
                self._origin = run, at
                self._follow(run.call(run.value(call.parts[0]), call.parts[1:], call.value))

    def add_past_stores(self, run: Activation) -> None:
        """Adds the stores that a live frame has surely made on its way to where it is now."""
        assert run.frame
        for at, store in run.flow.bytecode.stores.items():
            if at < run.flow.position(run.frame) and not run.flow.controls(at):
                self._origin = run, at
                self._add_store(run, store)

    def _add_effect(self, run: Activation, effect: Store | Expression) -> None:
        if isinstance(effect, Store):
            self._add_store(run, effect)
        elif effect.kind == "call":
            self._add_call(run, effect)
        else:
            self._follow(run.inner(effect.value))

    def _follow(self, run: Activation | None) -> None:
        if run is None or run.depth > _DEEPEST_CALL or len(self._followed) > _MOST_CALLS:
            return
        given = [run.caller.value(e) for e in run.arguments.values()] if run.caller else []
        key = (
            run.flow,
            *map(id, run.cells.values()),
            *(None if is_ours(x) else id(x) for x in given),
        )
        if key not in self._followed:
            self._followed.add(key)
            for effect in run.flow.effects(-1):
                self._add_effect(run, effect)

    def _add_store(self, run: Activation, store: Store) -> None:
        target, value = store
        if value.kind == "binary" and places.updates_in_place(value, value.parts[0].path):
            operand = run.value(value.parts[0])
            if is_variable(operand):
                return
            if not isinstance(operand, places.PLAIN) and not is_ours(operand):
                if is_container(operand):
                    self._add_container(run, store, operand, grows=isinstance(operand, list))
                elif operand is not MISSING:
                    self._add_guesses(run, store, [operand], fields=True)
        if target.kind == "name":
            if run.frame or target.value not in run.flow.own:
                self._add(run, store, run.place(target.value), is_name=True)
            return
        owner = run.value(target.parts[0])
        if owner is MISSING:
            self._add_guesses(run, store, run.roots(target.parts[0]))
        elif is_ours(owner):
            return
        elif target.kind == "attribute":
            self._follow(run.call(places.special_method(owner, target.value, "fset"), [value]))
            self._add(run, store, places.attribute_place(owner, target.value))
        elif is_container(owner):
            place = places.item_place(owner, run.value(target.parts[1]))
            if place.key is not EVERY:
                self._add(run, store, place)
            elif not self._only_updates_variables(owner, store):
                self._add_container(run, store, owner)
        else:
            setter = places.special_method(owner, "__setitem__")
            self._follow(run.call(setter, [target.parts[1], value]))

    @staticmethod
    def _only_updates_variables(owner: Any, store: Store) -> bool:
        if not (isinstance(owner, list | dict) and owner) or store.value.kind != "binary":
            return False
        items = owner.values() if isinstance(owner, dict) else owner
        updates = places.updates_in_place(store.value, store.value.parts[0].path)
        return updates and all(is_variable(x) for x, _ in zip(items, range(_SMALL), strict=False))

    def _add_call(self, run: Activation, call: Expression) -> None:
        function, *arguments = call.parts
        if function.kind == "attribute":
            receiver = run.value(function.parts[0])
            if is_ours(receiver) or function.value in ("cast", "bitcast"):
                return
            store = Store(attrs.evolve(function.parts[0], at=call.at), call)
            if receiver is MISSING:
                for thing in places.contents(run.roots(function.parts[0]), objects=True):
                    self._add_method(run, store, thing, guess=True)
                return
            if self._add_method(run, store, receiver):
                return
        callee = run.value(function)
        if inner := run.call(callee, arguments, call.value):
            self._follow(inner)
        elif not is_ours(callee):
            self._add_foreign_call(run, call, callee)

    def _add_method(self, run: Activation, store: Store, thing: Any, guess: bool = False) -> bool:
        """Adds a call of a method of this thing; tells whether there is no more to it."""
        method, *arguments = store.value.parts
        inner = run.call(places.attribute_of(thing, method.value), arguments, store.value.value)
        self._follow(inner)
        if inner or not is_container(thing):
            return bool(inner)
        if method.value == "pop" and isinstance(thing, list) and not arguments:
            for index in range(len(thing))[-_TAIL:]:
                self._add(run, store, Place(thing, index))
            self._add(run, store, Place(thing, SIZE))
        elif method.value in _CHANGING:
            grows = method.value in _GROWING and not isinstance(thing, dict)
            self._add_container(run, store, thing, grows=grows, guess=guess)
        return True

    def _add_foreign_call(self, run: Activation, call: Expression, callee: object) -> None:
        """Adds a call whose code cannot be read, and so may change its arguments or call them."""
        function, *arguments = call.parts
        builtin = (
            function.path if callee is MISSING and hasattr(builtins, str(function.path)) else ""
        )
        given = [run.value(argument) for argument in arguments]
        roots = run.roots(function) if callee is MISSING and not builtin else ()
        for thing in (*given, *places.contents(roots, objects=False)):
            if isinstance(thing, FunctionType | MethodType):
                self._follow(run.call(thing, arguments, None))
        if not arguments or (builtin and builtin not in ("next", "setattr", "delattr")):
            return
        store = Store(attrs.evolve(arguments[0], at=call.at), call)
        if not builtin:
            self._add_guesses(run, store, given, fields=callee is MISSING)
        elif builtin == "next":
            self._add(run, store, Place(given[0], SIZE))
        else:
            self._add_guesses(run, store, given[:1], fields=True)

    def _add_guesses(
        self, run: Activation, store: Store, roots: Iterable[Any], *, fields: bool = False
    ) -> None:
        """Watches all that a store may hit among some things, where its owner cannot be told."""
        is_attribute = store.target.kind == "attribute" and not fields
        for thing in places.contents(roots, objects=True):
            if is_container(thing):
                if not is_attribute:
                    self._add_container(run, store, thing, guess=True)
            elif is_attribute or (fields and not callable(thing)):
                for name in [store.target.value] if is_attribute else places.fields_of(thing):
                    self._add(run, store, places.attribute_place(thing, name))

    def _add_container(
        self, run: Activation, store: Store, thing: Any, *, grows: bool = False, guess: bool = False
    ) -> None:
        if isinstance(thing, tuple):
            return
        thing = places.memory_of(thing)
        self._add(run, store, Place(thing, SIZE))
        slides = isinstance(thing, collections.deque) and thing.maxlen
        if (slides or not grows) and not (guess and places.size_of(thing) > _SMALL):
            self._add(run, store, Place(thing, EVERY))

    def _add(self, run: Activation, store: Store, place: Place, *, is_name: bool = False) -> None:
        key = id(place.owner), place.key
        if known := self.watches.get(key):
            if known.run is run:
                known.stores.append(store)
            return
        target = store.target
        owner = target.parts[0].path if target.kind == "item" else None
        label = target.path or (f"{owner}[...]" if owner else "")
        watch = Watch(place, label, run, store, self._origin, is_name, is_assigned=is_name)
        if target.parts and not watch.is_call:
            holder = run.value(target.parts[0])
            watch.is_assigned = holder is not MISSING
            if watch.is_assigned and target.kind == "attribute" and place.key == target.value:
                watch.default = places.holder_of(holder, target.value).read()
        watch.old = MISSING if place.key is EVERY else watch.read()
        is_open = isinstance(place.owner, dict) and place.key is EVERY
        is_empty = is_open or place.key is SIZE or watch.old is MISSING or watch.old is None
        if is_empty and self._fills_cache(run, store):
            return
        if place.key is EVERY:
            watch.old = self._copier.copy(place.owner)
        self.watches[key] = watch

    @staticmethod
    def _fills_cache(run: Activation, store: Store) -> bool:
        target, value = store
        if value.kind == "call" and value.at == target.at:
            added = value.parts[1] if len(value.parts) == 2 else None
            is_added = value.parts[0].value in _GROWING
            return bool(is_added and added and run.flow.fills_cache(target.at, target.path, added))
        owner = target.parts[0] if target.kind == "item" else target
        return run.flow.fills_cache(target.at, owner.path, value)
