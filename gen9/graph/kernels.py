"""The kernels of the tensor operators. Each invocation computes one element of the result."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import ir
from gen9.graph.compiled import Launch
from gen9.graph.grouping import Group, type_of
from gen9.graph.target import Target
from ir.build.kernel.arrays import Array
from ir.build.kernel.values import Value
from ir.graph.model import Operator, Tensor, TensorType

_LARGEST_WORKGROUP = 64
_OFFSET_LIMIT = 1 << 32


class _Frame:
    """A kernel being built, with its buffers and one invocation for each element of `shape`."""

    def __init__(
        self, name: str, shape: Sequence[int], target: Target, *, contract: bool = False
    ) -> None:
        self._target, self._count = target, math.prod(shape)
        self._buffers: list[str] = []
        self._size = min(self._count, _LARGEST_WORKGROUP)
        self.k = ir.KernelBuilder(
            name,
            workgroup_size=self._size,
            width=target.width,
            device=target.device,
            contract=contract,
        )

    def buffer(self, name: str, type: TensorType) -> Array:
        """Declares a buffer. The node's inputs come first, in order, and then its outputs."""
        if math.prod(type.shape) * type.element.size >= _OFFSET_LIMIT:
            raise ir.BuildError(f"{type} takes 4 GiB or more, too much for a buffer; split it")
        self._buffers.append(name)
        return self.k.buffer(name, type.element)

    @contextlib.contextmanager
    def each_element(self) -> Iterator[Value]:
        index = self.k.global_id(0)
        with self.k.if_(index < self._count if self._count % self._size else True):
            yield index

    def launch(self) -> Launch:
        groups = -(-self._count // self._size), 1, 1
        buffers = tuple((name, position) for position, name in enumerate(self._buffers))
        return Launch(self._target.compile(self.k.finish()), groups, buffers)

    def coordinates(self, index: Value, shape: Sequence[int]) -> list[Value]:
        """The coordinates of the element at a row-major index."""
        found = []
        for size in reversed(shape[1:]):
            index, coordinate = (index, self.k.const(0)) if size == 1 else divmod(index, size)
            found.append(coordinate)
        return [index, *reversed(found)]

    def offset(self, index: Value, shape: Sequence[int], strides: Sequence[int]) -> Value:
        """Where the element at a row-major index of `shape` lies in a tensor with these strides."""
        sizes: list[int] = []
        steps: list[int] = []
        for size, stride in zip(shape, strides, strict=True):
            if steps and steps[-1] == size * stride:  # two axes that run as one need no division
                sizes[-1], steps[-1] = sizes[-1] * size, stride
            elif size > 1:
                sizes.append(size)
                steps.append(stride)
        terms = [
            c * step for c, step in zip(self.coordinates(index, sizes), steps, strict=False) if step
        ]
        return sum(terms[1:], terms[0]) if terms else self.k.const(0)


def _strides_of(shape: Sequence[int]) -> list[int]:
    """A shape's row-major strides, in elements. An axis of size 1 gets 0, so that it broadcasts."""
    return [math.prod(shape[axis + 1 :]) if size > 1 else 0 for axis, size in enumerate(shape)]


def elementwise(group: Group, target: Target) -> Launch:
    """One kernel for a group of elementwise operators, with what lies between them in registers."""
    shape = type_of(group.outputs[0]).shape
    frame = _Frame(group.label, shape, target)
    inputs = _declare_buffers(frame, "input", group.inputs)
    outputs = _declare_buffers(frame, "output", group.outputs)
    values: dict[int, Value] = {}
    with frame.each_element() as index:
        for node in group.nodes:
            for tensor in node.inputs:
                if tensor.id not in values:  # loaded late, to keep few registers live
                    offset = frame.offset(index, shape, _strides_of(type_of(tensor).shape))
                    values[tensor.id] = inputs[tensor.id][offset]
            operator, result = cast(Operator, node.operation), node.outputs[0].id
            operands = (values[tensor.id] for tensor in node.inputs)
            values[result] = _FORMULAS[operator.name](frame.k, operator, *operands)
            if result in outputs:
                outputs[result][index] = values[result]
    return frame.launch()


def _declare_buffers(frame: _Frame, role: str, tensors: tuple[Tensor, ...]) -> dict[int, Array]:
    return {
        tensor.id: frame.buffer(f"{role}{n}" if len(tensors) > 1 else role, type_of(tensor))
        for n, tensor in enumerate(tensors)
    }


def _extreme(k: ir.KernelBuilder, operator: Operator, a: Value, b: Value) -> Value:
    """The lesser of two for an operator that takes minima, or else the greater."""
    least = operator.name in ("minimum", "reduce_min")
    return _with_nan_mode(k, operator, k.min(a, b) if least else k.max(a, b), a, b)


def _with_nan_mode(k: ir.KernelBuilder, operator: Operator, result: Value, *of: Value) -> Value:
    """The result, or a NaN source if the operator propagates NaNs, as the chip's min does not."""
    if result.type == ir.f32 and operator.get("nan_mode") == "propagate":
        for value in of:
            result = k.select(value == value, result, value)
    return result


def _clamp(k: ir.KernelBuilder, operator: Operator, x: Value) -> Value:
    low, high = (k.const(operator.get(bound), x.type) for bound in ("low", "high"))
    return _with_nan_mode(k, operator, k.min(k.max(x, low), high), x)


def _mul(k: ir.KernelBuilder, operator: Operator, a: Value, b: Value) -> Value:
    if not (shift := operator.get("shift")):
        return a * b
    # The half that rounds is added after most of the shift, where it cannot overflow.
    halves: Value = (a.cast(ir.i64) * b.cast(ir.i64)) >> (shift - 1)
    return ((halves + 1) >> 1).cast(a.type)


def _sigmoid(k: ir.KernelBuilder, x: Value) -> Value:
    small: Value = k.exp(-abs(x))  # never overflows
    return k.select(x < 0, small, 1.0) / (small + 1)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "add": lambda k, _, a, b: a + b,
    "sub": lambda k, _, a, b: a - b,
    "mul": _mul,
    "maximum": _extreme,
    "minimum": _extreme,
    "negate": lambda k, _, x: -x,
    "abs": lambda k, _, x: abs(x),
    "exp": lambda k, _, x: k.exp(x),
    "log": lambda k, _, x: k.log(x),
    "reciprocal": lambda k, _, x: k.rcp(x),
    "rsqrt": lambda k, _, x: k.rsqrt(x),
    "sigmoid": lambda k, _, x: _sigmoid(k, x),
    "tanh": lambda k, _, x: k.tanh(x),
    "clamp": _clamp,
}


def reduce(operator: Operator, target: Target, source: TensorType, result: TensorType) -> Launch:
    """The kernel of a sum, a maximum or a minimum along an axis."""
    axis = operator.get("axis")
    length, stride = source.shape[axis], math.prod(source.shape[axis + 1 :])
    frame = _Frame(operator.name, result.shape, target)
    k, values, output = frame.k, frame.buffer("input", source), frame.buffer("output", result)
    with frame.each_element() as index:
        first = frame.offset(index, result.shape, _strides_of(source.shape))
        total = k.var(values[first], name="total")
        with k.range(1, length) as step:
            value = values[first + step * stride]
            adds = operator.name == "reduce_sum"
            total.set(total + value if adds else _extreme(k, operator, total.get(), value))
        output[index] = total
    return frame.launch()


def matmul(
    operator: Operator, target: Target, left: TensorType, right: TensorType, result: TensorType
) -> Launch:
    """The kernel of a batched matrix product."""
    _, depth, columns = right.shape
    frame = _Frame(operator.name, result.shape, target, contract=True)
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


def conv2d(
    operator: Operator,
    target: Target,
    image: TensorType,
    filters: TensorType,
    biases: TensorType,
    result: TensorType,
) -> Launch:
    """The kernel of a convolution over an NHWC image."""
    _, rows, columns, depth = filters.shape
    frame = _Frame(operator.name, result.shape, target, contract=True)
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
    """The kernel of max pooling over an NHWC image."""
    frame = _Frame(operator.name, result.shape, target)
    k, values, output = frame.k, frame.buffer("input", image), frame.buffer("output", result)
    loser = math.nan if operator.get("nan_mode") == "ignore" else -math.inf
    with frame.each_element() as index:
        *place, channel = frame.coordinates(index, result.shape)
        best = k.var(loser, result.element, name="best")
        with _window(k, operator, image, place, operator.get("kernel"), (1, 1)) as (pixel, _):
            best.set(_extreme(k, operator, best.get(), values[pixel + channel]))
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
    """Loops over the taps that miss the padding. Gives each one's pixel offset and its number."""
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


def transpose(operator: Operator, target: Target, source: TensorType, result: TensorType) -> Launch:
    strides = _strides_of(source.shape)
    permuted = [strides[axis] for axis in operator.get("perms")]
    return _gather(operator.name, target, source, result, permuted)


def copy(target: Target, type: TensorType) -> Launch:
    return target.cached(
        ("copy", type), lambda: _gather("copy", target, type, type, _strides_of(type.shape))
    )


def _gather(
    name: str, target: Target, source: TensorType, result: TensorType, strides: list[int]
) -> Launch:
    frame = _Frame(name, result.shape, target)
    values, output = frame.buffer("input", source), frame.buffer("output", result)
    with frame.each_element() as index:
        output[index] = values[frame.offset(index, result.shape, strides)]
    return frame.launch()
