"""Runs the cases, and compares each column with the definitions and with the other columns."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import attrs
import numpy as np

import sim
from ir.garbage import collection_paused
from sim.conformance.opcheck.columns import Runner
from sim.conformance.opcheck.plan import Plan
from sim.conformance.opcheck.sheet import Case, Expectation, Sheet
from sim.conformance.opcheck.tensor_cases import TensorCase
from sim.engines.processes import map_in_processes
from sim.reference.numbers import Array, bits_of, ulp_distance

SAME_BITS = "same bits"  # the column that compares the others with each other


@attrs.frozen
class Outcome:
    """How one case fared at one width in one column."""

    case: Case | TensorCase
    width: int
    column: str
    values: int = 0
    worst_ulp: float | None = None  # over its float results, if it has any
    failure: str | None = None


def run_plan(
    plan: Plan, widths: Sequence[int], columns: Mapping[str, Runner], seed: int = 0, jobs: int = 1
) -> Iterator[list[Outcome]]:
    """The outcomes of one kernel after another, in an order that `jobs` does not change."""
    kernels = [(cases, width) for cases in plan.kernels() for width in widths]
    judge = partial(_judge_without_collecting, columns=columns, seed=seed)
    if not kernels:
        return
    # The first runs here, so that workers find the interpreter compiled.
    yield judge(*kernels[0])
    if jobs == 1 or len(kernels) < 4 * jobs:
        yield from (judge(*kernel) for kernel in kernels[1:])
        return
    yield from map_in_processes(jobs, judge, *zip(*kernels[1:], strict=True))


def _judge_without_collecting(
    cases: Sequence[Case], width: int, *, columns: Mapping[str, Runner], seed: int
) -> list[Outcome]:
    """Compiling makes many objects and few cycles; to look for them meanwhile costs a fifth."""
    with collection_paused():
        return judge_kernel(cases, width, columns=columns, seed=seed)


def judge_kernel(
    cases: Sequence[Case], width: int, *, columns: Mapping[str, Runner], seed: int
) -> list[Outcome]:
    sheet = Sheet(cases[0].grid, width, seed)
    for case in cases:
        sheet.add(case)
    program = sheet.finish()
    outputs, errors = {}, {}
    for column, run in columns.items():
        arguments = sheet.fresh_arguments()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", sim.OutOfBoundsWarning)
                run(program, arguments, sheet.grid.groups)
            outputs[column] = arguments
        except Exception as error:  # a crash or a refusal is a result to report
            errors[column] = f"{type(error).__name__}: {error}"
    if errors and len(cases) > 1:  # find the cases to blame
        halves = (cases[: len(cases) // 2], cases[len(cases) // 2 :])
        parts = [
            o for half in halves for o in judge_kernel(half, width, columns=columns, seed=seed)
        ]
        if errors.keys() <= {outcome.column for outcome in parts if outcome.failure}:
            return parts

    outcomes = []
    for case in cases:
        expectations = [e for e in sheet.expectations if e.case is case]
        found = {name: [e.found_in(out) for e in expectations] for name, out in outputs.items()}
        for column, error_text in errors.items():
            outcomes.append(Outcome(case, width, column, failure=error_text))
        for column, arrays in found.items():
            outcomes.append(
                _against_definitions(Outcome(case, width, column), expectations, arrays)
            )
        if len(found) > 1:
            outcomes.append(
                _against_each_other(Outcome(case, width, SAME_BITS), expectations, found)
            )
    return outcomes


def _against_definitions(
    outcome: Outcome, expectations: list[Expectation], arrays: list[Array]
) -> Outcome:
    failure = None if expectations else "the case expects nothing"
    ulps = []
    for expectation, found in zip(expectations, arrays, strict=True):
        distance = ulp_distance(found, expectation.values)
        if found.dtype.kind == "f":
            ulps.append(float(distance.max()))
        wrong = np.flatnonzero(distance > expectation.ulp_allowed)
        if len(wrong) and not failure:
            failure = _describe(expectation, wrong, {"got": found, "expected": expectation.values})
    return attrs.evolve(
        outcome, values=sum(map(len, arrays)), worst_ulp=max(ulps, default=None), failure=failure
    )


def _against_each_other(
    outcome: Outcome, expectations: list[Expectation], found: dict[str, list[Array]]
) -> Outcome:
    (first, arrays), *others = found.items()
    outcome = attrs.evolve(outcome, values=sum(map(len, arrays)))
    for other, other_arrays in others:
        for expectation, a, b in zip(expectations, arrays, other_arrays, strict=True):
            wrong = np.flatnonzero(ulp_distance(a, b))
            if len(wrong):
                failure = _describe(expectation, wrong, {first: a, other: b})
                return attrs.evolve(outcome, failure=failure)
    return outcome


def _describe(expectation: Expectation, wrong: Array, sides: dict[str, Array]) -> str:
    row = int(wrong[0])
    inputs = ", ".join(_show(values, row) for values in expectation.inputs)
    results = ", ".join(f"{name} {_show(values, row)}" for name, values in sides.items())
    place = f"element {row}" + (f", from {inputs}" if inputs else "")
    return f"{len(wrong)} of {len(expectation.values)} differ; first at {place}: {results}"


def _show(values: Array, row: int) -> str:
    if values.dtype.kind == "f":
        return f"{values[row]} ({bits_of(values)[row]:#x})"
    return str(values[row])
