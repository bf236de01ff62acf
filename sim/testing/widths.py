"""A kernel at each width that is legal for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

import gen9
import ir
from gen9.profiles import RUNNABLE
from ir.device import DISPATCH_WIDTHS
from sim.tools.arguments import Kernel, checked_widths, require_kernel, require_width

# The faults that say only that the device has no room for the kernel at this width.
_NO_ROOM = {"UnsupportedDispatchWidth", "UnsupportedWorkgroupSize", "PrivateMemoryTooLarge"}


def at_widths(
    kernel: Kernel | Callable[[int], Kernel], widths: Iterable[int] | int | None
) -> list[Kernel]:
    """A width that was asked for must be legal, and so must one if none was."""
    make = kernel if callable(kernel) else partial(_at_width, kernel)
    if widths is not None:
        return [_valid(make(width), width) for width in checked_widths(widths)]
    if isinstance(kernel, gen9.Binary):
        return [kernel]
    kernels, errors = [], []
    for width in DISPATCH_WIDTHS:
        try:
            kernels.append(_valid(make(width), width))
        except (ir.ValidationError, ir.BuildError) as error:
            is_derived = isinstance(kernel, ir.Program) and width != kernel.width
            lacks_room = isinstance(error, ir.ValidationError) and all(
                diagnostic.code in _NO_ROOM for diagnostic in error.diagnostics
            )
            if not is_derived and not lacks_room:
                raise
            errors.append(error)
    if not kernels:
        raise errors[-1]
    return kernels


def _at_width(kernel: Kernel, width: int) -> Kernel:
    return ir.with_width(kernel, width) if isinstance(kernel, ir.Program) else kernel


def _valid(kernel: Kernel, width: int) -> Kernel:
    require_kernel(kernel, "the kernel")
    require_width(kernel, width)
    gen9.validate(kernel, RUNNABLE)
    return kernel
