"""Lowers and runs the tensor operators' cases, and compares them with their definitions."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

import gen9
import ir
import sim
from ir.garbage import collection_paused
from ir.graph import model
from sim.conformance.opcheck.judge import Outcome
from sim.conformance.opcheck.tensor_cases import SUMS, TensorCase
from sim.reference.numbers import Array, ulp_distance
from sim.reference.tensors import evaluate

_ULP = 2.0**-23  # of 1
_SMALLEST_NORMAL = 2.0**-126


def run_cases(
    cases: Sequence[TensorCase], widths: Sequence[int], columns: Collection[str], seed: int
) -> Iterator[list[Outcome]]:
    """The cases take the widths in turn. An engine gets a column only if `compiled` has none."""
    columns = ["compiled"] if "compiled" in columns else columns
    for case, width in zip(cases, itertools.cycle(widths)):
        with collection_paused():
            outcomes = [_judge(case, width, column, seed) for column in columns]
        yield outcomes


def _graph(case: TensorCase) -> ir.Graph:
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


def _judge(case: TensorCase, width: int, column: str, seed: int) -> Outcome:
    outcome, operands = Outcome(case, width, column), case.operands(seed)
    engine: Any = "interpreter" if column == "compiled" else column
    try:
        expected = evaluate(case.operator, operands, **dict(case.attributes))
        lowered = gen9.lower_graph(_graph(case), width=width)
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
    """Absolute, for results of this `size`. None if the bits must match."""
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
