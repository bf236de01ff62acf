"""A module's names, decorations and entry points."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from ir.errors import BuildError, UnsupportedError
from ir.spirv.enums import Decoration, ExecutionModel, StorageClass
from ir.spirv.module import Inst, Module, read_string

Decorations = dict[int, tuple[int, ...]]


class EntryPoint(NamedTuple):
    name: str
    model: int
    function: int
    inst: Inst


class Annotations:
    """What a module says about its ids.

    A key is an id, or a struct's id and a member's position.
    """

    def __init__(self, module: Module) -> None:
        self.module = module
        self.names: dict[int | tuple[int, int], str] = {}
        self.decorations: dict[int | tuple[int, int], Decorations] = {}
        self.entry_points: list[EntryPoint] = []
        self.modes: list[Inst] = []
        for inst in module.instructions:
            if inst.name == "Function":
                break
            try:
                self._note(inst)
            except (IndexError, ValueError):
                raise module.error(inst, "it has too few operands") from None

    def has(self, key: int | tuple[int, int], decoration: Decoration) -> bool:
        return decoration in self.decorations.get(key, ())

    def literal(self, key: int | tuple[int, int], decoration: Decoration) -> int | None:
        return next(iter(self.decorations.get(key, {}).get(decoration, ())), None)

    @cached_property
    def has_workgroup_blocks(self) -> bool:
        return any(
            inst.name == "TypePointer"
            and inst.operands[0] == StorageClass.Workgroup
            and self.has(inst.operands[1], Decoration.Block)
            for inst in self.module.instructions
        )

    def compute_entry(self, name: str | None) -> EntryPoint:
        file = self.module.file
        named = [entry for entry in self.entry_points if name in (None, entry.name)]
        known = ", ".join(repr(entry.name) for entry in self.entry_points) or "none"
        if not self.entry_points and any(i.name == "GraphARM" for i in self.module.instructions):
            raise BuildError(f"{file} has graphs and no shader; read it with ir.graph_from_spirv")
        if not named:
            wanted = "" if name is None else f" {name!r}"
            raise BuildError(f"{file} has no entry point{wanted}; it has {known}")
        compute = [entry for entry in named if entry.model == ExecutionModel.GLCompute]
        if not compute:
            entry = named[0]
            stage = {model.value: model.name for model in ExecutionModel}.get(
                entry.model, "unknown"
            )
            raise UnsupportedError(
                f"{file}: word {entry.inst.offset}: entry point {entry.name!r} is for the {stage} "
                "stage; gen9sim runs Vulkan compute shaders only"
            )
        if len(compute) > 1:
            compute = [entry for entry in compute if entry.name == "main"]
        if len(compute) != 1:
            raise BuildError(f"{file} has several entry points; choose one of {known} with entry=")
        return compute[0]

    def _note(self, inst: Inst) -> None:
        words = inst.operands
        match inst.name:
            case "Name":
                self.names[words[0]] = read_string(words, 1)[0]
            case "MemberName":
                self.names[words[0], words[1]] = read_string(words, 2)[0]
            case "Decorate" | "DecorateId":
                self.decorations.setdefault(words[0], {})[words[1]] = words[2:]
            case "MemberDecorate":
                self.decorations.setdefault((words[0], words[1]), {})[words[2]] = words[3:]
            case "GroupDecorate":
                for target in words[1:]:
                    self._join(target, words[0])
            case "GroupMemberDecorate":
                for member in zip(words[1::2], words[2::2], strict=True):
                    self._join(member, words[0])
            case "EntryPoint":
                name = read_string(words, 2)[0]
                self.entry_points.append(EntryPoint(name, words[0], words[1], inst))
            case "ExecutionMode" | "ExecutionModeId":
                self.modes.append(inst)

    def _join(self, target: int | tuple[int, int], group: int) -> None:
        self.decorations.setdefault(target, {}).update(self.decorations.get(group, {}))
