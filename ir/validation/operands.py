"""Rules for one operand, wherever it stands."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ir.message import Message
from ir.opcode import Role
from ir.operands import (
    MAX_CHANNELS,
    Arf,
    ArfName,
    FlagImm,
    Format,
    Grf,
    Imm,
    Indirect,
    Null,
    Operand,
    PhysicalFlag,
    Register,
    Span,
    Surface,
    Symbol,
    VFlag,
    VReg,
)
from ir.validation.codes import Code
from ir.validation.context import Context
from ir.validation.registers import check_register, is_well_formed, storage
from ir.wording import count

REGISTERS = (VReg, Grf, Arf, Indirect)
TYPED = (*REGISTERS, Imm, Null)
_FLAGS = (VFlag, PhysicalFlag, FlagImm)
_FLAG_REGISTERS = {0: ArfName.f0, 1: ArfName.f1}


class _Kinds(NamedTuple):
    classes: tuple[type, ...]
    words: str


_VALUE = _Kinds((*REGISTERS, Imm), "a register or an immediate")
_IMMEDIATE = _Kinds((Imm,), "an immediate")
_KINDS = {
    Role.VALUE: _VALUE,
    Role.ANY: _VALUE,
    Role.INTEGER: _VALUE,
    Role.U32: _VALUE,
    Role.OFFSET: _VALUE,
    Role.FLAG: _Kinds(_FLAGS, "a flag, such as one that cmp sets"),
    Role.ITEM: _Kinds((*_VALUE.classes, *_FLAGS), "a register, an immediate or a flag"),
    Role.COMPONENT: _IMMEDIATE,
    Role.CONSTANT: _IMMEDIATE,
    Role.MEMORY: _Kinds((Symbol, Surface), "a buffer, an array, a uniform or a surface"),
    Role.BUFFER: _Kinds((Symbol, Surface), "a buffer or a surface"),
    Role.SURFACE: _Kinds((Surface,), "a surface"),
    Role.UNIFORM: _Kinds((Symbol,), "a uniform"),
    Role.FUNCTION: _Kinds((Symbol,), "a function"),
    Role.MESSAGE: _Kinds((Message,), "a message"),
    Role.FORMAT: _Kinds((Format,), "a format"),
    Role.NAME: _Kinds((Format,), "a name in quotes"),
    Role.SPAN: _Kinds((Span,), "a span"),
    Role.OPTIONAL_SPAN: _Kinds((Span, Null), "a span or null"),
}


def role_words(role: Role) -> str:
    return _KINDS[role].words


def check_source(
    context: Context,
    operand: Operand,
    role: Role,
    lanes: int,
    negate: bool = False,
    absolute: bool = False,
) -> bool:
    """Whether the operand is of a kind that the role takes. The flags allow source modifiers."""
    classes, words = _KINDS[role]
    if not isinstance(operand, classes):
        code = Code.CalleeNotFunction if role is Role.FUNCTION else Code.OperandKind
        context.fault(code, f"{context.show(operand)} stands where {words} belongs")
        return False
    if isinstance(operand, REGISTERS):
        check_register(context, operand, lanes)
        if operand.negate > negate or operand.absolute > absolute:
            modifier = "absolute" if operand.absolute > absolute else "negate"
            context.fault(
                Code.InvalidSourceModifier,
                f"{context.show(operand)} cannot take {modifier} here; apply it in a mov first",
            )
    elif isinstance(operand, Imm):
        if not 0 <= operand.bits <= operand.type.all_ones:
            context.fault(
                Code.InvalidImmediate,
                f"{operand.bits:#x} is not a bit pattern of {operand.type}; "
                "write ir.Imm.of(value, type)",
            )
    elif isinstance(operand, VFlag):
        _check_flag(context, operand)
    return True


def check_destination(context: Context, operand: Operand, role: Role, lanes: int) -> bool:
    """Whether the operand is of a kind that can take the role's result."""
    if isinstance(operand, Null):
        return True
    if isinstance(operand, Imm | FlagImm | Symbol | Surface | Message | Format):
        context.fault(Code.InvalidDestination, f"{context.show(operand)} cannot be written")
        return False
    classes, words = _KINDS[role]
    if not isinstance(operand, classes):
        words = "a register" if words == _VALUE.words else words
        context.fault(Code.OperandKind, f"{context.show(operand)} stands where {words} belongs")
        return False
    if isinstance(operand, REGISTERS):
        if reason := _why_unwritable(operand, lanes):
            context.fault(
                Code.InvalidDestination, f"{context.show(operand)} cannot be written: {reason}"
            )
        else:
            check_register(context, operand, lanes)
    elif isinstance(operand, VFlag):
        _check_flag(context, operand)
    return True


def _why_unwritable(operand: Register, lanes: int) -> str:
    region = operand.region
    if operand.negate or operand.absolute:
        return "negate and absolute apply only to sources"
    if isinstance(operand, Arf) and not operand.name.writable:
        return "it is read-only"
    if lanes > 1 and is_well_formed(region):
        if region.width != 1 or region.hstride != 0:
            return "a destination takes a plain stride, Region.stride(n)"
        if region.vstride == 0 and not (isinstance(operand, Indirect) and operand.per_row):
            return f"at stride 0, all {lanes} lanes would write one element"
    return ""


def _check_flag(context: Context, flag: VFlag) -> None:
    flags = context.program.flag_count
    if flags >= 0 and not 0 <= flag.index < flags:
        context.fault(
            Code.UnknownFlag,
            f"{context.show(flag)} is not declared; the program has {count(flags, 'flag')}",
        )


def repeated(
    context: Context, destinations: Sequence[Operand], lanes: int, channel_offset: int = 0
) -> Iterator[Operand]:
    """Each destination that shares a byte with an earlier one."""
    if len({d.index for d in destinations if isinstance(d, VReg)}) == len(destinations):
        return
    taken: set[Hashable] = set()
    for destination in destinations:
        cells = _cells(context, destination, lanes, channel_offset)
        if not taken.isdisjoint(cells):
            yield destination
        taken.update(cells)


def _cells(context: Context, operand: Operand, lanes: int, channel: int) -> Sequence[Hashable]:
    if isinstance(operand, VFlag | Indirect):
        return [operand]
    if isinstance(operand, PhysicalFlag):
        owner: Hashable = _FLAG_REGISTERS.get(operand.register, operand)
        first = operand.half * MAX_CHANNELS // 2 + channel
        return [(owner, bit // 8) for bit in range(first, first + lanes)]
    if isinstance(operand, VReg | Grf | Arf) and is_well_formed(operand.region):
        owner, start = storage(context, operand)
        size = operand.type.size
        starts = (start + operand.region.element(lane) * size for lane in range(lanes))
        return [(owner, element + byte) for element in starts for byte in range(size)]
    return []
