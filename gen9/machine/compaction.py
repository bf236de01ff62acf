"""Compacted instructions: each field of the 8-byte form stands for bits of the 16-byte form."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from gen9.machine import formats
from gen9.machine.bits import Field, FormatError, Span, check_disjoint
from gen9.machine.opcodes import FORMS, Form

# The hardware's tables.
# fmt: off
_CONTROLS = (
    0x00002, 0x04000, 0x04001, 0x04002, 0x04003, 0x04004, 0x04005, 0x04007,
    0x04008, 0x04009, 0x0400D, 0x06000, 0x06001, 0x06002, 0x06003, 0x06004,
    0x06005, 0x06007, 0x06009, 0x0600D, 0x06010, 0x06100, 0x08000, 0x08002,
    0x08004, 0x08100, 0x16000, 0x16010, 0x18000, 0x18100, 0x28000, 0x28100,
)
_TYPES = (
    0x40001, 0x40040, 0x40041, 0x400C1, 0x4015D, 0x405DD, 0x40741, 0x40745,
    0x4075D, 0x41041, 0x43040, 0x43041, 0x45145, 0x47144, 0x47145, 0x5C75D,
    0x5D71D, 0x5D75C, 0x5D75D, 0x5F75C, 0x0040C, 0x4005D, 0x40145, 0x41040,
    0x45144, 0x47104, 0x49209, 0x5775D, 0x5F75D, 0x4F34C, 0x49248, 0x4B248,
)
_OFFSETS = (
    0x0000, 0x0001, 0x0008, 0x000F, 0x0010, 0x0080, 0x0100, 0x0180,
    0x0200, 0x0210, 0x0280, 0x1000, 0x1001, 0x1081, 0x1082, 0x1083,
    0x1084, 0x1087, 0x1088, 0x108E, 0x108F, 0x1180, 0x11E8, 0x2000,
    0x2180, 0x3000, 0x3C87, 0x4000, 0x5000, 0x6000, 0x7000, 0x701C,
)
_REGIONS = (
    0x000, 0x002, 0x010, 0x012, 0x018, 0x020, 0x028, 0x048,
    0x050, 0x070, 0x078, 0x300, 0x302, 0x308, 0x310, 0x312,
    0x320, 0x328, 0x338, 0x340, 0x342, 0x348, 0x350, 0x360,
    0x368, 0x370, 0x371, 0x378, 0x468, 0x469, 0x46A, 0x588,
)
_TERNARY_CONTROLS = (
    0x806001, 0x006001, 0x008001, 0x008021,
)
_TERNARY_OPERANDS = (
    0x7272720F000, 0x7272720F002, 0x7272720F008, 0x7272720F020,
)
# fmt: on


class _Link:
    """Bits of the short form, and the bits of the full form that they copy or look up."""

    def __init__(
        self, name: str, short: Sequence[Span], full: Sequence[Span], table: Sequence[int] = ()
    ) -> None:
        self.short = Field(name, *short)
        self.full = Field(name, *full)
        self._table = table

    @functools.cached_property
    def _words(self) -> list[int]:
        codes = self._table or range(1 << self.short.width)
        return [self.full.spread(code) for code in codes]

    @functools.cached_property
    def _codes(self) -> dict[int, int]:
        return {word: code for code, word in reversed(list(enumerate(self._words)))}

    def expand(self, short: int) -> int:
        return self._words[self.short.code(short)]

    def compact(self, word: int, free: int) -> int:
        wanted = word & self.full.mask
        code = self._codes.get(wanted)
        if code is None and free & self.full.mask:
            code = next(
                (n for n, row in enumerate(self._words) if not (row ^ wanted) & ~free), None
            )
        if code is None:
            raise FormatError(f"no compacted form has its {self.full.name}")
        return self.short.spread(code)


def _form(*links: _Link) -> tuple[_Link, ...]:
    check_disjoint(formats.COMPACTED, [link.short for link in links])
    check_disjoint(formats.COMPACTED, [link.full for link in links])
    return links


_OPCODE = _Link("opcode", [(6, 0)], [(6, 0)])
_FILES_AND_TYPES = _Link("types", [(17, 13)], [(63, 61), (94, 89), (46, 35)], _TYPES)
_COMMON = (
    _OPCODE,
    _Link("Breakpoint", [7], [30]),
    _Link("controls", [(12, 8)], [(33, 31), (23, 12), (10, 9), 34, 8], _CONTROLS),
    _FILES_AND_TYPES,
    _Link("AccWrEn", [23], [28]),
    _Link("condition", [(27, 24)], [(27, 24)]),
    _Link("src0 region and modifiers", [(34, 30)], [(88, 77)], _REGIONS),
    _Link("dst register", [(47, 40)], [(60, 53)]),
    _Link("src0 register", [(55, 48)], [(76, 69)]),
)
_WITH_REGISTERS = _form(
    *_COMMON,
    _Link("byte offsets", [(22, 18)], [(100, 96), (68, 64), (52, 48)], _OFFSETS),
    _Link("src1 region and modifiers", [(39, 35)], [(120, 109)], _REGIONS),
    _Link("src1 register", [(63, 56)], [(108, 101)]),
)
_WITH_IMMEDIATE = _form(
    *_COMMON,
    _Link("byte offsets", [(22, 18)], [(68, 64), (52, 48)], _OFFSETS),
    _Link("immediate", [(63, 56)], [(103, 96)]),
    _Link("immediate", [(39, 35)], [(127, 104)], [*range(16), *range(-16, 0)]),
)
_TERNARY = _form(
    _OPCODE,
    _Link("controls", [(9, 8)], [(36, 32), (28, 8)], _TERNARY_CONTROLS),
    _Link(
        "types, swizzles and modifiers",
        [(11, 10)],
        [(126, 125), (105, 104), (84, 83), (114, 107), (93, 86), (72, 65), (55, 37)],
        _TERNARY_OPERANDS,
    ),
    _Link("dst register", [(18, 12)], [(62, 56)]),
    _Link("Breakpoint and saturation", [(31, 30)], [(31, 30)]),
    _Link("replication", [(33, 32), 28], [106, 85, 64]),
    _Link("byte offsets", [(42, 34)], [(117, 115), (96, 94), (75, 73)]),
    _Link("src0 register", [(49, 43)], [(82, 76)]),
    _Link("src1 register", [(56, 50)], [(103, 97)]),
    _Link("src2 register", [(63, 57)], [(124, 118)]),
)


def _links(word: int) -> tuple[_Link, ...]:
    """The form that a word's opcode and register files choose."""
    if FORMS[formats.OPCODE.read(word)] is Form.TERNARY:
        return _TERNARY
    files = [source.file for source in formats.SOURCES]
    if any(word & file.mask == file.holding(formats.IMMEDIATE) for file in files):
        return _WITH_IMMEDIATE
    return _WITH_REGISTERS


def expand(short: int) -> int:
    """The 128 bits that a compacted instruction stands for."""
    word = 0
    for link in _links(_OPCODE.expand(short) | _FILES_AND_TYPES.expand(short)):
        word |= link.expand(short)
    return word


def compact(word: int, meaningful: int) -> int:
    """The 64 bits that stand for an instruction. Raises FormatError if there are none."""
    free = formats.SRC1.place[False].offset.mask & ~meaningful  # if there is only one source
    short = formats.COMPACTED.mask
    for link in _links(word):
        short |= link.compact(word, free)
    if (expand(short) ^ word) & ~free:
        raise FormatError("it sets bits that the compacted form lacks")
    return short


def copied_bit(word: int, bit: int) -> int:
    """The bit of the compacted form of `word` that copies this bit of a register's number."""
    return next(link.compact(bit, 0) for link in _links(word) if link.full.mask & bit)
