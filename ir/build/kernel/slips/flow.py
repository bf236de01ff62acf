"""Control flow and data flow within one Python code object, each found once and kept."""

from __future__ import annotations

import bisect
import functools
import linecache
from collections.abc import Collection, Iterable
from types import CodeType, FrameType
from typing import NamedTuple

from ir.analysis.worklist import closure
from ir.build.kernel.slips.bytecode import Bytecode, Expression, Store

_FEEDING = ("append", "appendleft", "extend", "insert", "add", "update")
_MOST_KEPT = 2048
_flows: dict[int, Flow] = {}


def flow_of(code: CodeType) -> Flow:
    """The cached flow of a code object.

    The cache is keyed by `id`, since to hash a code object takes time in its size. A flow keeps its
    code alive.
    """
    flow = _flows.get(id(code))
    if flow is None:
        if len(_flows) >= _MOST_KEPT:
            _flows.pop(list(_flows)[0], None)  # noqa: RUF015 (another thread may add to it)
        flow = _flows[id(code)] = Flow(code)
    return flow


class WayOut(NamedTuple):
    """One of the ways in which control leaves a `with` statement."""

    skips: bool  # what runs next is not what follows the statement
    jumps: bool  # it is a `return` or a `continue`, even if that skips nothing
    exits: list[int]  # the calls of `__exit__` that the same jump goes on to make
    line: int


class Flow:
    """The control flow and data flow of a code object.

    A position is the number of an instruction.
    """

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.outer: Flow | None = None  # the code that defines this, if that has a flow
        self.own = {*code.co_varnames, *code.co_cellvars}
        self.shared = {*code.co_cellvars, *code.co_freevars}
        self.body = functools.cache(self._body)
        self.effects = functools.cache(self._effects)
        self.way_out = functools.cache(self._way_out)
        self.load_at = functools.cache(self._load_at)
        self.unchanged = functools.cache(self._unchanged)
        self.is_read = functools.cache(self._is_read)
        self.definitions = functools.cache(self._definitions)
        self.controls = functools.cache(self._controls)
        self.inputs = functools.cache(self._inputs)
        self.nest = functools.cache(self._nest)
        for constant in code.co_consts:
            if isinstance(constant, CodeType) and constant.co_freevars:
                flow_of(constant).outer = self

    @functools.cached_property
    def bytecode(self) -> Bytecode:
        return Bytecode(self.code)

    @functools.cached_property
    def feeds(self) -> dict[str | None, list[Store]]:
        """What is put into objects, by the attribute's name, or under None for items."""
        feeds: dict[str | None, list[Store]] = {}
        for effect in self.effects(-1):
            if isinstance(effect, Store):
                if effect.target.parts:
                    feeds.setdefault(effect.target.value, []).append(effect)
            elif effect.kind == "call" and effect.parts[0].value in _FEEDING:
                target = Expression("item", effect.at, effect.parts[0].parts)
                if target.parts:
                    added = Expression("other", effect.at, effect.parts[1:])
                    feeds.setdefault(None, []).append(Store(target, added))
        return feeds

    @functools.cached_property
    def stores(self) -> dict[str | None, dict[int, Store]]:
        """The stores to each path. To clear a container is to store all of it."""
        stores: dict[str | None, dict[int, Store]] = {}
        for at, store in self.bytecode.stores.items():
            stores.setdefault(store.target.path, {})[at] = store
        for at, call in self.bytecode.operations.items():
            if call.kind == "call" and (method := call.parts[0]).kind == "attribute":
                owner = method.parts[0]
                if method.value == "clear" and owner.path:
                    stores.setdefault(f"{owner.path}[:]", {})[at] = Store(owner, call)
        stores.pop(None, None)
        return stores

    def position(self, frame: FrameType) -> int:
        return self.position_of(frame.f_lasti)

    def position_of(self, offset: int) -> int:
        return bisect.bisect_right(self.bytecode.offsets, offset) - 1

    def line(self, at: int) -> int:
        span = self.bytecode.instructions[at].raw.positions
        return (span and span.lineno) or self.code.co_firstlineno

    @staticmethod
    def _load_at(at: int, name: str) -> Expression:
        """A load of a name, as if the code made one at a position."""
        return Expression("name", at, (), name, name)

    def _is_with_handler(self, at: int) -> bool:
        return self.bytecode.instructions[at + 1].name == "WITH_EXCEPT_START"

    @functools.cached_property
    def _onward(self) -> dict[int, list[int]]:
        """The successors and `except` clauses of each position.

        A `with` is taken to pass its exceptions on.
        """
        code, onward = self.bytecode, {}
        for at, successors in code.successors.items():
            handler = code.handlers.get(at)
            caught = [] if handler is None or self._is_with_handler(handler) else [handler]
            onward[at] = successors + caught
        return onward

    @functools.cached_property
    def _backward(self) -> dict[int, list[int]]:
        backward: dict[int, list[int]] = {at: [] for at in self._onward}
        for at, successors in self._onward.items():
            for successor in successors:
                backward[successor].append(at)
        return backward

    def enclosing_with(self, at: int) -> int | None:
        """The entry of the innermost `with` statement around a position."""
        handler, seen = self.bytecode.handlers.get(at), set()
        while handler is not None and handler not in self._entries and handler not in seen:
            seen.add(handler)
            handler = self.bytecode.handlers.get(handler)
        return None if handler is None else self._entries.get(handler)

    @functools.cached_property
    def _entries(self) -> dict[int | None, int]:
        return {self.bytecode.handlers.get(at + 1): at for at in self.bytecode.entries}

    def _body(self, entry: int) -> set[int]:
        """What a block entered here may run: the body of a `with`, or else all that follows."""
        code = self.bytecode
        own = code.handlers.get(entry + 1) if entry in code.entries else None

        def following(at: int) -> list[int]:
            if code.exits.get(at) == entry:
                return []
            handler = code.handlers.get(at, own)
            return code.successors[at] + ([] if handler is None or handler == own else [handler])

        return closure(code.successors.get(entry, [0]), following)

    def _effects(self, entry: int) -> list[Store | Expression]:
        """The stores, calls and inner functions of a body, in order.

        An entry of -1 means all of the code.
        """
        effects: list[Store | Expression] = []
        for at in sorted(self.body(entry)):
            operation, argument = (
                self.bytecode.operations.get(at),
                self.bytecode.instructions[at][1],
            )
            if at in self.bytecode.stores:
                effects.append(self.bytecode.stores[at])
            elif operation and operation.kind == "call" and at not in self.bytecode.exits:
                effects.append(operation)
            elif isinstance(argument, CodeType):
                effects.append(Expression("constant", at, (), argument))
        return effects

    def _nest(self, entry: int) -> set[int]:
        """The Python loop, if any, that enters one block after another here and leaves none."""
        around = self.enclosing_with(entry)
        if entry in self.bytecode.entries or around is None:
            return set()
        inside = self.body(around)
        after = closure([entry], lambda at: inside.intersection(self._onward[at]))
        return closure([entry], lambda at: after.intersection(self._backward[at]))

    def _way_out(self, at: int) -> WayOut:
        """How control leaves a `with`, given its call of `__exit__`.

        Each way out has its own copy of that call. The end of the statement is where control goes
        once an exception is suppressed, though the compiler may have copied that code too.
        """
        code, entry = self.bytecode, self.bytecode.exits[at]
        end = code.handlers[entry + 1]
        while end not in code.tests:
            end += 1
        end = next(to for to in code.successors[end] if not self._raises(to))
        for _ in range(5 if code.instructions[entry].name == "CALL" else 4):  # the handler's pops
            end = self._busy(end) + 1
        here, skips, exits = at + 2, False, []
        while not skips and (here := self._busy(here)) != (end := self._busy(end)):
            skips = code.instructions[here][:2] != code.instructions[end][:2]
            if here in code.exits:
                exits.append(here)
            if len(code.successors[here]) != 1:
                break
            here, end = here + 1, end + 1
        line = max(map(self.line, range(max(entry, at - 24), at)))  # the exits have their `with`'s
        return WayOut(skips, self._follows_jump(at), exits, line)

    def _raises(self, at: int) -> bool:
        return self.bytecode.instructions[self._busy(at)].name == "RERAISE"

    def _busy(self, at: int) -> int:
        """The first instruction from here on that does something."""
        seen = set()
        while self.bytecode.is_idle(at) and at not in seen:
            seen.add(at)
            (at,) = self.bytecode.successors[at]
        return at

    def _follows_jump(self, at: int) -> bool:
        """Whether a `return` or `continue` comes just before a call of `__exit__`.

        As the body's last statement it leaves only a NOP, which has the keyword's columns. For
        `return None` it has those of `None`, and only the source tells that from a `pass`.
        """
        before = self.bytecode.instructions[at - 4]
        span = before.raw.positions
        if before.name != "NOP" or not span or span.lineno != span.end_lineno:
            return False
        earlier = self.bytecode.instructions[self.bytecode.exits[at] : at - 4]
        if any(other.raw.positions == span for other in earlier):  # what is left of a loop, say
            return False
        start, end = span.col_offset or 0, span.end_col_offset or 0
        if line := linecache.getline(self.code.co_filename, span.lineno or 0):
            return line.encode()[:end].endswith((b"return", b"continue", b"return None"))
        return end - start in (len("return"), len("continue"))

    def _unchanged(self, since: int, path: str | None) -> Collection[int]:
        """The positions that may follow `since` with no store to a path between."""
        stores = self.stores.get(path, {})
        instructions = self.bytecode.instructions

        def following(at: int) -> list[int]:
            if at in stores:
                return []
            # A Python `for` is taken to make a pass, so that what it assigns counts as assigned.
            return [
                to + 1 if to == at + 1 and instructions[to].name == "FOR_ITER" else to
                for to in self._onward[at]
            ]

        return closure(self._onward.get(since, [0]), following)

    def _is_read(self, since: int, name: str) -> bool:
        """Whether the code may read what a name holds at `since`."""
        loads = self.bytecode.loads.get(name, ())
        if since in self.bytecode.exits:  # spares a search to the end for a block's own names
            entry = self.bytecode.exits[since]
            body = self.body(entry)
            if body.issuperset(loads):
                return self.is_read(entry, name)
        return bool(loads) and any(at in self.unchanged(since, name) for at in loads)

    def _definitions(self, load: Expression) -> tuple[list[Store], bool]:
        """The stores whose value a load may give, and whether it may give one from before them."""
        stores = self.stores.get(load.path)
        if not stores:
            return [], True
        before = closure(
            self._backward[load.at], lambda at: () if at in stores else self._backward[at]
        )
        return [stores[at] for at in sorted(before) if at in stores], 0 in before

    @functools.cached_property
    def _normal(self) -> set[int]:
        """The positions that can run when nothing is raised."""
        return closure([0], self.bytecode.successors.__getitem__)

    def _controls(self, at: int) -> list[Expression]:
        """The tests that directly decide whether a position runs, other than by raising."""
        code = self.bytecode
        tests = self._normal.intersection(code.tests)
        if not tests or at not in self._normal:
            return []

        def before(here: int) -> list[int]:
            return [b for b in self._backward[here] if b != at and here in code.successors[b]]

        returns = (r.at for r in code.results if not code.successors[r.at] and r.at != at)
        avoiding = closure(returns, before)
        leading = closure([at], lambda here: () if here in avoiding else before(here))
        return [Expression("chosen", t, (code.tests[t],)) for t in tests & avoiding & leading]

    def arms(self, test: int) -> set[int]:
        """The positions that run after only one outcome of a test.

        There are none if the other outcome must raise.
        """
        successors = self.bytecode.successors
        one, other = (
            closure([start], lambda at: () if at == test else successors[at])
            for start in successors[test]
        )
        returns = {result.at for result in self.bytecode.results}
        if one & returns and other & returns:
            return one ^ other
        # The test of a loop decides only the body, as what follows runs sooner or later.
        body = other if one & returns else one
        return body if test in body else set()

    def _inputs(self, expression: Expression) -> list[Expression]:
        """The loads that an expression is made of, through the names that this code assigns."""

        def following(e: Expression) -> Iterable[Expression]:
            return [s.value for s in self.definitions(e)[0]] if e.kind == "name" else e.parts

        return sorted((e for e in closure([expression], following) if e.path), key=lambda e: e.at)

    def fills_cache(self, at: int, owner: str | None, value: Expression) -> bool:
        """Whether a store runs only after a look in its container, and takes nothing from it."""
        if any(load.path == owner for load in self.inputs(value)):
            return False
        looks = (load.path for test in self.controls(at) for load in self.inputs(test))
        return owner is not None and (at not in self._normal or owner in looks)
