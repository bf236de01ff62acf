"""Where Python keeps state, and what an expression stands for, found without running any code."""

from __future__ import annotations

import array
import collections
import functools
import inspect
import itertools
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

from ir.build.kernel.slips.bytecode import Expression
from ir.build.kernel.slips.flow import Flow, flow_of

MISSING: Any = object()  # what an unbound place holds, and the value of what cannot be worked out
SIZE: Any = object()  # as a key, a container's length or an iterator's progress
EVERY: Any = object()  # as a key, any item or attribute

_SEQUENCES = (list, tuple, collections.deque, bytearray, array.array)
PLAIN = (int, float, complex, str, bytes, type(None), range, frozenset)
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
}
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_LIBRARIES = {"ir", "numpy", "attr", "_pytest"}
_DEEPEST = 12
_MOST_SEARCHED = 256


def is_library(code: CodeType, names: Mapping[str, Any]) -> bool:
    """Whether some code, which has these globals, is not the kernel author's."""
    return _is_library(code.co_filename, names.get("__package__"))


@functools.lru_cache(1024)
def _is_library(file: str, package: str | None) -> bool:
    return str(package).partition(".")[0] in _LIBRARIES or (
        file.startswith((_STANDARD_LIBRARY, "<frozen ")) and "-packages" not in file
    )


@functools.lru_cache(1024)
def _is_ours(kind: type) -> bool:
    return str(kind.__module__).startswith("ir.")


def is_ours(thing: object) -> bool:
    """Whether a thing is a builder, a kernel value or the like, which guards its own state."""
    return _is_ours(type(thing))  # type: ignore[arg-type]


def is_of_kernel(thing: object) -> bool:
    """Whether to use a thing is to add to a kernel.

    That is not so of a type or a finished program.
    """
    return str(type(thing).__module__).startswith("ir.build.kernel.")


def is_array(thing: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and issubclass(type(thing), numpy.ndarray)


def is_number(thing: object) -> bool:
    numpy = sys.modules.get("numpy")
    kinds = (int, float, numpy.number, numpy.bool_) if numpy else (int, float)
    return issubclass(type(thing), kinds)


def is_container(thing: object) -> bool:
    return issubclass(type(thing), (*_SEQUENCES, dict, set)) or is_array(thing)


def size_of(thing: Any) -> Any:
    if is_container(thing):
        return thing.size if is_array(thing) else len(thing)
    if type(thing) is itertools.count:
        return repr(thing)
    is_builtin_iterator = type(thing).__module__ == "builtins" and hasattr(thing, "__next__")
    return operator.length_hint(thing) if is_builtin_iterator else None


def attributes_of(thing: object) -> Any:
    """The owner of an object's attributes: its `__dict__`, or else the object itself."""
    if issubclass(type(thing), type):
        return thing
    try:
        return object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return thing


def _inherited(kind: type, name: str) -> tuple[type, Any]:
    for base in kind.__mro__:
        if name in vars(base):
            return base, vars(base)[name]
    return kind, MISSING


class Place(NamedTuple):
    """A name, an item or an attribute. The owner of a function's name is that function's flow."""

    owner: Any
    key: Any

    def read(self) -> Any:
        owner, key = self
        try:
            if key is SIZE:
                return size_of(owner)
            if isinstance(owner, dict):
                return dict.get(owner, key, MISSING)
            if isinstance(key, str) and not is_array(owner):
                if isinstance(owner, type):
                    return vars(owner).get(key, MISSING)
                slot = _inherited(type(owner), key)[1]
                return slot.__get__(owner) if type(slot) is MemberDescriptorType else MISSING
            return owner[key] if isinstance(owner, _SEQUENCES) or is_array(owner) else MISSING
        except (AttributeError, LookupError, TypeError, ValueError):
            return MISSING


def attribute_place(thing: object, name: str) -> Place:
    is_slot = type(_inherited(type(thing), name)[1]) is MemberDescriptorType
    return Place(thing if is_slot else attributes_of(thing), name)


def holder_of(thing: object, name: str) -> Place:
    """The place that `thing.name` reads, which may be in a class."""
    place = attribute_place(thing, name)
    base, inherited = _inherited(thing if isinstance(thing, type) else type(thing), name)
    return Place(base, name) if place.read() is MISSING and inherited is not MISSING else place


def item_place(owner: Any, key: Any) -> Place:
    """The place of `owner[key]`. Its key is `EVERY` if which item that is cannot be told."""
    if isinstance(owner, dict):
        return Place(owner, key if _is_key(key) else EVERY)
    if not is_array(owner):
        return Place(owner, _from_start(key, len(owner)))
    keys = key if isinstance(key, tuple) else (key,)
    index = tuple(map(_from_start, keys, owner.shape))
    is_one = len(keys) == owner.ndim and EVERY not in index and not owner.dtype.names
    return Place(memory_of(owner), index if is_one and memory_of(owner) is owner else EVERY)


def _from_start(index: Any, length: int) -> Any:
    if not is_number(index) or not hasattr(index, "__index__"):
        return EVERY
    return int(index) + length if index < 0 else int(index)


def _is_key(key: object) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_key, key))
    return isinstance(key, PLAIN) or is_number(key)


def memory_of(thing: Any) -> Any:
    """The array of which a thing is a view, or else the thing itself."""
    while is_array(thing) and is_array(thing.base):
        thing = thing.base
    return thing


def attribute_of(thing: Any, name: str) -> Any:
    """The value of `thing.name`, with a property as its getter. A method comes bound."""
    value = attribute_place(thing, name).read()
    is_class = isinstance(thing, type)
    if value is not MISSING and not is_class:
        return value
    value = _inherited(thing if is_class else type(thing), name)[1]
    if isinstance(value, staticmethod):
        return value.__func__
    if isinstance(value, classmethod):
        return MethodType(value.__func__, thing if is_class else type(thing))
    if isinstance(value, FunctionType) and not is_class:
        return MethodType(value, thing)
    return MISSING if type(value) is MemberDescriptorType else value


def special_method(thing: object, name: str, role: str = "") -> Any:
    """The bound `__name__` of an object, or with a `role` such as "fget", a property's function."""
    function = _inherited(type(thing), name)[1]
    if role:
        function = getattr(function, role) if isinstance(function, property) else None
    return MethodType(function, thing) if isinstance(function, FunctionType) else MISSING


def contents(roots: Iterable[Any], *, objects: bool) -> Iterator[Any]:
    """Some things, and a limited number of the things inside them.

    With `objects`, it looks into attributes too.
    """
    waiting, seen, left = collections.deque(roots), set(), _MOST_SEARCHED
    while waiting:
        thing = waiting.popleft()
        if thing is MISSING or isinstance(thing, PLAIN) or is_ours(thing) or id(thing) in seen:
            continue
        seen.add(id(thing))
        yield thing
        inside: Iterable[Any] = ()
        if isinstance(thing, dict):
            inside = dict.values(thing)
        elif isinstance(thing, list | tuple | collections.deque):
            inside = thing
        elif objects and not isinstance(thing, type | ModuleType | FunctionType):
            inside = fields_of(thing).values()
        found = list(itertools.islice(inside, left))
        left -= len(found)
        waiting += found


def fields_of(thing: object) -> dict[str, Any]:
    """An object's attributes, in its `__dict__` or in slots."""
    names = attributes_of(thing)
    fields = dict(names) if isinstance(names, dict) else {}
    for base in type(thing).__mro__:
        if "__slots__" in vars(base):
            slots = (n for n, slot in vars(base).items() if type(slot) is MemberDescriptorType)
            fields |= {name: Place(thing, name).read() for name in slots}
    return fields


def constant(value: object) -> Expression:
    return Expression("constant", 0, (), value)


class Activation:
    """One run of a code object: a live frame, or a call that is past or yet to come."""

    frame: FrameType | None = None
    outer: Activation | None = None  # has the free names, where no frame or function does
    caller: Activation | None = None  # has the names in `arguments`
    arguments: Mapping[str, Expression] = {}
    cells: Mapping[str, Any] = {}
    pending: Any = ()  # the positions whose stores have yet to run in the frame
    depth = 0

    def __init__(self, flow: Flow, names: dict[str, Any]) -> None:
        self.flow, self.globals = flow, names

    @classmethod
    def of(cls, frame: FrameType) -> Activation:
        activation = cls(flow_of(frame.f_code), frame.f_globals)
        activation.frame = frame
        return activation

    @functools.cached_property
    def locals(self) -> Mapping[str, Any]:
        return self.frame.f_locals if self.frame else {}

    def place(self, name: str) -> Place:
        flow: Flow | None = self.flow
        if name in self.flow.own or name in self.flow.shared:
            while flow and name not in flow.own:
                flow = flow.outer
            return Place(flow or self.flow.code.co_filename, name)
        if not self.flow.code.co_flags & inspect.CO_OPTIMIZED:  # `exec` and classes have two tables
            outer = self.globals.get(name, MISSING)
            is_new = outer is MISSING and name in self.flow.stores
            if is_new or self.locals.get(name, outer) is not outer:
                return Place(self.locals, name)
        return Place(self.globals, name)

    def read(self, name: str) -> Any:
        """What a name holds now."""
        if name not in self.flow.own and name not in self.flow.shared:
            return self.place(name).read()
        if self.frame:
            return (self.frame.f_locals if name in self.flow.shared else self.locals).get(
                name, MISSING
            )
        if name in self.cells:
            try:
                return self.cells[name].cell_contents
            except ValueError:
                return MISSING
        return self.outer.read(name) if self.outer and name not in self.flow.own else MISSING

    def value(self, e: Expression, depth: int = 0) -> Any:
        """What an expression gives, or `MISSING`."""
        if e.kind == "constant":
            return e.value
        if depth > _DEEPEST:
            return MISSING
        if e.kind == "name":
            return self._named(e, depth + 1)
        if e.kind == "call" and e.parts[0].path == "globals":
            return self.globals
        if e.kind == "call" and e.parts[0].path == "vars" and len(e.parts) == 2:
            return attributes_of(self.value(e.parts[1], depth + 1))
        if e.kind not in ("attribute", "item", "binary", "tuple"):
            return MISSING
        parts = [self.value(part, depth + 1) for part in e.parts]
        if e.kind == "tuple":
            return tuple(parts)
        if parts[0] is MISSING or is_ours(parts[0]):
            return MISSING
        if e.kind == "attribute":
            return attribute_of(parts[0], e.value)
        if e.kind == "item":
            place = item_place(*parts) if is_container(parts[0]) else Place(None, EVERY)
            if place.key is EVERY:  # for a part of an array, a view of all of it will do
                return parts[0].view() if is_array(parts[0]) else MISSING
            return place.read()
        if type(parts[0]) is type(parts[1]) is int and e.value in _ARITHMETIC:
            return _ARITHMETIC[e.value](*parts) if parts[1] or e.value in "+-*&" else MISSING
        return MISSING

    def _named(self, load: Expression, depth: int) -> Any:
        name = load.value
        if name not in self.flow.stores or (self.frame and not self.pending):
            return self._initial(name, depth)
        stores, earlier = self.flow.definitions(load)
        is_foreign = earlier and name not in self.flow.own
        to_come = [s for s in stores if s.target.at in self.pending or not self.frame]
        rebinding = [s for s in to_come if not updates_in_place(s.value, name)]
        if not rebinding or (is_foreign and not self.frame):
            value = self._initial(name, depth)
        elif not earlier and len(stores) - len(to_come) + len(rebinding) == 1:
            value = self.value(rebinding[0].value, depth)
        else:
            return MISSING
        # After `+=`, a list or a variable is the same object, and a number is not.
        return MISSING if len(rebinding) < len(to_come) and is_number(value) else value

    def _initial(self, name: str, depth: int) -> Any:
        if self.caller and not self.frame and name in self.arguments:
            return self.caller.value(self.arguments[name], depth)
        if self.outer and name in self.flow.shared and name not in self.flow.own:
            return self.outer.read(name)
        value = self.locals.get(name, MISSING)
        return self.read(name) if value is MISSING else value

    def roots(self, e: Expression) -> Iterator[Any]:
        """The things from which an expression may take its value."""
        if e.kind == "constant":
            yield e.value
        for load in self.flow.inputs(e):
            if load.kind == "name":
                yield self.read(load.value)
                if self.caller and load.value in self.arguments:
                    yield from self.caller.roots(self.arguments[load.value])

    def inner(self, code: CodeType) -> Activation:
        """A run of a function, a lambda or a comprehension that this code defines."""
        inner = Activation(flow_of(code), self.globals)
        inner.outer, inner.depth = self, self.depth + 1
        return inner

    def call(
        self, callee: Any, arguments: Iterable[Expression], keywords: tuple[str, ...] | None = ()
    ) -> Activation | None:
        """The run that a call would start, if the callee is the author's own Python."""
        given = list(arguments)
        for _ in range(_DEEPEST):
            if isinstance(callee, MethodType):
                callee, given = callee.__func__, [constant(callee.__self__), *given]
            elif isinstance(callee, functools.partial):
                given = [*map(constant, callee.args), *given]
                if keywords is not None:
                    keywords += tuple(callee.keywords)
                callee, given = callee.func, [*given, *map(constant, callee.keywords.values())]
            elif not isinstance(callee, FunctionType):
                callee = special_method(callee, "__call__")
                if callee is MISSING:
                    return None
            elif is_library(callee.__code__, callee.__globals__):
                callee = vars(callee).get("__wrapped__")
            else:
                return self._bind(callee, given, keywords)
        return None

    def _bind(
        self, function: FunctionType, given: list[Expression], keywords: tuple[str, ...] | None
    ) -> Activation:
        code = function.__code__
        run = Activation(flow_of(code), function.__globals__)
        run.caller, run.depth = self, self.depth + 1
        run.cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        positional, names = code.co_varnames[: code.co_argcount], parameters_of(code)
        arguments = dict.fromkeys(names, Expression("other", 0, tuple(given)))
        if keywords is not None:
            count = len(given) - len(keywords)
            defaults = zip(
                reversed(positional), reversed(function.__defaults__ or ()), strict=False
            )
            for name, default in (*defaults, *(function.__kwdefaults__ or {}).items()):
                arguments[name] = constant(default)
            arguments.update(zip(positional, given[:count], strict=False))
            arguments.update(p for p in zip(keywords, given[count:], strict=True) if p[0] in names)
        run.arguments = arguments
        return run


def parameters_of(code: CodeType) -> tuple[str, ...]:
    starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def updates_in_place(value: Expression, path: str | None) -> bool:
    """Whether the value of a store is that of `path += x` or its like."""
    if value.kind != "binary" or value.parts[0].path != path:
        return False
    return bool(value.value.endswith("=") and value.value not in ("==", "!=", "<=", ">="))
