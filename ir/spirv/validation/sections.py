"""Checks the order of a module's sections, and the nesting of its functions, blocks and graphs.

Nothing else can be checked in a module that breaks these, so the first fault ends reading.
"""

from __future__ import annotations

from collections.abc import Iterator

from ir.errors import ParseError
from ir.spirv.enums import Capability, StorageClass
from ir.spirv.grammar import OPCODES_BY_NAME
from ir.spirv.module import Inst
from ir.spirv.validation.context import TERMINATORS, Block, Body, Context, SpirvCode

_DECLARATIONS = " ".join(
    name
    for name in OPCODES_BY_NAME
    if name.startswith(("Type", "Constant", "SpecConstant", "GraphConstant"))
)
_SECTIONS = {
    "capabilities": "Capability",
    "extensions": "Extension",
    "imports": "ExtInstImport",
    "memory model": "MemoryModel SamplerImageAddressingModeNV",
    "entry points": "EntryPoint",
    "execution modes": "ExecutionMode ExecutionModeId",
    "names": "String Source SourceContinued SourceExtension Name MemberName ModuleProcessed",
    "decorations": "Decorate DecorateId DecorateString MemberDecorate MemberDecorateString "
    "MemberDecorateIdEXT DecorationGroup GroupDecorate GroupMemberDecorate",
    "declarations": f"{_DECLARATIONS} Variable UntypedVariableKHR Undef PoisonKHR",
    "functions": "Function",
    "graphs": "GraphEntryPointARM GraphARM",
}
_TITLES = list(_SECTIONS)
_SECTION_OF = {name: at for at, names in enumerate(_SECTIONS.values()) for name in names.split()}
_VARIABLES = ("Variable", "UntypedVariableKHR")
_GRAPH_ONLY = {"GraphInputARM", "GraphSetOutputARM", "GraphEndARM"}
_MODULE_ONLY = _SECTION_OF.keys() - {*_VARIABLES, "Undef", "PoisonKHR"}
_STRUCTURE = {"Label", "FunctionParameter", "FunctionEnd"}
_MERGED_BRANCHES = {
    "SelectionMerge": ("BranchConditional", "Switch"),
    "LoopMerge": ("Branch", "BranchConditional"),
}
_NOT_IN_BLOCK = _MODULE_ONLY | _GRAPH_ONLY | _STRUCTURE
_NOT_IN_GRAPH = {*_MODULE_ONLY, *_STRUCTURE, *TERMINATORS, *_MERGED_BRANCHES, *_VARIABLES, "Phi"}


def read_layout(context: Context) -> list[Body]:
    """Checks the module's logical layout, and gives its functions and graphs."""
    module = context.module
    for name, found in context.by_name.items():
        if found and name not in OPCODES_BY_NAME:
            raise module.error(found[0], "no instruction of Vulkan's SPIR-V has this opcode")
    bodies: list[Body] = []
    section = 0
    stream = iter(module.instructions)
    for inst in stream:
        if inst.name not in _SECTION_OF:
            if not context.is_note(inst):
                raise _misplaced(context, inst, "cannot stand outside a function")
            section = max(section, _SECTION_OF["Variable"])
            continue
        if _SECTION_OF[inst.name] < section:
            raise module.error(inst, f"must come before the module's {_TITLES[section]}")
        section = _SECTION_OF[inst.name]
        if inst.name == "Function":
            bodies.append(_read_function(context, inst, stream))
        elif inst.name == "GraphARM":
            bodies.append(_read_graph(context, inst, stream))
        elif inst.name in _VARIABLES and inst.operands[0] == StorageClass.Function:
            raise module.error(inst, "a variable outside a function cannot have Function storage")
    _check_complete(context, bodies)
    return bodies


def _check_complete(context: Context, bodies: list[Body]) -> None:
    models = context.by_name["MemoryModel"]
    if not models:
        raise _ends_early(context, "with no OpMemoryModel")
    if len(models) > 1:
        raise context.module.error(models[1], "a module has only one")
    if context.by_name["EntryPoint"] or context.by_name["GraphEntryPointARM"]:
        if not bodies:
            raise _ends_early(context, "before the code of its entry point")
    elif Capability.Linkage not in context.capabilities:
        raise _ends_early(context, "with no entry point")


def _read_function(context: Context, head: Inst, stream: Iterator[Inst]) -> Body:
    body = Body(head)
    for inst in stream:
        if inst.name == "Label":
            body.blocks.append(_read_block(context, inst, stream, is_first=not body.blocks))
        elif inst.name == "FunctionParameter" and not body.blocks:
            body.parameters.append(inst)
        elif inst.name == "FunctionEnd":
            return body
        elif not context.is_note(inst):
            place = f"the function at word {head.offset}"
            raise _misplaced(context, inst, f"{place} needs OpLabel or OpFunctionEnd here")
    raise _ends_early(context, f"inside the function that starts at word {head.offset}")


def _read_block(context: Context, label: Inst, stream: Iterator[Inst], is_first: bool) -> Block:
    block = Block(label)
    previous = label  # notes aside
    for inst in stream:
        name = inst.name
        block.instructions.append(inst)
        if name in _NOT_IN_BLOCK:
            place = f"the block at word {label.offset}"
            raise _misplaced(context, inst, f"cannot stand in {place}, which has not ended")
        if context.is_note(inst):
            continue
        if previous.name in _MERGED_BRANCHES and name not in _MERGED_BRANCHES[previous.name]:
            allowed = " or Op".join(_MERGED_BRANCHES[previous.name])
            raise context.module.error(previous, f"must come just before Op{allowed}")
        if name in TERMINATORS:
            return block
        if name == "Phi" and previous.name not in ("Label", "Phi"):
            raise context.module.error(inst, "must come first in its block")
        if name in _VARIABLES:
            if not is_first or previous.name not in ("Label", *_VARIABLES):
                raise context.module.error(inst, "must come first in its function's first block")
            if inst.operands[0] != StorageClass.Function:
                raise context.module.error(inst, "a variable in a function needs Function storage")
        previous = inst
    raise _ends_early(context, f"inside the block that starts at word {label.offset}")


def _read_graph(context: Context, head: Inst, stream: Iterator[Inst]) -> Body:
    block = Block(head)
    for inst in stream:
        if inst.name in _NOT_IN_GRAPH:
            raise _misplaced(context, inst, f"cannot stand in the graph at word {head.offset}")
        block.instructions.append(inst)
        if inst.name == "GraphEndARM":
            return Body(head, blocks=[block])
    raise _ends_early(context, f"inside the graph that starts at word {head.offset}")


def _misplaced(context: Context, inst: Inst, message: str) -> ParseError:
    if inst.name == "FunctionParameter":
        context.report(
            inst, SpirvCode.StrayParameter, "must follow OpFunction or another parameter"
        )
        context.raise_faults()
    return context.module.error(inst, message)


def _ends_early(context: Context, how: str) -> ParseError:
    module = context.module
    return module.error_at(module.word_count, f"the module ends {how}; is it truncated?")
