"""Rules on a function's definition, on its control-flow graph, and on the call graph."""

from __future__ import annotations

from ir.analysis.cfg import Dominators, components
from ir.spirv.enums import Capability, ExecutionModel
from ir.spirv.module import Inst
from ir.spirv.validation.context import Body, Context, SpirvCode
from ir.spirv.validation.ids import is_value


def check_functions(context: Context, bodies: list[Body]) -> None:
    functions = {body.head.result_id: body for body in bodies if body.head.name == "Function"}
    for body in functions.values():
        _check_signature(context, body)
        for block in body.blocks:
            _check_return(context, body.head, block.instructions[-1])
        if not body.blocks and Capability.Linkage not in context.capabilities:
            message = f"{context.show(body.head.result_id)} has no blocks, and cannot be imported"
            context.report(body.head, SpirvCode.FunctionWithoutBody, f"{message} without Linkage")
    entries = [inst for inst in context.by_name["EntryPoint"] if inst.operands[1] in functions]
    for entry in entries:
        _check_entry_point(context, entry, functions[entry.operands[1]])
    _check_call_graph(context, functions, {entry.operands[1] for entry in entries})


def _check_signature(context: Context, body: Body) -> None:
    head, show = body.head, context.show
    signature = context.signature(head)
    if signature is None:
        message = f"its Function Type {show(head.operands[1])} is not an OpTypeFunction"
        context.report(head, SpirvCode.FunctionTypeKind, message)
        return
    if head.type_id != signature[0]:
        message = f"its Result Type is {show(head.type_id)}, but its type returns"
        context.report(head, SpirvCode.FunctionResultType, f"{message} {show(signature[0])}")
    declared, listed = len(body.parameters), len(signature) - 1
    if declared != listed:
        message = f"{show(head.result_id)} declares {declared} parameters; its type lists {listed}"
        if declared > listed:
            context.report(body.parameters[listed], SpirvCode.TooManyParameters, message)
        else:
            context.report(head, SpirvCode.TooFewParameters, message)
    for index, parameter in enumerate(body.parameters[:listed]):
        if parameter.type_id != signature[index + 1]:
            message = (
                f"parameter {index} has type {show(parameter.type_id)}, "
                f"but the function's type lists {show(signature[index + 1])}"
            )
            context.report(parameter, SpirvCode.ParameterType, message)


def _check_return(context: Context, function: Inst, end: Inst) -> None:
    is_void = context.definitions[function.type_id].name == "TypeVoid"
    if end.name == "Return" and not is_void:
        given = "nothing"
    elif end.name == "ReturnValue":
        value = context.definitions[end.operands[0]]
        if not is_value(value) or (value.type_id == function.type_id and not is_void):
            return
        given = f"a value of type {context.show(value.type_id)}"
    else:
        return
    message = f"returns {given}, but the function's Result Type is {context.show(function.type_id)}"
    context.report(end, SpirvCode.ReturnValueType, message)


def _check_entry_point(context: Context, entry: Inst, body: Body) -> None:
    shown = context.show(body.head.result_id)
    if context.definitions[body.head.type_id].name != "TypeVoid":
        context.report(entry, SpirvCode.EntryPointSignature, f"{shown} must return void")
    if body.parameters and entry.operands[0] != ExecutionModel.Kernel:
        context.report(entry, SpirvCode.EntryPointSignature, f"{shown} must have no parameters")


def _check_call_graph(context: Context, functions: dict[int, Body], entries: set[int]) -> None:
    index_of = {id_: index for index, id_ in enumerate(functions)}
    calls = [
        [
            inst
            for block in body.blocks
            for inst in block.instructions
            if inst.name == "FunctionCall" and inst.operands[0] in functions
        ]
        for body in functions.values()
    ]
    callees = [[index_of[call.operands[0]] for call in own] for own in calls]
    for component in map(set, components(callees, sorted(index_of[id_] for id_ in entries))):
        for call in (call for caller in component for call in calls[caller]):
            if index_of[call.operands[0]] in component:
                message = f"the call of {context.show(call.operands[0])} is recursive"
                context.report(call, SpirvCode.RecursiveFunction, f"{message}; use a loop")
    for call in context.by_name["FunctionCall"]:
        if call.operands[0] in entries:
            message = f"{context.show(call.operands[0])} is an entry point, so it cannot be called"
            context.report(call, SpirvCode.EntryPointCalled, message)


def check_flow(context: Context, bodies: list[Body]) -> None:
    """Checks the rules that need dominators: the order of blocks, phis, and distant uses."""
    for body in bodies:
        if body.blocks:
            _check_body(context, body)


def _check_body(context: Context, body: Body) -> None:
    labels = [block.label.result_id for block in body.blocks]
    successors: list[list[int]] = [[] for _ in labels]
    parents: list[dict[int, int]] = [{} for _ in labels]  # from label to index
    for source, target in body.edges:
        successors[source].append(target)
        parents[target][labels[source]] = source
        if target == 0:
            branch = body.blocks[source].instructions[-1]
            context.report(
                branch, SpirvCode.BranchToFirstBlock, "goes to its function's first block"
            )

    dominators = Dominators(successors)
    for block, above in dominators.immediate.items():
        if above > block:
            message = f"comes before {context.show(labels[above])}, which dominates it"
            context.report(body.blocks[block].label, SpirvCode.BlockBeforeDominator, message)

    uses = list(body.distant_uses)
    for block, phi in body.phis:
        if _check_phi(context, phi, parents[block]):
            uses += (
                (phi, value, body.phi_sources.get(value, 0), parents[block][label])
                for value, label in zip(phi.operands[::2], phi.operands[1::2], strict=True)
            )
    for user, id_, defined_in, used_in in uses:
        if not dominators.dominates(defined_in, used_in):
            message = (
                f"{context.show(id_)} is defined in block {context.show(labels[defined_in])}, "
                f"which not every path to block {context.show(labels[used_in])} passes"
            )
            context.report(user, SpirvCode.UseNotDominated, message)


def _check_phi(context: Context, phi: Inst, parents: dict[int, int]) -> bool:
    """Checks a phi; tells whether its parents are right."""
    for id_ in phi.operands[::2]:
        value = context.definitions[id_]
        if is_value(value) and value.type_id != phi.type_id:
            types = f"{context.show(value.type_id)}, not {context.show(phi.type_id)}"
            context.report(phi, SpirvCode.PhiType, f"{context.show(id_)} has type {types}")
    if len(phi.operands) == 2 * len(parents) and parents.keys() == set(phi.operands[1::2]):
        return True
    message = f"needs one value and label for each of the {len(parents)} blocks that branch here"
    context.report(phi, SpirvCode.PhiParents, message)
    return False
