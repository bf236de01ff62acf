"""One call of a host function, each of whose dispatches is varied, checked and recorded."""

from __future__ import annotations

import contextlib
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from types import FrameType
from typing import Any, NamedTuple

import attrs
import numpy as np

import ir
from sim.errors import ExecutionError
from sim.runtime.binaries import Groups
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import Arguments
from sim.runtime.interception import intercepting
from sim.runtime.outcome import HeldWarnings
from sim.runtime.running import run
from sim.runtime.schedules import can_see_order
from sim.testing.host_values import arrays_by_name
from sim.testing.legal_widths import at_width, validate_at
from sim.testing.trial import Demands, MismatchError, Trial, compile_checked, format_findings
from sim.testing.under_hypothesis import untraced
from sim.tools.arguments import Kernel, copy_arguments, require_kernel


class Variation(NamedTuple):
    """A way to make a dispatch: at a width, perhaps as machine code, perhaps under a schedule."""

    width: int
    compiled: bool = False
    seed: int | None = None

    def __str__(self) -> str:
        schedule = "" if self.seed is None else f" with schedule={self.seed}"
        return f"at SIMD{self.width}{' as machine code' * self.compiled}{schedule}"


class Dispatch(NamedTuple):
    """A run that a host function asked for."""

    number: int  # from 1
    place: ir.Location | None
    kernel: Kernel  # as the function gave it
    trial: Trial  # as it ran, with copies of the arguments that it began with, if those are kept
    arrays: Mapping[str, Array]  # its buffers themselves, if they are kept

    def __str__(self) -> str:
        return f"dispatch {self.number} ({self.trial}, run at {self.place})"


@attrs.frozen
class Varier:
    """Varies the dispatches of all the calls that one assertion makes."""

    demands: Demands
    options: Mapping[str, Any]  # which replace those of each run
    must_fit: bool  # whether the widths were named, so that no program may keep its own
    _kernels: dict[object, Kernel] = attrs.field(factory=dict, init=False)

    def vary(self, kernel: Kernel, trial: Trial, variation: Variation) -> Trial:
        """The trial of a kernel under a variation. A binary takes only the schedule."""
        if isinstance(kernel, ir.Program):
            # Each call may build its programs anew, and equal ones may come from different lines.
            places = tuple(instruction.location for instruction in kernel.instructions())
            key = kernel, places, variation.width, variation.compiled
            if key not in self._kernels:
                self._kernels[key] = self._convert(kernel, variation)
            trial = attrs.evolve(trial, kernel=self._kernels[key])
        return trial if variation.seed is None else trial.with_schedule(variation.seed)

    def _convert(self, program: ir.Program, variation: Variation) -> Kernel:
        try:
            kernel = validate_at(at_width(program, variation.width), variation.width)
        except (ir.ValidationError, ir.BuildError):
            if self.must_fit or variation.width == program.width:
                raise
            kernel = program
        assert isinstance(kernel, ir.Program)
        return compile_checked(kernel) if variation.compiled else kernel


class HostCall:
    """One call of a host function, which `plan` gives a variation for each dispatch's number.

    A replay serves to explain a failure. It checks nothing, and keeps each dispatch's arguments.
    """

    def __init__(
        self, varier: Varier, plan: Callable[[int], Variation], is_replay: bool = False
    ) -> None:
        self._varier, self._plan, self._is_replay = varier, plan, is_replay
        self.dispatches: list[Dispatch] = []
        self.sees_order = False
        self.outputs: set[str] = set()  # the function's arrays that a dispatch may write
        self._arguments: dict[str, Array] = {}
        self._failure: Exception | None = None
        self._raised: list[tuple[Exception, str]] = []
        self._lock = threading.Lock()  # so that threads number their dispatches apart
        self._arrays = weakref.WeakValueDictionary[int, Array]()
        self._old_threads, self._strays = set(threading.enumerate()), list[ir.Location | None]()

    def make(self, function: Callable[..., Any], args: Mapping[str, Any]) -> Any:
        """Calls the function, and gives its result. A failure counts even if it catches that."""
        __tracebackhide__ = True
        self._arguments = arrays_by_name(args)
        self._note_arrays(self._arguments.values())
        try:
            with intercepting(self):
                result = function(**args)
        except Exception as error:
            if self._failure:
                raise self._failure from None
            for raised, name in self._raised:
                if raised is error and isinstance(error, ExecutionError):
                    raise MismatchError(f"{name} fails: {error}") from error
            if all(raised is not error for raised, _ in self._raised):
                when = f"after {self.dispatches[-1]}" if self.dispatches else "before any run"
                error.add_note(f"The function under test raised this {when}.")
            raise
        if self._failure:
            raise self._failure
        for place in () if self._is_replay else self._strays[:1]:
            warnings.warn(
                f"the run at {place} was not tested, since it is on a new thread and uses none of "
                "the function's arrays; if it is the function's, start it through "
                "contextvars.copy_context().run",
                stacklevel=1,
            )
        return result

    def claims(self, args: Arguments | None) -> bool:
        arrays = arrays_by_name(args).values() if isinstance(args, Mapping) else ()
        known = [array for ref in self._arrays.valuerefs() if (array := ref()) is not None]
        if any(np.may_share_memory(array, other) for array in arrays for other in known):
            return True
        if threading.current_thread() not in self._old_threads:
            self._strays.append(_user_location())
        return False

    @untraced()
    def run(
        self, kernel: Kernel, args: Arguments | None, groups: Groups, options: Mapping[str, Any]
    ) -> None:
        __tracebackhide__ = True
        with self._lock:
            number, place = len(self.dispatches) + 1, _user_location()
            name = f"dispatch {number} (run at {place})"
            try:
                require_kernel(kernel, "the kernel")
                name = f"dispatch {number} (kernel {kernel.name!r}, run at {place})"
                trial = self._vary(kernel, args, groups, options, number)
                name = str(dispatch := self._record(number, place, kernel, trial))
                self._check_and_run(dispatch, trial)
            except ir.Error as error:
                if error is not self._failure:
                    error.add_note(f"This is from {name}.")
                    self._raised.append((error, name))
                raise

    def _vary(
        self,
        kernel: Kernel,
        args: Arguments | None,
        groups: Groups,
        options: Mapping[str, Any],
        number: int,
    ) -> Trial:
        varier = self._varier
        trial = Trial.of(kernel, args, groups, {**options, **varier.options})
        trial = attrs.evolve(trial, suppressions=varier.demands.suppressions)
        try:
            return varier.vary(kernel, trial, self._plan(number))
        except ir.Error as error:  # the function would not have met it, so must not hide it
            error.add_note(f"This is from dispatch {number}, run at {_user_location()}.")
            self._failure = self._failure or error
            raise

    def _record(
        self, number: int, place: ir.Location | None, kernel: Kernel, trial: Trial
    ) -> Dispatch:
        prepared, arrays = trial.launch().prepared, trial.buffers(trial.args)
        self.sees_order |= can_see_order(prepared.kernel)
        for key in arrays.keys() & (
            use.buffer.name for use in prepared.buffer_uses if use.is_written
        ):
            self.outputs |= {
                n for n, a in self._arguments.items() if np.may_share_memory(a, arrays[key])
            }
        self._note_arrays(arrays.values())
        kept = attrs.evolve(trial, args=copy_arguments(trial.args) if self._is_replay else {})
        dispatch = Dispatch(number, place, kernel, kept, arrays if self._is_replay else {})
        self.dispatches.append(dispatch)
        return dispatch

    def _check_and_run(self, dispatch: Dispatch, trial: Trial) -> None:
        __tracebackhide__ = True
        check = self._varier.demands.check
        if check and not self._is_replay and (findings := trial.findings()):
            failure = MismatchError(f"{dispatch} {format_findings(findings)}")
            self._failure = self._failure or failure
            raise self._failure
        # The check has judged the stray accesses, or the first call has warned of them.
        is_judged = self._is_replay or (check and any(trial.suppressions or ()))
        with HeldWarnings() if is_judged else contextlib.nullcontext():
            run(trial.kernel, trial.args, trial.groups, **trial.options)

    def _note_arrays(self, arrays: Iterable[Array]) -> None:
        for array in arrays:
            owner = array.base if isinstance(array.base, np.ndarray) else array
            self._arrays[id(owner)] = owner


def _user_location() -> ir.Location | None:
    """The nearest line on the stack that is not the simulator's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).split(".")[0] in ("sim", "contextlib"):
        frame = frame.f_back
    return ir.Location(frame.f_code.co_filename, frame.f_lineno) if frame else None
