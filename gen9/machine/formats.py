"""The instruction formats: every bit field, for both the decoder and the encoder."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import attrs

import ir
from gen9.machine.bits import Field, Part, check_disjoint, switch
from gen9.machine.instruction import ArfKind
from gen9.machine.opcodes import MATH_FUNCTIONS, OPCODES

ARF, GRF, IMMEDIATE = "ARF", "GRF", "immediate"
PER_ROW = "per row"

_FILES = {0: ARF, 1: GRF, 3: IMMEDIATE}
_INTEGERS = (ir.u32, ir.i32, ir.u16, ir.i16)
_REGISTER_TYPES = (*_INTEGERS, ir.u8, ir.i8, ir.f64, ir.f32, ir.u64, ir.i64, ir.f16)
_IMMEDIATE_TYPES = (*_INTEGERS, "uv", "vf", "v", ir.f32, ir.u64, ir.i64, ir.f64, ir.f16)
_TERNARY_TYPES = (ir.f32, ir.i32, ir.u32, ir.f64, ir.f16)
_STRIDES = (0, 1, 2, 4)
_VERTICAL_STRIDES = (0, 1, 2, 4, 8, 16, 32)
_SWIZZLES = [(code & 3, code >> 2 & 3, code >> 4 & 3, code >> 6) for code in range(256)]
_ARFS = {kind << 4 | number: (kind, number) for kind in ArfKind for number in range(16)}
_GROUPS = [f"{test}{size}h" for size in (2, 4, 8, 16, 32) for test in ("any", "all")]

# The header.
OPCODE = Field("opcode", (6, 0), values=OPCODES)
ALIGN16 = switch("access mode", 8)
CHANNEL_OFFSET = Field("channel offset", (13, 11), unit=4)
THREAD_CONTROL = Field("thread control", (15, 14), values=(None, "Atomic", "Switch"))
PREDICATE = {  # by ALIGN16
    False: Field("predicate", (19, 16), values=(None, "", "anyv", "allv", *_GROUPS)),
    True: Field("predicate", (19, 16), values=(None, "", *"xyzw", "any4h", "all4h")),
}
PREDICATE_INVERTED = switch("predicate inversion", 20)
EXEC_SIZE = Field("execution size", (23, 21), values=(1, 2, 4, 8, 16, 32))
COMPACTED = switch("compaction", 29)
SATURATE = switch("saturation", 31)
FLAG = Field("flag", (33, 32), values=[ir.PhysicalFlag(n >> 1, n & 1) for n in range(4)])
NO_MASK = switch("NoMask", 34)
OPTIONS = (switch("NoDDClr", 9), switch("NoDDChk", 10), switch("Breakpoint", 30))

# The header's two slots, whose meaning depends on the opcode.
CONDITION = Field(
    "condition",
    (27, 24),
    values={0: None, 1: "eq", 2: "ne", 3: "gt", 4: "ge", 5: "lt", 6: "le", 8: "ov", 9: "un"},
)
FUNCTION = Field("math function", (27, 24), values=MATH_FUNCTIONS)
UNIT = Field("shared function", (27, 24))
WRITES_ACCUMULATOR = switch("AccWrEn", 28)
BRANCH_CONTROL = switch("branch control", 28)
NO_SOURCE_DEPENDENCY = switch("NoSrcDepSet", 28)


@attrs.frozen
class OperandFields:
    """The fields that say where a register operand starts.

    With no `file` it is a general register, and with no `type` it holds dwords.
    """

    name: str
    file: Field | None
    type: Field | None
    indirect: Field
    number: Field
    arf: Field
    offset: Field
    address: Field
    address_offset: Field

    def variants(self) -> list[Part]:
        common = (self.file, self.type, self.indirect)
        return [
            (common, self.number, self.offset),
            (common, self.arf, self.offset),
            (common, self.address, self.address_offset),
        ]


def _place(
    name: str, file: Field | None, type: Field | None, low: int, sign: int, *, unit: int
) -> OperandFields:
    """The fields of an operand whose offset counts in steps of `unit` bytes.

    An Align1 operand counts bytes; the others count 16 bytes and leave four bits free.
    """
    first = low if unit == 1 else low + 4
    return OperandFields(
        name,
        file,
        type,
        switch(f"{name} address mode", low + 15),
        Field(f"{name} register", (low + 12, low + 5)),
        Field(f"{name} architecture register", (low + 12, low + 5), values=_ARFS),
        Field(f"{name} byte offset", (low + 4, first), unit=unit),
        Field(f"{name} address register", (low + 12, low + 9)),
        Field(f"{name} address offset", sign, (low + 8, first), unit=unit, signed=True),
    )


def _places(name: str, file: Field, type: Field, low: int, sign: int) -> dict[bool, OperandFields]:
    return {
        False: _place(name, file, type, low, sign, unit=1),
        True: _place(name, file, type, low, sign, unit=16),
    }


_DST_FILE = Field("dst register file", (36, 35), values=(ARF, GRF))
_DST_TYPE = Field("dst type", (40, 37), values=_REGISTER_TYPES)
DST = _places("dst", _DST_FILE, _DST_TYPE, 48, 47)  # by ALIGN16
DST_STRIDE = Field("dst stride", (62, 61), values=_STRIDES)
WRITE_MASK = Field("dst write mask", (51, 48))


class SourceFields:
    """The fields of a source, in an instruction that has one or two."""

    def __init__(self, name: str, *, file: int, low: int, sign: int) -> None:
        self.name = name
        self.file = Field(f"{name} register file", (file + 1, file), values=_FILES)
        type_bits = (file + 5, file + 2)
        self.type = Field(f"{name} type", type_bits, values=_REGISTER_TYPES)
        self.immediate_type = Field(f"{name} immediate type", type_bits, values=_IMMEDIATE_TYPES)
        self.place = _places(name, self.file, self.type, low, sign)  # by ALIGN16
        self.absolute = switch(f"{name} abs", low + 13)
        self.negate = switch(f"{name} negation", low + 14)
        self.hstride = Field(f"{name} horizontal stride", (low + 17, low + 16), values=_STRIDES)
        self.width = Field(f"{name} width", (low + 20, low + 18), values=(1, 2, 4, 8, 16))
        self.vstride = Field(
            f"{name} vertical stride",
            (low + 24, low + 21),
            values={**dict(enumerate(_VERTICAL_STRIDES)), 15: PER_ROW},
        )
        self.swizzle = Field(
            f"{name} swizzle", (low + 19, low + 16), (low + 3, low), values=_SWIZZLES
        )

    def variants(self, align16: bool) -> list[Part]:
        shape = self.swizzle if align16 else (self.width, self.hstride)
        rest = (self.absolute, self.negate, self.vstride, shape)
        return [(place, rest) for place in self.place[align16].variants()]


SRC0 = SourceFields("src0", file=41, low=64, sign=95)
SRC1 = SourceFields("src1", file=89, low=96, sign=121)
SOURCES = (SRC0, SRC1)
IMMEDIATES = {  # by size in bytes
    2: Field("16-bit immediate", (111, 96)),
    4: Field("32-bit immediate", (127, 96)),
    8: Field("64-bit immediate", (127, 64)),
}
IMMEDIATE_COPY = Field("copy of a 16-bit immediate", (127, 112))

JIP = Field("JIP", (127, 96), signed=True)
UIP = Field("UIP", (95, 64), signed=True)


class TernarySource(NamedTuple):
    register: Field
    offset: Field
    swizzle: Field
    replicate: Field
    absolute: Field
    negate: Field
    half: Field | None  # among floats, picks f16 over f32; src0 has TERNARY_SRC_TYPE itself


def _ternary_source(name: str, low: int, modifiers: int, half: int | None) -> TernarySource:
    return TernarySource(
        Field(f"{name} register", (low + 19, low + 12)),
        Field(f"{name} byte offset", (low + 11, low + 9), low + 20, unit=2),
        Field(f"{name} swizzle", (low + 8, low + 1), values=_SWIZZLES),
        switch(f"{name} replication", low),
        switch(f"{name} abs", modifiers),
        switch(f"{name} negation", modifiers + 1),
        None if half is None else Field(f"{name} type", half, values=(ir.f32, ir.f16)),
    )


TERNARY_SRC_TYPE = Field("src0 type", (45, 43), values=_TERNARY_TYPES)
TERNARY_DST_TYPE = Field("dst type", (48, 46), values=_TERNARY_TYPES)
TERNARY_WRITE_MASK = Field("dst write mask", (52, 49))
TERNARY_DST_OFFSET = Field("dst byte offset", (55, 53), unit=4)
TERNARY_DST_REGISTER = Field("dst register", (63, 56))
TERNARY_SOURCES = (
    _ternary_source("src0", 64, 37, None),
    _ternary_source("src1", 85, 39, 36),
    _ternary_source("src2", 106, 41, 35),
)

END_OF_THREAD = switch("EOT", 127)
EXTENDED_EOT_BIT = 0x20  # where the extended descriptor shows END_OF_THREAD
DESCRIPTOR = Field("descriptor", (126, 96))


class SendFields(NamedTuple):
    destination: OperandFields
    payload: OperandFields
    descriptor_in_a0: Field
    extended_high: Field  # bits 31:16 of the extended descriptor


SEND = SendFields(
    DST[True],
    SRC0.place[True],
    Field("descriptor's register file", (90, 89), values={0: True, 3: False}),
    Field("extended descriptor", (94, 91), (88, 85), (83, 80), (67, 64)),
)
SPLIT_SEND = SendFields(
    _place("dst", Field("dst register file", 35, values=(ARF, GRF)), _DST_TYPE, 48, 62, unit=16),
    _place("src0", None, None, 64, 78, unit=16),
    switch("descriptor's register file", 77),
    Field("extended descriptor", (95, 80)),
)
SECOND_FILE = Field("src1 register file", 36, values=(ARF, GRF))
SECOND_REGISTER = Field("src1 register", (51, 44))
SECOND_ARF = Field("src1 architecture register", (51, 44), values=_ARFS)
SECOND_LENGTH = Field("src1 length", (67, 64))  # bits 9:6 of the extended descriptor
EXTENDED_IN_A0 = switch("extended descriptor's register file", 61)
EXTENDED_ADDRESS = Field("extended descriptor's address register", (82, 80))


def _check(*choices: list[Part]) -> None:
    """Checks that no fields overlap, whichever one is taken from each list."""
    for first, second in itertools.combinations([[_HEADER], *choices], 2):
        for pair in itertools.product(first, second):
            check_disjoint(pair)


_HEADER: Part = (
    (OPCODE, ALIGN16, CHANNEL_OFFSET, THREAD_CONTROL, PREDICATE[False], PREDICATE_INVERTED),
    (EXEC_SIZE, COMPACTED, SATURATE, FLAG, NO_MASK, OPTIONS, CONDITION, WRITES_ACCUMULATOR),
)
for _align16, _shape in ((False, DST_STRIDE), (True, WRITE_MASK)):
    _dst: list[Part] = [(place, _shape) for place in DST[_align16].variants()]
    _short: Part = (SRC1.file, SRC1.immediate_type, IMMEDIATES[2], IMMEDIATE_COPY)
    _check(_dst, SRC0.variants(_align16), [*SRC1.variants(_align16), _short])
    _check(_dst, [(SRC0.file, SRC0.immediate_type)], [*IMMEDIATES.values(), (JIP, UIP)])
_check(
    [(TERNARY_DST_TYPE, TERNARY_WRITE_MASK, TERNARY_DST_OFFSET, TERNARY_DST_REGISTER)],
    [(TERNARY_SRC_TYPE, TERNARY_SOURCES)],
)
_check(
    SEND.destination.variants(),
    SEND.payload.variants(),
    [(SEND.descriptor_in_a0, SEND.extended_high, DESCRIPTOR, END_OF_THREAD)],
)
_check(
    SPLIT_SEND.destination.variants(),
    SPLIT_SEND.payload.variants(),
    [(SECOND_FILE, SECOND_REGISTER), (SECOND_FILE, SECOND_ARF)],
    [(SPLIT_SEND.extended_high, SECOND_LENGTH), EXTENDED_ADDRESS],
    [(SPLIT_SEND.descriptor_in_a0, EXTENDED_IN_A0, DESCRIPTOR, END_OF_THREAD)],
)
