"""One kernel for a group of elementwise operators. What lies between them stays in registers."""

from __future__ import annotations

from typing import cast

from gen9.graph.compiled import Launch
from gen9.graph.groups import Group, type_of
from gen9.graph.kernels.frame import Frame, strides_of
from gen9.graph.kernels.scalars import FORMULAS
from gen9.graph.target import Target
from ir.build.kernel.arrays import Array
from ir.build.kernel.values import Value
from ir.graph.model import Operator, Tensor


def elementwise(group: Group, target: Target) -> Launch:
    shape = type_of(group.outputs[0]).shape
    frame = Frame(group.label, shape, target)
    inputs = _declare(frame, "input", group.inputs)
    outputs = _declare(frame, "output", group.outputs)
    values: dict[int, Value] = {}
    with frame.each_element() as index:
        for node in group.nodes:
            for tensor in node.inputs:
                if tensor.id not in values:  # loaded late, to keep few registers live
                    offset = frame.offset(index, shape, strides_of(type_of(tensor).shape))
                    values[tensor.id] = inputs[tensor.id][offset]
            operator, result = cast(Operator, node.operation), node.outputs[0].id
            operands = (values[tensor.id] for tensor in node.inputs)
            values[result] = FORMULAS[operator.name](frame.k, operator, *operands)
            if result in outputs:
                outputs[result][index] = values[result]
    return frame.launch()


def _declare(frame: Frame, role: str, tensors: tuple[Tensor, ...]) -> dict[int, Array]:
    return {
        tensor.id: frame.buffer(f"{role}{n}" if len(tensors) > 1 else role, type_of(tensor))
        for n, tensor in enumerate(tensors)
    }
