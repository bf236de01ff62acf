"""Finds registers and flags by the user's names, or as IR text spells them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

import attrs

import ir
from ir.declarations import VirtualRegister
from ir.operands import MAX_CHANNELS, Flag, Indirect, Operand, Register, RegisterOperand
from ir.text.operand_parser import Flags, OperandParser, Registers
from ir.text.tokens import Line, suggest
from sim.errors import ArgumentError
from sim.tools.debugger.results import source_line
from sim.tools.debugger.steps import Piece, StepTable

_VIRTUAL = re.compile(r"(%?)([^\W\d][\w.]*?)?(?:(?(2)\.)(\d{1,9}))?([+<:].*)?")
_PHYSICAL = re.compile(r"(r\d+|acc[01]|a0|ce0|f[01])\b.*|(r|rows)\[.*")
# A builder cannot know what Python calls a variable, but the line that made it says so.
_DECLARATION = re.compile(
    r"\s*(?:(\w+)\s*(?::[^=]+)?=\s*[\w.]+\.var\((?!.*\.var\()"
    r"|with [\w.]+\.range\((?!.*\.range\().*\) as (\w+):)"
)
_COMPONENTS = "xyzw"


def operands_of(piece: Piece) -> tuple[Operand, ...]:
    return (*piece.reads(), *(piece.writes() if isinstance(piece, ir.Instruction) else ()))


def strip_modifiers(operand: Operand) -> Operand:
    """The operand without its source modifiers."""
    if isinstance(operand, Register):
        return attrs.evolve(operand, negate=False, absolute=False)
    return operand


class VariableTable:
    """The variables of a kernel. Each is a list of registers: several for a vector or struct."""

    def __init__(self, steps: StepTable) -> None:
        self._steps, self._program = steps, steps.launch.program
        self._mentions: defaultdict[int, list[int]] = defaultdict(list)
        writes: Counter[int] = Counter()
        for number, step in enumerate(steps.all):
            for piece in step.pieces:
                for operand in operands_of(piece):
                    if isinstance(operand, ir.VReg):
                        self._mentions[operand.index].append(number)
        for block in self._program.all_blocks():
            for instruction in block.instructions:
                writes.update(r.index for r in instruction.results if isinstance(r, ir.VReg))
        found: defaultdict[str, dict[object, list[int]]] = defaultdict(dict)
        for index, register in enumerate(self._program.registers):
            location = register.location
            if name := (writes[index] > 1 and _python_name(register)) or register.name:
                is_spirv = location is not None and location.byte_offset is not None
                found[name].setdefault(location if is_spirv else index, []).append(index)
        self.variables = {name: list(each.values()) for name, each in found.items()}

    def find(self, text: str, step: int) -> list[Register | Flag]:
        """Finds the registers that `text` names.

        Of several variables with one name, it takes the one that was last mentioned before `step`.
        """
        text = text.strip()
        if flag := re.fullmatch(r"\$(\d{1,9})", text):
            if int(flag[1]) >= self._program.flag_count:
                raise ArgumentError(f"no flag {text}; the kernel has {self._program.flag_count}")
            return [ir.VFlag(int(flag[1]))]
        virtual = _VIRTUAL.fullmatch(text)
        sigil, name, number, view = virtual.groups() if virtual else ("", None, None, None)
        if not sigil and name not in self.variables and _PHYSICAL.fullmatch(text):
            return [self._physical(text)]
        if sigil and number is not None:
            return [self._viewed(self._numbered(int(number), name), view)]
        indices = self._named(name or text, number, step)
        return [self._viewed(index, view) for index in indices]

    def _numbered(self, index: int, name: str | None) -> int:
        registers = self._program.registers
        if index >= len(registers):
            raise ArgumentError(f"no register %{index}; the kernel has {len(registers)}")
        if name not in (None, registers[index].name):
            raise ArgumentError(f"register {index} is not named {name!r}; write %{index}")
        return index

    def _named(self, name: str, component: str | None, step: int) -> list[int]:
        stem, _, letter = name.rpartition(".")
        if (
            name not in self.variables
            and component is None
            and letter in tuple(_COMPONENTS)
            and stem
        ):
            name, component = stem, str(_COMPONENTS.index(letter))
        if name not in self.variables:
            example = "r12:f32 or f0.0" if self._steps.launch.binary else "%3 or $0"
            hint = suggest(name, self.variables, f"name a register or a flag, as in {example}")
            raise ArgumentError(f"the kernel keeps no variable named {name!r}; {hint}")

        def distance(indices: list[int]) -> tuple[bool, int]:
            mentions = (n for index in indices for n in self._mentions[index])
            return min(((n > step, abs(step - n)) for n in mentions), default=(True, 1 << 62))

        indices = min(self.variables[name], key=distance)
        if component is not None and int(component) >= len(indices):
            raise ArgumentError(f"{name} has {len(indices)} components, counted from 0")
        return indices if component is None else [indices[int(component)]]

    def _viewed(self, index: int, view: str | None) -> ir.VReg:
        declared = self._program.registers[index]
        register = ir.VReg(index, declared.type)
        if not view:
            return register.view(region=ir.Region.stride(0)) if declared.lanes == 1 else register
        parsed = self._physical(f"r0{view}", declared.type)
        assert isinstance(parsed, RegisterOperand)
        return register.view(parsed.type, offset=parsed.offset, region=parsed.region)

    def _physical(self, text: str, type: ir.Type = ir.u32) -> Register | Flag:
        is_complete = ":" in text or re.fullmatch(r"f\d+\.\d+", text)
        line = Line("", 1, text if is_complete else f"{text}:{type}")
        try:
            operand = OperandParser(Registers((), None), Flags((), None), MAX_CHANNELS).operand(
                line
            )
            line.expect_end()
        except ir.ParseError as error:
            raise ArgumentError(f"cannot read {text!r}: {error.message}") from None
        if isinstance(operand, ir.PhysicalFlag):
            if max(operand.register, operand.half) > 1:
                raise ArgumentError(f"no flag {text}; there are f0.0, f0.1, f1.0 and f1.1")
            return operand
        assert isinstance(operand, Register)
        if operand.region.width < 1 or (isinstance(operand, Indirect) and operand.address < 0):
            raise ArgumentError(f"cannot read {text!r}; write a region as <8;8,1>, a word as a0.2")
        return operand


def _python_name(register: VirtualRegister) -> str:
    """The name that Python has for a variable. One that was given to `k.var` comes first."""
    location = register.location
    if location is None or location.line is None:
        return ""
    match = _DECLARATION.match(source_line(location.file, location.line))
    return (match[2] or register.name or match[1]) if match else ""
