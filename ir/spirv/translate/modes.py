"""An entry point's execution modes: its workgroup size, its float mode, and what may be fused."""

from __future__ import annotations

from collections.abc import Sequence

from ir.build.scalars import FeatureError, MalformedError
from ir.float_mode import FloatMode
from ir.spirv.enums import BuiltIn, Decoration, ExecutionMode
from ir.spirv.module import Inst
from ir.spirv.translate.annotations import EntryPoint
from ir.spirv.translate.context import Context
from ir.spirv.translate.definitions import check_size
from ir.spirv.translate.types import number_type
from ir.types import Type

_FLUSHING = {32: FloatMode.FLUSH_F32, 64: FloatMode.FLUSH_F64}


def float_mode(context: Context, entry: EntryPoint) -> FloatMode:
    """The float mode of an entry point. As on the chip, all sizes of float round alike."""
    found, roundings = FloatMode.NONE, set()
    for inst in context.annotations.modes:
        context.visit(inst)
        function, mode, *operands = inst.operands
        if function != entry.function:
            continue
        if mode == ExecutionMode.DenormFlushToZero:
            if operands[0] not in _FLUSHING:
                raise FeatureError(f"DenormFlushToZero for {operands[0]} bits")
            found |= _FLUSHING[operands[0]]
        elif mode in (ExecutionMode.RoundingModeRTE, ExecutionMode.RoundingModeRTZ):
            roundings.add(mode)
            if len(roundings) > 1:
                raise FeatureError("RoundingModeRTE beside RoundingModeRTZ, which Gen9 cannot mix")
    return found | FloatMode.ROUND_TO_ZERO if ExecutionMode.RoundingModeRTZ in roundings else found


def workgroup_size(context: Context, entry: EntryPoint) -> tuple[int, int, int]:
    """The workgroup size of an entry point."""
    size: list[int] = []
    ids: Sequence[int] = ()
    for inst in context.annotations.modes:
        context.visit(inst)
        function, mode, *operands = inst.operands
        if function != entry.function:
            continue
        if mode == ExecutionMode.LocalSize:
            size = operands
        elif mode == ExecutionMode.LocalSizeId:
            size, ids = [*map(context.integer, operands)], operands
    for id in context.constants:
        if context.annotations.literal(id, Decoration.BuiltIn) == BuiltIn.WorkgroupSize:
            context.visit(inst := context.module.definitions[id])
            size = [component.bits for component in context.value(id)]
            ids = inst.operands if inst.name == "SpecConstantComposite" else ()
    for axis, count, id in zip("xyz", size, ids, strict=False):
        check_size(context, f"the workgroup's size in {axis}", count, id)
    if len(size) != 3 or min(size) < 1:
        context.visit(entry.inst)
        raise MalformedError(f"the workgroup size is {size or 'not given'}; it needs three above 0")
    return size[0], size[1], size[2]


_FAST, _ALLOW_CONTRACT = 0x10, 0x10000

# Nothing else contracts, since other expansions may count on how each step rounds.
_SUMS_AND_PRODUCTS = frozenset(
    {
        "FAdd",
        "FSub",
        "FMul",
        "Dot",
        "OuterProduct",
        "VectorTimesScalar",
        "VectorTimesMatrix",
        "MatrixTimesScalar",
        "MatrixTimesVector",
        "MatrixTimesMatrix",
    }
)
# The numbers of GLSL.std.450's Determinant and MatrixInverse, and of Length to Refract.
_GEOMETRY = frozenset({33, 34, *range(66, 73)})


class Contraction:
    """Which of a shader's float operations a compiler may fuse."""

    def __init__(self, definitions: Context, entry: EntryPoint) -> None:
        self._definitions = definitions
        self._is_off = False
        self._defaults: dict[Type, int] = {}
        for inst in definitions.annotations.modes:
            definitions.visit(inst)
            function, mode, *operands = inst.operands
            if function != entry.function:
                continue
            self._is_off |= mode == ExecutionMode.ContractionOff
            if mode == ExecutionMode.FPFastMathDefault:
                type, mask = operands
                self._defaults[number_type(definitions.type(type))] = definitions.integer(mask)

    def allows(self, inst: Inst) -> bool:
        annotations, id = self._definitions.annotations, inst.result_id
        is_geometry = (
            inst.name == "ExtInst"
            and inst.operands[1] in _GEOMETRY
            and self._definitions.module.string(inst.operands[0]) == "GLSL.std.450"
        )
        if self._is_off or not (is_geometry or inst.name in _SUMS_AND_PRODUCTS):
            return False
        if annotations.has(id, Decoration.NoContraction):
            return False
        mask = annotations.literal(id, Decoration.FPFastMathMode)
        if mask is None:
            if not self._defaults:
                return True
            mask = self._defaults.get(number_type(self._definitions.result_type(inst)), 0)
        return bool(mask & (_FAST | _ALLOW_CONTRACT))
