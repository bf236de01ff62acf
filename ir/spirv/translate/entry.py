"""An entry point's execution modes."""

from __future__ import annotations

from ir.spirv.enums import BuiltIn, Decoration, ExecutionMode
from ir.spirv.translate.annotations import EntryPoint
from ir.spirv.translate.context import Context
from ir.spirv.translate.scalars import FeatureError, MalformedError

_REFUSED = {
    ExecutionMode.DenormFlushToZero: "flushing denormals (DenormFlushToZero)",
    ExecutionMode.RoundingModeRTZ: "arithmetic that rounds toward zero (RoundingModeRTZ)",
}


def workgroup_size(context: Context, entry: EntryPoint) -> tuple[int, int, int]:
    """Also refuses the modes that would change results."""
    size: list[int] = []
    for inst in context.annotations.modes:
        context.visit(inst)
        function, mode, *operands = inst.operands
        if function != entry.function:
            continue
        if mode in _REFUSED:
            raise FeatureError(_REFUSED[ExecutionMode(mode)])
        if mode in (ExecutionMode.LocalSize, ExecutionMode.LocalSizeId):
            size = (
                operands if mode == ExecutionMode.LocalSize else [*map(context.integer, operands)]
            )
    for id in context.constants:
        if context.annotations.literal(id, Decoration.BuiltIn) == BuiltIn.WorkgroupSize:
            context.visit(context.module.definitions[id])
            size = [component.bits for component in context.value(id)]
    if len(size) != 3 or min(size) < 1:
        context.visit(entry.inst)
        raise MalformedError(f"the workgroup size is {size or 'not given'}; it needs three above 0")
    return size[0], size[1], size[2]
