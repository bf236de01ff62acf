"""Rules on calls: their targets, arguments and results."""

from __future__ import annotations

from ir.spirv.enums import AddressingModel, Capability, StorageClass, name_of
from ir.spirv.module import Inst
from ir.spirv.validation.codes import Code
from ir.spirv.validation.context import POINTER_TYPES, Body, Context
from ir.spirv.validation.matching import LogicalMatcher

_LOGICAL_MODELS = (AddressingModel.Logical, AddressingModel.PhysicalStorageBuffer64)
_ARGUMENT_CLASSES = (
    StorageClass.UniformConstant,
    StorageClass.Function,
    StorageClass.Private,
    StorageClass.Workgroup,
    StorageClass.AtomicCounter,
    StorageClass.TileImageEXT,
    StorageClass.ShaderRecordBufferKHR,
)
_WHOLE_OBJECTS = ("Variable", "UntypedVariableKHR", "FunctionParameter")


def check_calls(
    context: Context, bodies: list[Body], *, any_pointer: bool, match_logically: bool
) -> None:
    checker = _Checker(context, any_pointer, match_logically)
    calls = context.by_name["FunctionCall"]
    for call in calls:
        checker.check(call)
    # Where no call can take the blame for a pointer that is returned, the return does.
    called = {call.operands[0] for call in calls}
    for body in bodies:
        if body.head.result_id not in called:
            for block in body.blocks:
                if block.instructions[-1].name == "ReturnValue":
                    checker.check_pointer_result(block.instructions[-1], body.head.type_id)


class _Checker:
    def __init__(self, context: Context, any_pointer: bool, match_logically: bool) -> None:
        self._context = context
        self._matcher = LogicalMatcher(context) if match_logically else None
        addressing = context.by_name["MemoryModel"][0].operands[0]
        self._any_pointer = any_pointer or addressing not in _LOGICAL_MODELS
        # The storage classes in which a pointer may be computed, passed and returned.
        self._variable_classes: set[int] = set()
        if Capability.VariablePointersStorageBuffer in context.capabilities:
            self._variable_classes = {StorageClass.StorageBuffer}
        if Capability.VariablePointers in context.capabilities:
            self._variable_classes = {StorageClass.StorageBuffer, StorageClass.Workgroup}

    def check(self, call: Inst) -> None:
        context, show = self._context, self._context.show
        callee_id, *arguments = call.operands
        callee = context.definitions[callee_id]
        if callee.name != "Function":
            message = f"{show(callee_id)} is an Op{callee.name}, not a function"
            context.report(call, Code.CalleeNotFunction, message)
            return
        if call.type_id != callee.type_id:
            message = f"its Result Type is {show(call.type_id)}, but {show(callee_id)} returns"
            context.report(call, Code.CallResultType, f"{message} {show(callee.type_id)}")
        self.check_pointer_result(call, callee.type_id)
        signature = context.signature(callee)
        if signature is None:
            message = f"the Function Type of {show(callee_id)} is not an OpTypeFunction"
            context.report(call, Code.CalleeTypeKind, message)
        elif len(arguments) != len(signature) - 1:
            message = f"passes {len(arguments)} arguments, but {show(callee_id)} takes"
            context.report(call, Code.ArgumentCount, f"{message} {len(signature) - 1}")
        else:
            for index, argument in enumerate(arguments):
                self._check_argument(call, index, argument, signature[index + 1])

    def check_pointer_result(self, inst: Inst, type_id: int) -> None:
        storage = self._restricted_class(type_id)
        if storage is None or storage in self._variable_classes:
            return
        if storage == StorageClass.StorageBuffer:
            code, mend = Code.StorageBufferPointerResult, "declare VariablePointersStorageBuffer"
        elif storage == StorageClass.Workgroup:
            code, mend = Code.WorkgroupPointerResult, "declare VariablePointers"
        else:
            code, mend = Code.PointerResultStorageClass, "return the value or an index"
        message = f"a function cannot return a pointer to {name_of(StorageClass, storage)} storage"
        self._context.report(inst, code, f"{message}; {mend}")

    def _restricted_class(self, type_id: int) -> int | None:
        """The storage class of a pointer type that the pointer rules apply to."""
        type_ = self._context.definitions[type_id]
        if self._any_pointer or type_.name not in POINTER_TYPES:
            return None
        storage = type_.operands[0]
        return None if storage == StorageClass.PhysicalStorageBuffer else storage

    def _check_argument(self, call: Inst, index: int, id_: int, wanted: int) -> None:
        if fault := self._argument_fault(self._context.definitions[id_], wanted):
            code, message = fault
            shown = self._context.show(id_)
            self._context.report(call, code, f"argument {index}, {shown}, {message}")

    def _argument_fault(self, argument: Inst, wanted: int) -> tuple[Code, str] | None:
        show, given = self._context.show, argument.type_id
        if not given:
            return Code.ArgumentWithoutType, f"is an Op{argument.name}, which has no type"
        if given != wanted and not (self._matcher and self._matcher.pointers(given, wanted)):
            return Code.ArgumentType, f"has type {show(given)}; its parameter has {show(wanted)}"
        storage = self._restricted_class(wanted)
        if storage is None or storage in self._variable_classes:
            return None
        pointer = f"points to {name_of(StorageClass, storage)} storage"
        if storage == StorageClass.StorageBuffer:
            message = f"{pointer}; declare VariablePointersStorageBuffer to pass it"
            return Code.StorageBufferPointerArgument, message
        if storage not in _ARGUMENT_CLASSES:
            return Code.PointerArgumentStorageClass, f"{pointer}; load the value and pass that"
        if storage != StorageClass.UniformConstant and argument.name not in _WHOLE_OBJECTS:
            message = f"{pointer} and comes from Op{argument.name}; pass a variable or a parameter"
            return Code.PointerArgumentNotVariable, message
        return None
