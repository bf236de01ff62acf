"""The stable code of each fault in a SPIR-V module."""

from __future__ import annotations

import enum


class Code(enum.Enum):
    """A diagnostic's `code` is the member's name."""

    UndefinedId = enum.auto()
    IdUsedBeforeDefinition = enum.auto()
    IdOfWrongKind = enum.auto()
    IdOfAnotherFunction = enum.auto()
    UseNotDominated = enum.auto()
    MemberIndex = enum.auto()

    BranchToFirstBlock = enum.auto()
    BlockBeforeDominator = enum.auto()
    PhiParents = enum.auto()
    PhiType = enum.auto()

    FunctionTypeKind = enum.auto()
    FunctionResultType = enum.auto()
    FunctionAsValue = enum.auto()
    StrayParameter = enum.auto()
    TooManyParameters = enum.auto()
    TooFewParameters = enum.auto()
    ParameterType = enum.auto()
    ReturnValueType = enum.auto()
    FunctionWithoutBody = enum.auto()
    EntryPointSignature = enum.auto()
    EntryPointCalled = enum.auto()
    RecursiveFunction = enum.auto()

    CalleeNotFunction = enum.auto()
    CallResultType = enum.auto()
    StorageBufferPointerResult = enum.auto()
    WorkgroupPointerResult = enum.auto()
    PointerResultStorageClass = enum.auto()
    CalleeTypeKind = enum.auto()
    ArgumentCount = enum.auto()
    ArgumentWithoutType = enum.auto()
    ArgumentType = enum.auto()
    StorageBufferPointerArgument = enum.auto()
    PointerArgumentStorageClass = enum.auto()
    PointerArgumentNotVariable = enum.auto()

    CallbackNotFunction = enum.auto()
    PerElementOperand = enum.auto()
    PerElementResultType = enum.auto()
    CallbackReturnType = enum.auto()
    CallbackParameterCount = enum.auto()
    CallbackRowType = enum.auto()
    CallbackColumnType = enum.auto()
    CallbackElementType = enum.auto()
    CallbackExtraOperands = enum.auto()
