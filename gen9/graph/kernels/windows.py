"""Operators that slide a window over an NHWC image: convolution and pooling."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence

import ir
from gen9.graph.compiled import Launch
from gen9.graph.kernels.frame import Frame
from gen9.graph.kernels.scalars import extreme
from gen9.graph.target import Target
from ir.build.kernel.values import Value
from ir.graph.model import Operator, TensorType


def conv2d(
    operator: Operator,
    target: Target,
    image: TensorType,
    filters: TensorType,
    biases: TensorType,
    result: TensorType,
) -> Launch:
    _, rows, columns, depth = filters.shape
    frame = Frame(operator.name, result.shape, target, contract=True)
    k, values, weight = frame.k, frame.buffer("input", image), frame.buffer("weight", filters)
    bias, output = frame.buffer("bias", biases), frame.buffer("output", result)
    with frame.each_element() as index:
        *place, channel = frame.coordinates(index, result.shape)
        total = k.var(0, result.element, name="total")
        window = _window(k, operator, image, place, (rows, columns), operator.get("dilation"))
        with window as (pixel, tap):
            first = (channel * (rows * columns) + tap) * depth
            with k.range(depth) as step:
                total += values[pixel + step] * weight[first + step]
        output[index] = total + bias[channel if biases.shape[0] > 1 else 0]
    return frame.launch()


def max_pool2d(operator: Operator, target: Target, image: TensorType, result: TensorType) -> Launch:
    frame = Frame(operator.name, result.shape, target)
    k, values, output = frame.k, frame.buffer("input", image), frame.buffer("output", result)
    loser = math.nan if operator.get("nan_mode") == "ignore" else -math.inf
    with frame.each_element() as index:
        *place, channel = frame.coordinates(index, result.shape)
        best = k.var(loser, result.element, name="best")
        with _window(k, operator, image, place, operator.get("kernel"), (1, 1)) as (pixel, _):
            best.set(extreme(k, operator, best.get(), values[pixel + channel]))
        output[index] = best
    return frame.launch()


@contextlib.contextmanager
def _window(
    k: ir.KernelBuilder,
    operator: Operator,
    image: TensorType,
    place: Sequence[Value],
    size: Sequence[int],
    dilation: Sequence[int],
) -> Iterator[tuple[Value, Value]]:
    """Loops over the taps that miss the padding: each one's pixel's offset, and its number."""
    batch, *position = place
    _, height, width, depth = image.shape
    stride, pad = operator.get("stride"), operator.get("pad")

    @contextlib.contextmanager
    def along(axis: int) -> Iterator[tuple[Value, Value]]:
        before, extent = pad[2 * axis], image.shape[1 + axis]
        with k.range(size[axis]) as tap:
            padded = position[axis] * stride[axis] + tap * dilation[axis]
            is_padded = before or pad[2 * axis + 1]
            with k.if_((padded >= before) & (padded < before + extent) if is_padded else True):
                yield padded - before, tap

    with along(0) as (y, row), along(1) as (x, column):
        yield ((batch * height + y) * width + x) * depth, row * size[1] + column
