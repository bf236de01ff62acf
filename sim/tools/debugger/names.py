"""Finds registers and flags by the user's names, or as IR text or assembly spells them."""

from __future__ import annotations

import contextlib
import re
from collections import Counter, defaultdict
from typing import NamedTuple

import attrs

import ir
from gen9.machine.text import TYPE_NAMES
from ir.declarations import VirtualRegister
from ir.instruction import Predicate, PredicateMode
from ir.opcodes import UNIFORM
from ir.operands import MAX_CHANNELS, SCALAR, Flag, Indirect, Operand, Register, RegisterOperand
from ir.text.operand_parser import Flags, OperandParser, Registers
from ir.text.tokens import Line, SpellingError, read_name, suggest
from sim.errors import ArgumentError
from sim.tools.debugger.results import source_line
from sim.tools.debugger.steps import Piece, StepTable

_VIRTUAL = re.compile(r"""%(?:("(?:[^"\\]|\\.)*"|[^\W\d][\w.-]*)\.)?(\d{1,9})([+<:].*)?""")
_NAMED = re.compile(r"%?([^\W\d][\w.]*?)(?:\.(\d{1,9}))?([+<:].*)?")
_PHYSICAL = re.compile(r"(r\d+|acc[01]|a0|ce0?|f[01])\b.*|(r|rows)\[.*")
_STATE = re.compile(r"(cr0|sr0|n0|ip|null)\b(.*)")  # architecture registers that the IR lacks
_NOT_MODELLED = re.compile(r"(acc|a|f|ce|cr|sr|n|mme|msg|tdr|tm|fc|dbg)\d+\b|sp\b")
_MODIFIERS = re.compile(
    r"(?s)(?:\((?:sat|eq|ne|[lg][te]|ov|un|eo)\))?([-~]?)(?:\(abs\)(.*)|\|(.*)\||(.*))"
)
_GROUPED = re.compile(r"(any|all|first)(\d{0,2})\((.*)\)|(.*)\.(any|all)(\d{1,2})h")
_TYPES = {f":{name}": f":{type}" for type, name in TYPE_NAMES.items()}
ARCHITECTURE_REGISTERS = (
    *("a0:u16", "acc0:f32", "acc1:f32", "f0.0", "f0.1", "f1.0", "f1.1", "ce0"),
    *("acc0:i32", "cr0", "sr0", "n0", "ip"),
)
IR_REGISTERS = ARCHITECTURE_REGISTERS[:8]
# A builder cannot know what Python calls a variable, but the line that made it says so.
_DECLARATION = re.compile(
    r"\s*(?:(\w+)\s*(?::[^=]+)?=\s*[\w.]+\.var\((?!.*\.var\()"
    r"|with [\w.]+\.range\((?!.*\.range\().*\) as (\w+):)"
)
_COMPONENTS = "xyzw"


class Reading(NamedTuple):
    """What a name stands for: a row of lanes for each of `parts`.

    With `source`, the parts are views of that uniform or of an architecture register
    that has no storage. The rest is applied to the values in order.
    """

    parts: list[Register | Predicate]
    source: ir.Symbol | str | None = None
    type: ir.Type | None = None
    absolute: bool = False
    sign: str = ""  # "-" or "~"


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
        self._uniforms = {
            result.index: instruction.sources[0]
            for block in self._program.all_blocks()
            for instruction in block.instructions
            for result in instruction.results
            if instruction.opcode is UNIFORM and isinstance(result, ir.VReg)
            if writes[result.index] == 1 and isinstance(instruction.sources[0], ir.Symbol)
        }

    def find(self, text: str, step: int) -> Reading:
        """Finds what `text` names.

        Of several variables with one name, it takes the one that was last mentioned before `step`.
        """
        text = text.strip()
        match = _MODIFIERS.fullmatch(text)
        if match is None or text in self.variables:
            return self._bare(text, step)
        sign, *absolute, bare = match.groups()
        reading = self._bare(next(filter(None, absolute), bare or ""), step)
        return reading._replace(absolute=bare is None, sign=sign)

    def _bare(self, text: str, step: int) -> Reading:
        if flag := re.fullmatch(r"\$(\d{1,9})", text):
            if int(flag[1]) >= self._program.flag_count:
                raise ArgumentError(f"no flag {text}; the kernel has {self._program.flag_count}")
            return Reading([Predicate(ir.VFlag(int(flag[1])))])
        if grouped := _GROUPED.fullmatch(text):
            mode, group = grouped[1] or grouped[5], int(grouped[2] or grouped[6] or 1)
            predicate = self._bare(grouped[3] or grouped[4] or "", step).parts[0]
            if not isinstance(predicate, Predicate) or not group:
                raise ArgumentError(f"cannot read {text!r}; give a flag, as in any8(f0.0)")
            return Reading([Predicate(predicate.flag, False, PredicateMode(mode), group)])
        if virtual := _VIRTUAL.fullmatch(text):
            return self._virtual([self._numbered(int(virtual[2]), virtual[1])], virtual[3])
        named, is_binary = _NAMED.fullmatch(text), self._steps.launch.binary is not None
        name, component, view = text, None, None
        if named and text not in self.variables:
            name, component, view = named.groups()
        uniform = next((u for u in self._program.uniforms if u.name == text.lstrip("@")), None)
        if uniform and text not in self.variables:
            each = (
                ir.Grf(0, uniform.type, offset=n * uniform.type.size) for n in range(uniform.length)
            )
            return Reading([part.view(region=SCALAR) for part in each], ir.Symbol(uniform.name))
        if (state := _STATE.fullmatch(text)) and (is_binary or name not in self.variables):
            return self._state(state[1], state[2])
        if name not in self.variables and _PHYSICAL.fullmatch(text):
            return self._architectural(text)
        if is_binary and (other := _NOT_MODELLED.match(text)):
            raise ArgumentError(
                f"gen9sim does not model the register {other[0]}, so it has no value"
            )
        return self._virtual(self._named(name, component, step), view)

    def _virtual(self, indices: list[int], view: str | None) -> Reading:
        """A uniform's register is loaded late, so it is read from the uniform itself."""
        parts = [self._viewed(index, view) for index in indices]
        if len(parts) == 1 and not view and indices[0] in self._uniforms:
            return Reading([parts[0].view(region=SCALAR)], self._uniforms[indices[0]])
        return Reading([*parts])

    def _state(self, name: str, view: str) -> Reading:
        register = self._physical(f"r0{view}")
        assert isinstance(register, RegisterOperand)
        if name in ("cr0", "sr0") and (index := self._lifted(name)) is not None:
            return Reading([_view_of(index, register)])
        return Reading([register], name)

    def _architectural(self, text: str) -> Reading:
        """Machine code keeps the integer accumulator apart, with more bits than its type has."""
        operand = self._physical(text)
        if isinstance(operand, Flag):
            return Reading([Predicate(operand)])
        is_integer = isinstance(operand, ir.Arf) and ":" in text and operand.type.is_integer
        if not (is_integer and text.startswith("acc")) or (index := self._lifted("acc")) is None:
            return Reading([operand])
        start = operand.offset + text.startswith("acc1") * ir.ArfName.acc0.size
        wide = operand.view(ir.i64, offset=start // operand.type.size * ir.i64.size)
        return Reading([_view_of(index, wide)], type=operand.type)

    def _lifted(self, name: str) -> int | None:
        """The virtual register that the lifter has made for an architecture register."""
        is_kept = self._steps.launch.binary and name in self.variables
        return self.variables[name][0][0] if is_kept else None

    def _numbered(self, index: int, name: str | None) -> int:
        registers = self._program.registers
        if index >= len(registers):
            raise ArgumentError(f"no register %{index}; the kernel has {len(registers)}")
        with contextlib.suppress(SpellingError):
            name = name and read_name(name)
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
        return _view_of(index, parsed)

    def _physical(self, text: str, type: ir.Type = ir.u32) -> Register | Flag:
        is_complete = ":" in text or re.fullmatch(r"f\d+\.\d+", text)
        try:
            line = Line("", 1, _as_ir_text(text if is_complete else f"{text}:{type}"))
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
        if not isinstance(operand, Register):
            raise ArgumentError(f"cannot read {text!r}; name a register, as in r12:f32")
        if operand.region.width < 1 or (isinstance(operand, Indirect) and operand.address < 0):
            raise ArgumentError(f"cannot read {text!r}; write a region as <8;8,1>, a word as a0.2")
        return operand


def _view_of(index: int, like: Register) -> ir.VReg:
    return ir.VReg(index, like.type, offset=like.offset, region=like.region)


def _as_ir_text(text: str) -> str:
    """Respells a physical register from the disassembler's syntax. IR text stays as it is."""
    text = re.sub(r":\w+$", lambda type: _TYPES.get(type[0], type[0]), text)
    text = re.sub(r"\.(mme\d|nomme)\b", "", re.sub(r"^ce\b", "ce0", text))
    text = text.replace("<0;0>", "<0>").replace("<2;1>", "<1>")  # of three-source instructions
    return re.sub(r"^r(\[.*\])<(\d+,\d+)>", r"rows\1<0;\2>", text)


def _python_name(register: VirtualRegister) -> str:
    """The name that Python has for a variable. One that was given to `k.var` comes first."""
    location = register.location
    if location is None or location.line is None:
        return ""
    match = _DECLARATION.match(source_line(location.file, location.line))
    return (match[2] or register.name or match[1]) if match else ""
