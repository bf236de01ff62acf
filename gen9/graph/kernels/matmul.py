"""Batched matrix products."""

from __future__ import annotations

from gen9.graph.compiled import Launch
from gen9.graph.kernels.frame import Frame
from gen9.graph.target import Target
from ir.graph.model import Operator, TensorType


def matmul(
    operator: Operator, target: Target, left: TensorType, right: TensorType, result: TensorType
) -> Launch:
    _, depth, columns = right.shape
    frame = Frame(operator.name, result.shape, target, contract=True)
    k, a, b = frame.k, frame.buffer("a", left), frame.buffer("b", right)
    output = frame.buffer("output", result)
    with frame.each_element() as index:
        row = index // columns * depth
        column = frame.offset(index, result.shape, (depth * columns, 0, 1))
        total = k.var(0, result.element, name="total")
        with k.range(depth) as step:
            total += a[row + step] * b[column + step * columns]
        output[index] = total
    return frame.launch()
