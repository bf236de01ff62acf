"""Builds the variants of a kernel's file: its specialization constants, macros and workgroups."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Any

import attrs

import ir
from gen9.files import FilePath
from ir.build.builder import three_dimensions
from ir.phrases import did_you_mean
from ir.spirv.enums import BuiltIn, Decoration, ExecutionMode
from ir.spirv.module import Inst, Module, read_string
from sim.errors import ArgumentError
from sim.tools import kernel_files, shader_tools
from sim.tools.arguments import Kernel
from sim.tools.shader_tools import BuildOptions
from sim.tools.tuning.space import WORKGROUP_SIZE, Parameters, UnknownParameterError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_CONSTANT = re.compile(
    r"\b(?:constant_id|SpecializationConstant)\b[^;]*?[\])]\s*(?:\w+\s+)+(\w+)\s*[=;]"
)
_CONSTANT_ID = re.compile(r"\b(?:constant_id|local_size_[xyz]_id)\s*[=(]\s*(\w+)")


class FileBuilder:
    """Builds from a file. The options and `specialization` hold for every variant."""

    def __init__(
        self,
        path: FilePath,
        options: BuildOptions | None = None,
        specialization: Mapping[Any, Any] | None = None,
        device: ir.DeviceInfo | None = None,
    ) -> None:
        self._path = path = kernel_files.as_path(path, "build")
        self._options, self._device = options or BuildOptions(), device
        self._fixed = dict(specialization or {})
        self.defaults: Mapping[str, Any] = {}
        self._read = functools.lru_cache(1)(self._read_source)  # a variant's widths share it
        self._text = ""
        self._constants: list[Any] = []
        try:
            self.takes_width = not kernel_files.holds_binaries(path)
            if shader_tools.is_preprocessed(path):
                self._scan_text()
            elif self.takes_width and isinstance(source := self._read(()), Module):
                ids = _spec_ids(source)
                names = [i.operands for i in source.instructions if i.name == "Name"]
                self._constants = [read_string(each, 1)[0] for each in names if each[0] in ids]
                self._constants += ids.values()
        except OSError as error:
            raise ir.Error(f"cannot read {str(path)!r}: {error.strerror}") from None

    def _scan_text(self) -> None:
        """Finds the constants in the text, which may not compile until it has its macros."""
        files = kernel_files.source_files(self._path, self._options)
        texts = (file.read_text(errors="replace") for file in files if file.is_file())
        self._text = _COMMENT.sub(" ", "\n".join([self._path.read_text(errors="replace"), *texts]))
        self._constants = _CONSTANT.findall(self._text)
        self._constants += (
            int(n) if n.isdecimal() else ... for n in _CONSTANT_ID.findall(self._text)
        )

    def check(self, name: object) -> None:
        if name in self._fixed or name in [each.partition("=")[0] for each in self._options.define]:
            raise ArgumentError(f"{name} is both swept and fixed; leave one out")
        words = set(re.findall(r"[A-Za-z_]\w*", self._text))
        if name == WORKGROUP_SIZE or self._is_constant(name):
            return
        if name in words:
            is_tested = re.search(rf"(?:#\s*ifndef|defined|#\s*ifdef)[\s(]+{name}\b", self._text)
            if re.search(rf"#\s*define\s+{name}\b", self._text) and not is_tested:
                raise ArgumentError(
                    f"{self._path} defines {name} itself; put its #define inside `#ifndef {name}`"
                )
            return
        known = [each for each in dict.fromkeys(self._constants) if each is not ...]
        hint = did_you_mean(name, [*words, *map(str, known), WORKGROUP_SIZE]) or (
            f"its specialization constants are {', '.join(map(repr, known)) or 'none'}"
        )
        raise UnknownParameterError(
            f"the space has {name!r}, which is no specialization constant or macro of "
            f"{self._path}; {hint}"
        )

    def _is_constant(self, name: object) -> bool:
        # An ellipsis stands for an id that a macro gives.
        return name in self._constants or (isinstance(name, int) and ... in self._constants)

    def build(self, parameters: Parameters, width: int | None) -> Kernel:
        swept = {name: value for name, value in parameters.items() if name != WORKGROUP_SIZE}
        constants = {name: value for name, value in swept.items() if self._is_constant(name)}
        macros = {name: value for name, value in swept.items() if name not in constants}
        source = self._read(kernel_files.as_macros(macros))
        size = None
        if WORKGROUP_SIZE in parameters:
            size = three_dimensions(parameters[WORKGROUP_SIZE], WORKGROUP_SIZE)
        if isinstance(source, Module) and size:
            source, sizing = self._resized(source, size)
            given = self._fixed | constants
            for id in (id for id in sizing if given.get(id, sizing[id]) != sizing[id]):
                raise ArgumentError(
                    f"specialization constant {id} is {given[id]!r}, but workgroup_size makes it "
                    f"{sizing[id]}; leave one out"
                )
            constants |= sizing
        elif isinstance(source, ir.Program) and size:
            source = attrs.evolve(source, workgroup_size=size)
        elif not isinstance(source, ir.Program | Module):
            if size and source.workgroup_size and tuple(source.workgroup_size) != size:
                raise ir.BuildError(
                    f"the kernel fixes its workgroup size at {source.workgroup_size}"
                )
            return source
        entry, constants = self._options.entry, self._fixed | constants
        return kernel_files.program_of(source, entry, constants, width, self._device)

    def _read_source(self, macros: tuple[str, ...]) -> Kernel | Module:
        options = attrs.evolve(self._options, define=self._options.define + macros)
        if self.takes_width:
            return kernel_files.read_source(self._path, options)
        return kernel_files.read_binary(self._path, options.entry, self._device, options)

    def _resized(self, module: Module, size: tuple[int, int, int]) -> tuple[Module, Parameters]:
        """A module with another workgroup size, and the specialization constants that give it."""
        spec_ids, sizing, is_rewritten = _spec_ids(module), {}, False
        declarations = [inst for inst in module.instructions if _declares_size(inst)]
        for inst in declarations:
            if inst.name == "ExecutionMode":
                is_overridden = any(each.name == "Decorate" for each in declarations)
                is_rewritten |= not is_overridden and inst.operands[2:] != size
                continue
            is_mode = inst.name == "ExecutionModeId"
            parts = inst.operands[2:] if is_mode else module.definitions[inst.operands[0]].operands
            for id, count in zip(parts, size, strict=True):
                if id in spec_ids:
                    sizing[spec_ids[id]] = count
                else:
                    part = module.definitions[id]
                    is_rewritten |= (part.name, part.operands) != ("Constant", (count,))
        if not is_rewritten:
            return module, sizing
        if "gl_WorkGroupSize" in self._text:
            raise ir.BuildError(
                f"{self._path} has its workgroup size compiled into each use of gl_WorkGroupSize; "
                "declare the size with local_size_x_id, and likewise for y and z, or with a macro"
            )
        instructions = [
            inst._replace(
                name="ExecutionMode", operands=(inst.operands[0], ExecutionMode.LocalSize, *size)
            )
            if inst in declarations
            else inst
            for inst in module.instructions
            if inst.name != "Decorate" or inst not in declarations
        ]
        return attrs.evolve(module, instructions=instructions), sizing


def _spec_ids(module: Module) -> dict[int, int]:
    """The SpecId of each specialization constant, by its id in the module."""
    decorations = (inst.operands for inst in module.instructions if inst.name == "Decorate")
    return {each[0]: each[2] for each in decorations if each[1] == Decoration.SpecId}


def _declares_size(inst: Inst) -> bool:
    if inst.name == "Decorate":
        return inst.operands[1:] == (Decoration.BuiltIn, BuiltIn.WorkgroupSize)
    sizes = ExecutionMode.LocalSize, ExecutionMode.LocalSizeId
    return inst.name in ("ExecutionMode", "ExecutionModeId") and inst.operands[1] in sizes
