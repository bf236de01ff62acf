"""Reads any operand into a frame's value, and writes a frame's value to any operand."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import attrs

from gen9.compiler.virtualize.frames import Frame, enabled_channels
from gen9.compiler.virtualize.moves import running_in
from gen9.compiler.virtualize.storage import Storage, StorageMap
from ir.instruction import Predicate, PredicateMode
from ir.operands import (
    Arf,
    ArfName,
    Flag,
    FlagImm,
    Grf,
    Imm,
    Indirect,
    Null,
    Operand,
    Register,
    RegisterOperand,
    VFlag,
    VReg,
)
from ir.types import Type, u16, u32

_Value = TypeVar("_Value")


def in_write_order(writes: Iterable[tuple[Operand, _Value]]) -> list[tuple[Operand, _Value]]:
    """Puts a0's write last, since an indirect result takes its address before any write."""
    return sorted(writes, key=lambda w: isinstance(w[0], Arf) and w[0].name is ArfName.a0)


class FrameOperands:
    """Reads and writes operands in the lanes of one frame."""

    def __init__(self, storage_map: StorageMap, frame: Frame) -> None:
        self.storage_map, self.frame, self.editor = storage_map, frame, frame.editor

    def read(self, operand: Operand) -> Any:
        """Reads an operand, keeping its source modifiers. One that is no value is given back."""
        if isinstance(operand, Flag | FlagImm):
            return self.test(Predicate(operand))
        if not isinstance(operand, RegisterOperand):
            return operand
        value = self.storage_map.variable(operand) or self.read_at(
            *self._find(operand), operand.type
        )
        assert isinstance(value, VReg)
        if operand.negate or operand.absolute:
            return attrs.evolve(value, negate=operand.negate, absolute=operand.absolute)
        return value

    def write(self, operand: Operand, value: Operand) -> None:
        if isinstance(operand, Null):
            return
        if variable := self.storage_map.variable(operand):
            opcode = "flag_mov" if isinstance(variable, VFlag) else "mov"
            self.editor.emit(opcode, variable, value, predicate=self.frame.predicate)
        elif isinstance(operand, Flag):
            self._write_bits(operand, value)
        else:
            assert isinstance(operand, Register)
            assert isinstance(value, VReg | Imm)
            self.write_at(*self._find(operand), self.frame.held(value))

    def test(self, predicate: Predicate) -> VFlag:
        flag, frame = predicate.flag, self.frame
        if isinstance(flag, FlagImm):
            return frame.logic("mov", FlagImm(flag.value != predicate.invert))
        if isinstance(variable := self.storage_map.variable(flag), VFlag):
            return frame.logic("not", variable) if predicate.invert else variable
        word, first_bit = self.storage_map.find_flag(flag)
        if predicate.mode is PredicateMode.first:
            bits: VReg | Imm = Imm.of(1 << first_bit)
        else:
            bits = self._bits(first_bit, predicate.group)
        found = self.editor.value("and", u32, frame.scalar(word), bits)
        needs_all = predicate.mode is PredicateMode.all
        condition = "eq" if needs_all != predicate.invert else "ne"
        return self.editor.compare(condition, found, bits if needs_all else 0)

    def read_at(self, storage: Storage, offsets: Sequence[int] | VReg, type: Type) -> VReg:
        """Reads storage at byte `offsets`: a number for each channel or, for an array, a value."""
        frame = self.frame
        if isinstance(storage, VReg):
            assert not isinstance(offsets, VReg)
            return frame.gather(storage, offsets, type)
        where = offsets if isinstance(offsets, VReg) else frame.table(offsets)
        # Lanes that do not act stay in bounds, so that they raise no warning.
        where = where if isinstance(where, Imm) else frame.masked(where)
        return self.editor.value("load", type, storage, where)

    def write_at(self, storage: Storage, offsets: Sequence[int] | VReg, value: VReg) -> None:
        frame = self.frame
        if isinstance(storage, VReg):
            assert not isinstance(offsets, VReg)
            frame.scatter(storage, offsets, value)
        else:
            where = offsets if isinstance(offsets, VReg) else frame.table(offsets)
            self.editor.emit("store", (), storage, where, value, predicate=frame.predicate)

    def _find(self, operand: Register) -> tuple[Storage, Sequence[int] | VReg]:
        if isinstance(operand, Indirect):
            return self.storage_map.find(Grf(0, u32))[0], self._addresses(operand)
        offsets = operand.byte_offsets(len(self.frame.channels))
        if isinstance(operand, Arf) and operand.name is ArfName.ce0:
            return enabled_channels(self.editor), offsets
        storage, start = self.storage_map.find(operand)
        return storage, [offset - operand.offset + start for offset in offsets]

    def _addresses(self, operand: Indirect) -> VReg:
        editor, region, lanes = self.editor, operand.region, range(len(self.frame.channels))
        words, offsets = [operand.address] * len(lanes), list(operand.byte_offsets(len(lanes)))
        if operand.per_row:
            words = [operand.address + i // region.width for i in lanes]
            offsets = [offsets[i % region.width] for i in lanes]
        a0, _ = self.storage_map.find(Arf(ArfName.a0, u16))
        bases = self.read_at(a0, [word * u16.size for word in words], u16)
        return editor.value(
            "add", u32, editor.value("convert", u32, bases), self.frame.table(offsets)
        )

    def _bits(self, first_bit: int, group: int = 1) -> VReg | Imm:
        """For each channel, the mask of its group of flag bits."""
        editor, frame, ones = self.editor, self.frame, (1 << group) - 1 << first_bit
        first, last = frame.channels[0] & -group, frame.channels[-1] & -group
        if first == last:
            return Imm.of(ones << first)
        shifts = frame.table(frame.channels)
        if group > 1:
            shifts = editor.value("and", u32, shifts, -group)
        return editor.value("shl", u32, frame.held(Imm.of(ones)), shifts)

    def _write_bits(self, flag: Flag, truth: Operand) -> None:
        editor, (word, first_bit) = self.editor, self.storage_map.find_flag(flag)
        wanted = editor.value("select", u32, truth, -1, 0)
        wrong = editor.value("xor", u32, wanted, self.frame.scalar(word))
        changed = self.frame.union(editor.value("and", u32, wrong, self._bits(first_bit)))
        with running_in(editor, 1, no_mask=True):
            old = editor.value("mov", u32, word)
            editor.emit("mov", word, editor.value("xor", u32, old, changed))
