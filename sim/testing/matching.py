"""`assert_matches`: a kernel against a numpy function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs
import numpy as np

import gen9
import ir
from sim.errors import ArgumentError
from sim.runtime.binaries import Grid
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import Arguments
from sim.testing.trial import Expected, MismatchError, Trial, check_options, list_findings
from sim.testing.widths import at_widths
from sim.tools.arguments import Kernel, by_name, copied
from sim.tools.differences import Tolerance


def assert_matches(
    kernel: Kernel | Callable[[int], Kernel],
    reference: Callable[..., Any],
    args: Arguments | None = None,
    groups: Grid = 1,
    *,
    widths: Iterable[int] | int | None = None,
    rtol: float | None = None,
    atol: float = 0.0,
    check: bool = True,
    compiled: bool = False,
    **options: Any,
) -> None:
    """Raises `MismatchError` unless a kernel gives what `reference` gives. `args` stay untouched.

    The kernel is a program, a binary, or a function of the width that gives one. It runs at each
    of `widths`, by default all that are legal; with `compiled`, so does its machine code. With
    `check`, a finding of `sim.check` is a failure. `options` are those of `sim.run`.

    `reference` gets copies of the arguments that it names, and `width` if it asks. It returns a
    dict of buffers, or an array for the one buffer that the kernel writes, or nothing after it has
    updated the copies. Other buffers must not change. Integers compare exactly, and NaN equals
    NaN. `rtol` is by default 2e-3 for f16, 1e-5 for f32 and 1e-12 for f64.
    """
    __tracebackhide__ = True
    check_options(options, rtol, atol)
    if not callable(reference):
        raise ArgumentError(f"reference is a {type(reference).__name__}; give a function")
    expected = None
    for variant in at_widths(kernel, widths):
        trial = Trial.of(variant, args, groups, options)
        trial.launch()  # the reference should not be the first to meet a wrong argument
        if expected is None or "width" in _parameters(reference):
            expected = _expected(trial, reference, Tolerance(rtol, atol))
        failure = _failure(trial, expected, check)
        if not failure and compiled and isinstance(variant, ir.Program):
            failure = _failure(attrs.evolve(trial, kernel=gen9.compile(variant)), expected, check)
        if failure:
            raise MismatchError(failure)


def _failure(trial: Trial, expected: Mapping[str, Expected], check: bool) -> str | None:
    if check and (findings := trial.findings()):
        return f"{trial} {list_findings(findings)}"
    if wrong := trial.compare(expected, trial.run()):
        return f"{trial} does not match its reference\n{trial.explain(wrong)}"
    return None


def _parameters(reference: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(reference).parameters
    except ValueError:
        raise ArgumentError(f"{reference!r} does not name its parameters; use a lambda") from None


def _call(reference: Callable[..., Any], args: dict[str, Any], width: int) -> Any:
    known, positional, named = {"width": width, **args}, [], {}
    for name, parameter in _parameters(reference).items():
        if parameter.kind is parameter.VAR_KEYWORD:
            named.update(args)
        elif name in known and parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(known[name])
        elif name in known:
            named[name] = known[name]
        elif parameter.default is parameter.empty:
            raise ArgumentError(
                f"the reference takes {name!r}, which is no argument of the kernel; "
                f"name its parameters from {', '.join(args) or 'none'}"
            )
    return reference(*positional, **named)


def _expected(
    trial: Trial, reference: Callable[..., Any], tolerance: Tolerance
) -> dict[str, Expected]:
    args, before = copied(trial.args), trial.buffers(trial.args)
    result = _call(reference, args, trial.kernel.width)
    returned = {}
    if result is not None:
        args = copied(trial.args)  # it may have used its copies as scratch
        is_named = isinstance(result, Mapping)
        returned = by_name(trial.kernel, result) if is_named else {_output(trial): result}
    after = trial.buffers(args)
    for name, value in returned.items():
        if name not in after:
            raise ArgumentError(f"the reference gives {name!r}, which is not a buffer in args")
        returned[name] = value = _fitted(name, value, after[name])
        if value.shape == after[name].shape and after[name].flags.writeable:
            with np.errstate(all="ignore"):
                after[name][...] = value  # a buffer that shares its memory changes with it
    expected = {}
    for name, array in after.items():
        is_mentioned = name in returned or array.tobytes() != before[name].tobytes()
        expected[name] = Expected(returned.get(name, array), tolerance if is_mentioned else None)
    return expected


def _output(trial: Trial) -> str:
    prepared = trial.launch().prepared
    written = [prepared.kernel.buffers[index].name for index in sorted(prepared.written)]
    if isinstance(trial.kernel, gen9.Binary):
        # A store through a 64-bit pointer may land in any buffer, so the declaration decides.
        constant = {a.name for a in trial.kernel.arguments if getattr(a, "read_only", False)}
        written = [name for name in written if name not in constant]
    written = [name for name in written if name in trial.args]
    if len(written) != 1:
        raise ArgumentError(
            f"the reference gives one array, but the kernel writes {', '.join(written) or 'none'}; "
            "return a dict such as {'y': array}"
        )
    return written[0]


def _fitted(name: str, value: Any, buffer: Array) -> Array:
    """In the buffer's shape. Floats round to its type; integers do not wrap to it."""
    array = np.asarray(value)
    if buffer.dtype == np.uint8 and array.nbytes == buffer.nbytes and array.itemsize > 1:
        return array  # the buffer is bound as raw bytes
    if (
        array.dtype.names != buffer.dtype.names
        or array.dtype.kind not in "biufVO" + buffer.dtype.kind
    ):
        raise ArgumentError(f"the reference gives {array.dtype} for {name!r}; give {buffer.dtype}")
    if array.size == buffer.size and min(array.ndim, buffer.ndim) <= 1:
        array = array.reshape(buffer.shape)
    if array.ndim and array.shape != buffer.shape:
        raise ArgumentError(
            f"the reference gives shape {array.shape} for {name!r}; give {buffer.shape}"
        )
    if buffer.dtype.kind not in "biu":
        with np.errstate(over="ignore"):
            array = array.astype(buffer.dtype)
    return np.broadcast_to(array, buffer.shape)
