"""Python's statements and function calls, built along each path through a kernel."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

from ir.build.kernel.arrays import Array
from ir.build.kernel.draft import Node, Use, misuse
from ir.build.kernel.records import Composite
from ir.build.kernel.values import Value
from ir.build.kernel.vectors import Vector
from ir.build.python import text
from ir.build.python.effects import Reach, changed_at_run_time, is_of_kernel, is_users
from ir.build.python.expressions import OPERATORS, Expressions
from ir.build.python.folds import FOLDS, first_names, fold_as_loop
from ir.build.python.frames import Closure, Frame, local_names
from ir.build.python.library import Library
from ir.build.python.loops import Loops, TooLongError
from ir.build.python.numbers import Numbers
from ir.build.python.paths import Names, Slot
from ir.build.python.shapes import UNSET, Unusable
from ir.build.python.source import Definition, assigned_names, definition_of
from ir.errors import Error
from ir.location import WALKED_LINE
from ir.types import Type

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_INSTEAD = {
    ast.With: "write `if`, `while`, or `for i in k.range(...)`",
    ast.Try: "test for the case with `if`",
    ast.Match: "write `if` and `elif`",
    ast.ClassDef: "define it outside the kernel",
}


class Interpreter(Expressions):
    """Builds a kernel from the syntax tree of its function."""

    def __init__(self, numbers: Numbers, spent: dict[int, object]) -> None:
        super().__init__(numbers, spent)
        self._loops, self._library = Loops(self), Library(self)

    def build(self, function: FunctionType, node: Definition, arguments: dict[str, Any]) -> None:
        self.frame = Frame(function, None, local_names(node))
        self.frame.names.update(arguments)
        try:
            self.run(_body(node))
        except RecursionError:
            raise misuse(
                "calls nest too deeply here; a function may call itself only until constants end "
                "that, so write run-time recursion as a loop"
            ) from None
        self.paths.close_scopes(1)
        self.paths.remove_unread_copies()

    def run(self, statements: Sequence[ast.stmt]) -> bool:
        """Builds some statements, and gives whether any path comes to their end."""
        for node in statements:
            self.at(node)
            try:
                if (
                    getattr(self, f"_do_{type(node).__name__.lower()}", self._do_other)(node)
                    is False
                ):
                    return False
            except (Error, RecursionError, TooLongError):
                raise
            except Exception as error:
                raise misuse(f"{type(error).__name__}: {error}") from error
        return True

    def _do_other(self, node: ast.stmt) -> None:
        if not (instead := _INSTEAD.get(type(node))):
            self.refuse(node)
        raise misuse(
            f"a kernel does not support `{ast.unparse(node).split()[0].rstrip(':')}`; {instead}"
        )

    def _do_pass(self, node: ast.stmt) -> None:
        pass

    _do_global = _do_nonlocal = _do_pass

    def _do_expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    # Assignments.

    def _do_assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _do_annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            value, type = self.evaluate(node.value), self.evaluate(node.annotation)
            if isinstance(type, Type):
                value = self.numbers.adopt(value, type)
            self.assign(node.target, value)

    def _do_augassign(self, node: ast.AugAssign) -> None:
        get, put = self._place(node.target)
        old, operate = get(), OPERATORS[type(node.op)]
        other = self.evaluate(node.value)
        self.at(node)
        name = f"__i{operate.__name__.rstrip('_')}__"
        if not is_of_kernel(old) and hasattr(type(old), name):
            put(self.call(getattr(old, name), [other], {}))
        else:
            put(self.operate(operate, old, other))

    def assign(self, target: ast.expr, value: Any) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            self._place(target)[1](value)
            return
        targets, items = list(target.elts), list(self.iterate(value))
        for n, part in enumerate(targets):
            if isinstance(part, ast.Starred) and (end := len(items) - len(targets) + n + 1) >= n:
                targets[n], items[n:end] = part.value, [self.paths.adopt(items[n:end])]
        if len(items) != len(targets):
            raise misuse(f"cannot unpack {len(items)} values into {len(targets)} names")
        for part, item in zip(targets, items, strict=True):
            self.assign(part, item)

    def _place(self, target: ast.expr) -> tuple[Callable[[], Any], Callable[[Any], None]]:
        """How to read and how to write a target, whose own parts are evaluated once."""
        partial = functools.partial
        if isinstance(target, ast.Name):
            return partial(self.frame.read, target.id), partial(self._bind, target.id)
        if isinstance(target, ast.Attribute):
            owner = self._owner(target.value)
            get, put = partial(self.attribute, owner), partial(self._set_attribute, owner)
            return partial(get, target.attr), partial(put, target.attr)
        if not isinstance(target, ast.Subscript):
            self.refuse(target)
        owner, index = self._owner(target.value), self.evaluate(target.slice)
        self.at(target)
        return partial(self.item, owner, index), partial(self._set_item, owner, index)

    def _owner(self, node: ast.expr) -> Any:
        """What a target is a part of. A record there is the array's own, and no copy."""
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return self.evaluate(node)
        outer = self._owner(node.value)
        key = node.attr if isinstance(node, ast.Attribute) else self.evaluate(node.slice)
        self.at(node)
        part = (self.attribute if isinstance(node, ast.Attribute) else self.item)(outer, key)
        if isinstance(outer, Array) and isinstance(part, Composite):
            assert part._origin and part._origin.reading
            part._origin.reading.is_target = True
        return part

    def _bind(self, name: str, value: Any) -> None:
        if not (slot := self.frame.slot(name)):
            raise misuse(
                f"{name!r} lies outside the kernel, which cannot assign to it; "
                "store results in a buffer"
            )
        source = value._source if isinstance(value, Value) else None
        if isinstance(source, Use) and source.type is source.cell.type:
            source.cell.name = source.cell.name or slot.name
        self._set(slot, value)

    def _set(self, slot: Slot, value: Any) -> None:
        self.paths.assign(slot, value)
        self.paths.assigned_at[slot] = WALKED_LINE.get()

    def _set_part(self, thing: object, slot: Slot, value: Any) -> None:
        is_new = slot.get() is UNSET
        if not self.paths.is_settled(slot.owner) and (is_new or not self.paths.is_own(slot.owner)):
            raise changed_at_run_time(thing)
        self._set(slot, value)

    def _set_item(self, owner: Any, index: Any, value: Any) -> None:
        if is_users(function := getattr(type(owner), "__setitem__", None)):
            self.call(function, [owner, index, value], {})
            return
        if isinstance(owner, list) and self.tables.takes(owner, index):
            for n, item in enumerate(self.tables.written(owner, index, value)):
                self._set_part(owner, Slot(owner, n), item)
            return
        index = self.index(owner, index)
        if is_of_kernel(owner):
            owner[index] = (
                self.numbers.counted(value)
                if isinstance(owner, Array | Composite | Vector)
                else value
            )
        elif isinstance(owner, list) and not isinstance(index, slice):
            self._set_part(owner, Slot(owner, range(len(owner))[index]), value)
        elif isinstance(owner, dict):
            self._set_part(owner, Slot(owner, index), value)
        else:
            self.call(operator.setitem, [owner, index, value], {})

    def _set_attribute(self, owner: Any, name: str, value: Any) -> None:
        kind: Any = type(owner)
        is_plain = kind.__setattr__ is object.__setattr__ and hasattr(owner, "__dict__")
        if is_of_kernel(owner):
            setattr(owner, name, self.numbers.counted(value))
        elif is_plain and not hasattr(getattr(kind, name, None), "__set__"):
            self._set_part(owner, Slot(vars(owner), name), value)
        else:
            self.effects.require_settled(owner)
            self.call(setattr, [owner, name, value], {})

    def _do_delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Name):
                self.refuse(node)
            self._bind(target.id, UNSET)

    def _do_import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = importlib.import_module(alias.name), alias.name.partition(".")[0]
            self._bind(alias.asname or top, module if alias.asname else __import__(top))

    def _do_importfrom(self, node: ast.ImportFrom) -> None:
        names, known = [alias.name for alias in node.names], self.frame.function.__globals__
        module = __import__(node.module or "", known, None, names, node.level)
        for alias in node.names:
            self._bind(alias.asname or alias.name, getattr(module, alias.name))

    # Control flow.

    def _do_if(self, node: ast.If) -> bool:
        paths, label, inner = self.paths, None, list[Node]()
        while True:  # over the arms, as a long chain of `elif` must not use up Python's stack
            holds = self.test(node.test)
            self.at(node)
            rest = node.body if holds is True else node.orelse
            if isinstance(holds, Value):
                if label:
                    inner.append(Node("endif", WALKED_LINE.get()))
                label = label or paths.label("endif")
                merge = inner[-1] if inner else label.node
                other = Node("else", WALKED_LINE.get()) if rest else merge
                if not rest:
                    paths.arrive(label)
                mark, depth = len(paths.trail), len(paths.routine.scopes)
                paths.start(paths.branch(holds, other, merge), "if")
                if self.run(node.body):
                    paths.jump(label, merge)
                if not rest:
                    break
                paths.take_back(mark)
                paths.close_scopes(depth)
                paths.start(other, "else")
            if holds is not True and len(rest) == 1 and isinstance(rest[0], ast.If):
                node = rest[0]
                continue
            goes_on = self.run(rest)
            if not label:
                return goes_on
            if goes_on:
                paths.jump(label, merge)
            break
        assert label
        self.at(node)
        return paths.place(label, inner[::-1], always=True)

    def _do_for(self, node: ast.For) -> bool:
        items = self.evaluate(node.iter)
        self.at(node)
        counted = self._library.countable(items)
        return self._loops.build_for(node, items if counted is None else counted)

    def _do_while(self, node: ast.While) -> bool:
        return self._loops.build_while(node)

    def _do_break(self, node: ast.Break | ast.Continue) -> bool:
        label = self.frame.loops[-1][isinstance(node, ast.Continue)]
        self.paths.jump(label, label.entrance)
        return False

    _do_continue = _do_break

    def _do_return(self, node: ast.Return) -> bool:
        value = self.evaluate(node.value) if node.value else None
        self.at(node)
        if self.frame.exit:
            self._set(self.frame.result, value)
            self.paths.jump(self.frame.exit)
        elif value is None:
            self.k.return_()
        else:
            raise misuse("a kernel returns nothing; store its results in a buffer")
        return False

    def _do_assert(self, node: ast.Assert) -> None:
        holds = self.test(node.test)
        if holds is True:
            return

        def fail() -> None:
            message = text.shown(self.evaluate(node.msg) if node.msg else "")
            self.at(node)
            if holds is False and self.paths.control is self.paths.always and not message.values:
                raise misuse(
                    f"assertion failed: {text.simplest(message) or ast.unparse(node.test)}"
                )
            self.k.assert_(holds, message.format, *message.values)

        shown = (
            (n.value for n in ast.walk(node.msg) if isinstance(n, ast.FormattedValue))
            if node.msg
            else ()
        )
        is_plain = not node.msg or isinstance(node.msg, ast.Constant | ast.Name | ast.JoinedStr)
        if is_plain and all(isinstance(part, ast.Name) for part in shown):
            fail()
        else:  # Python computes the message only where the assertion fails
            self.choose(self.negate(holds), fail, lambda: None, cheap=False)

    def _do_raise(self, node: ast.Raise) -> bool:
        match node.exc:
            case ast.Call(kind, [argument], []):
                message = text.joined([ast.unparse(kind), self.evaluate(argument)], ": ")
            case _:
                message = text.shown(ast.unparse(node.exc or node))
        self.at(node)
        if self.paths.control is self.paths.always and not message.values:
            raise misuse(str(text.simplest(message)))
        self.k.assert_(False, message.format, *message.values)
        self.k.return_()
        return False

    # Functions.

    def _do_functiondef(self, node: ast.FunctionDef) -> None:
        decorators = [self.evaluate(decorator) for decorator in node.decorator_list]
        function = self._on_lambda(node)
        for decorator in reversed(decorators):
            function = self.call(decorator, [function], {})
        self._bind(node.name, function)

    def _on_call(self, node: ast.Call) -> Any:
        """Makes a loop of a fold whose items Python cannot go through while building."""
        match node:
            case ast.Call(ast.Name(name), [argument], []) if not isinstance(argument, ast.Starred):
                found = self.frame.find(name)
                fold = next((fold for fold in FOLDS if fold is found), None)
            case _:
                fold = None
        # The items of a list are all computed, even after one has decided.
        if not fold or (isinstance(argument, ast.ListComp) and fold in (any, all)):
            return super()._on_call(node)
        clauses = (
            argument.generators if isinstance(argument, ast.GeneratorExp | ast.ListComp) else []
        )
        items = self.evaluate(clauses[0].iter if clauses else argument)
        self.at(node)
        if (counted := self._library.countable(items)) and counted.constant is None:
            items = counted
        elif not clauses:
            return self.call(fold, [items], {})
        elif len(clauses) == 1 and not clauses[0].ifs:
            return self.call(fold, [self.comprehend(clauses, argument.elt, items)], {})  # type: ignore[attr-defined]
        else:
            items = self.paths.adopt(self.iterate(items))
        names = first_names(fold, items)
        local = frozenset([*names, *assigned_names(clause.target for clause in clauses)])
        frame = Frame(self.frame.function, self.frame, local, Names(names))
        return self._run_call(name, fold_as_loop(fold, argument), frame)

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, Closure):
            frame = Frame(function.frame.function, function.frame, local_names(function.node))
            return self._inline(function.node, frame, function.signature.bind(*args, **kwargs))
        if isinstance(function, functools.partial):
            return self.call(function.func, [*function.args, *args], function.keywords | kwargs)
        if isinstance(function, MethodType) and is_users(function.__func__):
            return self.call(function.__func__, [function.__self__, *args], kwargs)
        if is_users(method := inspect.getattr_static(type(function), "__call__", None)):
            return self.call(method, [function, *args], kwargs)
        if (result := self._library.call(function, args, kwargs)) is not NotImplemented:
            return result
        reach = Reach([function, *args, *kwargs.values()])
        if reach.is_of_kernel and is_users(function):
            return self._inline_function(function, args, kwargs)
        if reach.is_of_kernel and isinstance(function, type) and is_users(function.__init__):  # type: ignore[misc]
            made: Any = self.paths.adopt(object.__new__(function))
            self.paths.adopt(getattr(made, "__dict__", made))
            self.call(made.__init__, args, kwargs)
            return made
        try:
            return self.effects.run(reach, functools.partial(function, *args, **kwargs))
        except (AssertionError, ValueError, RuntimeError):
            if not is_users(function) or self.paths.control is self.paths.always:
                raise
        return self._inline_function(function, args, kwargs)  # it fails only if the run gets here

    def _inline_function(self, function: FunctionType, args: Sequence[Any], kwargs: Any) -> Any:
        code = function.__code__
        if code.co_flags & _SUSPENDS:
            raise misuse(f"{function.__name__} is a generator; make it return a list")
        # A bare copy has no annotations to evaluate, and no signature of a function that it wraps.
        bare = FunctionType(code, {}, None, function.__defaults__, function.__closure__)
        bare.__kwdefaults__ = function.__kwdefaults__
        node, bound = definition_of(function), inspect.signature(bare).bind(*args, **kwargs)
        return self._inline(node, Frame(function, None, local_names(node)), bound)

    def _inline(self, node: Definition, frame: Frame, bound: inspect.BoundArguments) -> Any:
        """Builds the body of a function in the place of its call."""
        bound.apply_defaults()
        frame.names.update(bound.arguments)
        return self._run_call(getattr(node, "name", "the lambda"), _body(node), frame)

    def _run_call(self, name: str, body: Sequence[ast.stmt], frame: Frame) -> Any:
        paths, caller, line = self.paths, self.frame, WALKED_LINE.get()
        frame.exit, self.frame = paths.label("return"), frame
        try:
            if self.run(body):
                paths.assign(frame.result, None)
                paths.jump(frame.exit)
        finally:
            self.frame = caller
        frame.names.has_ended = not frame.is_captured
        WALKED_LINE.set(line)
        if not paths.place(frame.exit, always=True):
            return None  # what follows is built, and then dropped
        frame.result.owner.has_ended = True
        if isinstance(result := frame.result.get(), Unusable):
            raise Unusable(result.reason, f"the result of {name}").error()
        return result


def _body(node: Definition) -> list[ast.stmt]:
    if isinstance(node, ast.Lambda):
        return [ast.copy_location(ast.Return(node.body), node.body)]
    return node.body
