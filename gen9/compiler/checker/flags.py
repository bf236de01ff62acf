"""Translates an allocation of flags into the checker's steps."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeAlias, cast

import ir
from gen9.compiler.checker.steps import (
    NAMED,
    Copy,
    Lanes,
    Line,
    Part,
    Read,
    Step,
    Write,
    parts,
    region_parts,
)
from gen9.compiler.checker.translation import Mismatch, Translation
from ir import opcodes
from ir.instruction import PredicateMode
from ir.operands import Arf, ArfName, Operand, PhysicalFlag, VFlag, VReg
from ir.text.printer import format_operand

_HALF_BITS, _HALF_BYTES = 16, 2
_FIRST_HALF = {ArfName.f0: 0, ArfName.f1: 2}
_HALVES = 4
_FLAG_TYPES = frozenset({VFlag, PhysicalFlag, Arf})

# An operand's first place, its value, the base there, and its parts.
_Footprint: TypeAlias = tuple[int, int, int, tuple[Part, ...]]


@functools.lru_cache(maxsize=256)
def _flag_parts(lanes: Lanes, mode: PredicateMode, group: int) -> tuple[Part, ...]:
    """The flag bits that lanes touch: each its channel's, its group's, or channel 0's."""
    size = group if mode in (PredicateMode.any, PredicateMode.all) else 1
    elements = []
    for lane in range(lanes.exec_size):
        channel = 0 if mode is PredicateMode.first else lanes.channel_offset + lane
        elements.append((channel - channel % size, lanes.channels(lane)))
    return parts(elements, size, _HALF_BITS)


class FlagTranslation(Translation):
    """The steps of a flag allocation. Places are the four halves, then words of new registers."""

    row_name = "bit"
    place_rows = _HALF_BITS

    def __init__(self, before: ir.Program, after: ir.Program) -> None:
        super().__init__(before, after)
        self._words: dict[tuple[int, int], int] = {}  # places, by register and byte

    def value_name(self, value: int, base: int) -> str:
        if value == NAMED:
            return f"the program's own {self.place_name(base // _HALF_BITS)}"
        return format_operand(VFlag(value), self.before)

    def place_name(self, place: int) -> str:
        if place < _HALVES:
            return format_operand(PhysicalFlag(*divmod(place, 2)), self.after)
        index, offset = list(self._words)[place - _HALVES]
        return format_operand(VReg(index, ir.u16, offset=offset), self.after)

    def _is_spill_slot(self, operand: object) -> bool:
        return type(operand) is VReg and operand.index >= len(self.before.registers)

    def _spill_code(self, block: ir.Block, line: Line, steps: list[Step]) -> bool:
        move = block.instructions[line[1]]
        if move.opcode is not opcodes.MOV:
            return False
        return any(map(self._is_spill_slot, move.results + move.sources)) and self._copy(
            move, steps
        )

    def _copy(self, move: ir.Instruction, steps: list[Step]) -> bool:
        """Adds the steps of a move among flag registers and spill slots, if this is one."""
        if move.opcode is not opcodes.MOV or move.exec_size != 1:
            return False
        ends = move.results[0], move.sources[0]
        if move.predicate or move.modifier or move.saturate:
            return False
        if not all(self._is_spill_slot(end) or _is_flag_register(end) for end in ends):
            return False
        target, source = cast("tuple[VReg | Arf, VReg | Arf]", ends)
        is_raw = target.type is source.type and not (source.negate or source.absolute)
        if not is_raw or target.type not in (ir.u16, ir.u32):
            return False
        for offset in range(0, target.type.size, _HALF_BYTES):
            steps.append(Copy(self._word(target, offset), self._word(source, offset)))
        return True

    def _added(
        self, expected: ir.Instruction | None, new: ir.Instruction, line: Line, steps: list[Step]
    ) -> bool:
        return new.no_mask and self._copy(new, steps)

    def _word(self, register: VReg | Arf, offset: int) -> int:
        offset += register.offset
        if isinstance(register, Arf):
            return _FIRST_HALF[register.name] + offset // _HALF_BYTES
        return self._words.setdefault((register.index, offset), _HALVES + len(self._words))

    def _branch(self, old: ir.Predicate, new: ir.Predicate, line: Line, steps: list[Step]) -> None:
        _add_reads(self._predicate(old, new, Lanes(self.before.width, 0, False)), line, steps)

    def _instruction(
        self, old: ir.Instruction, new: ir.Instruction, line: Line, steps: list[Step]
    ) -> None:
        if old is new and _FLAG_TYPES.isdisjoint(map(type, (*new.reads(), *new.writes()))):
            return
        lanes = Lanes(new.exec_size, new.channel_offset, new.no_mask)
        reads = self._footprints(old.sources, new.sources, lanes)
        writes = self._footprints(old.results, new.results, lanes)
        if old.predicate and new.predicate:
            reads += self._predicate(old.predicate, new.predicate, lanes)
        elif old.predicate or new.predicate:
            raise Mismatch
        if old.modifier and new.modifier and old.modifier.condition is new.modifier.condition:
            writes += self._footprints((old.modifier.flag,), (new.modifier.flag,), lanes)
        elif old.modifier or new.modifier:
            raise Mismatch
        _add_reads(reads, line, steps)
        masked, certain = not new.no_mask, new.predicate is None
        for place, value, base, touched in writes:
            for step, cells, rows in touched:
                start = base + step * _HALF_BITS
                steps.append(Write(place + step, value, start, cells, rows, line, masked, certain))

    def _predicate(self, old: ir.Predicate, new: ir.Predicate, lanes: Lanes) -> list[_Footprint]:
        if (old.invert, old.mode, old.group) != (new.invert, new.mode, new.group):
            raise Mismatch
        footprints = self._footprints((old.flag,), (new.flag,), lanes)
        return [(*access[:3], _flag_parts(lanes, new.mode, new.group)) for access in footprints]

    def _footprints(
        self, olds: Sequence[Operand], news: Sequence[Operand], lanes: Lanes
    ) -> list[_Footprint]:
        footprints = []
        for old, new in zip(olds, news, strict=True):
            if isinstance(old, (VFlag, PhysicalFlag)):
                if type(new) is not PhysicalFlag:
                    raise Mismatch
                value, base = (
                    (old.index, 0) if isinstance(old, VFlag) else (NAMED, _half(old) * _HALF_BITS)
                )
                footprints.append(
                    (_half(new), value, base, _flag_parts(lanes, PredicateMode.lane, 1))
                )
            elif old is not new and old != new:
                raise Mismatch
            elif type(old) is Arf and _is_flag_register(old):
                place, region = _FIRST_HALF[old.name], old.region
                shape = old.type.bits, region.vstride, region.width, region.hstride
                touched = region_parts(lanes, old.offset * 8, *shape, _HALF_BITS)
                footprints.append((place, NAMED, place * _HALF_BITS, touched))
        return footprints


def _half(flag: PhysicalFlag) -> int:
    return 2 * flag.register + flag.half


def _is_flag_register(operand: object) -> bool:
    return type(operand) is Arf and operand.name in _FIRST_HALF


def _add_reads(reads: list[_Footprint], line: Line, steps: list[Step]) -> None:
    for place, value, base, touched in reads:
        for step, cells, _ in touched:
            steps.append(Read(place + step, value, base + step * _HALF_BITS, cells, line))
