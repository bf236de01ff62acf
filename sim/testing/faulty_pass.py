"""Runs every stage of a compile, and names the first pass that changes a result."""

from __future__ import annotations

import copy
import difflib
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

import gen9
import ir
from sim.errors import ArgumentError, OutOfBoundsWarning
from sim.runtime.binaries import Grid
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import Arguments
from sim.runtime.printing import printing_to
from sim.runtime.running import run
from sim.testing.case import Case, unpack_case
from sim.testing.idle_passes import note_result
from sim.testing.trial import step_limit
from sim.tools.arguments import with_memory
from sim.tools.differences import buffers_of, first_difference
from sim.tools.profiling import profile

_CHANGES_ROUNDING = re.compile(r"contract(-\d+)?")  # a pipeline numbers a pass that it repeats

_MOST_DIFF_LINES = 200


@attrs.frozen(kw_only=True, eq=False)
class FaultyPass:
    """A pass whose kernel, `after`, does not compute what the one it was given, `before`, does.

    Either `element` of `buffer`, counted flat, was `expected` and is now `found`; or the kernel no
    longer runs to its end, and `error` says why. The name "encode" has a `gen9.Binary` after it.
    """

    name: str
    before: ir.Program = attrs.field(repr=False)
    after: ir.Program | gen9.Binary = attrs.field(repr=False)
    buffer: str | None = None
    element: int | None = None
    expected: Any = None
    found: Any = None
    error: ir.Error | None = None

    def __str__(self) -> str:
        if self.error is not None:
            headline = f"after pass {self.name!r}, the kernel fails: {self.error}"
        else:
            place = f"{self.buffer}[{self.element}]"
            headline = (
                f"pass {self.name!r} changes {place} from {self.expected!s} to {self.found!s}"
            )
        if isinstance(self.after, ir.Program):
            old, new = (str(kernel).splitlines() for kernel in (self.before, self.after))
            lines = list(difflib.unified_diff(old, new, "before", "after", lineterm=""))
        else:
            lines = self.after.disassemble().splitlines()
        if (more := len(lines) - _MOST_DIFF_LINES) > 0:
            lines[_MOST_DIFF_LINES:] = [f"... and {more} more lines; see .before and .after"]
        return "\n".join([headline, *lines])


def find_faulty_pass(
    program: ir.Program | Case,
    args: Arguments | None = None,
    groups: Grid = 1,
    *,
    pipeline: Iterable[ir.Pass] | None = None,
    **options: Any,
) -> FaultyPass | None:
    """Compiles a program and runs each stage on a copy of `args`. None if all of them agree.

    `pipeline` is `gen9.PIPELINE` unless given, and `options` are those of `sim.run`. `max_steps`
    limits the program as given; a later stage is at fault if it issues 1,000 times as many
    instructions as the one before. The pass "contract" may change how floats round, so later
    stages are compared with its results. A fault of the program as given is raised.
    The kernel prints nothing. `program` may be a `Case`, which brings its own `args` and `groups`.
    """
    program, args, groups = unpack_case(program, args, groups)
    if args is not None and not isinstance(args, Mapping):
        raise ArgumentError(
            f"args is a {type(args).__name__}; give a mapping such as {{'x': array}}"
        )
    args = with_memory(args, options.pop("memory", None))
    pipeline = gen9.PIPELINE if pipeline is None else ir.Pipeline(pipeline)
    runner = _Runner(program, groups, options, pipeline)
    try:
        with warnings.catch_warnings(), printing_to(lambda line: None):
            warnings.simplefilter("ignore", OutOfBoundsWarning)
            gen9.compile(program, pipeline=pipeline, args=args, runner=runner)
    except _Found as found:
        return found.fault
    return None


class _Found(Exception):
    """Ends the compile: later passes would only work on a wrong program."""

    def __init__(self, fault: FaultyPass) -> None:
        self.fault = fault


class _Runner:
    """Runs each stage that the compiler hands it, and compares it with the stage before."""

    def __init__(
        self, program: ir.Program, groups: Grid, options: dict[str, Any], pipeline: ir.Pipeline
    ) -> None:
        ours = [step.transform for step in gen9.PIPELINE]
        self._added = {step.name: step for step in pipeline if step.transform not in ours}
        self._input = self._before = program
        self._groups, self._options = groups, options
        self._engine = options.pop("engine", "interpreter")
        self._max_steps = options.pop("max_steps", None)
        self._results: dict[str, Array] | None = None

    def __call__(self, stage: gen9.Stage, args: Arguments) -> None:
        name, kernel = stage.name, stage.kernel
        if self._results is None:
            self._results = self._run(kernel, args)
            return
        if name in self._added:
            note_result(f"pass {name!r}", self._added[name], self._before, kernel)
        if kernel is self._before:
            return
        fault = FaultyPass(name=name, before=self._before, after=kernel)
        try:
            results = self._run(kernel, args)
        except MemoryError:
            raise  # a lack of memory says nothing of the pass
        except ir.Error as error:
            raise _Found(attrs.evolve(fault, error=error)) from None
        difference = first_difference(self._results, results)
        if difference and not _CHANGES_ROUNDING.fullmatch(name):
            raise _Found(attrs.evolve(fault, **difference._asdict()))
        self._results = results
        if isinstance(kernel, ir.Program):
            self._before = kernel

    def _run(self, kernel: ir.Program | gen9.Binary, args: Arguments) -> dict[str, Array]:
        # Only the interpreter counts, so with another engine it runs first, on a copy.
        counts_only = self._engine != "interpreter"
        counted = copy.deepcopy(args) if counts_only else args
        issued = profile(kernel, counted, self._groups, max_steps=self._max_steps, **self._options)
        self._max_steps = step_limit(issued.instructions)
        if counts_only:
            options = {"engine": self._engine, "max_steps": self._max_steps, **self._options}
            run(kernel, args, self._groups, **options)
        return buffers_of(self._input, args)
