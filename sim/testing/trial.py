"""Runs a kernel on copies of its arguments, and says how its buffers differ from those wanted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import attrs
import numpy as np

import gen9
import ir
from gen9.binary.source import with_source
from sim.engines.abi import Report
from sim.errors import ArgumentError
from sim.runtime.binaries import Groups
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import Arguments
from sim.runtime.interception import intercepting
from sim.runtime.launch import Launch
from sim.runtime.running import execute, run, run_interpreter
from sim.testing.case import Case
from sim.testing.under_hypothesis import untraced
from sim.tools.arguments import (
    Kernel,
    array_types,
    as_array,
    buffer_types,
    copy_arguments,
    image_arrays,
    resolve_names,
    with_memory,
)
from sim.tools.checks import check
from sim.tools.checks.findings import Finding
from sim.tools.checks.suppressions import Suppressions
from sim.tools.differences import Tolerance, mark_differences

SEEDS = (1, 2, 3)  # the schedules that are tried by default
SHOWN = 5  # wrong elements of each buffer
_LAUNCH_OPTIONS = ("max_steps", "push_constants", "workgroup_size", "schedule")
_RUN_OPTIONS = ("engine", "threads", "memory", *_LAUNCH_OPTIONS)


class MismatchError(AssertionError, ir.Error):
    """A kernel failed an assertion. `case` is the reduced case, if there is one."""

    case: Case | None = None


class Demands(NamedTuple):
    """What `assert_matches` asks of a kernel at each width. With no `seeds`, the kernel decides."""

    tolerance: Tolerance
    ignored: list[str | int]
    seeds: list[int] | None
    check: bool
    compiled: bool
    suppressions: Suppressions


class Expected(NamedTuple):
    """The values that a buffer should hold. With no `tolerance`, their bits must match."""

    values: Array
    tolerance: Tolerance | None


class WrongBuffer(NamedTuple):
    """A buffer that differs from what was expected, and the `elements` in which it does."""

    buffer: str
    expected: Array
    found: Array
    elements: Array  # counted flat


@attrs.frozen
class Trial:
    """A kernel with its arguments and grid, which can be run and checked any number of times.

    `args` is keyed by declared names, has the mappings too, and never changes. `options` are the
    rest of `sim.run`'s.
    """

    kernel: Kernel
    args: Mapping[str, Any]
    groups: Groups
    options: Mapping[str, Any]
    suppressions: Suppressions | None = attrs.field(default=None, kw_only=True)

    @classmethod
    @untraced()
    def of(
        cls, kernel: Kernel, args: Arguments | None, groups: Groups, options: Mapping[str, Any]
    ) -> Trial:
        """Makes a trial from arguments under any of the keys that `sim.run` takes."""
        rest = {name: value for name, value in options.items() if name != "memory"}
        return cls(
            kernel, resolve_names(kernel, with_memory(args, options.get("memory"))), groups, rest
        )

    def __str__(self) -> str:
        kind = "binary" if isinstance(self.kernel, gen9.Binary) else "kernel"
        seed = self.options.get("schedule")
        schedule = "" if seed is None else f" with schedule={seed}"
        return f"{kind} {self.kernel.name!r} at SIMD{self.kernel.width}{schedule}"

    def with_schedule(self, seed: int) -> Trial:
        """The same trial under a seeded schedule, which only the interpreter runs."""
        options = {**self.options, "engine": "interpreter", "schedule": seed}
        return attrs.evolve(self, options=options)

    @untraced()
    def launch(self) -> Launch:
        rest = (self.options.get(name) for name in _LAUNCH_OPTIONS)
        return Launch(self.kernel, copy_arguments(self.args), self.groups, 1, *rest)

    @untraced()
    @intercepting(None)  # one assertion may stand in a function that another tests
    def run(self) -> dict[str, Array]:
        args = copy_arguments(self.args)
        run(self.kernel, args, self.groups, **self.options)
        return self.buffers(args)

    @untraced()
    def counted_run(self) -> tuple[dict[str, Array], int]:
        """Runs the kernel, and gives its buffers and the number of instructions that it issued."""
        args = copy_arguments(self.args)
        rest = (self.options.get(name) for name in ("threads", *_LAUNCH_OPTIONS))
        report = execute(Launch(self.kernel, args, self.groups, *rest), run_interpreter)
        results = self.run() if "engine" in self.options else self.buffers(args)
        return results, int(report[Report.INSTRUCTIONS])

    @untraced()
    def findings(self) -> list[Finding]:
        options = {name: value for name, value in self.options.items() if name != "engine"}
        options["suppress"] = self.suppressions
        return check(self.kernel, copy_arguments(self.args), self.groups, **options).findings

    def buffers(self, args: Mapping[str, Any]) -> dict[str, Array]:
        buffers = {name: as_array(args[name]) for name in array_types(self.kernel, args)}
        return buffers | image_arrays(self.kernel, args)

    def compare(
        self, expected: Mapping[str, Expected], found: Mapping[str, Array]
    ) -> list[WrongBuffer]:
        return compare_buffers(expected, found, buffer_types(self.kernel))

    @untraced()
    def explain(self, wrong: list[WrongBuffer]) -> str:
        """Describes the first wrong elements of each buffer, and who last wrote them."""
        from sim.testing.writers import Bytes, last_writers

        watched = [
            Bytes(name, int(element) * found.itemsize, found.itemsize)
            for name, _, found, elements in wrong
            for element in elements[:SHOWN]
        ]
        return format_wrong(wrong, last_writers(self.launch(), watched))


def compare_buffers(
    expected: Mapping[str, Expected],
    found: Mapping[str, Array],
    types: Mapping[str, ir.Type | None],
) -> list[WrongBuffer]:
    """The buffers that are not as expected. Raw bytes are seen as their `types`, where known."""
    wrong = []
    for name, (old, tolerance) in expected.items():
        new, type = found.get(name, old), types.get(name)
        raw = old.dtype == new.dtype == np.uint8
        if raw and type and type.size > 1 and old.size % type.size == 0:
            old = np.ravel(old).view(type.dtype)
        if new.dtype == np.uint8 and (new.size != old.size or raw):
            new = np.ravel(new).view(old.dtype).reshape(old.shape)
        elements = np.flatnonzero(mark_differences(np.ravel(old), np.ravel(new), tolerance))
        if elements.size:
            wrong.append(WrongBuffer(name, old, new, elements))
    return wrong


def format_wrong(wrong: list[WrongBuffer], writers: Iterable[str] = ()) -> str:
    """Describes the first wrong elements of each buffer. `writers` may have a line for each."""
    rest, lines = iter(writers), []
    for name, expected, found, elements in wrong:
        lines.append(f"{name}: {elements.size:,} of {found.size:,} elements differ")
        for element in elements[:SHOWN]:
            index = ", ".join(map(str, np.unravel_index(element, found.shape or (1,))))
            values = f"expected {expected.flat[element]!s}, found {found.flat[element]!s}"
            lines += [f"  {name}[{index}]: {values}", *(f"    {who}" for who in islice(rest, 1))]
    return "\n".join(lines)


def compile_checked(program: ir.Program) -> gen9.Binary:
    """Compiles a program that has been checked, so that its binary's check need not do so again."""
    return with_source(gen9.compile(program), None)


def step_limit(issued: int) -> int:
    """The steps allowed to a rewritten kernel whose original issued so many instructions.

    Emulation makes hundreds of instructions of one, so only far more than that is a fault.
    """
    return issued * 1000 + 100_000


def check_options(options: Mapping[str, Any], rtol: float | None, atol: float) -> None:
    """Refuses an option that `sim.run` does not take, and a tolerance below zero."""
    for name in options.keys() - _RUN_OPTIONS:
        raise ArgumentError(f"there is no option {name!r}; a run takes {', '.join(_RUN_OPTIONS)}")
    for name, value in (("rtol", 0 if rtol is None else rtol), ("atol", atol)):
        if not isinstance(value, int | float | np.floating) or not value >= 0:
            raise ArgumentError(f"{name} is {value!r}; give a number that is 0 or more")


def format_findings(findings: list[Finding]) -> str:
    count = "1 finding" if len(findings) == 1 else f"{len(findings)} findings"
    return "\n".join([f"has {count}", *map(str, findings)])
