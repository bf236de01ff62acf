"""Rules on the function that OpCooperativeMatrixPerElementOpEXT (or NV) calls on each element."""

from __future__ import annotations

from ir.spirv.module import Inst
from ir.spirv.validation.codes import Code
from ir.spirv.validation.context import Context

_INDEXES = (("first", Code.CallbackRowType), ("second", Code.CallbackColumnType))


def check_callbacks(context: Context) -> None:
    for inst in context.by_name["CooperativeMatrixPerElementOpEXT"]:
        _check(context, inst)


def _check(context: Context, inst: Inst) -> None:
    show = context.show
    operand, callback = (context.definitions[id_] for id_ in inst.operands[:2])
    if callback.name != "Function":
        message = f"the callback {show(callback.result_id)} is an Op{callback.name}, not a function"
        context.report(inst, Code.CallbackNotFunction, message)
    matrix = context.definitions.get(operand.type_id)
    if matrix is None or matrix.name != "TypeCooperativeMatrixKHR":
        message = f"{show(operand.result_id)} is not a KHR cooperative matrix"
        context.report(inst, Code.PerElementOperand, message)
        return
    if inst.type_id != matrix.result_id:
        message = f"its Result Type is {show(inst.type_id)}, not its operand's type"
        context.report(inst, Code.PerElementResultType, f"{message} {show(matrix.result_id)}")
    if callback.name == "Function" and (signature := context.signature(callback)):
        _check_signature(context, inst, matrix, signature)


def _check_signature(
    context: Context, inst: Inst, matrix: Inst, signature: tuple[int, ...]
) -> None:
    show, component = context.show, matrix.operands[0]
    if signature[0] != component:
        message = f"the callback returns {show(signature[0])}, not the component type"
        context.report(inst, Code.CallbackReturnType, f"{message} {show(component)}")
    if len(signature) < 4:
        message = "the callback needs at least three parameters: row, column and element"
        context.report(inst, Code.CallbackParameterCount, message)
        return
    for (ordinal, code), type_id in zip(_INDEXES, signature[1:3], strict=True):
        type_ = context.definitions[type_id]
        if type_.name != "TypeInt" or type_.operands[0] != 32:
            message = f"the callback's {ordinal} parameter is {show(type_id)}, not a 32-bit integer"
            context.report(inst, code, message)
    if signature[3] != component:
        message = f"the callback's third parameter is {show(signature[3])}, not the component type"
        context.report(inst, Code.CallbackElementType, f"{message} {show(component)}")

    # A further operand is passed whole, unless it is a matrix like the first.
    types = [context.definitions[id_].type_id for id_ in inst.operands[2:]]
    passed = [component if type_id == matrix.result_id else type_id for type_id in types]
    if len(signature) != 4 + len(passed) or list(signature[4:]) != passed:
        message = "the operands after the callback do not match its parameters after the third"
        context.report(inst, Code.CallbackExtraOperands, message)
