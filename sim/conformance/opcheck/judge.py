"""Runs the cases, and compares each column with the definitions and with the other columns."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

import gen9
import ir
import sim
from ir.garbage import collection_paused
from ir.graph import model
from sim.conformance.opcheck.plan import CaseSelection
from sim.conformance.opcheck.sheet import Expectation, OpcodeCase, Sheet
from sim.conformance.opcheck.tensor_cases import SUMS, TensorCase
from sim.engines.processes import map_in_processes
from sim.reference.numbers import Array, bits_of, ulp_distance
from sim.reference.tensors import evaluate

# Runs a program on its arguments, in place, over a grid. Worker processes get it by pickle.
Runner: TypeAlias = Callable[[ir.Program, dict[str, Any], tuple[int, int, int]], None]


class NotCompiledError(ir.Error):
    """The compiler refused a kernel, or crashed on it."""


def _run_on(
    engine: Literal["interpreter", "native"],
    program: ir.Program,
    arguments: dict[str, Any],
    groups: tuple[int, int, int],
) -> None:
    sim.run(program, arguments, groups=groups, engine=engine)


def _compile_and_run(
    program: ir.Program, arguments: dict[str, Any], groups: tuple[int, int, int]
) -> None:
    try:
        binary = gen9.compile(program)
    except Exception as error:
        reason = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", [])]
        raise NotCompiledError("; ".join(reason)) from error
    # The interpreter starts at once; the native engine would take longer to compile than to run.
    sim.run(binary, arguments, groups=groups, engine="interpreter")


# The ways to run a kernel. Each is a column of the report, and all must give the same bits.
COLUMNS: dict[str, Runner] = {
    "interpreter": partial(_run_on, "interpreter"),
    "native": partial(_run_on, "native"),
    "compiled": _compile_and_run,
}


SAME_BITS = "same bits"  # the column that compares the others with each other


@attrs.frozen
class Outcome:
    """How one case fared at one width in one column."""

    case: OpcodeCase | TensorCase
    width: int
    column: str
    values: int = 0
    worst_ulp: float | None = None  # over its float results, if it has any
    failure: str | None = None


def run_opcode_cases(
    plan: CaseSelection,
    widths: Sequence[int],
    columns: Mapping[str, Runner],
    seed: int = 0,
    jobs: int = 1,
) -> Iterator[list[Outcome]]:
    """Runs the cases of opcodes, and gives each kernel's outcomes in an order that never varies."""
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
    cases: Sequence[OpcodeCase], width: int, *, columns: Mapping[str, Runner], seed: int
) -> list[Outcome]:
    """Judges a kernel with the garbage collector paused.

    Compiling makes many objects and few cycles, and to look for them meanwhile costs a fifth.
    """
    with collection_paused():
        return _judge_kernel(cases, width, columns=columns, seed=seed)


def _judge_kernel(
    cases: Sequence[OpcodeCase], width: int, *, columns: Mapping[str, Runner], seed: int
) -> list[Outcome]:
    """Runs one kernel of cases in each column. If a run fails, it bisects for the case to blame."""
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
            o for half in halves for o in _judge_kernel(half, width, columns=columns, seed=seed)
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


_ULP = 2.0**-23  # the last place of an f32 near 1
_SMALLEST_NORMAL = 2.0**-126


def run_tensor_cases(
    cases: Sequence[TensorCase], widths: Sequence[int], columns: Collection[str], seed: int
) -> Iterator[list[Outcome]]:
    """Lowers and runs the cases of tensor operators, which take the widths in turn.

    An engine gets a column only if `compiled` has none.
    """
    columns = ["compiled"] if "compiled" in columns else columns
    for case, width in zip(cases, itertools.cycle(widths)):
        with collection_paused():
            outcomes = [_judge_tensor_case(case, width, column, seed) for column in columns]
        yield outcomes


def _build_graph(case: TensorCase) -> ir.Graph:
    operator = model.Operator(case.operator, case.attributes)
    types = tuple(model.TensorType(case.type, shape) for shape in case.shapes)
    results = operator.output_types(types)
    *sources, result = (model.Tensor(n, type) for n, type in enumerate(types + results))
    ports = [model.Port(f"t{tensor.id}", tensor.type) for tensor in (*sources, result)]
    return ir.Graph(
        case.operator,
        types,
        results,
        [model.Read(source, source.id) for source in sources],
        [],
        [model.Node(operator, sources, [result], case.operator)],
        [model.Write(result, 0)],
        [model.EntryPoint("main", ports)],
    )


def _judge_tensor_case(case: TensorCase, width: int, column: str, seed: int) -> Outcome:
    outcome, operands = Outcome(case, width, column), case.operands(seed)
    engine: Any = "interpreter" if column == "compiled" else column
    try:
        expected = evaluate(case.operator, operands, **dict(case.attributes))
        lowered = gen9.lower_graph(_build_graph(case), width=width)
        with warnings.catch_warnings():
            warnings.simplefilter("error", sim.OutOfBoundsWarning)
            inputs = {f"t{n}": operand for n, operand in enumerate(operands)}
            (found,) = sim.run_graph(lowered, inputs, engine=engine).values()
    except Exception as error:  # a crash or a refusal is a result to report
        return attrs.evolve(outcome, failure=f"{type(error).__name__}: {error}")
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        kinds = f"got {found.dtype}{found.shape}, expected {expected.dtype}{expected.shape}"
        return attrs.evolve(outcome, failure=kinds)
    with np.errstate(all="ignore"):
        allowed = _error_allowed(case, operands, np.abs(expected.astype(np.float64)))
        right = ulp_distance(found, expected) == 0
        if allowed is not None:
            right |= np.isfinite(expected) & (np.abs(found - expected) <= allowed)
    failure = None
    if len(wrong := np.argwhere(~right)):
        at = tuple(wrong[0].tolist())
        failure = (
            f"{len(wrong)} of {found.size} differ; first at element {at}: "
            f"got {found[at]}, expected {expected[at]}"
        )
    return attrs.evolve(outcome, values=found.size, failure=failure)


def _error_allowed(case: TensorCase, operands: list[Array], size: Array) -> Any:
    """The absolute error allowed in results of this `size`, or None if the bits must match."""
    name, attributes = case.operator, dict(case.attributes)
    if not case.type.is_float:
        return None
    if "nan_mode" in attributes:
        return 0.0  # either zero may win a tie
    if name in SUMS:
        terms = evaluate(name, [np.ones_like(x) for x in operands], **attributes)
        return terms * _ULP / 2 * evaluate(name, [np.abs(x) for x in operands], **attributes)
    if name in ("exp", "sigmoid", "tanh"):
        ulps = 4 + 2 * np.minimum(np.abs(operands[0]), 128)
        return ulps * _ULP * size + _SMALLEST_NORMAL
    if name in ("log", "reciprocal", "rsqrt"):
        return 4 * _ULP * size
    return None
