"""Machine code in the syntax of Intel's assembler, `iga64`."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator

import attrs

import ir
from gen9.machine import operand_text as spell
from gen9.machine.align1 import as_align1, is_macro
from gen9.machine.codec import checked_code, decode
from gen9.machine.instruction import Instruction, Register, Send
from gen9.machine.messages import explain
from gen9.machine.opcodes import FORMS, Form
from ir.operands import PACKED, SCALAR

_BITWISE = frozenset({"and", "or", "xor", "not"})
_WITH_BRANCH_CONTROL = frozenset({"if", "else", "goto"})
_WITHOUT_CHANNELS = frozenset({"jmpi", "wait", "nop", "illegal"})
_PREFIX_COLUMNS, _MNEMONIC_COLUMNS, _OPERAND_COLUMNS = 9, 27, 19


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
        """Without the comment."""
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
    """A branch whose target is no instruction keeps its offset as a number."""
    instructions = decode(code)
    offsets = list(itertools.accumulate((inst.size for inst in instructions), initial=0))
    labels = set(offsets)
    return [_line(inst, at, labels) for inst, at in zip(instructions, offsets, strict=False)]


def format_instruction(instruction: Instruction, offset: int) -> str:
    """One line, for an instruction at a byte offset."""
    return str(_line(instruction, offset, range(1 << 32)))


def _jumps(inst: Instruction) -> list[int]:
    return [jump for jump in (inst.jip, inst.uip) if jump is not None]


def _line(inst: Instruction, offset: int, labels: Container[int]) -> Line:
    notes = [explain(inst)] if inst.send else []
    shown = inst if is_macro(inst) else as_align1(inst)
    if shown is None:
        shown = _without_swizzles(inst)
        operands = " ".join(map(spell.align16_operand, _registers(inst)))
        notes.append(f"in Align16, which this syntax cannot show: {operands}")
    notes += [
        f"{spell.name(register)} is used from byte {register.offset}"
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
    """The syntax can only give offsets that are multiples of this."""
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
            yield spell.start(dst)
        else:
            yield spell.macro_operand(dst) if is_macro(inst) else spell.destination(dst)
    for index, source in enumerate(inst.sources):
        if not isinstance(source, Register):
            yield str(source.bits) if form is Form.BRANCH else spell.immediate(source)
        elif form is Form.BRANCH:
            yield spell.start(source)
        elif is_macro(inst):
            yield spell.macro_operand(source)
        elif form is Form.TERNARY:
            yield spell.ternary_source(source, last=index == 2)
        else:
            yield spell.source(source, bitwise=inst.opcode in _BITWISE)


def _message_operands(inst: Instruction, send: Send) -> Iterator[str]:
    for register in _registers(inst):
        implied = register.type is ir.u32 and register is not inst.destination
        yield spell.name(register) if implied else spell.typed(spell.name(register), register)
    yield f"a0.{send.extended_address}" if send.extended is None else f"0x{send.extended:X}"
    yield "a0.0" if send.descriptor is None else f"0x{send.descriptor:08X}"
