"""Watches the Python in and around a kernel's blocks, and raises `BuildError` at a slip.

The builder tells a `Guard` three things: a block is entered, it is left, and something is added
to the kernel. On entry, the guard notes the places that the body may write. On exit, each that has
changed is *stale*: it holds what one pass, with the condition true, would leave. That is harmless
until something that the kernel is built from reads it. In a loop, it is also a slip to have built
the body from the old value.
"""

from __future__ import annotations

import inspect
import itertools
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

import attrs

from ir.analysis.worklist import closure
from ir.build.kernel.slips import places
from ir.build.kernel.slips.flow import Flow, flow_of
from ir.build.kernel.slips.places import EVERY, MISSING, SIZE, Activation, Place
from ir.build.kernel.slips.reads import Read, Reads, decides_code, operations
from ir.build.kernel.slips.writes import Change, Copier, Watch, Writes, is_same, is_variable
from ir.errors import BuildError
from ir.location import Location, caller_location

_MOST_FRAMES = 8
_MOST_KEPT = 4  # marks of one place, and loops that are asked about it
_MOST_KEYS = 64


@attrs.define(eq=False)
class OpenBlock:
    """An open block. `starts` has the position of its entry in each frame that holds it open."""

    what: str
    location: Location | None
    repeats: bool
    starts: dict[FrameType, int] = attrs.Factory(dict)
    function: Activation | None = None
    notes: list[_Note] = attrs.Factory(list)


@attrs.define(eq=False)
class _Note:
    """A watch of an open block, and the keys whose old values its body was built from."""

    watch: Watch
    block: OpenBlock
    was_stale: bool
    carries: bool
    used: set[Any] = attrs.Factory(set)
    is_probed: bool = False  # a read, such as `get` or `in`, could have found a key missing
    sources: list[tuple[_Note, Any]] = attrs.Factory(list)  # the old values that its stores take


@attrs.define(eq=False)
class _Mark:
    """A stale place. `ends` has the offset that each frame was at when its block ended."""

    note: _Note
    key: Any
    old: Any
    value: Any
    ends: dict[FrameType, int]


class Guard:
    """The watcher of one kernel's Python.

    It is `alert` while some place is stale, or may become so.
    """

    def __init__(self) -> None:
        self.alert = False
        self._carrying = 0
        self._notes: dict[int, dict[Any, list[_Note]]] = {}  # by the owner's id, then by key
        self._marks: dict[int, dict[Any, list[_Mark]]] = {}
        # Stale names that are next assigned, which mends them unless that too is in a block.
        self._unread: dict[tuple[Flow, str], _Mark] = {}
        # Operations that take only names of numbers and kernel values need tracing once in a frame.
        self._simple: dict[tuple[int, int], tuple[FrameType, set[tuple[int, str, type]]]] = {}
        self._finished: dict[Flow, FrameType] = {}
        self._latest: dict[int, FrameType] = {}  # of each code, the last that saw a place go stale
        self._jumping: set[tuple[FrameType, int]] = set()
        self._copier = Copier()
        # Frames that still wait for the call that made the builder have no part in the kernel.
        self._outside: set[tuple[int, int]] = set()
        self._outside = {(id(frame), frame.f_lasti) for frame in self._frames()[1:]}

    def enter(
        self, what: str, location: Location | None, *, repeats: bool, body: object = None
    ) -> OpenBlock:
        """Starts to watch the block that the caller is entering, or else the function `body`."""
        block, writes, frames = (
            OpenBlock(what, location, repeats),
            Writes(self._copier),
            self._frames(),
        )
        # All the flows come first, for each to find the one that owns its free names.
        for frame, run in [(frame, Activation.of(frame)) for frame in frames]:
            if body:
                block.function = run.call(body, (), None)
                if block.function:
                    writes.add_body(block.function, -1)
                break
            at = block.starts[frame] = run.flow.position(frame)
            writes.add_body(run, at)
            holds = at in run.flow.bytecode.entries or run.flow.enclosing_with(at) is not None
            if holds and not frame.f_code.co_flags & inspect.CO_GENERATOR:
                break
        for watch in writes.watches.values():
            self._note(watch, block)
        if any(note.carries for note in block.notes):
            for note in block.notes:
                reads = Reads((), {}).of_stores(note.watch.stores, note.watch.run)
                note.sources = [use for read in reads for use in self._old_values(read)]
            for frame, at in block.starts.items():
                self._note_tests(block, Activation.of(frame), at)
            if block.function:
                self._note_tests(block, block.function, -1)
        self.alert = bool(self._carrying or self._marks)
        return block

    def leave(self, block: OpenBlock, *, repeated: bool = True) -> BuildError | None:
        """Ends a block whose body ran to a `with` statement's exit.

        A slip is raised, or else returned if the use of a value outside its block will show it.
        """
        self.drop(block)
        frames = self._frames()
        if block.starts:
            self._refuse_jumps(block, frames)
        slip = None
        for note in block.notes:
            vars(note.watch.run).pop("locals", None)
        changes = {note: list(note.watch.changes()) for note in block.notes}
        drifting = _drifting(changes) if repeated else set()
        for note, changed in changes.items():
            watch, drifts = note.watch, note in drifting
            if not changed and (drifts or note.was_stale):
                changed.append((watch.place.key, watch.old, watch.old))
            for key, old, new in changed:
                is_read = self._mark(note, key, old, new, frames, note.was_stale or drifts)
                if _was_unusable(note, key, old):
                    continue
                if repeated and (drifts or not is_same(old, new)) and _is_carried(note, key):
                    slip = _not_carried(note, old)
                    if not (is_read and _has_ended(new) and not is_variable(old)):
                        raise slip
        self.alert = bool(self._carrying or self._marks)
        return slip

    def drop(self, block: OpenBlock) -> None:
        """Stops watching a block."""
        for note in block.notes:
            owner, key = note.watch.place
            notes = self._notes[id(owner)]
            notes[key].pop()
            if not notes[key]:
                del notes[key]
            self._carrying -= note.carries
        self.alert = bool(self._carrying or self._marks)

    def check_operands(self) -> None:
        """Refuses what the author is adding to the kernel, if it comes from a stale place."""
        if not self.alert or not (frames := self._frames()):
            return
        frame = frames[0]
        site = id(frame.f_code), frame.f_lasti
        if (known := self._simple.get(site)) and known[0] is frame:
            values = frame.f_locals
            if all(
                type(values.get(name, frame.f_globals.get(name, MISSING))) is kind
                and name not in self._marks.get(owner, ())
                and name not in self._notes.get(owner, ())
                for owner, name, kind in known[1]
            ):
                return
        reads = list(Reads(frames, self._finished).of_statement())
        self._check(reads)
        own = [read for read in reads if read.run.frame not in frames[1:]]
        if all(read.run.frame is frame and read.is_simple for read in own):
            names = {(id(read.place.owner), read.place.key, type(read.value)) for read in own}
            self._simple[site] = frame, names

    def check_results(self, block: OpenBlock) -> None:
        """Refuses what the body of a function has just returned, if it comes from a stale place."""
        if self.alert and block.function:
            self._check(Reads((), self._finished).of_results(block.function))

    def check_omissions(self) -> None:
        """Refuses a finished kernel if a Python test of a stale place has left code out of it."""
        for frame in self._latest.values():
            live, stored = Activation.of(frame), dict[Any, int]()
            for now in range(live.flow.position(frame)):
                for run, at, _ in operations(live, [now], set()):
                    if run is not live and (store := run.flow.bytecode.stores.get(at)):
                        stored[store.target.value] = now
                    if at not in run.flow.bytecode.tests:
                        continue
                    reads = Reads([frame], self._finished).of_test(run, at)
                    for mark in filter(None, map(self._stale_mark, reads)):
                        # A helper sees it only after the block, and if none has assigned it since.
                        end = live.flow.position_of(mark.ends.get(frame, -1))
                        is_seen = run is live or stored.get(mark.key, -1) <= end < now
                        if is_seen and decides_code(run, at):
                            line = run.flow.line(at)
                            raise _stale(mark, Location(run.flow.code.co_filename, line))

    def _note_tests(self, block: OpenBlock, body: Activation, entry: int) -> None:
        """Counts an old value as used if it decides code, as this pass may well skip that."""
        resets = {
            (note.watch.run.flow, note.watch.store.target.at): note
            for note in block.notes
            if note.watch.is_assigned and not note.watch.accumulates
        }
        passed = set()
        for run, at, _ in operations(body, body.flow.body(entry), set()):
            passed.add(resets.get((run.flow, at)))
            if at in run.flow.bytecode.tests:
                reads = Reads((), {}).of_test(run, at)
                uses = [use for read in reads for use in self._old_values(read)]
                uses = [use for use in uses if run is body or use[0] not in passed]
                if uses and decides_code(run, at):
                    for note, key in uses:
                        note.used.add(key)

    def _stale_mark(self, read: Read) -> _Mark | None:
        if id(read.place.owner) not in self._marks:
            return None
        return next((m for m in _matching(self._marks, read) if self._is_stale(m, read)), None)

    def _check(self, reads: Iterable[Read]) -> None:
        for read in reads:
            if mark := self._stale_mark(read):
                raise _stale(mark, caller_location())
            for note, key in self._old_values(read):
                note.used.add(key)

    def _frames(self) -> list[FrameType]:
        """The author's nearest frames, from the innermost out."""
        frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe(2)
        while frame and len(frames) < _MOST_FRAMES:
            if frames and (id(frame), frame.f_lasti) in self._outside:
                break
            if not places.is_library(frame.f_code, frame.f_globals):
                frames.append(frame)
            frame = frame.f_back
        return frames

    def _refuse_jumps(self, block: OpenBlock, frames: list[FrameType]) -> None:
        for frame in frames:
            flow = flow_of(frame.f_code)
            at = flow.position(frame)
            if at not in flow.bytecode.exits:
                continue
            way = flow.way_out(at)
            if way.skips or (block.repeats and (way.jumps or (frame, at) in self._jumping)):
                raise BuildError(
                    f"{Location(frame.f_code.co_filename, way.line)}: Python's break, continue or "
                    f"return leaves the {block.what} at {block.location} while the kernel is "
                    "built, so for every invocation; write k.break_(), k.continue_() or "
                    "k.return_(...), or set a k.var(...) inside the block and use it afterwards"
                )
            self._jumping.update((frame, exit) for exit in way.exits)
            if not frame.f_code.co_flags & inspect.CO_GENERATOR:
                return

    def _note(self, watch: Watch, block: OpenBlock) -> None:
        (owner, key), (run, at) = watch.place, watch.origin
        entry = block.starts[run.frame] if run.frame else -1
        carries = block.repeats and not (run.frame and at in run.flow.nest(entry))
        if owner is run.flow and key not in run.flow.shared:
            carries = carries and run.flow.is_read(entry, key)
        marks = [*self._marks.get(id(owner), {}).get(key, ())]
        if owner is run.flow and (owner, key) in self._unread:
            marks.append(self._unread[owner, key])
        was_stale = False
        if marks and key is not EVERY and key is not SIZE:
            load = attrs.evolve(watch.store.target, at=entry if watch.run is run else 0)
            read = Read(watch.place, load, watch.run, True, watch.old)
            was_stale = any(self._is_stale(mark, read) for mark in marks)
        note = _Note(watch, block, was_stale, carries)
        block.notes.append(note)
        self._notes.setdefault(id(owner), {}).setdefault(key, []).append(note)
        self._carrying += carries

    def _mark(
        self, note: _Note, key: Any, old: Any, new: Any, frames: list[FrameType], is_doubtful: bool
    ) -> bool:
        """Marks a changed place as stale, if need be; tells whether its own code reads it later."""
        watch, is_read = note.watch, False
        flow, frame, owner = watch.run.flow, watch.run.frame, watch.place.owner
        if watch.is_name and frame:
            is_read = flow.is_read(flow.position(frame), key)
        if _has_ended(new):  # to use that is refused anyway
            return is_read
        is_fresh = old is MISSING and key is not EVERY and not (is_doubtful or watch.is_call)
        if is_fresh and (not places.is_number(new) or (watch.is_name and note.block.repeats)):
            return is_read
        mark = _Mark(note, key, old, new, {frame: frame.f_lasti for frame in frames})
        if frame:
            mark.ends[frame] = frame.f_lasti
            if owner is flow and key not in flow.shared and not is_read:
                self._unread[flow, key] = mark
                return False
            self._finished[flow] = frame
        self._latest.update((id(frame.f_code), frame) for frame in mark.ends)
        is_attribute = watch.store.target.kind == "attribute"
        for index in (owner, MISSING) if is_attribute else (owner,):
            marks = self._marks.setdefault(id(index), {})
            marks[key] = [*marks.pop(key, [])[1 - _MOST_KEPT :], mark]
        return is_read

    def _is_stale(self, mark: _Mark, read: Read) -> bool:
        watch, run, load = mark.note.watch, read.run, read.load
        is_local = watch.place.owner is run.flow
        if is_local and run.frame not in mark.ends:
            return False
        since = run.flow.position_of(mark.ends[run.frame]) if run.frame in mark.ends else -1
        if not _reaches(since, read):
            return False
        if mark.key is SIZE:
            return _shows_size(read, mark.old, mark.value)
        place = Place(watch.place.owner, mark.key)
        for note in self._notes.get(id(place.owner), {}).get(watch.place.key, ())[-1:]:
            if not is_local and _comes_after(note.watch, read) and not note.watch.accumulates:
                return False
        if mark.key is EVERY:
            return True
        value = read.value if watch.is_name and read.place.key == mark.key else place.read()
        if is_same(value, mark.value):
            return not self._is_reset(mark)
        if not read.recent and load.path in run.flow.stores:  # it may have changed since the load
            return True
        # A counter that a helper has stepped again is no less stale.
        is_stepped = places.is_number(value) and not is_same(value, mark.old)
        return is_stepped and watch.run.flow is not run.flow and watch.accumulates

    def _is_reset(self, mark: _Mark) -> bool:
        """Whether a helper has since stored, in a stale place, the value that it had already."""
        writes = Writes(self._copier)
        for frame in self._frames():
            run = Activation.of(frame)
            if frame in mark.ends:
                writes.add_calls(run, run.flow.position_of(mark.ends[frame]))
            elif not mark.note.watch.is_name:
                writes.add_past_stores(run)
        watch = writes.watches.get((id(mark.note.watch.place.owner), mark.key))
        return watch is not None and not (watch.accumulates or watch.is_call)

    def _old_values(self, read: Read) -> Iterator[tuple[_Note, Any]]:
        """The places, with their keys, whose values from before an open loop a read depends on."""
        if not self._carrying or id(read.place.owner) not in self._notes:
            return
        run, (owner, key) = read.run, read.place
        for note in _matching(self._notes, read):
            watch, starts = note.watch, note.block.starts
            is_local = owner is run.flow
            if not note.carries or (is_local and run.frame not in starts):
                continue
            if not _reaches(starts.get(run.frame, -1) if run.frame else -1, read):
                continue
            if watch.place.key is SIZE:
                if _shows_size(read, watch.old, watch.old):
                    yield note, SIZE
            elif not self._is_overwritten(note, read):
                note.is_probed |= not _takes_item(read)
                yield note, key
            elif not _is_made_in_a_block(read.value):
                yield from note.sources

    def _is_overwritten(self, note: _Note, read: Read) -> bool:
        """Whether a read gives what this pass of a loop has stored."""
        watch, (owner, key) = note.watch, read.place
        if watch.place.key is not EVERY:
            differs = not is_same(watch.old, watch.read() if key is EVERY else read.value)
        elif key is not EVERY and isinstance(watch.old, list | dict):
            differs = not is_same(Place(watch.old, key).read(), read.value)
        else:
            differs = False
        if watch.is_name:
            return differs and (watch.run.flow is not read.run.flow or _comes_after(watch, read))
        if differs and (watch.run.flow is not read.run.flow or read.recent):
            return (
                watch.place.key is EVERY
                or key is EVERY
                or _comes_after(watch, read)
                or (watch.run.flow is not read.run.flow)
            )
        if self._has_assigned(note):
            return True
        fills = self._notes[id(owner)].get(EVERY, ())[-1:]
        return any(_comes_after(n.watch, read) for n in (note, *fills) if n.block is note.block)

    def _has_assigned(self, note: _Note) -> bool:
        """Whether a helper that is running has stored in a place, perhaps what it held already."""
        watch = note.watch
        flow, at = watch.run.flow, watch.store.target.at
        if watch.run.frame or watch.place.key is EVERY or not watch.is_assigned:
            return False
        if watch.accumulates or flow.controls(at):
            return False
        return any(f.f_code is flow.code and at < flow.position(f) for f in self._frames())


def _matching(index: dict[int, dict[Any, list[Any]]], read: Read) -> Iterator[Any]:
    """The latest entries of an index that bear on a read."""
    entries, key = index[id(read.place.owner)], read.place.key
    keys = itertools.islice(reversed(entries), _MOST_KEYS) if key is EVERY else (key, EVERY, SIZE)
    for each in keys:
        yield from entries.get(each, ())[-_MOST_KEPT:]


def _reaches(since: int, read: Read) -> bool:
    """Whether a load may follow a position with no store to what it spells between."""
    load, flow = read.load, read.run.flow
    cleared = f"{(load.parts[0] if load.kind == 'item' else load).path}[:]"
    paths = (load.path, cleared) if cleared in flow.stores else (load.path,)
    return all(
        (since < 0 and path not in flow.stores) or load.at in flow.unchanged(since, path)
        for path in paths
    )


def _comes_after(watch: Watch, read: Read) -> bool:
    """Whether a load stands after the first store of a block."""
    if read.run.flow is watch.run.flow:
        return read.load.at > watch.store.target.at
    run, at = watch.origin
    if run.frame is None:
        return False
    return at < (read.load.at if read.run.frame is run.frame else run.flow.position(run.frame))


def _shows_size(read: Read, old: Any, new: Any) -> bool:
    """Whether a read would differ if its container's size had gone from `old` to `new`, or not."""
    owner, key = read.place
    if _takes_item(read):
        return False
    if key is EVERY or key is SIZE:
        return True
    if isinstance(owner, dict) or not isinstance(key, int):
        return False
    return bool(key < new if read.from_end else key >= min(old, new) and (key < new or old == new))


def _is_made_in_a_block(thing: Any) -> bool:
    return places.is_ours(thing) and getattr(thing, "_scope", None) is not None


def _has_ended(thing: Any) -> bool:
    return _is_made_in_a_block(thing) and not thing._scope.open


def _takes_item(read: Read) -> bool:
    """Whether a read is `d[key]` of a dict, to which its other items make no difference."""
    owner = read.place.owner
    return isinstance(owner, dict) and read.load.kind == "item" and read.value is not owner


def _was_unusable(note: _Note, key: Any, old: Any) -> bool:
    """Whether to build from a dict's old item would have raised, so that no read can have."""
    is_item = type(note.watch.place.owner) is dict and key is not EVERY and key is not SIZE
    has_default = note.is_probed or note.watch.accumulates
    return is_item and not has_default and (old is MISSING or _has_ended(old))


def _drifting(changes: dict[_Note, list[Change]]) -> set[_Note]:
    """The places that a loop's next pass may change, as they are made from one that changed."""
    readers: dict[_Note, list[_Note]] = {}
    first = []
    for note in changes:
        for source, key in note.sources if note.watch.is_assigned else ():
            readers.setdefault(source, []).append(note)
            keys = {changed for changed, _, _ in changes.get(source, ())}
            if keys and (key is EVERY or EVERY in keys or key in keys):
                first.append(note)
    return closure(first, lambda note: readers.get(note, ()))


def _is_carried(note: _Note, key: Any) -> bool:
    if not note.used or not (key in note.used or key is EVERY or EVERY in note.used):
        return False
    target, value = note.watch.store
    # `x = x.cast(type)` gives the same on every pass.
    method = value.parts[0] if value.kind == "call" else value
    converts = method.path in [f"{target.path}.{name}" for name in ("cast", "bitcast", "get")]
    if not converts or len(value.parts) > 2 or not places.is_ours(note.watch.old):
        return True
    run = note.watch.run
    body = run.flow.body(note.block.starts[run.frame] if run.frame else -1)
    return len(body.intersection(run.flow.stores[target.path])) > 1


def _advice(watch: Watch, key: Any, old: Any) -> str:
    label = watch.label or "v"
    if key is SIZE or key is EVERY:
        return "keep what changes in a k.var(...) or a k.private(...) made before the block"
    if is_variable(old):
        return f"write {label}.set(...) or {label} += ... to change the variable"
    if old is MISSING or places.is_number(old) or hasattr(type(old), "bitcast"):
        return f"make {label} = k.var(...) before the block, and write {label}.set(...) inside"
    return "keep the choice in a k.var(...) made before the block, and test that with k.if_"


def _subject(watch: Watch) -> str:
    if watch.is_name:
        return f"the Python name {watch.label!r}"
    return f"Python's {watch.label!r}" if watch.label else "a Python object"


def _not_carried(note: _Note, old: Any) -> BuildError:
    watch, block = note.watch, note.block
    turn = "pass" if block.starts else "call"
    return BuildError(
        f"{block.location}: this {block.what} changes {_subject(watch)} (at {watch.location}), "
        f"which its next {turn} does not see; {_advice(watch, watch.place.key, old)}, "
        "or use another name for the new value"
    )


def _stale(mark: _Mark, location: Location | None) -> BuildError:
    watch, block = mark.note.watch, mark.note.block
    return BuildError(
        f"{location}: this depends on {_subject(watch)}, which is changed at "
        f"{watch.location}, inside the {block.what} at {block.location}; Python does that once, "
        f"whatever the kernel does, so {_advice(watch, mark.key, mark.old)}"
    )
