"""Python's scopes, for the functions whose syntax trees are being walked."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
from collections.abc import Callable
from typing import Any

import attrs

from ir.build.kernel.draft import misuse
from ir.build.python.paths import Label, Names, Slot
from ir.build.python.shapes import UNSET, Unusable
from ir.build.python.source import Definition, assigned_names, walk_scope
from ir.phrases import did_you_mean


@attrs.define(eq=False)
class Frame:
    """One call of a function, or one comprehension.

    `function` is the innermost real function around it, which has the globals and outer cells.
    """

    function: Any  # a FunctionType, which mypy would take for a method
    parent: Frame | None
    local: frozenset[str]
    names: Names = attrs.Factory(Names)
    is_captured: bool = False
    exit: Label | None = None  # where `return` goes, unless it ends the invocation
    result: Slot = attrs.Factory(lambda: Slot(Names(), "?"))
    loops: list[tuple[Label, Label]] = attrs.Factory(list)  # for `break` and for `continue`

    def slot(self, name: str) -> Slot | None:
        """The variable of a name, unless it lies outside the kernel's code."""
        frame: Frame | None = self
        while frame and name not in frame.local:
            frame = frame.parent
        return Slot(frame.names, name) if frame else None

    def find(self, name: str) -> Any:
        """What a name holds, which may be unusable."""
        if slot := self.slot(name):
            return slot.get()
        function = self.function
        if name in (free := function.__code__.co_freevars) and function.__closure__:
            try:
                return function.__closure__[free.index(name)].cell_contents
            except ValueError:
                return UNSET
        return function.__globals__.get(name, vars(builtins).get(name, UNSET))

    def read(self, name: str) -> Any:
        value = self.find(name)
        if value is UNSET:
            if name in self.local:
                raise misuse(f"{name!r} is read before it is set; give it a value first")
            hint = did_you_mean(name, [*self.names, *self.function.__globals__])
            raise misuse(f"the name {name!r} is not defined" + (f"; {hint}" if hint else ""))
        if isinstance(value, Unusable):
            raise value.error()
        return value


@attrs.define(eq=False, slots=False)
class Closure:
    """A function that the kernel's code defines. Libraries can call it, as `sorted` does a key."""

    node: Definition
    frame: Frame
    signature: inspect.Signature
    call: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.call(self, args, kwargs)

    def __repr__(self) -> str:
        return f"<function {getattr(self.node, 'name', 'lambda')}>"


@functools.lru_cache(1024)
def local_names(node: Definition) -> frozenset[str]:
    """The names that belong to a function."""
    body = node.body if isinstance(node.body, list) else [node.body]
    names = {arg.arg for arg in ast.iter_child_nodes(node.args) if isinstance(arg, ast.arg)}
    names.update(assigned_names(body))
    for inner in walk_scope(body):
        if isinstance(inner, ast.Global | ast.Nonlocal):
            names.difference_update(inner.names)
    return frozenset(names)


def signature_of(
    arguments: ast.arguments, evaluate: Callable[[ast.expr], Any]
) -> inspect.Signature:
    """The signature of a `def` or a `lambda`, with its defaults evaluated."""
    kind = inspect.Parameter
    positional = [kind(arg.arg, kind.POSITIONAL_ONLY) for arg in arguments.posonlyargs]
    positional += [kind(arg.arg, kind.POSITIONAL_OR_KEYWORD) for arg in arguments.args]
    for n, default in enumerate(arguments.defaults, len(positional) - len(arguments.defaults)):
        positional[n] = positional[n].replace(default=evaluate(default))
    if arguments.vararg:
        positional.append(kind(arguments.vararg.arg, kind.VAR_POSITIONAL))
    named = [
        kind(arg.arg, kind.KEYWORD_ONLY, default=evaluate(given) if given else kind.empty)
        for arg, given in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ]
    if arguments.kwarg:
        named.append(kind(arguments.kwarg.arg, kind.VAR_KEYWORD))
    return inspect.Signature([*positional, *named])
