"""`assert_matches` and `assert_equivalent`, which hold a kernel to numpy or to another kernel."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

import gen9
import ir
from sim.errors import ArgumentError, ExecutionError, OutOfBoundsWarning
from sim.runtime.binaries import Groups
from sim.runtime.binding.names import Arguments, parse_mapping_key
from sim.runtime.memory import mappings_of
from sim.runtime.schedules import can_see_order, parse_seed
from sim.testing.case import Case, unpack_case
from sim.testing.host_functions import explaining_width_call, match_host_function
from sim.testing.idle_passes import note_result
from sim.testing.legal_widths import at_widths
from sim.testing.reduction import as_file, format_reduced, is_time_to_reduce, reduce
from sim.testing.references import call_reference, fit_to_buffer, parameters_of
from sim.testing.trial import (
    SEEDS,
    Demands,
    Expected,
    MismatchError,
    Trial,
    check_options,
    compile_checked,
    format_findings,
    step_limit,
)
from sim.testing.under_hypothesis import untraced
from sim.tools.arguments import (
    Kernel,
    buffer_types,
    copy_arguments,
    image_arrays,
    require_kernel,
    resolve_names,
)
from sim.tools.checks.findings import format_unused
from sim.tools.checks.suppressions import Suppress, Suppressions
from sim.tools.differences import Tolerance


def assert_matches(
    kernel: Kernel | Callable[..., Any],
    reference: Callable[..., Any],
    args: Arguments | None = None,
    groups: Groups = 1,
    *,
    widths: Iterable[int] | int | None = None,
    rtol: float | None = None,
    atol: float = 0.0,
    check: bool = True,
    compiled: bool = False,
    ignore: Iterable[str | int] | str = (),
    schedules: Iterable[int] | None = None,
    suppress: Suppress | None = None,
    **options: Any,
) -> None:
    """Raises `MismatchError` unless a kernel gives what `reference` gives. `args` stay untouched.

    The kernel is a program, a binary, or a function of the width that gives one. It runs at each
    of `widths`, by default all that are legal; with `compiled`, so does its machine code. With
    `check`, a finding of `sim.check` is a failure, unless `suppress` matches it. It also runs under
    each seed of `schedules`, by default three if it can see the order of threads. `options` are
    those of `sim.run`.

    `reference` gets copies of the arguments that it names, and `width` if it asks. It returns a
    dict of buffers, or an array for the one buffer that the kernel writes, or nothing after it has
    updated the copies. Other buffers must not change, unless `ignore` names them. Integers compare
    exactly, and NaN equals NaN. `rtol` is by default 2e-3 for f16, 1e-5 for f32 and 1e-12 for f64.

    With `memory=`, the reference may take a copy of that too, and a mapping counts as a buffer
    whose key is its name or its address.

    In place of a kernel, give a function that takes `args` by name and calls `sim.run`. The widths,
    checks and schedules then apply to each of its dispatches, and what it returns is compared too.
    """
    __tracebackhide__ = True
    check_options(options, rtol, atol)
    if not callable(reference):
        raise ArgumentError(f"reference is a {type(reference).__name__}; give a function")
    ignored = [ignore] if isinstance(ignore, str) else _as_list(ignore, "ignore", "names")
    chosen, suppressions = _chosen_seeds(schedules, options), Suppressions.of(suppress)
    demands = Demands(Tolerance(rtol, atol), ignored, chosen, check, compiled, suppressions)
    if not match_host_function(kernel, reference, args, groups, widths, options, demands):
        with explaining_width_call(kernel, args):
            variants = at_widths(kernel, widths)
        _match_kernels([Trial.of(v, args, groups, options) for v in variants], reference, demands)
    for unused in suppressions.unused if check else ():
        warnings.warn(format_unused(unused), stacklevel=2)


def _match_kernels(trials: list[Trial], reference: Callable[..., Any], demands: Demands) -> None:
    """Holds one kernel, which the trials have at each width, to its reference."""
    __tracebackhide__ = True
    tolerance, ignored, chosen, check, compiled, suppressions = demands
    expected = None
    for plain in trials:
        trial = attrs.evolve(plain, suppressions=suppressions)
        launch = trial.launch()  # the reference should not be the first to meet a wrong argument
        seeds = SEEDS * can_see_order(launch.prepared.kernel) if chosen is None else chosen
        if expected is None or "width" in parameters_of(reference):
            expected = _expected_buffers(trial, reference, tolerance, ignored)
        failure = _search_schedules(trial, seeds, expected, check)
        if not failure and compiled and isinstance(trial.kernel, ir.Program):
            binary = compile_checked(trial.kernel)
            failure = _search_schedules(attrs.evolve(trial, kernel=binary), seeds, expected, check)
        if failure:
            raise MismatchError(failure)


def _as_list(values: Iterable[Any], option: str, what: str) -> list[Any]:
    if not isinstance(values, Iterable):
        raise ArgumentError(f"{option} is {values!r}; give a list of {what}")
    return list(values)


def _chosen_seeds(schedules: Iterable[int] | None, options: Mapping[str, Any]) -> list[int] | None:
    """The seeds to try besides the run that `options` ask for; None leaves that to the kernel."""
    if schedules is None:
        return None if options.get("schedule") is None else []
    seeds = _as_list(schedules, "schedules", "seeds")
    return [parse_seed(seed, "one of schedules") for seed in seeds]


def _search_schedules(
    trial: Trial, seeds: Iterable[int], expected: Mapping[str, Expected], check: bool
) -> str | None:
    """The first failure of a trial: as it is, and then under each seed."""
    if failure := _find_mismatch(trial, expected, check):
        return failure
    for seeded in map(trial.with_schedule, seeds):
        try:
            if failure := _find_mismatch(seeded, expected, check):
                return failure
        except ExecutionError as error:
            return f"{seeded} fails: {error}"
    return None


def _find_mismatch(trial: Trial, expected: Mapping[str, Expected], check: bool) -> str | None:
    if check and (findings := trial.findings()):
        return f"{trial} {format_findings(findings)}"
    with warnings.catch_warnings():
        if check and any(trial.suppressions or ()):  # the check has judged the stray accesses
            warnings.simplefilter("ignore", OutOfBoundsWarning)
        found = trial.run()
    if wrong := trial.compare(expected, found):
        return f"{trial} does not match its reference\n{trial.explain(wrong)}"
    return None


def _expected_buffers(
    trial: Trial, reference: Callable[..., Any], tolerance: Tolerance, ignored: Iterable[str | int]
) -> dict[str, Expected]:
    """Calls the reference, and gives what each buffer that is not ignored should then hold."""
    args, before = copy_arguments(trial.args), trial.buffers(trial.args)
    named = _resolve_arrays(trial, dict.fromkeys(ignored))
    scratch = _by_level(trial, {name: trial.args.get(name) for name in named}).keys()
    for name in scratch - before.keys():
        raise ArgumentError(f"ignore names {name!r}, which is not a buffer in args")
    result = call_reference(reference, args, trial.kernel.width)
    returned = {}
    if result is not None:
        args = copy_arguments(trial.args)  # it may have used its copies as scratch
        is_named = isinstance(result, Mapping)
        returned = (
            _resolve_arrays(trial, result) if is_named else {_only_output(trial, named): result}
        )
        returned = _by_level(trial, returned)
    after, images = trial.buffers(args), image_arrays(trial.kernel, args)
    for name, value in returned.items():
        if name not in after:
            raise ArgumentError(f"the reference gives {name!r}, which is not a buffer in args")
        returned[name] = value = fit_to_buffer(name, value, after[name])
        if value.shape == after[name].shape and after[name].flags.writeable:
            with np.errstate(all="ignore"):
                after[name][...] = value  # a buffer that shares its memory changes with it
    expected = {}
    for name, array in after.items():
        is_mentioned = name in returned or array.tobytes() != before[name].tobytes()
        allowed = tolerance._replace(is_for_texels=name in images) if is_mentioned else None
        expected[name] = Expected(returned.get(name, array), allowed)
    return {name: values for name, values in expected.items() if name not in scratch}


def _by_level(trial: Trial, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, with each image among them taken apart into its levels."""
    found: dict[str, Any] = {}
    for name, value in values.items():
        found |= image_arrays(trial.kernel, {name: value}) or {name: value}
    return found


def _resolve_arrays(trial: Trial, values: Arguments) -> dict[str, Any]:
    """Keys values as the trial's `args` are. A mapping may go by its name or its address."""
    mappings, buffers = mappings_of(None, trial.args), buffer_types(trial.kernel)
    keys = {
        key: number
        for key in values
        if key not in buffers and (number := mappings.find(key)) is not None
    }
    renamed = {mappings.each[keys[key]].key if key in keys else key: v for key, v in values.items()}
    return resolve_names(trial.kernel, renamed)


def _only_output(trial: Trial, scratch: Collection[str]) -> str:
    """The name of the one buffer that the kernel writes, apart from its scratch space."""
    prepared = trial.launch().prepared
    levels, uses = prepared.kernel.levels, enumerate(prepared.buffer_uses)
    names = (
        levels[n][0].image.name if n in levels else use.buffer.name
        for n, use in uses
        if use.is_written
    )
    written = list(dict.fromkeys(names))
    if not written and prepared.writes_by_address:
        written = [*filter(parse_mapping_key, trial.args)] or [*buffer_types(trial.kernel)]
    if isinstance(trial.kernel, gen9.Binary):
        # A store through a 64-bit pointer may land in any buffer, so the declaration decides.
        constant = {a.name for a in trial.kernel.arguments if getattr(a, "read_only", False)}
        written = [name for name in written if name not in constant]
    written = [name for name in written if name in trial.args and name not in scratch]
    if len(written) != 1:
        raise ArgumentError(
            f"the reference gives one array, but the kernel writes {', '.join(written) or 'none'}; "
            "return a dict such as {'y': array}"
        )
    return written[0]


Transform: TypeAlias = Callable[[ir.Program], Kernel]


_SAVE = "call error.case.save(path)"


def assert_equivalent(
    a: Kernel | Case,
    b: Kernel | Transform,
    args: Arguments | None = None,
    groups: Groups = 1,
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
    `options` are those of `sim.run`. A Hypothesis test fails if `b` changes none of its programs.
    """
    __tracebackhide__ = True
    check_options(options, rtol, atol)
    is_case = isinstance(a, Case)
    a, args, groups = unpack_case(a, args, groups)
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
            raise MismatchError(f"the first {trial} {format_findings(findings)}")
        if failure := judge.failure(trial, second):
            error = MismatchError(failure.describe())
            if reduce and callable(second) and is_time_to_reduce():
                _add_reduced(error, judge, trial, second, failure, alone=is_case)
            raise error from failure.cause


class _Failure(NamedTuple):
    """The way in which the second kernel failed. Its description is worked out only on demand."""

    kind: object  # a reduced case must fail in the same way
    describe: Callable[[], str]
    cause: Exception | None = None


@attrs.frozen
class _Judge:
    """Compares a first kernel with a second, or with what a pass makes of the first."""

    tolerance: Tolerance | None
    check: bool
    args: Arguments  # as the caller keyed them

    def failure(self, first: Trial, b: Kernel | Transform) -> _Failure | None:
        results, issued = first.counted_run()
        who = f"pass {_pass_name(b)!r}" if callable(b) else "the second kernel"
        try:
            kernel = b(first.kernel) if callable(b) else b  # type: ignore[arg-type]
        except Exception as error:
            text = f"{who} raised {type(error).__name__} on {first}: {error}"
            return _Failure(("raised", type(error)), lambda: text, error)
        require_kernel(kernel, f"the result of {who}")
        note_result(who, b, first.kernel, kernel)
        options = {"max_steps": step_limit(issued), **first.options}
        try:
            names = _match_names(first.kernel, kernel, first.args if callable(b) else self.args)
            names |= {key: key for key in first.args if parse_mapping_key(key)}
            args = {new: first.args[old] for old, new in names.items()}
            second = Trial(kernel, args, first.groups, options)
            with warnings.catch_warnings():
                if self.check:  # its finding says more
                    warnings.simplefilter("ignore", OutOfBoundsWarning)
                found = second.run()
        except MemoryError:
            raise  # a lack of memory says nothing of the kernel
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
            text = f"{'the result of ' * callable(b)}{who} {format_findings(findings)}"
            return _Failure(findings[0].kind, lambda: text)
        return None


def _pass_name(transform: Transform) -> str:
    return str(getattr(transform, "name", getattr(transform, "__name__", type(transform).__name__)))


@untraced()
def _match_names(first: Kernel, second: Kernel, args: Arguments) -> dict[str, str]:
    """The second kernel's name for each argument of the first, by what the keys mean to each."""
    names: dict[str, str] = {}
    for key, value in args.items():
        with contextlib.suppress(ArgumentError):  # a pass may drop what nothing uses
            old, new = (resolve_names(kernel, {key: value}) for kernel in (first, second))
            names.update(zip(old, new, strict=False))
    return names


def _add_reduced(
    error: MismatchError, judge: _Judge, trial: Trial, b: Transform, failure: _Failure, alone: bool
) -> None:
    """Reduces the failing case, and puts the result in `error`."""

    def failure_of(case: Case) -> _Failure | None:
        try:
            found = judge.failure(Trial(case.program, case.args, case.groups, trial.options), b)
        except ir.Error:
            return None
        return found if found and found.kind == failure.kind else None

    assert isinstance(trial.kernel, ir.Program)
    case = Case(trial.kernel, _with_uniforms(trial), trial.launch().groups)
    try:
        case = as_file(reduce(case, failure_of))
    except ArgumentError:  # arrays share memory, or the failure does not repeat
        return
    if reduced := failure_of(case):
        error.case = case
        reports = [] if alone else [str(error), "", "In the reduced case:"]
        error.args = ("\n".join([*reports, reduced.describe(), "", format_reduced(case, _SAVE)]),)


def _with_uniforms(trial: Trial) -> dict[str, Any]:
    """The arguments of a trial with its push constants as uniforms, since a case has none."""
    launch = trial.launch()
    block = launch.uniforms.tobytes()
    given = [uniform for uniform in launch.program.uniforms if uniform.is_given]
    return {**{u.name: block[u.offset : u.offset + u.size] for u in given}, **trial.args}
