"""`assert_equivalent`: a kernel against another, or against what a pass makes of it."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import attrs

import ir
from sim.errors import ArgumentError, OutOfBoundsWarning
from sim.runtime.binaries import Grid
from sim.runtime.binding.names import Arguments
from sim.testing.case import Case, unpacked
from sim.testing.reduction.entry import as_file, is_time_to_reduce, reduce, show_reduced
from sim.testing.trial import Expected, MismatchError, Trial, check_options, list_findings
from sim.testing.under_hypothesis import untraced
from sim.testing.widths import at_widths
from sim.tools.arguments import Kernel, by_name, require_kernel
from sim.tools.differences import Tolerance

Transform: TypeAlias = Callable[[ir.Program], Kernel]

# Emulation makes hundreds of instructions of one, so only far more than that is a fault.
_MOST_GROWTH, _SPARE_STEPS = 1000, 100_000
_SAVE = "call error.case.save(path)"


def assert_equivalent(
    a: Kernel | Case,
    b: Kernel | Transform,
    args: Arguments | None = None,
    groups: Grid = 1,
    *,
    widths: Iterable[int] | int | None = None,
    rtol: float = 0.0,
    atol: float = 0.0,
    check: bool = True,
    reduce: bool = True,
    **options: Any,
) -> None:
    """Raises `MismatchError` unless `b` gives what `a` gives. `args` stay untouched.

    `a` is a program, a binary, or a `Case`, which brings its own `args` and `groups`. `b` is a
    program, a binary, or a pass or function that makes one from `a`; then a failure is reduced,
    if `reduce`. They run at their own widths, or at each of `widths`. With no tolerance, bits must
    be equal, NaN payloads aside. With `check`, a finding of `sim.check` in either is a failure.
    `options` are those of `sim.run`.
    """
    __tracebackhide__ = True
    check_options(options, rtol, atol)
    is_case = isinstance(a, Case)
    a, args, groups = unpacked(a, args, groups)
    require_kernel(a, "the first kernel")
    if not callable(b):
        require_kernel(b, "the second kernel")
    elif not isinstance(a, ir.Program):
        raise ArgumentError("a pass takes a program, but the first kernel is a binary")
    judge = _Judge(Tolerance(rtol, atol) if rtol or atol else None, check, args or {})
    for first in [a] if widths is None else at_widths(a, widths):
        second = b if callable(b) or widths is None else at_widths(b, [first.width])[0]
        trial = Trial.of(first, args, groups, options)
        if check and (findings := trial.findings()):
            raise MismatchError(f"the first {trial} {list_findings(findings)}")
        if failure := judge.failure(trial, second):
            error = MismatchError(failure.describe())
            if reduce and callable(second) and is_time_to_reduce():
                _add_reduced(error, judge, trial, second, failure, alone=is_case)
            raise error from failure.cause


class _Failure(NamedTuple):
    kind: object  # a reduced case must fail in the same way
    describe: Callable[[], str]
    cause: Exception | None = None


@attrs.frozen
class _Judge:
    tolerance: Tolerance | None
    check: bool
    args: Arguments  # as the caller keyed them

    def failure(self, first: Trial, b: Kernel | Transform) -> _Failure | None:
        results, issued = first.counted_run()
        who = f"pass {_name(b)!r}" if callable(b) else "the second kernel"
        try:
            kernel = b(first.kernel) if callable(b) else b  # type: ignore[arg-type]
        except Exception as error:
            text = f"{who} raised {type(error).__name__} on {first}: {error}"
            return _Failure(("raised", type(error)), lambda: text, error)
        require_kernel(kernel, f"the result of {who}")
        options = {"max_steps": issued * _MOST_GROWTH + _SPARE_STEPS, **first.options}
        try:
            names = _matched(first.kernel, kernel, first.args if callable(b) else self.args)
            args = {new: first.args[old] for old, new in names.items()}
            second = Trial(kernel, args, first.groups, options)
            with warnings.catch_warnings():
                if self.check:  # its finding says more
                    warnings.simplefilter("ignore", OutOfBoundsWarning)
                found = second.run()
        except MemoryError:
            raise  # which says nothing of the kernel
        except ir.Error as error:
            text = f"{'the result of ' * callable(b)}{who} does not run: {error}"
            return _Failure(("does not run", type(error)), lambda: text)
        found = {names.get(n, n): v for n, v in first.buffers(first.args).items()} | found
        expected = {
            names.get(n, n): Expected(array, self.tolerance) for n, array in results.items()
        }
        if wrong := second.compare(expected, found):
            headline = f"{who} changes the results of {first}"
            return _Failure("differs", lambda: f"{headline}\n{second.explain(wrong)}")
        if self.check and (findings := second.findings()):
            text = f"{'the result of ' * callable(b)}{who} {list_findings(findings)}"
            return _Failure(findings[0].kind, lambda: text)
        return None


def _name(transform: Transform) -> str:
    return str(getattr(transform, "name", getattr(transform, "__name__", type(transform).__name__)))


@untraced()
def _matched(first: Kernel, second: Kernel, args: Arguments) -> dict[str, str]:
    """The second kernel's name for each argument of the first, by what the keys mean to each."""
    names: dict[str, str] = {}
    for key, value in args.items():
        with contextlib.suppress(ArgumentError):  # a pass may drop what nothing uses
            old, new = (by_name(kernel, {key: value}) for kernel in (first, second))
            names.update(zip(old, new, strict=False))
    return names


def _add_reduced(
    error: MismatchError, judge: _Judge, trial: Trial, b: Transform, failure: _Failure, alone: bool
) -> None:
    def failure_of(case: Case) -> _Failure | None:
        try:
            found = judge.failure(Trial(case.program, case.args, case.groups, trial.options), b)
        except ir.Error:
            return None
        return found if found and found.kind == failure.kind else None

    assert isinstance(trial.kernel, ir.Program)
    case = Case(trial.kernel, _with_uniforms(trial), trial.groups)
    try:
        case = as_file(reduce(case, failure_of))
    except ArgumentError:  # arrays share memory, or the failure does not repeat
        return
    if reduced := failure_of(case):
        error.case = case
        reports = [] if alone else [str(error), "", "In the reduced case:"]
        error.args = ("\n".join([*reports, reduced.describe(), "", show_reduced(case, _SAVE)]),)


def _with_uniforms(trial: Trial) -> dict[str, Any]:
    """A case has no push constants."""
    launch = trial.launch()
    block = launch.uniforms.tobytes()
    given = [uniform for uniform in launch.program.uniforms if not uniform.contents]
    return {**{u.name: block[u.offset : u.offset + u.size] for u in given}, **trial.args}
