"""Extended instruction sets and subgroup instructions."""

from __future__ import annotations

from ir.location import Location
from ir.spirv.enums import Scope
from ir.spirv.module import Inst, read_string
from ir.spirv.translate import subgroup
from ir.spirv.translate.declarations import DEBUG_INFO
from ir.spirv.translate.glsl import extended
from ir.spirv.translate.memory import CODE, CodeContext
from ir.spirv.translate.printf import debug_printf
from ir.spirv.translate.scalars import FeatureError, MalformedError
from ir.spirv.translate.types import leaves
from ir.spirv.translate.values import Value

_AS_STRUCT = {35: 36, 51: 52}  # Modf and Frexp, which give their second result through a pointer
_DEBUG_LINE = 103
_DEBUG_PRINTF = ("NonSemantic.DebugPrintf", 1)


def _string(context: CodeContext, id: int) -> str:
    return read_string(context.module.definitions[id].operands, 0)[0]


@CODE.of("Line")
def _line(context: CodeContext, inst: Inst) -> None:
    context.line = Location(_string(context, inst.operands[0]), inst.operands[1])


@CODE.of("NoLine")
def _no_line(context: CodeContext, inst: Inst) -> None:
    context.line = None


@CODE.of("Nop", "AssumeTrueKHR", "LifetimeStart", "LifetimeStop", "SelectionMerge", "LoopMerge")
def _nothing(context: CodeContext, inst: Inst) -> None:
    """Hints, and merge instructions, which are read with their block's terminator."""


@CODE.of("ExtInst", "ExtInstWithForwardRefsKHR")
def _extended(context: CodeContext, inst: Inst) -> Value:
    name, number = _string(context, inst.operands[0]), inst.operands[1]
    if name.startswith(DEBUG_INFO) and number == _DEBUG_LINE:
        file = context.module.definitions[inst.operands[2]].operands[2]
        context.line = Location(_string(context, file), context.integer(inst.operands[3]))
    if (name, number) == _DEBUG_PRINTF:
        if context.module.definitions[inst.operands[2]].name != "String":
            raise MalformedError("its format must be an OpString")
        debug_printf(context.s, _string(context, inst.operands[2]), context.operands(inst, 3))
    if name.startswith("NonSemantic."):
        return None
    if name != "GLSL.std.450":
        raise FeatureError(f"the instruction set {name}")
    args = context.operands(inst, 2)
    types = [type for _, type in leaves(context.result_type(inst)) if type]
    if number not in _AS_STRUCT:
        return extended(context.s, number, args, types)
    pointer = args.pop()
    types += [type for _, type in leaves(pointer.type) if type]
    first, second = extended(context.s, _AS_STRUCT[number], args, types)
    with context.accessing(inst.operands[-1]):
        context.access.store(pointer, second)
    return first


@CODE.of(*subgroup.OPERATIONS)
def _subgroup(context: CodeContext, inst: Inst) -> Value:
    words = list(inst.operands)
    if inst.name not in subgroup.WITHOUT_SCOPE and context.integer(words.pop(0)) != Scope.Subgroup:
        raise FeatureError("a group operation of another scope than the subgroup")
    operation = words.pop(0) if inst.name in subgroup.TAKES_GROUP_OPERATION else None
    return subgroup.subgroup_operation(
        context.s, inst.name, operation, [*map(context.value, words)]
    )
