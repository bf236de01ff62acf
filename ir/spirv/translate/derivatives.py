"""Derivatives in a compute shader, which are differences between the four lanes of a quad."""

from __future__ import annotations

from ir.build.scalars import MalformedError, Scalars
from ir.identities import Number
from ir.operands import Imm
from ir.spirv.enums import ExecutionMode
from ir.spirv.translate.annotations import EntryPoint
from ir.spirv.translate.context import Context
from ir.types import u32

QUADS, _LINEAR = ExecutionMode.DerivativeGroupQuadsKHR, ExecutionMode.DerivativeGroupLinearKHR


def derivative_group(context: Context, entry: EntryPoint, size: tuple[int, ...]) -> int | None:
    """The mode that says which invocations form a quad, or None if the shader has none."""
    for inst in context.annotations.modes:
        function, mode = inst.operands[:2]
        if function == entry.function and mode in (QUADS, _LINEAR):
            context.visit(inst)
            x, y, z = size
            if (x % 2 or y % 2) if mode == QUADS else x * y * z % 4:
                raise MalformedError(f"a workgroup of {x}x{y}x{z} does not divide into quads")
            return mode
    return None


def ids_in_quads(s: Scalars) -> dict[str, Number | tuple[Number, ...]]:
    """The built-in ids, dealt out so that each four lanes in a row hold a 2x2 square."""
    size, index = s.builder.workgroup_size, s.value("local_index", u32)
    quad, across = s.op("shr", index, 2), size[0] // 2
    x = s.op("or", s.op("shl", s.op("remainder", quad, across), 1), s.op("and", index, 1))
    below = s.op("and", s.op("shr", index, 1), 1)
    row = s.op("or", s.op("shl", s.op("quotient", quad, across), 1), below)
    local = (x, s.op("remainder", row, size[1]), s.op("quotient", row, size[1]))
    first = (s.op("mul", s.value("workgroup_id", u32, Imm.of(a)), size[a]) for a in range(3))
    return {
        "LocalInvocationId": local,
        "LocalInvocationIndex": s.op("add", s.op("mul", row, size[0]), x),
        "GlobalInvocationId": tuple(s.op("add", *pair) for pair in zip(first, local, strict=True)),
    }


def derivative(context: Context, value: Number, axis: int, fine: bool = False) -> Number:
    """How a float changes along x (axis 0) or y. A coarse one is the same in the whole quad."""
    if context.derivative_group is None:
        raise MalformedError("a derivative in a compute shader needs a DerivativeGroup mode")
    s, step = context.s, 1 << axis
    low = s.op("and", s.value("subgroup_lane", u32), ~step if fine else ~3)
    near, far = (s.value("shuffle", value.type, value, n) for n in (low, s.op("or", low, step)))
    return s.op("sub", far, near)
