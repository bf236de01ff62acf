"""Gives a kernel at the dispatch widths that an assertion tries."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import gen9
import ir
from gen9.profiles import RUNNABLE
from ir.device import DISPATCH_WIDTHS
from sim.tools.arguments import Kernel, parse_widths, require_kernel, require_width

_NO_ROOM = {"UnsupportedDispatchWidth", "UnsupportedWorkgroupSize", "PrivateMemoryTooLarge"}


def lacks_room(error: Exception) -> bool:
    """Whether an error says only that the device has no room for a kernel at its width."""
    return isinstance(error, ir.ValidationError) and all(
        diagnostic.code in _NO_ROOM for diagnostic in error.diagnostics
    )


def at_widths(
    kernel: Kernel | Callable[[int], Kernel], widths: Iterable[int] | int | None
) -> list[Kernel]:
    """Gives a kernel at each of `widths`, or by default at each width that is legal for it.

    A width that was asked for must be legal, and at least one must be if none was asked for.
    """
    make = partial(at_width, kernel)
    if widths is not None:
        return [validate_at(make(width), width) for width in parse_widths(widths)]
    if isinstance(kernel, gen9.Binary):
        return [kernel]
    kernels, errors = [], []
    for width in DISPATCH_WIDTHS:
        try:
            kernels.append(validate_at(make(width), width))
        except (ir.ValidationError, ir.BuildError) as error:
            is_derived = isinstance(kernel, ir.Program) and width != kernel.width
            if not is_derived and not lacks_room(error):
                raise
            errors.append(error)
    if not kernels:
        raise errors[-1]
    return kernels


def at_width(kernel: Kernel | Callable[..., Kernel], width: int) -> Kernel:
    """Gives a program at a width, or what a function builds for that width. A binary stays."""
    if callable(kernel):
        return kernel(width=width) if _takes_width_by_name(kernel) else kernel(width)
    return ir.with_width(kernel, width) if isinstance(kernel, ir.Program) else kernel


def _takes_width_by_name(function: Callable[..., Any]) -> bool:
    """Whether a function has only keywords, one of which is `width`, as an `ir.kernel` has."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        return False
    return "width" in parameters and all(p.kind >= p.KEYWORD_ONLY for p in parameters.values())


def validate_at(kernel: Kernel, width: int) -> Kernel:
    """Gives a kernel back if it has this width and can run."""
    require_kernel(kernel, "the kernel")
    require_width(kernel, width)
    gen9.validate(kernel, RUNNABLE)
    return kernel
