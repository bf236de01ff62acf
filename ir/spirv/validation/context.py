"""What every SPIR-V rule shares: fault codes, look-ups in the module, and the faults so far."""

from __future__ import annotations

import enum
from collections import defaultdict
from functools import cached_property

import attrs

from ir.errors import Diagnostic, ValidationError
from ir.graph.rules import GraphCode
from ir.location import Location
from ir.spirv.enums import StorageClass, name_of
from ir.spirv.module import NOTE_SETS, Inst, Module, read_string


class SpirvCode(enum.Enum):
    """A fault in a SPIR-V module. A diagnostic's `code` is the member's name."""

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


POINTER_TYPES = ("TypePointer", "TypeUntypedPointerKHR")
TERMINATORS = frozenset(
    (
        *("Branch", "BranchConditional", "Switch", "Return", "ReturnValue", "Unreachable", "Kill"),
        *("TerminateInvocation", "IgnoreIntersectionKHR", "TerminateRayKHR", "EmitMeshTasksEXT"),
        "AbortKHR",
    )
)
_MAX_NAME_LENGTH = 64
_MAX_FAULTS = 1000


@attrs.define(eq=False)
class Block:
    label: Inst
    instructions: list[Inst] = attrs.Factory(list)


@attrs.define(eq=False)
class Body:
    """A function, or a graph, which is one block with the graph's own instruction as its label."""

    head: Inst
    parameters: list[Inst] = attrs.Factory(list)
    blocks: list[Block] = attrs.Factory(list)
    # Filled with the id checks. Blocks are named by their index.
    edges: list[tuple[int, int]] = attrs.Factory(list)
    phis: list[tuple[int, Inst]] = attrs.Factory(list)
    phi_sources: dict[int, int] = attrs.Factory(dict)  # the block of each id that a phi takes
    distant_uses: list[tuple[Inst, int, int, int]] = attrs.Factory(list)  # user, id, from, in


class Context:
    """The state of one module's validation."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.definitions = module.definitions
        self.by_name: defaultdict[str, list[Inst]] = defaultdict(list)
        for inst in module.instructions:
            self.by_name[inst.name].append(inst)
        self.capabilities = {inst.operands[0] for inst in self.by_name["Capability"]}
        self.imports = {
            inst.result_id: read_string(inst.operands, 0)[0]
            for inst in self.by_name["ExtInstImport"]
        }
        self._faults: dict[tuple[int, SpirvCode | GraphCode, str], Inst] = {}

    def is_note(self, inst: Inst) -> bool:
        """Whether an instruction only describes the code, and so may stand almost anywhere."""
        if inst.name in ("ExtInst", "ExtInstWithForwardRefsKHR"):
            return self.imports.get(inst.operands[0], "").startswith(NOTE_SETS)
        return inst.name in ("Line", "NoLine")

    def signature(self, function: Inst) -> tuple[int, ...] | None:
        """The return type, then the parameter types; None if the function's type is wrong."""
        type_ = self.definitions[function.operands[1]]
        return type_.operands if type_.name == "TypeFunction" else None

    def show(self, id_: int) -> str:
        """An id as messages give it: `%7 (name)`."""
        named = self._names.get(id_)
        name = named and read_string(named.operands, 1)[0][:_MAX_NAME_LENGTH]
        note = name or self._type_summary(id_)
        return f"%{id_} ({note})" if note else f"%{id_}"

    @property
    def has_faults(self) -> bool:
        return bool(self._faults)

    def report(self, inst: Inst, code: SpirvCode | GraphCode, message: str) -> None:
        self._faults[inst.offset, code, message] = inst
        if len(self._faults) == _MAX_FAULTS:
            self.raise_faults()

    def raise_faults(self) -> None:
        if self._faults:
            faults = sorted(self._faults.items(), key=lambda fault: fault[0][0])
            raise ValidationError(
                Diagnostic(code.name, f"word {at}: Op{inst.name}: {text}", self._location(inst))
                for (at, code, text), inst in faults
            )

    def _type_summary(self, id_: int) -> str:
        inst = self.definitions.get(id_)
        if inst is None or not inst.name.startswith("Type"):
            return ""
        if inst.name == "TypeInt":
            return f"{'i' if inst.operands[1] else 'u'}{inst.operands[0]}"
        if inst.name == "TypeFloat":
            return f"f{inst.operands[0]}"
        if inst.name in POINTER_TYPES:
            pointee = f" to %{inst.operands[1]}" if inst.name == "TypePointer" else ""
            return f"{name_of(StorageClass, inst.operands[0])} pointer{pointee}"
        return f"Op{inst.name}"

    @cached_property
    def _names(self) -> dict[int, Inst]:
        return {inst.operands[0]: inst for inst in self.by_name["Name"]}

    def _location(self, inst: Inst) -> Location:
        return self._source_lines.get(inst.offset) or self.module.location(inst)

    @cached_property
    def _source_lines(self) -> dict[int, Location]:
        files = {i.result_id: read_string(i.operands, 0)[0] for i in self.by_name["String"]}
        lines: dict[int, Location] = {}
        current = None
        for inst in self.module.instructions:
            if inst.name == "Line":
                file, line, column = inst.operands
                current = Location(files[file], line, column or None) if file in files else None
            if current:
                lines[inst.offset] = current
            if inst.name in TERMINATORS or inst.name in ("NoLine", "FunctionEnd"):
                current = None
        return lines
