"""Makes the binary to run at each width, or the error that says why there is none."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import attrs

import gen9
import ir
from ir.phrases import how_to_get_a_kernel
from sim.errors import ArgumentError, ExecutionError
from sim.tools.arguments import Kernel, require_kernel, require_width

Kernels: TypeAlias = (
    Kernel | Callable[[int], Kernel] | Iterable[gen9.Binary] | Mapping[int, gen9.Binary]
)

# What may be true of one width only. Any other error is the caller's, and ends the comparison.
REFUSALS = (ir.ValidationError, ir.BuildError, ir.UnsupportedError, ExecutionError)


def binary_maker(kernel: Kernels, device: ir.DeviceInfo | None) -> Callable[[int], gen9.Binary]:
    """Gives a function from a width to its binary, which raises one of `REFUSALS` if illegal."""
    make = _maker(kernel)

    def binary_at(width: int) -> gen9.Binary:
        made = make(width)
        require_kernel(made, f"what the function returns for width {width}")
        require_width(made, width)
        if device is not None:
            made = attrs.evolve(made, device=device)
        return made if isinstance(made, gen9.Binary) else gen9.compile(made)

    return binary_at


def _maker(kernel: Kernels) -> Callable[[int], Kernel]:
    if isinstance(kernel, ir.Program):
        return lambda width: ir.with_width(kernel, width)
    if callable(kernel):
        return kernel
    binaries = _by_width(kernel)

    def given(width: int) -> gen9.Binary:
        if width not in binaries:
            raise ir.BuildError("no binary of this width was given")
        return binaries[width]

    return given


def _by_width(given: object) -> dict[int, gen9.Binary]:
    if isinstance(given, gen9.Binary):
        given = [given]
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        hint = how_to_get_a_kernel(given)
        raise ArgumentError(
            f"the kernel is a {type(given).__name__}, not a program, a function from width to "
            f"program, or a collection of binaries{hint}"
        )
    binaries: dict[int, gen9.Binary] = {}
    for binary in given.values() if isinstance(given, Mapping) else given:
        if not isinstance(binary, gen9.Binary):
            raise ArgumentError(
                f"the collection holds a {type(binary).__name__}; give binaries, one for each width"
            )
        if binary.width in binaries:
            raise ArgumentError(f"two binaries are SIMD{binary.width}; give one for each width")
        binaries[binary.width] = binary
    if not binaries:
        raise ArgumentError("the collection of binaries is empty; give one for each width")
    if isinstance(given, Mapping):
        for key, binary in given.items():
            if isinstance(key, int) and key != binary.width:
                raise ArgumentError(f"the binary given for width {key} is SIMD{binary.width}")
    return binaries


def reason_of(error: ir.Error) -> str:
    """The message of an error, without the source and listing that follow it."""
    is_invalid = isinstance(error, ir.ValidationError) and error.diagnostics
    text = error.diagnostics[0].message if is_invalid else str(error)  # type: ignore[attr-defined]
    return text.strip().partition("\n")[0]


def no_legal_width(errors: Mapping[int, ir.Error]) -> ir.Error:
    """The error for a kernel with no legal width.

    It is of the kind that says most: a failed run, then a broken rule.
    """
    if len(set(map(str, errors.values()))) == 1:
        return next(iter(errors.values()))
    reasons = "".join(f"\n  SIMD{width}: {reason_of(error)}" for width, error in errors.items())
    message = f"no width is legal:{reasons}"
    for error in errors.values():
        if isinstance(error, ExecutionError):
            return type(error)(message, error.location)
    for error in errors.values():
        if isinstance(error, ir.ValidationError):
            first = attrs.evolve(error.diagnostics[0], message=message)
            return ir.ValidationError([first, *error.diagnostics[1:]])
    return ir.BuildError(message)
