"""Checks that each id operand is defined in time, in reach, and as the kind that its user needs."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence

from ir.spirv.grammar import OPCODES, OPCODES_BY_NAME, OperandError, id_positions
from ir.spirv.module import Inst
from ir.spirv.validation.context import POINTER_TYPES, Body, Context, SpirvCode


class Need(enum.Enum):
    """What an operand must be, as a message says it."""

    VALUE = "a value"
    TYPE = "a type"
    STRING = "an OpString"
    IMPORT = "an OpExtInstImport"
    GROUP = "an OpDecorationGroup"
    TYPE_OR_VALUE = "a type or a value"
    ARGUMENT = "an argument"  # The rules for calls say more.
    # These may be defined later in the module.
    LABEL = "a label"
    FUNCTION = "a function"
    STRUCT = "a struct type"
    POINTER_TYPE = "a pointer type"
    VARIABLE = "a variable"
    LATER_VALUE = "a value, defined anywhere"
    VALUE_OR_FUNCTION = "a value or a function"
    ANYTHING = "anything"


N = Need
_EARLIER = (N.VALUE, N.TYPE, N.ARGUMENT, N.STRING, N.IMPORT, N.GROUP, N.TYPE_OR_VALUE)
_OPCODES_OF: dict[Need, tuple[str, ...]] = {
    N.STRING: ("String",),
    N.IMPORT: ("ExtInstImport",),
    N.GROUP: ("DecorationGroup",),
    N.LABEL: ("Label",),
    N.FUNCTION: ("Function",),
    N.STRUCT: ("TypeStruct",),
    N.POINTER_TYPE: POINTER_TYPES,
    N.VARIABLE: ("Variable", "UntypedVariableKHR"),
}
_TAKE_TYPES = (
    *("Type", "Untyped", "SizeOf", "ConstantSizeOf", "CooperativeMatrixLength", "BufferPointer"),
    "Abort",
)
_TAKE_FUNCTIONS = (
    *("EnqueueKernel", "GetKernel", "CooperativeMatrixReduce", "CooperativeMatrixLoadTensor"),
)
# What each id operand needs; the last one repeats. An opcode that is not here takes values.
_NEEDS: dict[str, tuple[Need, ...]] = {
    **{name: (N.TYPE_OR_VALUE,) for name in OPCODES_BY_NAME if name.startswith(_TAKE_TYPES)},
    **{n: (N.VALUE_OR_FUNCTION,) for n in OPCODES_BY_NAME if n.startswith(_TAKE_FUNCTIONS)},
    **{
        name: needs
        for names, needs in (
            ("Name Decorate DecorateId DecorateString", (N.ANYTHING,)),
            ("MemberName MemberDecorate MemberDecorateString", (N.STRUCT,)),
            ("MemberDecorateIdEXT", (N.STRUCT, N.LATER_VALUE)),
            ("GroupDecorate", (N.GROUP, N.ANYTHING)),
            ("GroupMemberDecorate", (N.GROUP, N.STRUCT)),
            ("Line Source", (N.STRING,)),
            ("EntryPoint", (N.FUNCTION, N.VARIABLE)),
            ("ExecutionMode ExecutionModeId", (N.FUNCTION, N.ANYTHING)),
            ("GraphEntryPointARM", (N.LATER_VALUE, N.VALUE)),
            ("TypeVector TypeMatrix TypeRuntimeArray TypeStruct TypePointer", (N.TYPE,)),
            ("TypeFunction TypeImage TypeSampledImage TypeGraphARM", (N.TYPE,)),
            ("TypeArray TypeVectorIdEXT TypeTensorARM", (N.TYPE, N.VALUE)),
            ("TypeCooperativeMatrixKHR TypeCooperativeMatrixNV", (N.TYPE, N.VALUE)),
            ("TypeForwardPointer", (N.POINTER_TYPE,)),
            ("Function", (N.ARGUMENT,)),
            ("FunctionCall", (N.ANYTHING, N.ARGUMENT)),
            ("CooperativeMatrixPerElementOpEXT", (N.VALUE, N.ANYTHING, N.VALUE)),
            ("Branch SelectionMerge LoopMerge", (N.LABEL,)),
            ("BranchConditional Switch", (N.VALUE, N.LABEL)),
            ("ExtInst ExtInstWithForwardRefsKHR", (N.IMPORT, N.VALUE)),
        )
        for name in names.split()
    },
}
_TAKE_MORE_THAN_VALUES = frozenset((*_NEEDS, "Phi", "SpecConstantOp"))
_BRANCHES = ("Branch", "BranchConditional", "Switch")
_MEMBER_NOTES = ("MemberName", "MemberDecorate", "MemberDecorateString", "MemberDecorateIdEXT")
_SETS_WITH_LITERALS = ("OpenCL.", "DebugInfo")


def check_ids(context: Context, bodies: list[Body]) -> bool:
    """Checks every id operand; tells whether all are defined.

    It also notes each body's edges, phis and distant uses.
    """
    checker = _Checker(context, bodies)
    for inst in context.module.instructions:
        checker.check(inst)
    for name in _MEMBER_NOTES:
        for inst in context.by_name[name]:
            _check_member(context, inst)
    return checker.all_defined


def is_value(inst: Inst) -> bool:
    return inst.type_id != 0 and inst.name != "Function"


def _is_type(inst: Inst) -> bool:
    return inst.name.startswith("Type")


def _is_one_of(names: tuple[str, ...]) -> Callable[[Inst], bool]:
    return lambda inst: inst.name in names


_FITS: dict[Need, Callable[[Inst], bool]] = {
    N.VALUE: is_value,
    N.LATER_VALUE: is_value,
    N.TYPE: _is_type,
    N.TYPE_OR_VALUE: lambda inst: _is_type(inst) or is_value(inst),
    N.VALUE_OR_FUNCTION: lambda inst: inst.type_id != 0,
    N.ARGUMENT: lambda inst: inst.name != "Function",
    N.ANYTHING: lambda inst: True,
    **{need: _is_one_of(names) for need, names in _OPCODES_OF.items()},
}


def _check_member(context: Context, inst: Inst) -> None:
    id_, index = inst.operands[:2]
    struct = context.definitions.get(id_)
    if struct and struct.name == "TypeStruct" and index >= len(struct.operands):
        context.report(inst, SpirvCode.MemberIndex, f"{context.show(id_)} has no member {index}")


class _Checker:
    def __init__(self, context: Context, bodies: list[Body]) -> None:
        self.all_defined = True
        self._context = context
        self._forward_pointers: set[int] = set()
        # What is defined so far and is plainly in reach. Most uses are of these, and need no check.
        self._global_types: set[int] = set()
        self._global_values: set[int] = set()
        self._block_values: set[int] = set()
        self._current_block: tuple[Body, int] | None = None
        # The body and block of each instruction that is in one, by offset.
        self._block_of: dict[int, tuple[Body, int]] = {}
        for body in bodies:
            self._block_of.update((inst.offset, (body, 0)) for inst in body.parameters)
            for index, block in enumerate(body.blocks):
                owner = body, index
                self._block_of.update((inst.offset, owner) for inst in block.instructions)
                if block.label is not body.head:
                    self._block_of[block.label.offset] = owner

    def check(self, inst: Inst) -> None:
        """Checks one instruction. It must be given the module's instructions in order."""
        if (owner := self._block_of.get(inst.offset)) is not self._current_block:
            self._current_block, self._block_values = owner, set()
        if inst.type_id and inst.type_id not in self._global_types:
            self._check_use(inst, inst.type_id, N.TYPE)
        if inst.name in _TAKE_MORE_THAN_VALUES:
            for id_, need in self._uses(inst):
                self._check_use(inst, id_, need)
        else:
            for id_ in self._ids(inst):
                if id_ not in self._block_values and id_ not in self._global_values:
                    self._check_use(inst, id_, N.VALUE)
        if inst.result_id:
            self._note_definition(inst)
        elif inst.name == "TypeForwardPointer":
            self._forward_pointers.add(inst.operands[0])

    def _note_definition(self, inst: Inst) -> None:
        if inst.offset in self._block_of:
            if is_value(inst):
                self._block_values.add(inst.result_id)
        elif is_value(inst):
            self._global_values.add(inst.result_id)
        elif _is_type(inst):
            self._global_types.add(inst.result_id)

    def _uses(self, inst: Inst) -> Iterator[tuple[int, Need]]:
        name, ids = inst.name, self._ids(inst)
        if name == "Phi":
            body, block = self._block_of[inst.offset]
            body.phis.append((block, inst))
            return zip(ids, (N.LATER_VALUE, N.LABEL) * len(ids), strict=False)
        needs = _NEEDS.get(name, (N.VALUE,))
        if needs[0] is N.IMPORT:
            if self._context.imports.get(ids[0], "").startswith(_SETS_WITH_LITERALS):
                ids = ids[:1]
            elif self._context.is_note(inst):
                needs = N.IMPORT, N.ANYTHING
        elif name == "SpecConstantOp" and OPCODES[inst.operands[0]].name.startswith(_TAKE_TYPES):
            needs = (N.TYPE_OR_VALUE,)
        return zip(ids, needs + needs[-1:] * len(ids), strict=False)

    def _ids(self, inst: Inst) -> Sequence[int]:
        opcode, operands = OPCODES_BY_NAME[inst.name], inst.operands
        if opcode.leading_ids:
            return operands[opcode.leading_ids]
        case_words = self._words_of(operands[0]) if inst.name == "Switch" else 1
        try:
            return [operands[at] for at in id_positions(opcode, operands, case_words)]
        except OperandError as error:
            raise self._context.module.error(inst, f"{error} for its selector's type") from None

    def _words_of(self, id_: int) -> int:
        value = self._context.definitions.get(id_)
        type_ = value and self._context.definitions.get(value.type_id)
        return 2 if type_ and type_.name == "TypeInt" and type_.operands[0] > 32 else 1

    def _check_use(self, user: Inst, id_: int, need: Need) -> None:
        context = self._context
        definition = context.definitions.get(id_)
        if definition is None:
            self.all_defined = False
            context.report(user, SpirvCode.UndefinedId, f"{context.show(id_)} is never defined")
        elif not _FITS[need](definition):
            self._report_kind(user, definition, need)
        elif definition.offset >= user.offset and not self._may_be_later(user, definition, need):
            where = f"is not defined until word {definition.offset}"
            context.report(user, SpirvCode.IdUsedBeforeDefinition, f"{context.show(id_)} {where}")
        elif need is not N.ANYTHING and definition.offset in self._block_of:
            self._check_reach(user, definition, need)

    def _may_be_later(self, user: Inst, definition: Inst, need: Need) -> bool:
        if definition.result_id in self._forward_pointers and definition.name in POINTER_TYPES:
            return user.name.startswith("Type") and user is not definition
        if need is N.VALUE_OR_FUNCTION:
            return definition.name == "Function"
        return need not in _EARLIER

    def _report_kind(self, user: Inst, definition: Inst, need: Need) -> None:
        context = self._context
        shown = context.show(definition.result_id)
        if definition.name == "Function":
            message = f"{shown} is a function, which can be called but not used as an operand"
            context.report(user, SpirvCode.FunctionAsValue, message)
        else:
            wanted = N.VALUE if need is N.LATER_VALUE else need
            message = f"{shown} is an Op{definition.name}, where {wanted.value} is needed"
            context.report(user, SpirvCode.IdOfWrongKind, message)

    def _check_reach(self, user: Inst, definition: Inst, need: Need) -> None:
        context, id_ = self._context, definition.result_id
        body, defined_in = self._block_of[definition.offset]
        user_body, used_in = self._block_of.get(user.offset, (None, 0))
        if user_body is not body:
            message = f"{context.show(id_)} belongs to {context.show(body.head.result_id)}"
            context.report(
                user, SpirvCode.IdOfAnotherFunction, f"{message}, and is used outside it"
            )
        elif need is N.LABEL:
            if user.name in _BRANCHES:
                body.edges.append((used_in, defined_in))
        elif user.name == "Phi":
            body.phi_sources[id_] = defined_in
        elif defined_in not in (0, used_in):
            body.distant_uses.append((user, id_, defined_in, used_in))
