"""What the operators' kernels share: buffers, the grid, and the arithmetic of indices."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence

import ir
from gen9.graph.compiled import Launch
from gen9.graph.target import Target
from ir.build.kernel.arrays import Array
from ir.build.kernel.values import Value
from ir.graph.model import TensorType

_LARGEST_WORKGROUP = 64
_OFFSET_LIMIT = 1 << 32


class Frame:
    """A kernel in the making, with one invocation for each element of `shape`."""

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
        """Declare the node's inputs in order, then its outputs."""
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
        """Of the element at this row-major index."""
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


def strides_of(shape: Sequence[int]) -> list[int]:
    """Row-major, in elements. An axis of size 1 has the stride 0, so that it broadcasts."""
    return [math.prod(shape[axis + 1 :]) if size > 1 else 0 for axis, size in enumerate(shape)]
