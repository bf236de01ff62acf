"""Rules on calls: their targets, arguments and results, and the callbacks of matrix operations."""

from __future__ import annotations

from collections import defaultdict

from ir.spirv.enums import AddressingModel, Capability, StorageClass, name_of
from ir.spirv.module import Inst
from ir.spirv.validation.context import POINTER_TYPES, Body, Context, SpirvCode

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
        self._matcher = _LogicalMatcher(context) if match_logically else None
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
            context.report(call, SpirvCode.CalleeNotFunction, message)
            return
        if call.type_id != callee.type_id:
            message = f"its Result Type is {show(call.type_id)}, but {show(callee_id)} returns"
            context.report(call, SpirvCode.CallResultType, f"{message} {show(callee.type_id)}")
        self.check_pointer_result(call, callee.type_id)
        signature = context.signature(callee)
        if signature is None:
            message = f"the Function Type of {show(callee_id)} is not an OpTypeFunction"
            context.report(call, SpirvCode.CalleeTypeKind, message)
        elif len(arguments) != len(signature) - 1:
            message = f"passes {len(arguments)} arguments, but {show(callee_id)} takes"
            context.report(call, SpirvCode.ArgumentCount, f"{message} {len(signature) - 1}")
        else:
            for index, argument in enumerate(arguments):
                self._check_argument(call, index, argument, signature[index + 1])

    def check_pointer_result(self, inst: Inst, type_id: int) -> None:
        storage = self._restricted_class(type_id)
        if storage is None or storage in self._variable_classes:
            return
        if storage == StorageClass.StorageBuffer:
            code, mend = (
                SpirvCode.StorageBufferPointerResult,
                "declare VariablePointersStorageBuffer",
            )
        elif storage == StorageClass.Workgroup:
            code, mend = SpirvCode.WorkgroupPointerResult, "declare VariablePointers"
        else:
            code, mend = SpirvCode.PointerResultStorageClass, "return the value or an index"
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

    def _argument_fault(self, argument: Inst, wanted: int) -> tuple[SpirvCode, str] | None:
        show, given = self._context.show, argument.type_id
        if not given:
            return SpirvCode.ArgumentWithoutType, f"is an Op{argument.name}, which has no type"
        if given != wanted and not (self._matcher and self._matcher.pointers(given, wanted)):
            return (
                SpirvCode.ArgumentType,
                f"has type {show(given)}; its parameter has {show(wanted)}",
            )
        storage = self._restricted_class(wanted)
        if storage is None or storage in self._variable_classes:
            return None
        pointer = f"points to {name_of(StorageClass, storage)} storage"
        if storage == StorageClass.StorageBuffer:
            message = f"{pointer}; declare VariablePointersStorageBuffer to pass it"
            return SpirvCode.StorageBufferPointerArgument, message
        if storage not in _ARGUMENT_CLASSES:
            return SpirvCode.PointerArgumentStorageClass, f"{pointer}; load the value and pass that"
        if storage != StorageClass.UniformConstant and argument.name not in _WHOLE_OBJECTS:
            message = f"{pointer} and comes from Op{argument.name}; pass a variable or a parameter"
            return SpirvCode.PointerArgumentNotVariable, message
        return None


_Decorations = set[tuple[int | None, tuple[int, ...]]]  # each with its member, if it has one


class _LogicalMatcher:
    """Tells whether two pointer types point to types that logically match.

    Arrays and structs match part by part, if the given one has the wanted one's decorations.
    """

    def __init__(self, context: Context) -> None:
        self._definitions = context.definitions
        self._decorations = _decorations(context)
        self._known: dict[tuple[int, int], bool] = {}

    def pointers(self, given: int, wanted: int) -> bool:
        if (given, wanted) not in self._known:
            self._known[given, wanted] = self._pointers(given, wanted)
        return self._known[given, wanted]

    def _pointers(self, given: int, wanted: int) -> bool:
        a, b = self._definitions[given], self._definitions[wanted]
        if not (a.name == b.name == "TypePointer" and self._is_decorated_as(given, wanted)):
            return False
        pending = [(a.operands[1], b.operands[1])]
        seen = set()
        while pending:
            given, wanted = pair = pending.pop()
            if given == wanted or pair in seen:
                continue
            seen.add(pair)
            a, b = self._definitions[given], self._definitions[wanted]
            if a.name != b.name or not self._is_decorated_as(given, wanted):
                return False
            if a.name == "TypeArray" and a.operands[1] == b.operands[1]:
                pending.append((a.operands[0], b.operands[0]))
            elif a.name == "TypeStruct" and len(a.operands) == len(b.operands):
                pending += zip(a.operands, b.operands, strict=True)
            else:
                return False
        return True

    def _is_decorated_as(self, given: int, wanted: int) -> bool:
        return self._decorations[given] >= self._decorations[wanted]


def _decorations(context: Context) -> defaultdict[int, _Decorations]:
    found: defaultdict[int, _Decorations] = defaultdict(set)
    for name in ("Decorate", "DecorateId", "DecorateString"):
        for inst in context.by_name[name]:
            found[inst.operands[0]].add((None, inst.operands[1:]))
    for name in ("MemberDecorate", "MemberDecorateString", "MemberDecorateIdEXT"):
        for inst in context.by_name[name]:
            found[inst.operands[0]].add((inst.operands[1], inst.operands[2:]))
    for inst in context.by_name["GroupDecorate"]:
        for target in inst.operands[1:]:
            found[target] |= found[inst.operands[0]]
    for inst in context.by_name["GroupMemberDecorate"]:
        for target, member in zip(inst.operands[1::2], inst.operands[2::2], strict=True):
            found[target] |= {(member, words) for _, words in found[inst.operands[0]]}
    return found


# Callbacks

_INDEXES = (("first", SpirvCode.CallbackRowType), ("second", SpirvCode.CallbackColumnType))


def check_callbacks(context: Context) -> None:
    """Checks each function that OpCooperativeMatrixPerElementOpEXT (or NV) calls on elements."""
    for inst in context.by_name["CooperativeMatrixPerElementOpEXT"]:
        _check_callback(context, inst)


def _check_callback(context: Context, inst: Inst) -> None:
    show = context.show
    operand, callback = (context.definitions[id_] for id_ in inst.operands[:2])
    if callback.name != "Function":
        message = f"the callback {show(callback.result_id)} is an Op{callback.name}, not a function"
        context.report(inst, SpirvCode.CallbackNotFunction, message)
    matrix = context.definitions.get(operand.type_id)
    if matrix is None or matrix.name != "TypeCooperativeMatrixKHR":
        message = f"{show(operand.result_id)} is not a KHR cooperative matrix"
        context.report(inst, SpirvCode.PerElementOperand, message)
        return
    if inst.type_id != matrix.result_id:
        message = f"its Result Type is {show(inst.type_id)}, not its operand's type"
        context.report(inst, SpirvCode.PerElementResultType, f"{message} {show(matrix.result_id)}")
    if callback.name == "Function" and (signature := context.signature(callback)):
        _check_signature(context, inst, matrix, signature)


def _check_signature(
    context: Context, inst: Inst, matrix: Inst, signature: tuple[int, ...]
) -> None:
    show, component = context.show, matrix.operands[0]
    if signature[0] != component:
        message = f"the callback returns {show(signature[0])}, not the component type"
        context.report(inst, SpirvCode.CallbackReturnType, f"{message} {show(component)}")
    if len(signature) < 4:
        message = "the callback needs at least three parameters: row, column and element"
        context.report(inst, SpirvCode.CallbackParameterCount, message)
        return
    for (ordinal, code), type_id in zip(_INDEXES, signature[1:3], strict=True):
        type_ = context.definitions[type_id]
        if type_.name != "TypeInt" or type_.operands[0] != 32:
            message = f"the callback's {ordinal} parameter is {show(type_id)}, not a 32-bit integer"
            context.report(inst, code, message)
    if signature[3] != component:
        message = f"the callback's third parameter is {show(signature[3])}, not the component type"
        context.report(inst, SpirvCode.CallbackElementType, f"{message} {show(component)}")

    # A further operand is passed whole, unless it is a matrix like the first.
    types = [context.definitions[id_].type_id for id_ in inst.operands[2:]]
    passed = [component if type_id == matrix.result_id else type_id for type_id in types]
    if len(signature) != 4 + len(passed) or list(signature[4:]) != passed:
        message = "the operands after the callback do not match its parameters after the third"
        context.report(inst, SpirvCode.CallbackExtraOperands, message)
