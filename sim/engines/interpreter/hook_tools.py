"""Helpers for writing hook functions in numba. Importing this imports numba.

A hook is `function(frame, site, lanes)`: two addresses, and a bit for each enabled lane. It runs
without numba's runtime, so it cannot allocate or raise; its memory comes from numpy, through the
site's own words.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import extending, types

from sim.engines import compat
from sim.engines.interpreter.bytecode import Site

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
# For a hook's helpers. LLVM inlines them far sooner than numba does.
helper: Callable[[Callable[..., Any]], Callable[..., Any]] = compat.jit_helper


def _pointer_to(element: Any) -> Callable[..., Any]:
    """An intrinsic that turns an address into a pointer to this type."""

    def at(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), generate

    return _intrinsic(at)


# Each turns an address into a pointer that can be indexed.
bytes_at = _pointer_to(types.uint8)
dwords_at, words_at = _pointer_to(types.uint32), _pointer_to(types.int64)


@_intrinsic
def lowest_lane(_: Any, lanes: Any) -> Any:
    """The number of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate


@helper
def argument(frame: int, site: int, position: int) -> Any:
    """The address of an argument's lanes. A truth value is a dword for each."""
    return frame + words_at(site)[Site.ARGUMENTS.value + position]


def compile_hook(function: Callable[..., None]) -> bytes:
    """Compiles a hook function. The `compiled()` of the hook's module returns this."""
    return compat.compile_function(function, (types.int64,) * 3, is_callback=True)
