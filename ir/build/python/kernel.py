"""The `@ir.kernel` decorator."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, TypeAlias, overload

from ir.build.kernel.builder import KernelBuilder
from ir.build.kernel.draft import misuse
from ir.build.python.source import definition_of
from ir.errors import Error
from ir.float_mode import FloatMode
from ir.location import WALKED_LINE, Location
from ir.phrases import did_you_mean
from ir.program import Program
from ir.types import Type, f32, i32

WorkgroupSize: TypeAlias = int | Sequence[int] | Callable[..., int | Sequence[int]]

_OPTIONS = {
    "workgroup_size": 1,
    "width": None,
    "device": None,
    "contract": False,
    "float_mode": FloatMode.NONE,
}
_Parameter = inspect.Parameter


class Kernel:
    """A kernel in plain Python. Called with its build constants, it gives an `ir.Program`."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Any, options: Mapping[str, Any], known: Mapping[str, Any]) -> None:
        if not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
            raise misuse(
                f"ir.kernel takes a plain function, not {function!r}; "
                "write @ir.kernel(workgroup_size=64) right above its def"
            )
        functools.update_wrapper(self, function, updated=())
        self._function, self._node = function, definition_of(function)
        self._options, self._known = _OPTIONS | dict(options), known
        self._place = Location(function.__code__.co_filename, self._node.lineno)
        parameters = list(inspect.signature(function).parameters.values())
        self._constants = {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}
        self._arguments = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        if not self._arguments or len(self._arguments) + len(self._constants) < len(parameters):
            raise misuse(
                "a kernel takes the builder, then its arguments, then `*` and its constants, "
                f"as in def {self.__name__}(k, out: ir.f32[:], *, tile=8)",
                self._place,
            )
        for name in _OPTIONS.keys() & self._constants.keys():  # one value serves as both
            if (default := self._constants[name].default) is _Parameter.empty and name in options:
                self._constants[name] = self._constants[name].replace(default=options[name])
            elif name in options and options[name] != default:
                raise misuse(
                    f"{name} is both a constant and an option of the kernel; give it one default",
                    self._place,
                )
        others = (
            _Parameter(name, _Parameter.KEYWORD_ONLY, default=default)
            for name, default in self._options.items()
            if name not in self._constants
        )
        self.__signature__ = inspect.Signature([*self._constants.values(), *others])

    def __call__(self, *args: Any, **given: Any) -> Program:
        """The program for some constants, and for `width=`, `device=` and the other options."""
        values = self._bind(args, given)
        constants = {name: values[name] for name in self._constants}
        options = {name: values[name] for name in _OPTIONS}
        if callable(size := options["workgroup_size"]):
            wanted = inspect.signature(size).parameters
            if any(p.kind is p.VAR_KEYWORD for p in wanted.values()):
                wanted = constants  # type: ignore[assignment]
            for name in wanted.keys() - values.keys():
                raise misuse(f"workgroup_size takes {name!r}, which is not a constant", self._place)
            options["workgroup_size"] = size(**{name: values[name] for name in wanted})
        return self._build(constants, options)

    def _build(self, constants: dict[str, Any], options: dict[str, Any]) -> Program:
        """Builds the kernel, again if its literals turn out to need 64 bits."""
        # Imported here, so that `import ir` does not pay for them.
        from ir.build.python.numbers import Numbers
        from ir.build.python.statements import Interpreter

        wide: frozenset[type] = frozenset()
        spent: dict[int, object] = {}
        line = WALKED_LINE.set(self._place)
        try:
            while True:
                WALKED_LINE.set(self._place)
                k = KernelBuilder(self.__name__.strip("<>"), **options)
                walk = Interpreter(numbers := Numbers(k, wide), spent)
                try:
                    walk.build(self._function, self._node, self._declare(k, constants) | constants)
                    if not numbers.widened:
                        return k.finish()
                except Error:
                    walk.paths.undo()
                    raise
                walk.paths.undo()
                wide = wide.union(numbers.widened)
        finally:
            WALKED_LINE.reset(line)

    def _bind(self, args: Sequence[Any], given: dict[str, Any]) -> dict[str, Any]:
        parameters, name = self.__signature__.parameters, self.__name__
        unknown = [key for key in given if key not in parameters]
        if args or any(p.name in unknown for p in self._arguments):
            raise misuse(
                f"calling {name} builds its program, so it takes only constants, by keyword; "
                f"give the arguments to the run, as in sim.run({name}(), {{...}}, groups=1)"
            )
        for key in unknown:
            hint = did_you_mean(key, parameters) or f"it takes {', '.join(parameters)}"
            raise misuse(f"{name} has no constant {key!r}; {hint}")
        values = {key: given.get(key, p.default) for key, p in parameters.items()}
        for key in (key for key, value in values.items() if value is _Parameter.empty):
            raise misuse(f"{name} needs its constant {key!r}; write {name}({key}=...)")
        return values

    def _declare(self, k: KernelBuilder, constants: Mapping[str, Any]) -> dict[str, Any]:
        builder, *parameters = self._arguments
        nodes = [*self._node.args.posonlyargs, *self._node.args.args][1:]
        declared: dict[str, Any] = {builder.name: k}
        for parameter, node in zip(parameters, nodes, strict=True):
            WALKED_LINE.set(Location(self._place.file, node.lineno))
            name, type = parameter.name, parameter.annotation
            if type is parameter.empty or parameter.default is not parameter.empty:
                raise misuse(
                    f"the argument {name!r} needs a type and no default, as in {name}: ir.f32[:] "
                    f"or {name}: ir.u32; a constant of the build goes after `*`"
                )
            try:
                while isinstance(type, str):
                    type = eval(type, self._function.__globals__, {**self._known, **constants})
            except (NameError, AttributeError, SyntaxError, TypeError) as error:
                raise misuse(f"cannot evaluate the type of {name!r}: {error}") from None
            type = f32 if type is float else i32 if type is int else type
            declared[name] = (k.uniform if isinstance(type, Type) else k.buffer)(name, type)
        return declared

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<ir.kernel {self.__name__}: call it to get its program>"


@overload
def kernel(function: Callable[..., object], /, **options: Any) -> Kernel: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[..., object]], Kernel]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """A decorator for a kernel in plain Python.

    The function takes a `KernelBuilder`, then the kernel's arguments, each annotated with its type,
    and after `*` the constants of the build. The options are `workgroup_size`, which may be a
    function of the constants, `width`, `device`, `contract` and `float_mode`.
    """
    for name in options.keys() - _OPTIONS.keys():
        hint = did_you_mean(name, _OPTIONS) or f"it takes {', '.join(_OPTIONS)}"
        raise misuse(f"ir.kernel has no option {name!r}; {hint}")
    # An annotation that is kept as a string may name a variable of the function around it.
    caller = sys._getframe(1)
    known = {} if caller.f_locals is caller.f_globals else dict(caller.f_locals)
    decorate = functools.partial(Kernel, options=options, known=known)
    return decorate if function is None else decorate(function)
