"""Holds a function that makes several runs to its reference, and finds the dispatch to blame."""

from __future__ import annotations

import bisect
import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

import gen9
import ir
from ir.device import DISPATCH_WIDTHS
from sim.errors import ArgumentError
from sim.runtime.binaries import Groups
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import Arguments
from sim.runtime.exports import view_exports
from sim.runtime.interception import intercepting
from sim.runtime.outcome import HeldWarnings
from sim.testing.dispatches import Dispatch, HostCall, Variation, Varier
from sim.testing.host_values import WrongFormError, copy_values, pair_values
from sim.testing.legal_widths import at_width, lacks_room
from sim.testing.references import call_reference, parameters_of
from sim.testing.trial import (
    SEEDS,
    SHOWN,
    Demands,
    Expected,
    MismatchError,
    WrongBuffer,
    compare_buffers,
    format_wrong,
)
from sim.tools.arguments import parse_widths


def match_host_function(
    function: object,
    reference: Callable[..., Any],
    args: Arguments | None,
    groups: Groups,
    widths: Iterable[int] | int | None,
    options: Mapping[str, Any],
    demands: Demands,
) -> bool:
    """Tests a host function, or returns False for a kernel or a function that builds one."""
    __tracebackhide__ = True
    if not callable(function) or not isinstance(args, Mapping | None):
        return False
    values, options = dict(args or {}), dict(options)
    if (memory := options.pop("memory", None)) is not None:
        values["memory"] = memory
    # What takes one width, or is an `ir.kernel`, may also take the arguments, by chance.
    may_build = _accepts(function, DISPATCH_WIDTHS[0]) or _accepts(function, width=0)
    are_named = all(isinstance(key, str) for key in values)
    if may_build and not (are_named and _accepts(function, **values)):
        return False
    if may_build and not values and "width" in _parameters(function):
        return False
    test = _HostTest(function, reference, values, Varier(demands, options, widths is not None))
    try:
        test.require_call(groups)
        test.run(DISPATCH_WIDTHS if widths is None else parse_widths(widths))
    except Exception:
        if may_build and not test.has_run and _builds_kernel(function):
            return False
        raise
    return True


@contextlib.contextmanager
def explaining_width_call(function: object, args: Arguments | None) -> Iterator[None]:
    """Says why a function was given a width, if it fails and may have been meant to take `args`."""
    try:
        yield
    except Exception as error:
        if callable(function) and args and "width" not in _parameters(function):
            error.add_note(
                f"{_name(function)} was called with a width, to build a kernel. To test the runs "
                f"that it makes, name its parameters after args: {', '.join(map(str, args))}."
            )
        raise


def _name(function: object) -> str:
    return f"function {getattr(function, '__name__', type(function).__name__)!r}"


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    with contextlib.suppress(ArgumentError):
        return parameters_of(function)
    return {}


def _accepts(function: Callable[..., Any], /, *positional: Any, **named: Any) -> bool:
    try:
        inspect.signature(function).bind(*positional, **named)
    except TypeError:
        return False
    except ValueError:  # it has no signature, so only a width can be tried
        return bool(positional)
    return True


def _builds_kernel(function: Callable[..., Any]) -> bool:
    for width in DISPATCH_WIDTHS:
        with contextlib.suppress(Exception), intercepting(None):
            return isinstance(at_width(function, width), ir.Program | gen9.Binary)
    return False


class _Outcome(NamedTuple):
    """A call, and how its results differ: in some arrays, or in their form."""

    call: HostCall
    wrong: list[WrongBuffer]
    misfit: str = ""

    @property
    def is_right(self) -> bool:
        return not self.wrong and not self.misfit


class _HostTest:
    """Calls a host function under each variation, and compares its results with the reference's."""

    def __init__(
        self,
        function: Callable[..., Any],
        reference: Callable[..., Any],
        values: Mapping[str, Any],
        varier: Varier,
    ) -> None:
        self._function, self._reference, self._values = function, reference, values
        self._varier, self._name = varier, _name(function)
        self._takes_width = "width" in _parameters(function) and "width" not in values
        self._wanted: dict[int | None, tuple[Mapping[str, Any], Any]] = {}
        self._passed: list[Variation] = []
        self._widths: list[int] = []
        self.has_run = False  # whether a call has shown that it is a host function

    def require_call(self, groups: Groups) -> None:
        """Refuses arguments that the function does not take, and options that are one run's."""
        own = self._varier.options.keys() & {"push_constants", "workgroup_size"}
        for name in sorted(own) + ["groups"] * (not isinstance(groups, int) or groups != 1):
            raise ArgumentError(f"{self._name} gives {name} to each run itself; leave it out")
        try:
            width = {"width": 0} if self._takes_width else {}
            inspect.signature(self._function).bind(**self._values, **width)
        except TypeError as error:
            raise ArgumentError(
                f"{self._name} cannot be called with args ({error}); name its parameters "
                f"after them: {', '.join(map(str, self._values)) or 'there are none'}"
            ) from None

    def run(self, widths: Iterable[int]) -> None:
        __tracebackhide__ = True
        self._widths, demands = list(widths), self._varier.demands
        tried, errors = set(), []
        for width in self._widths:
            try:
                call = self._require_match(Variation(width))
            except ir.ValidationError as error:  # the function itself builds at the width
                if self._varier.must_fit or not self._takes_width or not lacks_room(error):
                    raise
                errors.append(error)
                continue
            ran = tuple(each.trial.kernel.width for each in call.dispatches)
            if self._varier.must_fit and width not in ran:
                raise ArgumentError(
                    f"{call.dispatches[0]} cannot be SIMD{width}, nor can any other, since a "
                    "binary has one width; run programs, or take a parameter called width"
                )
            if ran in tried and not self._takes_width:
                continue
            tried.add(ran)
            seeds = SEEDS * call.sees_order if demands.seeds is None else demands.seeds
            has_programs = any(isinstance(each.kernel, ir.Program) for each in call.dispatches)
            forms = (False, True) if demands.compiled and has_programs else (False,)
            others = [Variation(width, form, seed) for form in forms for seed in (None, *seeds)]
            for variation in others[1:]:
                self._require_match(variation)
        if not tried:
            raise errors[-1]

    def _require_match(self, variation: Variation) -> HostCall:
        __tracebackhide__ = True
        outcome = self._call(HostCall(self._varier, lambda _: variation), variation.width)
        if not outcome.is_right:
            with HeldWarnings():
                raise MismatchError(self._explain(variation, outcome))
        self._passed.append(variation)
        return outcome.call

    def _call(self, call: HostCall, width: int) -> _Outcome:
        __tracebackhide__ = True
        args = copy_values(self._values)
        own = {"width": width} if self._takes_width else {}
        try:
            result = call.make(self._function, args | own)
        finally:
            self.has_run |= bool(call.dispatches)
        if isinstance(result, ir.Program | gen9.Binary):
            self.has_run = False
            raise ArgumentError(f"{self._name} takes args and gives a kernel; give that kernel")
        if not call.dispatches:
            raise ArgumentError(
                f"{self._name} made no run, so there is nothing to test; "
                "it must call sim.run, in this process"
            )
        try:
            pairs = pair_values(
                self._values, (args, result), self._want(width), call.outputs, self._varier.demands
            )
        except WrongFormError as error:
            return _Outcome(call, [], str(error))
        return _Outcome(call, compare_buffers(*pairs, {}))

    def _want(self, width: int) -> tuple[Mapping[str, Any], Any]:
        """The reference's copies of the arguments as it leaves them, and its result."""
        key = width if "width" in parameters_of(self._reference) else None
        if key not in self._wanted:
            args = copy_values(self._values)
            arrays = {name: view_exports(value, name) for name, value in args.items()}
            with intercepting(None):
                self._wanted[key] = args, call_reference(self._reference, arrays, width)
        return self._wanted[key]

    def _replay(self, bad: Variation, good: Variation, count: int) -> _Outcome | None:
        """Makes the first `count` dispatches in one way, and the rest in another."""
        call = HostCall(self._varier, lambda number: bad if number <= count else good, True)
        with contextlib.suppress(Exception):
            return self._call(call, good.width)
        return None

    def _is_right(self, bad: Variation, good: Variation, count: int) -> bool:
        return (outcome := self._replay(bad, good, count)) is not None and outcome.is_right

    def _explain(self, bad: Variation, outcome: _Outcome) -> str:
        """Describes a mismatch, with the dispatch that causes it, or else those that wrote it."""
        headline = f"{self._name} {bad} does not match its reference"
        again = self._replay(bad, bad, 0)
        if again is None or again.is_right:
            found = outcome.misfit or format_wrong(outcome.wrong)
            note = "A second call did not fail in this way."
            return "\n".join([headline, found, note, *_list(outcome.call.dispatches)])
        dispatches = again.call.dispatches
        cause = self._blame(bad, dispatches)
        writers = (
            _last_writer(dispatches, found, int(element))
            for _, _, found, elements in again.wrong
            for element in elements[:SHOWN]
        )
        found = again.misfit or format_wrong(again.wrong, () if cause else writers)
        return "\n".join([headline, found, *(cause or _list(dispatches))])

    def _blame(self, bad: Variation, dispatches: list[Dispatch]) -> list[str]:
        """Names the dispatch whose variation spoils the result, if another variation is right."""
        others = [Variation(width) for width in self._widths if width != bad.width]
        candidates = [*self._passed[::-1], *others]
        # The nearer the two are, the more a difference between them says.
        candidates.sort(
            key=lambda v: (v.width != bad.width, v.compiled != bad.compiled, v.seed is not None)
        )
        if self._takes_width or "width" in parameters_of(self._reference):
            candidates = [each for each in candidates if each.width == bad.width]
        good = next((each for each in candidates if self._is_right(each, each, 0)), None)
        if good is None:
            return []
        counts = range(1, len(dispatches))
        dispatch = dispatches[
            bisect.bisect_left(counts, True, key=lambda n: not self._is_right(bad, good, n))
        ]
        lines = [f"The result is right {good}. It goes wrong with {dispatch}."]
        with contextlib.suppress(ir.Error):
            options = {**dispatch.trial.options, "schedule": self._varier.options.get("schedule")}
            plain = attrs.evolve(dispatch.trial, options=options)
            right = self._varier.vary(dispatch.kernel, plain, good).run()
            expected = {name: Expected(array, None) for name, array in right.items()}
            if wrong := dispatch.trial.compare(expected, dispatch.trial.run()):
                lines += [f"Against what it gives {good}:", dispatch.trial.explain(wrong)]
        return lines


def _list(dispatches: list[Dispatch]) -> list[str]:
    last = dispatches[-2 * SHOWN :]
    return [f"It {'made' if len(last) == len(dispatches) else 'ended with'}:"] + [
        f"  {each}" for each in last
    ]


def _last_writer(dispatches: list[Dispatch], array: Array, element: int) -> str:
    """Says which dispatch, and who in it, last wrote an element of one of the host's arrays."""
    from sim.testing.writers import UNWRITTEN, Bytes, last_writers

    index = np.unravel_index(element, array.shape or (1,))
    address = array.ctypes.data + sum(
        int(i) * s for i, s in zip(index, array.strides, strict=False)
    )
    for dispatch in reversed(dispatches):
        for name, buffer in dispatch.arrays.items():
            if (start := _offset_in(buffer, address)) is not None:
                watched = [Bytes(name, start, array.itemsize)]
                if (who := last_writers(dispatch.trial.launch(), watched)[0]) != UNWRITTEN:
                    return f"in {dispatch}, {who}"
    return "no dispatch wrote it there"


def _offset_in(buffer: Array, address: int) -> int | None:
    """The offset at which a kernel sees an address of the host, if that is in this buffer."""
    start = address - buffer.ctypes.data
    if buffer.flags.c_contiguous:
        return start if 0 <= start < buffer.nbytes else None
    starts = np.tensordot(buffer.strides, np.indices(buffer.shape), 1)
    found = np.flatnonzero(starts == start)
    return int(found[0]) * buffer.itemsize if found.size else None
