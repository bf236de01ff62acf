"""Decides where each register and flag lives, from the bytes that the operands may touch."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from gen9.compiler.virtualize.memories import Memories
from gen9.compiler.virtualize.moves import at_entry, clear, temporary
from gen9.machine.instruction import GRF_BYTES
from ir.analysis.lanes import LaneVariables, is_plain
from ir.instruction import Predicate, PredicateMode
from ir.operands import (
    PACKED,
    Arf,
    ArfName,
    Flag,
    FlagImm,
    Grf,
    Imm,
    Indirect,
    Operand,
    PhysicalFlag,
    Span,
    Symbol,
    VFlag,
    VReg,
)
from ir.passes.editor import Editor
from ir.program import Program
from ir.types import Type, u32
from ir.validation.operands import extent

Owner: TypeAlias = int | str  # a virtual register's index, or the name of a physical file
_GENERAL_FILE = "r"
_FLAG_BYTES = 4

Storage: TypeAlias = VReg | Symbol  # a register of raw bytes, or a per-thread array
_LARGEST_IN_REGISTERS = 512  # bytes; the allocator needs room for an instruction's other operands
_LARGEST_ELEMENT = 8


class Use(NamedTuple):
    """A range of bytes that an operand may touch."""

    owner: Owner
    start: int
    end: int
    regular: bool = False  # each enabled lane has its own element
    type: Type | None = None  # of a regular one; None is a flag
    indirect: bool = False


def locate(operand: VReg | Grf | Arf | PhysicalFlag) -> tuple[Owner, int]:
    """The register or the file that an operand lies in, and its first byte there."""
    if isinstance(operand, VReg):
        return operand.index, operand.offset
    if isinstance(operand, Grf):
        return _GENERAL_FILE, operand.number * GRF_BYTES + operand.offset
    if isinstance(operand, PhysicalFlag):
        return f"f{operand.register}", 2 * operand.half
    if operand.name is ArfName.acc1:
        return ArfName.acc0.name, ArfName.acc0.size + operand.offset
    return operand.name.name, operand.offset


def uses(program: Program, *, virtual: bool = False) -> Iterator[Use]:
    """Yields the uses of physical registers and flags and, if asked, of virtual registers."""
    kinds = (Grf, Arf, Indirect, PhysicalFlag, Span, *[VReg] * virtual)
    width = program.width
    for block in program.blocks:
        assert block.terminator is not None
        for operand in (*block.parameters, *block.terminator.reads()):
            if isinstance(operand, kinds):
                yield from _uses(program, operand, width, plain=False)
        for instruction in block.instructions:
            for operand in (*instruction.reads(), *instruction.writes()):
                if isinstance(operand, kinds):
                    plain = is_plain(instruction, width)
                    plain &= not _crosses_lanes(instruction.predicate, operand)
                    for use in _uses(program, operand, instruction.exec_size, plain):
                        if virtual or isinstance(use.owner, str):
                            yield use


def _crosses_lanes(predicate: Predicate | None, operand: object) -> bool:
    return bool(
        predicate and predicate.flag is operand and predicate.mode is not PredicateMode.lane
    )


def _uses(program: Program, operand: Operand, lanes: int, plain: bool) -> Iterator[Use]:
    if isinstance(operand, Indirect):
        yield Use(_GENERAL_FILE, 0, program.device.grf_count * GRF_BYTES, indirect=True)
        yield Use(ArfName.a0.name, 0, ArfName.a0.size)
    elif isinstance(operand, Span):
        owner, start = locate(operand.start)
        yield Use(owner, start, start + operand.length * GRF_BYTES)
    elif isinstance(operand, PhysicalFlag):
        owner, start = locate(operand)
        yield Use(owner, start, start + lanes // 8, True) if plain else Use(owner, 0, _FLAG_BYTES)
    elif isinstance(operand, Arf) and operand.name.size == _FLAG_BYTES:
        if operand.name is not ArfName.ce0:
            yield Use(operand.name.name, 0, _FLAG_BYTES)
    elif isinstance(operand, VReg | Grf | Arf):
        owner, start = locate(operand)
        region = operand.region
        packed = region is PACKED or all(region.element(i) == i for i in range(lanes))
        yield Use(owner, start, start + extent(operand, lanes), plain and packed, operand.type)


class StorageMap:
    """The lane variable or the raw storage of each register and flag.

    What each channel uses for itself alone is a lane variable. Physical registers are cut into
    pieces that no operand straddles. A flag in raw storage is the bits of one dword.
    """

    def __init__(self, editor: Editor, memories: Memories) -> None:
        self._editor, self._memories = editor, memories
        self.variables = LaneVariables(editor.program)
        self._virtual: dict[int, Storage] = {}
        self._starts: dict[Owner, list[int]] = {}
        self._pieces: dict[tuple[Owner, int], tuple[Storage, int]] = {}
        self._piece_variables: dict[tuple[Owner, int], VReg | VFlag] = {}
        found = sorted(dict.fromkeys(uses(editor.program)), key=lambda use: use[:3])
        for piece in _overlapping(found):
            self._place(piece)

    def variable(self, operand: Operand) -> VReg | VFlag | None:
        """The lane variable that an operand names, with no source modifier; else None."""
        if isinstance(operand, VReg | VFlag):
            if self.variables.key(operand) is None:
                return None
            return VReg(operand.index, operand.type) if isinstance(operand, VReg) else operand
        if not isinstance(operand, Grf | Arf | PhysicalFlag):
            return None
        variable = self._piece_variables.get(locate(operand))
        if isinstance(variable, VReg) and not isinstance(operand, PhysicalFlag):
            return variable.view(operand.type)
        return variable

    def find(self, operand: VReg | Grf | Arf | PhysicalFlag) -> tuple[Storage, int]:
        """The storage of a register that is no lane variable, and the operand's first byte."""
        if isinstance(operand, VReg):
            size = self._editor.program.registers[operand.index].size
            return self._virtual_storage(operand.index, size), operand.offset
        owner, byte = locate(operand)
        starts = self._starts[owner]
        storage, base = self._pieces[owner, starts[bisect.bisect_right(starts, byte) - 1]]
        return storage, byte - base

    def find_flag(self, flag: Flag) -> tuple[VReg, int]:
        """The dword of a flag that is no lane variable, and the bit of its channel 0."""
        if isinstance(flag, VFlag):
            storage, byte = self._virtual_storage(~flag.index, _FLAG_BYTES), 0
        else:
            storage, byte = self.find(flag)
        assert isinstance(storage, VReg)
        return storage, 8 * byte

    def _virtual_storage(self, key: int, size: int) -> Storage:
        if key not in self._virtual:
            self._virtual[key] = self._allocate(size)
        return self._virtual[key]

    def _place(self, piece: list[Use]) -> None:
        first = piece[0]
        if all(use.regular and use[:3] == first[:3] for use in piece):
            self._piece_variables[first.owner, first.start] = self._variable(first)
            return
        base = first.start - first.start % _LARGEST_ELEMENT
        storage = self._allocate(
            max(use.end for use in piece) - base, any(u.indirect for u in piece)
        )
        self._starts.setdefault(first.owner, []).append(first.start)
        self._pieces[first.owner, first.start] = storage, base

    def _variable(self, use: Use) -> VReg | VFlag:
        editor = self._editor
        with at_entry(editor):
            if use.type is None:
                return editor.logic("mov", FlagImm(False))
            return editor.value("mov", use.type, Imm(0, use.type))

    def _allocate(self, size: int, indexed: bool = False) -> Storage:
        if indexed or size > _LARGEST_IN_REGISTERS:
            return self._memories.thread_array("registers", size)
        with at_entry(self._editor):
            storage = temporary(self._editor, u32, -(-size // u32.size))
            clear(self._editor, storage)
        return storage


def _overlapping(ordered: list[Use]) -> Iterator[list[Use]]:
    piece: list[Use] = []
    end = 0
    for use in ordered:
        if piece and (use.owner != piece[0].owner or use.start >= end):
            yield piece
            piece, end = [], 0
        piece.append(use)
        end = max(end, use.end)
    if piece:
        yield piece
