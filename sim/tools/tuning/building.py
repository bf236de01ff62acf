"""Builds each variant of a sweep at each width, in the caller's process."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import gen9
import ir
from gen9.files import FilePath
from ir.phrases import did_you_mean
from sim.errors import ArgumentError
from sim.runtime.binaries import Groups
from sim.runtime.binding.names import Arguments
from sim.runtime.memory import Memory
from sim.tools.arguments import Kernel, require_kernel, require_width, with_memory
from sim.tools.shader_tools import MissingToolError
from sim.tools.tuning.parcels import Parcel, pack
from sim.tools.tuning.shaders import FileBuilder
from sim.tools.tuning.space import WORKGROUP_SIZE, Parameters, Signature, UnknownParameterError

Build: TypeAlias = Callable[..., Kernel] | Kernel | FilePath


class Builder(Protocol):
    """Makes the kernel of a variant."""

    defaults: Mapping[str, Any]  # of the parameters that the space leaves out
    takes_width: bool

    def check(self, name: object) -> None:
        """Refuses a parameter that it does not have."""

    def build(self, parameters: Parameters, width: int | None) -> Kernel: ...


class FunctionBuilder:
    """Builds with a user's function."""

    def __init__(self, function: Callable[..., Kernel], names: Sequence[Any]) -> None:
        self._signature = signature = Signature(function, "build")
        self.defaults: Mapping[str, Any] = signature.defaults
        self.takes_width = "width" in signature.names
        self._names = names

    def check(self, name: object) -> None:
        if not self._signature.takes(name):
            names = self._signature.names
            hint = did_you_mean(name, names) or f"it takes {', '.join(names) or 'none'}"
            raise UnknownParameterError(
                f"the space has {name!r}, which build does not take; {hint}"
            )

    def require_all(self) -> None:
        self._signature.require([*self._names, "width"])

    def build(self, parameters: Parameters, width: int | None) -> Kernel:
        kernel: Kernel = self._signature.call(parameters, {"width": width})
        require_kernel(kernel, "what build returns")
        return kernel


class Built(NamedTuple):
    """A variant at one width, with all that its run needs."""

    kernel: Kernel
    args: Parcel
    groups: Groups
    workgroup_size: Any  # for a binary that leaves it open


class Maker:
    """Calls the user's `build`, `args` and `groups`, which therefore need not be picklable."""

    def __init__(
        self,
        build: Build | Builder,
        names: Sequence[Any],
        args: Arguments | Callable[..., Arguments] | None,
        groups: Groups | Callable[..., Groups],
        memory: Memory | None,
    ) -> None:
        self._builder = builder = _builder_of(build, names)
        self._memory = memory
        self._args = Signature(args, "args") if callable(args) else self._pack(args)
        self._groups = Signature(groups, "groups") if callable(groups) else groups
        functions = [each for each in (self._args, self._groups) if isinstance(each, Signature)]
        # A parameter may be for the arguments or the grid alone.
        self._passed = [name for name in names if _is_for_build(builder, name, functions)]
        if isinstance(builder, FunctionBuilder):
            builder.require_all()
        for function in functions:
            function.require([*names, *builder.defaults, "width", WORKGROUP_SIZE])

    def make(
        self, parameters: Parameters, widths: Sequence[int]
    ) -> Iterator[tuple[int, Built | Exception]]:
        """Gives each width of a variant, or the error that says why there is none.

        Machine code that is not built for a width has only its own.
        """
        builder, own = self._builder, {name: parameters[name] for name in self._passed}
        kernel: Kernel | None = None
        parcels: dict[str, Parcel] = {}
        for width in widths:
            try:
                if builder.takes_width:
                    require_width(made := builder.build(own, width), width)
                else:
                    made = kernel = kernel or builder.build(own, None)
                    if isinstance(made, ir.Program):
                        made = ir.with_width(made, width)
                    elif made.width != width:
                        if made.width in widths:
                            continue
                        raise ir.BuildError(f"its machine code is SIMD{made.width}")
                yield width, self._complete(made, parameters, parcels)
            except MissingToolError:
                raise
            except Exception as error:  # the user's own code may refuse a variant in any way
                yield width, error

    def _complete(
        self, kernel: Kernel, parameters: Parameters, parcels: dict[str, Parcel]
    ) -> Built:
        """Adds the arguments and the grid. `parcels` has those of the variant's other widths."""
        size = None if kernel.workgroup_size else parameters.get(WORKGROUP_SIZE)
        if WORKGROUP_SIZE in parameters.keys() - self._passed and size is None:
            raise ArgumentError(
                "build does not take workgroup_size, and its kernel has a fixed one"
            )
        own = {"width": kernel.width, WORKGROUP_SIZE: kernel.workgroup_size}
        args, groups, more = self._args, self._groups, {**self._builder.defaults, **own}
        if isinstance(args, Signature):
            if (key := repr([own[name] for name in own if name in args.names])) not in parcels:
                parcels[key] = self._pack(args.call(parameters, more))
            args = parcels[key]
        grid = groups.call(parameters, more) if isinstance(groups, Signature) else groups
        return Built(kernel, args, grid, size)

    def _pack(self, args: Arguments | None) -> Parcel:
        if not isinstance(args, Mapping | None):
            raise ArgumentError(
                f"args is a {type(args).__name__}; give a mapping such as {{'x': array}}, "
                "or a function that returns one"
            )
        return pack(with_memory(args, self._memory) or {})


def _is_for_build(builder: Builder, name: object, functions: Sequence[Signature]) -> bool:
    try:
        builder.check(name)
    except UnknownParameterError:
        if name == WORKGROUP_SIZE or any(name in function.names for function in functions):
            return False
        raise
    return True


def _builder_of(build: Build | Builder, names: Sequence[Any]) -> Builder:
    if isinstance(build, FileBuilder):
        return build
    if isinstance(build, str | os.PathLike):
        return FileBuilder(build)
    if isinstance(build, ir.Program | gen9.Binary):
        kernel = build
        return FunctionBuilder(lambda: kernel, names)
    if not callable(build):
        raise ArgumentError(
            f"build is a {type(build).__name__}; give a function of the parameters that returns a "
            "program, an ir.kernel function, or the path of a shader"
        )
    return FunctionBuilder(build, names)
