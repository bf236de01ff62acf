"""Makes the binary to run at each width, or the error that says why there is none."""

from __future__ import annotations

import traceback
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
_MOST_REASONS = 9


def binary_maker(kernel: Kernels, device: ir.DeviceInfo | None) -> Callable[[int], gen9.Binary]:
    """Gives a function from a width to its binary, which raises one of `REFUSALS` if illegal."""
    make = _maker(kernel)

    def binary_at(width: int) -> gen9.Binary:
        made = make(width)
        require_kernel(made, f"what the function returns for width {width}")
        require_width(made, width)
        return as_binary(made, device)

    return binary_at


def as_binary(kernel: Kernel, device: ir.DeviceInfo | None) -> gen9.Binary:
    """A kernel's machine code, for a device or else its own."""
    if device is not None:
        kernel = attrs.evolve(kernel, device=device)
    return kernel if isinstance(kernel, gen9.Binary) else gen9.compile(kernel)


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


def reason_of(error: Exception) -> str:
    """The message of an error, without the source and listing that follow it."""
    if not isinstance(error, ir.Error):  # from the user's own function
        *_, frame = traceback.extract_tb(error.__traceback__)
        what = str(error).strip().partition("\n")[0] or frame.line
        return f"{frame.filename}:{frame.lineno}: {type(error).__name__}: {what}"
    is_invalid = isinstance(error, ir.ValidationError) and error.diagnostics
    text = error.diagnostics[0].message if is_invalid else str(error)  # type: ignore[attr-defined]
    return text.strip().partition("\n")[0]


def no_legal_width(errors: Mapping[int, ir.Error]) -> Exception:
    return none_legal("width", {f"SIMD{width}": error for width, error in errors.items()})


def none_legal(what: str, errors: Mapping[str, Exception]) -> Exception:
    """The error for a kernel with no legal width or variant, given each one's by its name.

    It is of the kind that says most: a failed run, then a broken rule.
    """
    if len(set(map(str, errors.values()))) == 1:
        return next(iter(errors.values()))
    reasons = [f"{name}: {reason_of(error)}" for name, error in errors.items()]
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"and {len(reasons) - _MOST_REASONS:,} more"]
    message = "\n  ".join([f"no {what} is legal:", *reasons])
    for error in errors.values():
        if isinstance(error, ExecutionError):
            return type(error)(message, error.location)
    for error in errors.values():
        if isinstance(error, ir.ValidationError):
            first = attrs.evolve(error.diagnostics[0], message=message)
            return ir.ValidationError([first, *error.diagnostics[1:]])
    are_arguments = all(isinstance(error, ArgumentError) for error in errors.values())
    return ArgumentError(message) if are_arguments else ir.BuildError(message)
