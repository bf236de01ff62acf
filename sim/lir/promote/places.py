"""Where an operand lies in the register file, and which channel each of its bytes is for."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple, TypeAlias

from ir.instruction import Predicate, PredicateMode
from ir.operands import MAX_CHANNELS, Arf, ArfName, Flag, Indirect, Register
from ir.types import u16
from sim.lir.code import Space
from sim.lir.lower.storage import Storage

GROUP = 8  # channels; a wide instruction is split no finer
SCALAR = -1  # in place of a group: every channel reads the same bytes

# A cell is a byte of a register, or a bit of a flag.
Cells: TypeAlias = frozenset[int]
Located: TypeAlias = Register | Flag | Predicate


class Column(NamedTuple):
    """A byte or a truth for each channel of a group. Truths may share one byte of a register."""

    start: int
    stride: int
    group: int
    is_truth: bool

    @property
    def cells(self) -> range:
        return range(self.start, self.start + (GROUP * self.stride or 1), self.stride or 1)


class Slot(NamedTuple):
    """One element for each channel of a group."""

    start: int
    stride: int
    group: int
    size: int  # in bytes; 0 for a flag

    @property
    def columns(self) -> list[Column]:
        return [
            Column(self.start + n, self.stride, self.group, not self.size)
            for n in range(self.size or 1)
        ]


class Place(NamedTuple):
    """`slots` has one scalar, or one for each group, or none if the layout is irregular."""

    cells: Cells
    slots: tuple[Slot, ...] = ()
    lanes: tuple[int, ...] = ()  # the first cell of each, if that is known
    size: int = 0  # of each, as a slot has it

    @property
    def is_scalar(self) -> bool:
        return bool(self.slots) and self.slots[0].group == SCALAR

    @property
    def is_one_run(self) -> bool:
        """Whether its lanes are evenly spaced, as those of any write are."""
        return len({b - a for a, b in pairwise(self.lanes)}) < 2


class Places:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._known: dict[tuple[Located, int, int], Place] = {}

    def of(self, operand: Located, count: int, first: int) -> Place:
        """For `count` lanes from channel `first` on."""
        key = operand, count, first
        place = self._known.get(key)
        if place is None:
            place = self._known[key] = self._place(operand, count, first)
        return place

    def of_spilled_flag(self, word: Register, width: int) -> tuple[Place, Place]:
        """A word of a register as a bit for each channel, and as the bit of channel 0."""
        cells = self.of(word, 1, 0).cells
        groups = tuple(Slot(min(cells) + n, 0, n, 0) for n in range(width // GROUP))
        return Place(cells, groups), Place(cells, (Slot(min(cells), 0, SCALAR, 0),))

    @property
    def address_register(self) -> Place:
        return Place(_all_cells(self._storage.locate(Arf(ArfName.a0, u16))[0]))

    def _place(self, operand: Located, count: int, first: int) -> Place:
        if isinstance(operand, Predicate):
            assert isinstance(operand.flag, Flag)
            space, bit = self._storage.locate_flag(operand.flag)
            if operand.mode is PredicateMode.first:
                return _laid_out((_origin(space) + bit,), 0, 0)
            return Place(frozenset(range(_origin(space), _origin(space) + MAX_CHANNELS)))
        if isinstance(operand, Flag):
            space, bit = self._storage.locate_flag(operand)
            start = _origin(space) + bit + first
            return _laid_out(tuple(range(start, start + count)), 0, first)
        space, start = self._storage.locate(operand)
        if isinstance(operand, Indirect):
            return Place(_all_cells(space))
        size, offsets = operand.type.size, operand.byte_offsets(count)
        if isinstance(operand, Arf) and operand.name in (ArfName.f0, ArfName.f1):
            bits = (8 * (start + offset) + bit for offset in offsets for bit in range(8 * size))
            return Place(frozenset(_origin(space) + bit for bit in bits))
        return _laid_out(tuple(_origin(space) + start + offset for offset in offsets), size, first)


def _origin(space: Space) -> int:
    return 8 * space.start  # which leaves room for a cell for each bit


def _all_cells(space: Space) -> Cells:
    return frozenset(range(_origin(space), _origin(space) + space.size))


def _laid_out(lanes: tuple[int, ...], size: int, first: int) -> Place:
    cells = frozenset(start + n for start in lanes for n in range(size or 1))
    if len(set(lanes)) == 1:
        return Place(cells, (Slot(lanes[0], 0, SCALAR, size),), lanes, size)
    slots = []
    for lane in range(0, len(lanes), GROUP):
        start, stride = lanes[lane], lanes[lane + 1] - lanes[lane]
        regular = tuple(start + n * stride for n in range(GROUP))
        if first % GROUP or stride <= 0 or lanes[lane : lane + GROUP] != regular:
            return Place(cells, (), lanes, size)
        slots.append(Slot(start, stride, (first + lane) // GROUP, size))
    return Place(cells, tuple(slots), lanes, size)
