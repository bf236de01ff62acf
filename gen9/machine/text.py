"""The disassembler, which writes the syntax of Intel's assembler, `iga64`."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator

import attrs

import ir
from gen9.machine.align1 import FIRST_MME, as_align1, is_macro, mme_number
from gen9.machine.codec import checked_code, decode_by_offset
from gen9.machine.instruction import ArfKind, Instruction, Register, Send, Source, VectorImm
from gen9.machine.messages import explain
from gen9.machine.opcodes import FORMS, LOGIC, Form
from ir.operands import PACKED, SCALAR

_WITH_BRANCH_CONTROL = frozenset({"if", "else", "goto"})
_WITHOUT_CHANNELS = frozenset({"jmpi", "wait", "nop", "illegal"})
_PREFIX_COLUMNS, _MNEMONIC_COLUMNS, _OPERAND_COLUMNS = 9, 27, 19

# fmt: off
TYPE_NAMES = {
    ir.u8: "ub", ir.i8: "b", ir.u16: "uw", ir.i16: "w", ir.f16: "hf", ir.u32: "ud", ir.i32: "d",
    ir.f32: "f", ir.u64: "uq", ir.i64: "q", ir.f64: "df",
}
# fmt: on
_UNNUMBERED = (ArfKind.null, ArfKind.ce, ArfKind.sp, ArfKind.ip)
_UNDIVIDED = (ArfKind.null, ArfKind.ce, ArfKind.ip)
_NO_MME = 8
_SMALLEST_NORMAL = {ir.f16: 2.0**-14, ir.f32: 2.0**-126, ir.f64: 2.0**-1022}


@attrs.frozen
class Line:
    """One instruction of a listing. `prefix` is its predicate and NoMask."""

    offset: int
    instruction: Instruction
    prefix: str
    mnemonic: str
    operands: tuple[str, ...]
    comment: str

    @property
    def text(self) -> str:
        """The line without its comment."""
        return " ".join(filter(None, (self.prefix, self.mnemonic, *self.operands)))

    def __str__(self) -> str:
        return f"{self.text} // {self.comment}" if self.comment else self.text

    def in_columns(self) -> str:
        head = f"{self.prefix:{_PREFIX_COLUMNS}} {self.mnemonic}"
        cells = [head.ljust(_PREFIX_COLUMNS + _MNEMONIC_COLUMNS)]
        cells += [operand.ljust(_OPERAND_COLUMNS) for operand in self.operands]
        text = " ".join(cells).rstrip()
        return f"{text}  // {self.comment}" if self.comment else text


def disassemble(code: bytes) -> str:
    """Gen9 machine code as text that `iga64` assembles. A comment explains each message.

    Label `Ln` stands at byte n. Raises `ir.ParseError` for bytes that are no instruction.
    """
    code = checked_code(code)
    lines = listing(code)
    targets = {line.offset + jump for line in lines for jump in _jumps(line.instruction)}
    text = []
    for line in lines:
        if line.offset in targets:
            text.append(f"L{line.offset}:\n")
        text.append(line.in_columns() + "\n")
    if len(code) in targets:
        text.append(f"L{len(code)}:\n")
    return "".join(text)


def listing(code: bytes) -> list[Line]:
    """A line for each instruction. A branch whose target is no instruction keeps its number."""
    code = checked_code(code)
    instructions = decode_by_offset(code)
    labels = {*instructions, len(code)}
    return [_line(inst, at, labels) for at, inst in instructions.items()]


def format_instruction(instruction: Instruction, offset: int) -> str:
    """The line of text for an instruction at a byte offset."""
    return str(_line(instruction, offset, range(1 << 32)))


def _jumps(inst: Instruction) -> list[int]:
    return [jump for jump in (inst.jip, inst.uip) if jump is not None]


def _line(inst: Instruction, offset: int, labels: Container[int]) -> Line:
    notes = [explain(inst)] if inst.send else []
    shown = inst if is_macro(inst) else as_align1(inst)
    if shown is None:
        shown = _without_swizzles(inst)
        operands = " ".join(map(_align16_operand_text, _registers(inst)))
        notes.append(f"in Align16, which this syntax cannot show: {operands}")
    notes += [
        f"{_name(register)} is used from byte {register.offset}"
        for register in _registers(shown)
        if register.address is None and register.offset % _step(shown, register)
    ]
    texts = list(_operands(shown))
    if texts and shown.destination and shown.saturate:
        texts[0] = f"(sat){texts[0]}"
    texts += [
        f"L{offset + jump}" if offset + jump in labels else str(jump) for jump in _jumps(inst)
    ]
    flags = {"AccWrEn": inst.writes_accumulator, "Compacted": inst.compacted}
    flags["EOT"] = inst.send is not None and inst.send.end_of_thread
    if options := sorted({*inst.options, *(name for name, is_set in flags.items() if is_set)}):
        texts.append(f"{{{','.join(options)}}}")
    return Line(offset, inst, _prefix(shown), _mnemonic(shown), tuple(texts), "; ".join(notes))


def _registers(inst: Instruction) -> list[Register]:
    return [each for each in (inst.destination, *inst.sources) if isinstance(each, Register)]


def _step(inst: Instruction, register: Register) -> int:
    """The bytes in a step of a register's offset. The syntax can give only multiples of it."""
    return 32 if inst.send or is_macro(inst) else register.type.size


def _without_swizzles(inst: Instruction) -> Instruction:
    sources = tuple(
        attrs.evolve(source, region=PACKED)
        if isinstance(source, Register) and source.region != SCALAR
        else source
        for source in inst.sources
    )
    return attrs.evolve(inst, sources=sources)


def _flag(inst: Instruction) -> str:
    return f"f{inst.flag.register}.{inst.flag.half}"


def _prefix(inst: Instruction) -> str:
    parts = ["W"] if inst.no_mask else []
    if inst.predicate is not None:
        mode = f".{inst.predicate}" if inst.predicate else ""
        parts.append("~" * inst.predicate_inverted + _flag(inst) + mode)
    return f"({'&'.join(parts)})" if parts else ""


def _mnemonic(inst: Instruction) -> str:
    text = f"{inst.opcode}.{inst.function}" if inst.function else inst.opcode
    if inst.branch_control and inst.opcode in _WITH_BRANCH_CONTROL:
        text += ".b"
    if inst.opcode not in _WITHOUT_CHANNELS:
        text += f" ({inst.exec_size}|M{inst.channel_offset})"
    return f"{text} ({inst.condition}){_flag(inst)}" if inst.condition else text


def _operands(inst: Instruction) -> Iterator[str]:
    form = FORMS.get(inst.opcode)
    if inst.send:
        yield from _message_operands(inst, inst.send)
        return
    if dst := inst.destination:
        if form is Form.BRANCH:
            yield _start_text(dst)
        else:
            yield _macro_operand_text(dst) if is_macro(inst) else _destination_text(dst)
    for index, source in enumerate(inst.sources):
        if not isinstance(source, Register):
            yield str(source.bits) if form is Form.BRANCH else _immediate_text(source)
        elif form is Form.BRANCH:
            yield _start_text(source)
        elif is_macro(inst):
            yield _macro_operand_text(source)
        elif form is Form.TERNARY:
            yield _ternary_source_text(source, last=index == 2)
        else:
            yield _source_text(source, bitwise=inst.opcode in LOGIC)


def _message_operands(inst: Instruction, send: Send) -> Iterator[str]:
    for register in _registers(inst):
        implied = register.type is ir.u32 and register is not inst.destination
        yield _name(register) if implied else _with_type(_name(register), register)
    yield f"a0.{send.extended_address}" if send.extended is None else f"0x{send.extended:X}"
    yield "a0.0" if send.descriptor is None else f"0x{send.descriptor:08X}"


def _name(register: Register) -> str:
    """A register's name, such as `r5`, `acc0` or `r[a0.1,64]`."""
    kind, number = register.arf, register.number
    if register.address is not None:
        return f"r[a0.{register.address}{f',{register.offset}' if register.offset else ''}]"
    if kind is None:
        return f"r{number}"
    if kind is ArfKind.acc and number >= FIRST_MME:
        return f"mme{number - FIRST_MME}"
    return kind.name if kind in _UNNUMBERED and not number else f"{kind.name}{number}"


def _start_text(register: Register) -> str:
    """A register's name and its first element, such as `r5.2`."""
    if register.address is not None or (register.arf in _UNDIVIDED and not register.offset):
        return _name(register)
    return f"{_name(register)}.{register.offset // register.type.size}"


def _with_type(text: str, register: Register) -> str:
    return f"{text}:{TYPE_NAMES[register.type]}"


def _modifiers_text(register: Register, *, bitwise: bool = False) -> str:
    return ("~" if bitwise else "-") * register.negate + "(abs)" * register.absolute


def _destination_text(register: Register) -> str:
    return _with_type(f"{_start_text(register)}<{register.region.vstride}>", register)


def _source_text(operand: Source, *, bitwise: bool = False) -> str:
    if not isinstance(operand, Register):
        return _immediate_text(operand)
    region = operand.region
    rows = "" if operand.per_row else f"{region.vstride};"
    shape = f"<{rows}{region.width},{region.hstride}>"
    return _with_type(
        _modifiers_text(operand, bitwise=bitwise) + _start_text(operand) + shape, operand
    )


def _ternary_source_text(register: Register, *, last: bool) -> str:
    scalar, packed = ("<0>", "<1>") if last else ("<0;0>", "<2;1>")
    shape = scalar if register.region == SCALAR else packed
    return _with_type(_modifiers_text(register) + _start_text(register) + shape, register)


def _macro_operand_text(register: Register) -> str:
    number = mme_number(register)
    mme = "nomme" if number == _NO_MME else f"mme{number}"
    return _with_type(f"{_modifiers_text(register)}{_name(register)}.{mme}", register)


def _align16_operand_text(register: Register) -> str:
    """An Align16 operand in a spelling of our own, for comments, since `iga64` has none."""
    if register.swizzle is not None:
        channels = "".join("xyzw"[channel] for channel in register.swizzle)
        rows = "" if register.per_row else register.region.vstride
        return f"{_start_text(register)}<{rows}>.{channels}"
    mask = register.write_mask or 0
    channels = "".join(channel for n, channel in enumerate("xyzw") if mask >> n & 1)
    return f"{_start_text(register)}.{channels or 'none'}"


def _immediate_text(operand: ir.Imm | VectorImm) -> str:
    if isinstance(operand, VectorImm):
        return f"0x{operand.bits:X}:{operand.kind}"
    type = operand.type
    number = _decimal(operand) if type.is_float else str(operand.value) if type.is_signed else None
    return f"{number or f'0x{operand.bits:X}'}:{TYPE_NAMES[type]}"


def _decimal(operand: ir.Imm) -> str | None:
    """A short decimal that gives these bits, if there is one."""
    value = operand.value
    if math.isinf(value):
        return str(value)
    if math.isnan(value) or 0 < abs(value) < _SMALLEST_NORMAL[operand.type]:
        return None
    short = float(f"{value:.6g}")
    exact = short == value or (operand.type is ir.f32 and ir.f32.to_bits(short) == operand.bits)
    return repr(short) if exact else None
