"""Keeps what Python does to its own objects from depending on the run.

Python runs a branch or a loop's body once, whatever the kernel will do. So a library call may
change an object only where that happens just once in the object's life.
"""

from __future__ import annotations

import collections
import copy
import functools
import io
import operator
import random
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ir.build.kernel.draft import misuse
from ir.build.kernel.slips.places import is_library
from ir.build.python.paths import Paths
from ir.errors import BuildError

_INERT = (int, float, str, bytes, complex, range, type(None), ModuleType)
_SEQUENCES = (list, collections.deque)


def is_users(function: object) -> bool:
    """Whether a thing is a Python function that is no part of gen9sim, numpy or Python itself."""
    if not isinstance(function, FunctionType):
        return False
    code = function.__code__
    is_generated = (
        code.co_qualname.startswith("__create_fn__") or "attrs generated" in code.co_filename
    )
    return not is_generated and not is_library(code, function.__globals__)


def is_of_kernel(thing: object) -> bool:
    """Whether a thing is a builder, a kernel value, an array or a function of the kernel's."""
    return type(thing).__module__.startswith(("ir.build.kernel.", "ir.build.python."))


@functools.lru_cache(1024)
def _names_in(code: CodeType) -> frozenset[str]:
    inner = (_names_in(c) for c in code.co_consts if isinstance(c, CodeType))
    return frozenset(code.co_names).union(*inner)


class Reach:
    """What a call can get at, through its function and its arguments."""

    def __init__(self, roots: Iterable[object]) -> None:
        self.is_of_kernel = False  # it may add to the kernel
        self.states: list[tuple[object, Any]] = []  # each object, and what holds its contents
        self.streams: list[object] = []  # iterators and the like, whose state cannot be seen
        self._seen: set[int] = set()
        waiting = list(roots)
        while waiting:
            thing = waiting.pop()
            if is_of_kernel(thing):
                self.is_of_kernel = True
            elif not isinstance(thing, _INERT) and id(thing) not in self._seen:
                self._seen.add(id(thing))
                waiting += self._visit(thing)

    def _visit(self, thing: Any) -> Iterable[object]:
        if isinstance(thing, tuple | frozenset):
            return thing
        if isinstance(thing, (*_SEQUENCES, dict, set, bytearray, CellType)):
            self.states.append((thing, thing))
            return _contents(thing)
        if isinstance(thing, FunctionType):
            return self._visit_function(thing)
        if isinstance(thing, functools.partial):
            return thing.func, thing.args, *thing.keywords.values()
        if callable(thing) and hasattr(thing, "__self__"):
            return thing.__self__, thing.__func__ if isinstance(thing, MethodType) else None
        if isinstance(thing, type):
            return [f for base in thing.__mro__ for f in vars(base).values() if is_users(f)]
        module = type(thing).__module__
        if isinstance(thing, Iterator | random.Random | io.IOBase) or "numpy.random" in module:
            self.streams.append(thing)
        elif hasattr(thing, "setflags") and thing.ndim:
            self.states.append((thing, thing))
        elif not module.startswith(("ir.", "gen9.")) and hasattr(thing, "__dict__"):
            self.states.append((thing, vars(thing)))
            return type(thing), *vars(thing).values()
        return ()

    def _visit_function(self, function: FunctionType) -> Iterable[object]:
        if not is_users(function) or "-packages" in function.__code__.co_filename:
            return ()
        names, known = _names_in(function.__code__), function.__globals__
        self.is_of_kernel |= "print" in names
        if "random" in names:
            self.streams.append(random)
        if id(known) not in self._seen:
            self._seen.add(id(known))
            self.states.append((known, known))
        named = [known[name] for name in names if name in known]
        for module in [vars(thing) for thing in named if isinstance(thing, ModuleType)]:
            named += (module[name] for name in names if name in module)
        return *named, function.__defaults__, function.__closure__


def _contents(state: Any) -> list[Any]:
    if isinstance(state, CellType):
        return [] if state == CellType() else [state.cell_contents]
    if hasattr(state, "setflags"):
        return []
    return [*state, *state.values()] if isinstance(state, dict) else list(state)


def _save(state: Any) -> Any:
    return CellType(*_contents(state)) if isinstance(state, CellType) else copy.copy(state)


def _has_changed(state: Any, saved: Any) -> bool:
    if hasattr(state, "setflags"):
        return bool(state.tobytes() != saved.tobytes())
    if isinstance(state, set):
        return bool(state != saved)
    now, then = _contents(state), _contents(saved)
    return len(now) != len(then) or not all(map(operator.is_, now, then))


def _restore(state: Any, saved: Any) -> None:
    if isinstance(state, CellType):
        state.cell_contents = next(iter(_contents(saved)), None)
    elif hasattr(state, "setflags"):
        state[...] = saved
    else:
        state.clear()
        (state.update if isinstance(state, dict | set) else state.extend)(saved)


def changed_at_run_time(thing: object) -> BuildError:
    return misuse(
        f"this changes a Python {type(thing).__name__} under a run-time condition or in a "
        "run-time loop, where Python would do it just once; keep the state in variables, in the "
        "items of a list that the kernel makes, or in k.private(...)"
    )


class Effects:
    """Runs Python's own code, and notes how to take back what it changes."""

    def __init__(self, paths: Paths, spent: dict[int, object]) -> None:
        self._paths, self._spent = paths, spent

    def require_settled(self, thing: object) -> None:
        if not self._paths.is_settled(thing):
            raise changed_at_run_time(thing)

    def advance(self, stream: object) -> None:
        """Allows the use of an iterator or a random generator, which cannot be taken back."""
        if not self._paths.is_settled(stream) or id(stream) in self._spent:
            raise misuse(
                "this advances a Python iterator or random generator, which cannot follow the "
                "kernel's branches and loops; put its items in a list first"
            )
        if isinstance(stream, Iterator):
            self._paths.undos.append(functools.partial(self._spent.setdefault, id(stream), stream))

    def follow(self, stream: Iterator[Any]) -> Iterator[Any]:
        """The items of an iterator. It is spent if the run decides how many of them are taken."""
        self.advance(stream)
        for item in stream:
            yield item
            if not self._paths.is_settled(stream):
                self._spent[id(stream)] = stream

    def run(self, reach: Reach, action: Callable[[], Any]) -> Any:
        for stream in reach.streams:
            self.advance(stream)
        before = [(thing, state, _save(state)) for thing, state in reach.states]
        result = action()
        changed = [entry for entry in before if _has_changed(*entry[1:])]
        for _, state, saved in changed:
            self._paths.undos.append(functools.partial(_restore, state, saved))
        for thing, _, _ in changed:
            self.require_settled(thing)
        self._adopt(result, reach)
        return result

    def _adopt(self, result: object, reach: Reach) -> None:
        made = Reach([result])
        for thing, state in [*made.states, *zip(made.streams, made.streams, strict=True)]:
            if id(thing) not in reach._seen:
                self._paths.adopt(thing)
                self._paths.adopt(state)
