"""Align16 instructions in terms of Align1 regions, and back.

Align16 works on rows of four channels. A 64-bit element takes two channels, so a row holds two.
"""

from __future__ import annotations

import itertools

import attrs

import ir
from gen9.machine.bits import FormatError
from gen9.machine.instruction import ArfKind, Instruction, Register, Source, sets_flag
from gen9.machine.opcodes import FORMS, MACRO_FUNCTIONS, Form
from ir.operands import PACKED, SCALAR

IDENTITY = (0, 1, 2, 3)
ALL_CHANNELS = 0xF
FIRST_MME = 2  # the accumulators from acc2 on are the math macros' registers
_DOT_PRODUCTS = frozenset({"dp2", "dp3", "dp4", "dph"})
_REGIONS = (
    SCALAR,
    PACKED,
    *itertools.starmap(ir.Region, itertools.product((0, 1, 2, 4, 8, 16, 32), (2, 4), (0, 1, 2))),
)


def is_macro(inst: Instruction) -> bool:
    """Whether an instruction is a math macro, whose swizzles and mask name `mme` registers."""
    return inst.opcode == "madm" or inst.function in MACRO_FUNCTIONS


def uses_channel(inst: Instruction) -> bool:
    """Whether it matters which channel runs an instruction: for its mask bit, or for a flag's."""
    return not inst.no_mask or inst.predicate is not None or sets_flag(inst)


def mme_number(register: Register) -> int:
    """The number of a macro's `mme` register, from the write mask or the swizzle's first half."""
    x, y, _, _ = register.swizzle or (register.write_mask or 0, 0, 0, 0)
    return x | y << 2


def _saved_mme(register: Register) -> Register | None:
    """The `mme` register that a context save or restore means, if this operand is one.

    Such code reaches each of them as acc2, with the number apart.
    """
    if (register.arf, register.number) != (ArfKind.acc, FIRST_MME):
        return None
    number = FIRST_MME + mme_number(register)
    return attrs.evolve(register, number=number, region=PACKED, swizzle=None, write_mask=None)


def as_align1(instruction: Instruction) -> Instruction | None:
    """The same work without swizzles or a write mask, or None if Align1 cannot say it.

    A math macro loses its `mme` numbers.
    """
    inst = instruction
    if not inst.align16:
        return inst
    if inst.predicate in ("x", "y", "z", "w"):
        return None
    lanes, dst = range(inst.exec_size), inst.destination
    dst = dst and (_saved_mme(dst) or dst)
    if dst is not None and dst.write_mask is not None:
        if not is_macro(inst) and dst.write_mask != ALL_CHANNELS:
            written = _written_lanes(inst, dst.type, dst.write_mask)
            if written is None:
                return None
            lanes = written
        dst = attrs.evolve(dst, offset=dst.offset + lanes[0] * dst.type.size, write_mask=None)
    sources = [_source(inst, source, lanes) for source in inst.sources]
    if None in sources:
        return None
    return attrs.evolve(
        inst,
        align16=False,
        exec_size=len(lanes),
        destination=dst,
        sources=tuple(source for source in sources if source is not None),
    )


def _row_length(type: ir.Type) -> int:
    return 2 if type.size == 8 else 4


def _mask_of(lane: int, type: ir.Type) -> int:
    return 0b11 << 2 * lane if type.size == 8 else 1 << lane


def _written_lanes(inst: Instruction, type: ir.Type, mask: int) -> range | None:
    """The one lane that a write mask picks, if it does. That is how three sources spell SIMD1."""
    row = _row_length(type)
    if inst.exec_size > row or inst.opcode in _DOT_PRODUCTS:
        return None
    lanes = (lane for lane in range(inst.exec_size) if mask == _mask_of(lane, type))
    return next((range(lane, lane + 1) for lane in lanes), None)


def _source(inst: Instruction, source: Source, lanes: range) -> Source | None:
    if not isinstance(source, Register):
        return source if isinstance(source, ir.Imm) or lanes[0] == 0 else None
    if source.swizzle is None:
        return source
    if source.per_row:
        return None
    if saved := _saved_mme(source):
        return saved
    ternary = FORMS.get(inst.opcode) is Form.TERNARY
    if ternary and source.region == SCALAR:
        return attrs.evolve(source, swizzle=None)
    row = _row_length(source.type)
    picks: tuple[int, ...] = IDENTITY if is_macro(inst) else source.swizzle
    if row == 2:
        if not {picks[:2], picks[2:]} <= {(0, 1), (2, 3)}:
            return None
        picks = (picks[0] // 2, picks[2] // 2)
    vstride = row if ternary else source.region.vstride
    if ternary and row == 2 and picks[0] == picks[1]:
        vstride = 0  # as Intel's tools read it; it is so only for one row, and a rule sees to that
    elements = [lane // row * vstride + picks[lane % row] for lane in lanes]
    first = elements[0]
    for region in _REGIONS:
        if all(first + region.element(n) == element for n, element in enumerate(elements)):
            offset = source.offset + first * source.type.size
            return attrs.evolve(source, offset=offset, region=region, swizzle=None)
    return None


def ternary_as_align16(inst: Instruction) -> Instruction:
    """How the hardware spells a three-source instruction that is written with Align1 regions."""
    if is_macro(inst):
        raise FormatError("madm needs align16, with its mme numbers as swizzles and write mask")
    exec_size, dst = inst.exec_size, inst.destination
    if exec_size == 1 and dst is not None:
        exec_size = _row_length(dst.type)
        lane = dst.offset // dst.type.size % exec_size
        offset = dst.offset - lane * dst.type.size
        dst = attrs.evolve(dst, offset=offset, write_mask=_mask_of(lane, dst.type))
    sources = tuple(_ternary_source(source, inst.exec_size) for source in inst.sources)
    return attrs.evolve(inst, align16=True, exec_size=exec_size, destination=dst, sources=sources)


def _ternary_source(source: Source, exec_size: int) -> Source:
    if not isinstance(source, Register):
        return source
    elements = [source.region.element(lane) for lane in range(exec_size)]
    if any(elements):
        return attrs.evolve(source, region=PACKED) if elements == [*range(exec_size)] else source
    if source.type.size < 8:
        return attrs.evolve(source, region=SCALAR)
    upper = source.offset & 8
    swizzle = (2, 3, 2, 3) if upper else (0, 1, 0, 1)
    return attrs.evolve(source, offset=source.offset - upper, region=PACKED, swizzle=swizzle)
