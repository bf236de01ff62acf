"""Spells operands, and the fields of the IR's classes."""

from __future__ import annotations

import enum
import functools
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from ir.declarations import Member, PayloadValue
from ir.operands import (
    PACKED,
    Arf,
    FlagImm,
    Format,
    Grf,
    Imm,
    Indirect,
    Null,
    Operand,
    PhysicalFlag,
    Region,
    RegisterOperand,
    Symbol,
    VFlag,
    VReg,
)
from ir.program import Program
from ir.text.literals import format_constant, format_foreign, format_integer, format_name, quote
from ir.text.schema import REQUIRED, Field, fields_of, record_name
from ir.types import Type, u32

_Method = TypeVar("_Method", bound=Callable[..., str])


def tolerant(method: _Method) -> _Method:
    """The builder does not check Python types, and an error report must still show its subject."""

    @functools.wraps(method)
    def guarded(self: object, item: object, *more: object) -> str:
        try:
            return method(self, item, *more)
        except (AttributeError, TypeError, ValueError):
            return format_foreign(item)

    return typing.cast(_Method, guarded)


class OperandPrinter:
    """Knows the declared registers, and nothing of where in the program an operand stands."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def declares(self, register: VReg, written: bool) -> bool:
        """Called at each mention of a register: whether this one is also its declaration."""
        return False

    def note_flag(self, flag: VFlag) -> None:
        """Called at each mention of a virtual flag."""

    def register_name(self, index: int) -> str:
        registers = self.program.registers
        name = registers[index].name if 0 <= index < len(registers) else ""
        prefix = f"{format_name(name)}." if isinstance(name, str) and name else ""
        return f"%{prefix}{format_integer(index)}"

    def operands(self, operands: Iterable[Operand], written: bool = False) -> str:
        return ", ".join([self.operand(operand, written) for operand in operands])

    @tolerant
    def operand(self, operand: Operand, written: bool = False) -> str:
        match operand:
            case VReg() | Grf() | Arf() | Indirect():
                return self._register(operand, written)
            case Imm() if fits_its_type(operand):
                return f"{format_constant(operand)}:{operand.type}"
            case VFlag():
                self.note_flag(operand)
                return f"${format_integer(operand.index)}"
            case PhysicalFlag():
                return f"f{format_integer(operand.register)}.{format_integer(operand.half)}"
            case FlagImm():
                return "true" if operand.value else "false"
            case Symbol():
                return f"@{format_name(operand.name)}"
            case Format():
                return quote(operand.text)
            case Null():
                return "null" if operand.type is u32 else f"null:{operand.type.name}"
        return self.record(operand)

    def _register(self, register: VReg | Grf | Arf | Indirect, written: bool) -> str:
        suffix = f":{register.type.name}"
        if isinstance(register, VReg):
            index, declared = register.index, self.program.registers
            text = self.register_name(index) + _byte_offset(register)
            known = 0 <= index < len(declared) and declared[index].type is register.type
            if not self.declares(register, written and known) and known:
                suffix = ""
        elif isinstance(register, Indirect):
            offset = f", {format_integer(register.offset)}" if register.offset else ""
            base = "rows" if register.per_row else "r"
            text = f"{base}[a0.{format_integer(register.address)}{offset}]"
        elif isinstance(register, Grf):
            text = f"r{format_integer(register.number)}{_subregister(register)}"
        else:
            text = register.name.name + _subregister(register)
        text += _region(register.region) + suffix
        if register.absolute:
            text = f"|{text}|"
        return f"-{text}" if register.negate else text

    @tolerant
    def record(self, item: Any) -> str:
        """`name(required, ..., optional=value, ...)`: the spelling of a class that has no other."""
        cls: type = type(item)
        fields = fields_of(cls).values()
        required = [
            self.value(getattr(item, f.name), f.hint) for f in fields if f.default is REQUIRED
        ]
        optional = self.settings(item, [f for f in fields if f.default is not REQUIRED], {})
        return f"{record_name(cls)}({', '.join(required + optional)})"

    def settings(
        self, item: Any, fields: Iterable[Field], defaults: Mapping[str, Any]
    ) -> list[str]:
        """`field=value` for each field that is not at its default."""
        return [
            f"{f.name}={text}"
            for f in fields
            if (text := self._changed(getattr(item, f.name), f, defaults.get(f.name, f.default)))
        ]

    @tolerant
    def _changed(self, value: Any, field: Field, default: Any) -> str:
        return "" if value == default else self.value(value, field.hint)

    @tolerant
    def value(self, value: Any, hint: Any) -> str:
        if value is None:
            return "none"
        if hint is bool:
            return "true" if value else "false"
        if isinstance(value, enum.Flag):
            return f"({', '.join(str(member.name).lower() for member in value)})"
        if isinstance(value, enum.Enum):
            return value.name
        if isinstance(value, str):
            return format_name(value)
        if isinstance(value, tuple):
            element = next(iter(typing.get_args(hint)), None)
            return f"({', '.join(self.value(item, element) for item in value)})"
        if isinstance(value, Operand):
            return self.operand(value)
        if isinstance(value, PayloadValue | Member):
            return self.record(value)
        return format_integer(value)


def fits_its_type(immediate: Imm) -> bool:
    bits, type = immediate.bits, immediate.type
    return isinstance(type, Type) and hasattr(bits, "__index__") and 0 <= bits <= type.all_ones


def _byte_offset(register: RegisterOperand) -> str:
    return f"+{format_integer(register.offset)}" if register.offset else ""


def _subregister(register: RegisterOperand) -> str:
    element, spare_bytes = divmod(register.offset, register.type.size)
    return f".{format_integer(element)}" if element and not spare_bytes else _byte_offset(register)


def _region(region: Region) -> str:
    if region == PACKED:
        return ""
    vstride = format_integer(region.vstride)
    if region == Region.stride(region.vstride):
        return f"<{vstride}>"
    return f"<{vstride};{format_integer(region.width)},{format_integer(region.hstride)}>"
